"""Frigate's calls: a detector in a process of its own, and another model on the CPU.

Arguments: an SSD model, a picture, an audio model, and perhaps a device.
"""

import json
import multiprocessing
import sys

import numpy as np
from PIL import Image

try:
    from tflite_runtime.interpreter import Interpreter, load_delegate
except ModuleNotFoundError:
    from ai_edge_litert.interpreter import Interpreter, load_delegate


def detect(model, picture, options):
    try:
        delegate = load_delegate("libedgetpu.so.1.0", options)
        interpreter = Interpreter(model_path=model, experimental_delegates=[delegate])
    except ValueError as error:
        return {"error": str(error)}
    interpreter.allocate_tensors()
    [given], outputs = interpreter.get_input_details(), interpreter.get_output_details()
    frame = Image.open(picture).resize(tuple(given["shape"][2:0:-1]))
    for pixels in (np.zeros_like(frame), np.asarray(frame)):
        interpreter.set_tensor(given["index"], pixels[np.newaxis].astype(given["dtype"]))
        interpreter.invoke()
        boxes, classes, scores, count = (interpreter.tensor(d["index"])()[0] for d in outputs)
        rows = [[classes[i], scores[i], *boxes[i]] for i in range(int(count)) if scores[i] >= 0.4]
    return {"detections": np.array(rows).tolist(), "module": Interpreter.__module__}


def listen(model):
    interpreter = Interpreter(model_path=model, num_threads=2)
    interpreter.allocate_tensors()
    [given], [result] = interpreter.get_input_details(), interpreter.get_output_details()
    interpreter.set_tensor(given["index"], np.zeros(given["shape"], given["dtype"]))
    interpreter.invoke()
    return interpreter.get_tensor(result["index"]).tolist()


if __name__ == "__main__":
    model, picture, audio_model, *device = sys.argv[1:]
    with multiprocessing.get_context("forkserver").Pool(1) as detector:
        found = detector.apply(detect, (model, picture, {"device": device[0]} if device else {}))
    print(json.dumps({**found, "audio": listen(audio_model)}))
