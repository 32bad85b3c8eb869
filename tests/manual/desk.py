"""The files and the variables that the manual's examples assume their reader has."""

import numpy as np
from PIL import Image

from support.dwn1_writer import compile_twin
from support.open_models import accumulator, doubler, incrementer
from support.tflite_writer import Model
from support.videos import cycle, write_clip
from support.vision_models import answering, flat

VARIABLES = """
import numpy as np
import elkhorn
image = np.full((1, 224, 224, 3), (200, 100, 50), np.uint8)
frames = [image[0]] * 3
"""

_OLD_SCRIPT = """
from pycoral.utils.edgetpu import make_interpreter
interpreter = make_interpreter("model_edgetpu.tflite")
interpreter.allocate_tensors()
interpreter.invoke()
"""
_APP = VARIABLES + 'elkhorn.load("model_edgetpu.tflite").run(image)'
_LABELS = "red\ngreen\nblue\n"


def _classifier():
    model = Model()
    x = model.input((1, 224, 224, 3), "uint8", 1 / 255)
    y = model.tensor((1, 3), "uint8", 1 / 255, name="means")
    model.operator("MEAN", [x, model.constant([1, 2])], [y], keep_dims=False)
    return model.build([y])


def _second_segment():
    model = Model()
    x = model.input((1, 3), "uint8", 1 / 255, name="means")
    y = model.tensor((1, 3), "uint8", 1 / 256)
    model.operator("LOGISTIC", [x], [y])
    return model.build([y])


def _models():
    candidates = np.zeros((1, 7, 84), np.uint8)
    candidates[0, :5, 0] = 128
    return {
        "model": _classifier(),
        "birds": _classifier(),
        "big_segment_0_of_2": _classifier(),
        "big_segment_1_of_2": _second_segment(),
        "ssd": answering([[[0.2, 0.2, 0.8, 0.8]]], [[1]], [[0.9]], [1]),
        "yolov8n": answering((candidates, 1 / 255)),
    }


def furnish(folder):
    """Each `m_edgetpu.tflite` is for `sim`, and has its twin beside it and in `models`."""
    for name in ("models", "photos", "config"):
        (folder / name).mkdir()
    for name, plain in _models().items():
        for place in (folder, folder / "models"):
            (place / f"{name}.tflite").write_bytes(plain)
            (place / f"{name}_edgetpu.tflite").write_bytes(compile_twin(plain))
    plain_only = {"doubler": doubler(), "accumulator": accumulator(), "endless": incrementer()}
    for name, plain in plain_only.items():
        (folder / f"{name}.tflite").write_bytes(plain)
    for name in ("photo", "parrot", "street", "photos/1", "photos/2"):
        Image.fromarray(flat((200, 100, 50), 120, 160)).save(folder / f"{name}.jpg")
    write_clip(folder / "clip.mp4", cycle(3))
    for name in ("labels", "birds", "coco"):
        (folder / f"{name}.txt").write_text(_LABELS)
    (folder / "old_script.py").write_text(_OLD_SCRIPT)
    (folder / "firmware.bin").write_bytes(b"so that nothing is downloaded")
    (folder / "app.py").write_text(_APP)
