"""The baseline of vision.py: what a careful script does around a detector, with OpenCV and NumPy.

It resizes with `cv2.resize`, swaps the channels, pads for YOLO, and converts with `cv2.LUT` or
`cv2.dnn.blobFromImage` if the input needs it. It dequantizes only the candidates that reach the
threshold, and suppresses with `cv2.dnn.NMSBoxesBatched`. It gives arrays, and no labels.
"""

import cv2
import numpy as np

import elkhorn

SSD_THRESHOLD, YOLO_THRESHOLD, IOU = 0.4, 0.25, 0.45


class OpenCvDetector:
    """Resizes bilinearly, which skips most pixels of a large frame, and keeps no copy of it.

    With `like_elkhorn` it averages areas and copies the frame.
    """

    def __init__(self, package: elkhorn.Package, *, like_elkhorn: bool = False) -> None:
        self.package, self.like_elkhorn = package, like_elkhorn
        self.input, self.output = package.inputs[0], package.outputs[0]
        self.channels_first = self.input.shape[1] == 3
        self.height, self.width = (
            self.input.shape[2:] if self.channels_first else self.input.shape[1:3]
        )
        self.table = None
        if self.input.dtype == np.int8:
            levels = np.arange(256) / 255 / self.input.scale + self.input.zero_point
            self.table = np.rint(levels).astype(np.int8)

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        if self.like_elkhorn:
            self.kept = frame.copy()
        return self.ssd(frame) if len(self.package.outputs) == 4 else self.yolo(frame)

    def resized(self, frame: np.ndarray, width: int, height: int) -> np.ndarray:
        method = cv2.INTER_AREA if self.like_elkhorn else cv2.INTER_LINEAR
        small = cv2.resize(frame, (width, height), interpolation=method)
        return cv2.cvtColor(small, cv2.COLOR_BGR2RGB)

    def ssd(self, frame: np.ndarray) -> np.ndarray:
        boxes, _, scores, _ = self.package.run(self.resized(frame, self.width, self.height)[None])
        return np.asarray(boxes[scores >= SSD_THRESHOLD] * (frame.shape[:2] * 2))

    def converted(self, image: np.ndarray) -> np.ndarray:
        if self.channels_first:
            return cv2.dnn.blobFromImage(image, 1 / 255)
        if self.input.dtype == np.float32:
            return np.multiply(image[None], np.float32(1 / 255), dtype=np.float32)
        return (image if self.table is None else cv2.LUT(image, self.table))[None]

    def real(self, raw: np.ndarray) -> np.ndarray:
        scale, zero_point = self.output.scale, self.output.zero_point
        return (raw.astype(np.float32) - zero_point) * scale if scale else raw

    def yolo(self, frame: np.ndarray) -> np.ndarray:
        scale = min(self.height / frame.shape[0], self.width / frame.shape[1])
        height, width = (round(side * scale) for side in frame.shape[:2])
        top, left = (self.height - height) // 2, (self.width - width) // 2
        borders = (top, self.height - height - top, left, self.width - width - left)
        image = self.resized(frame, width, height)
        image = cv2.copyMakeBorder(image, *borders, cv2.BORDER_CONSTANT, value=(114,) * 3)
        raw = self.package.run(self.converted(image))[0][0]
        if len(raw) > len(raw.T):
            rows = self.real(raw[self.real(raw[:, 4]) >= YOLO_THRESHOLD])
            by_class = rows[:, 5:] * rows[:, 4:5]
        else:
            rows = self.real(raw.T[self.real(raw[4:].max(axis=0)) >= YOLO_THRESHOLD])
            by_class = rows[:, 4:]
        boxes = np.hstack((rows[:, :2] - rows[:, 2:4] / 2, rows[:, 2:4]))
        boxes = (boxes * ((self.width, self.height) * 2) - (left, top, 0, 0)) / scale
        scores, classes = by_class.max(axis=1), by_class.argmax(axis=1)
        kept = cv2.dnn.NMSBoxesBatched(boxes, scores, classes, YOLO_THRESHOLD, IOU)
        return np.asarray(boxes[np.asarray(kept, int)])
