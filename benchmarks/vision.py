"""Times a 1920 x 1080 BGR frame to boxes, beside the usual script, and prints a Markdown table.

The usual script is OpenCV's resize and NMS around LiteRT's interpreter. Both use one thread.
"""

import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from ai_edge_litert.interpreter import Interpreter

import elkhorn
from cpu_models import MODELS
from elkhorn import vision

ROUNDS = 25
DETECTORS = {
    "SSD MobileNet v1": "coco_ssd_mobilenet_v1_1.0_quant_2018_06_29",
    "YOLOv5n": "yolov5n-int8",
    "YOLOv8n": "yolov8n_full_integer_quant",
}


class UsualScript:
    """Resizes bilinearly, converts through a table, and decodes in NumPy."""

    def __init__(self, path: Path) -> None:
        self.interpreter = Interpreter(str(path), num_threads=1)
        self.interpreter.allocate_tensors()
        self.input = self.interpreter.get_input_details()[0]
        self.outputs = self.interpreter.get_output_details()
        scale, zero_point = self.input["quantization"]
        self.table = np.rint(np.arange(256) / 255 / scale + zero_point).astype(self.input["dtype"])

    def __call__(self, frame: np.ndarray) -> list[np.ndarray]:
        return self.ssd(frame) if len(self.outputs) == 4 else self.yolo(frame)

    def invoke(self, image: np.ndarray) -> list[np.ndarray]:
        self.interpreter.set_tensor(self.input["index"], image[None])
        self.interpreter.invoke()
        return [self.interpreter.get_tensor(output["index"])[0] for output in self.outputs]

    def ssd(self, frame: np.ndarray) -> list[np.ndarray]:
        image = cv2.cvtColor(cv2.resize(frame, (300, 300)), cv2.COLOR_BGR2RGB)
        boxes, _, scores, _ = self.invoke(image)
        return list(boxes[scores >= 0.4] * (frame.shape[:2] * 2))

    def yolo(self, frame: np.ndarray) -> list[np.ndarray]:
        image = cv2.cvtColor(cv2.resize(frame, (640, 360)), cv2.COLOR_BGR2RGB)
        image = cv2.copyMakeBorder(image, 140, 140, 0, 0, cv2.BORDER_CONSTANT, value=(114,) * 3)
        scale, zero_point = self.outputs[0]["quantization"]
        real = (self.invoke(cv2.LUT(image, self.table))[0].astype(np.float32) - zero_point) * scale
        if len(real) > len(real.T):
            rows = real[real[:, 4] >= 0.25]
            by_class = rows[:, 5:] * rows[:, 4:5]
        else:
            rows = real.T[real[4:].max(axis=0) >= 0.25]
            by_class = rows[:, 4:]
        boxes = np.hstack((rows[:, :2] - rows[:, 2:4] / 2, rows[:, 2:4])) * 1920 - (0, 420, 0, 0)
        kept = cv2.dnn.NMSBoxesBatched(boxes, by_class.max(1), by_class.argmax(1), 0.25, 0.45)
        return [boxes[index] for index in kept]


def race(*calls: Callable[[], object]) -> list[float]:
    """The median milliseconds of processor time for each call. They take turns."""

    def milliseconds(call: Callable[[], object]) -> float:
        start = time.process_time()
        call()
        return (time.process_time() - start) * 1e3

    turns = [[milliseconds(call) for call in calls] for _ in range(ROUNDS)]
    return [statistics.median(times) for times in zip(*turns, strict=True)]


def row(title: str, path: Path, frame: np.ndarray) -> str:
    with elkhorn.open("cpu", threads=1) as device:
        package = device.load(path)
        ours, theirs = partial(vision.Model(package), color="bgr"), UsualScript(path)
        counts = f"{len(ours(frame))}, {len(theirs(frame))}"
        blank = np.zeros(package.inputs[0].shape, package.inputs[0].dtype)
        alone = partial(package.run, blank)
        whole, inference, usual = race(partial(ours, frame), alone, partial(theirs, frame))
    times = " | ".join(f"{each:.1f}" for each in (whole, whole - inference, usual))
    return f"| {title} | {times} | {usual / whole:.1f} | {counts} |"


def main() -> None:
    cv2.setNumThreads(1)
    frame = cv2.resize(cv2.imread(str(MODELS / "test_image.bmp"))[60:420], (1920, 1080))
    print("| Model | elkhorn, ms | Of it, not inference | Usual script, ms | Ratio | Boxes found |")
    print("| --- " * 6 + "|")
    for title, name in DETECTORS.items():
        print(row(title, MODELS / f"{name}.tflite", frame))


if __name__ == "__main__":
    main()
