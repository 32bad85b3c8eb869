"""Exports untrained models with whichever Ultralytics is on the path: export.py FOLDER NAME..."""

import contextlib
import gc
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from catalogue import EXPORTS, ROUTES
from scenes import calibration_batch
from ultralytics import RTDETR, YOLO, __version__
from ultralytics.engine.exporter import Exporter
from ultralytics.nn.tasks import yaml_model_load
from untrained import enliven


def build(export, pictures):
    torch.manual_seed(0)
    wrapper = (RTDETR if "rtdetr" in export.model else YOLO)(f"{export.model}.yaml")
    layout = yaml_model_load(f"{export.model}.yaml") | {"nc": export.classes}
    if export.keypoints:
        layout["kpt_shape"] = list(export.keypoints)
    model = type(wrapper.model)(layout, verbose=False)
    model.args, model.task = wrapper.model.args, wrapper.model.task
    model.names = {index: f"thing {index}" for index in range(export.classes)}
    enliven(model, pictures / 255)
    wrapper.model = model
    return wrapper


def write(export, folder):
    assert __version__ == ROUTES[export.route].release
    pictures = torch.from_numpy(calibration_batch(*export.size))
    loader = torch.utils.data.DataLoader([{"img": picture} for picture in pictures])
    # These stand in for what Ultralytics would download: a data set, onnx2tf's sample pictures and
    # the Edge TPU compiler, which changes no input or output.
    Exporter.get_int8_calibration_dataloader = lambda *_: loader
    samples = np.random.default_rng(0).random((20, 128, 128, 3), np.float32)
    np.save("calibration_image_sample_data_20x128x128x3_float32.npy", samples)
    Exporter.export_edgetpu = lambda _, tflite_model: str(tflite_model)

    build(export, pictures).export(imgsz=list(export.size), **export.arguments)
    for name, pattern in export.files.items():
        (made,) = Path().rglob(pattern)
        shutil.move(made, folder / name)


if __name__ == "__main__":
    gc.set_threshold(100_000)  # the converters make millions of small objects
    folder = Path(sys.argv[1]).resolve()
    for name in sys.argv[2:]:
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            write(EXPORTS[name], folder)
