"""The calls of Google's classification examples. Arguments: MODEL[@DEVICE], a picture, labels."""

import json
import sys

import numpy as np
import tflite_runtime.interpreter as tflite
from PIL import Image
from pycoral.adapters import classify, common
from pycoral.utils.dataset import read_label_file
from pycoral.utils.edgetpu import make_interpreter

(model, *device), picture, labels = sys.argv[1].split("@"), *sys.argv[2:]
labels = read_label_file(labels)


def with_tflite_runtime():
    delegate = tflite.load_delegate("libedgetpu.so.1", {"device": device[0]} if device else {})
    interpreter = tflite.Interpreter(model_path=model, experimental_delegates=[delegate])
    interpreter.allocate_tensors()
    [given], [result] = interpreter.get_input_details(), interpreter.get_output_details()
    _, height, width, _ = given["shape"]
    resized = Image.open(picture).resize((width, height), Image.LANCZOS)
    interpreter.tensor(given["index"])()[0][:, :] = resized
    interpreter.invoke()
    scale, zero_point = result["quantization"]
    scores = scale * (np.squeeze(interpreter.tensor(result["index"])()) - zero_point)
    return labels[scores.argmax()], scores.max()


def with_pycoral():
    interpreter = make_interpreter(model, *device)
    interpreter.allocate_tensors()
    resized = Image.open(picture).resize(common.input_size(interpreter), Image.LANCZOS)
    common.set_input(interpreter, resized)
    interpreter.invoke()
    [best] = classify.get_classes(interpreter, top_k=1, score_threshold=0.1)
    return labels.get(best.id, best.id), best.score


print(json.dumps([with_tflite_runtime(), with_pycoral()]))
