"""Ultralytics' calls, which quantise for a YOLOv8 model. Arguments: the model and a picture."""

import json
import platform
import sys

import numpy as np
from PIL import Image

try:
    from tflite_runtime.interpreter import Interpreter, load_delegate
except ImportError:
    import tensorflow as tf

    Interpreter, load_delegate = tf.lite.Interpreter, tf.lite.experimental.load_delegate

LIBRARIES = {"Linux": "libedgetpu.so.1", "Darwin": "libedgetpu.1.dylib", "Windows": "edgetpu.dll"}

model, picture = sys.argv[1:]
delegate = load_delegate(LIBRARIES[platform.system()], options={"device": ":0"})
interpreter = Interpreter(model_path=model, experimental_delegates=[delegate])
interpreter.allocate_tensors()
[given], [result] = interpreter.get_input_details(), interpreter.get_output_details()
_, height, width, _ = given["shape"]

pixels = np.asarray(Image.open(picture).resize((width, height)), np.float32)[np.newaxis] / 255
is_quantised = given["dtype"] in {np.int8, np.int16}
if is_quantised:
    scale, zero_point = given["quantization"]
    pixels = (pixels / scale + zero_point).astype(given["dtype"])
interpreter.set_tensor(given["index"], pixels)
interpreter.invoke()
head = interpreter.get_tensor(result["index"])
if is_quantised:
    scale, zero_point = result["quantization"]
    head = (head.astype(np.float32) - zero_point) * scale

best = head[0, :, head[0, 4:].max(axis=0).argmax()]
print(json.dumps({"class": int(best[4:].argmax()), "centre_and_size": best[:4].tolist()}))
