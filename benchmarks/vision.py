"""Times what lies between a BGR frame and its boxes, less the inference, and prints Markdown.

It counts the processor time of Python's threads, less what they spend in `Package.run`. A stream's
inference is on the device's own thread. A real inference comes between resizing and decoding, and
each frame is newly written into one buffer as a camera's is, so the caches are as cold as in real
use. The contenders take turns, and run the same package. opencv_detector.py is the baseline.

Any arguments pick the rows whose titles contain them all.
"""

import os
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sized
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import elkhorn
from cpu_models import MODELS
from elkhorn import vision
from opencv_detector import OpenCvDetector

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support.vision_models import answering

ROUNDS, WARM_UP, FRAMES_IN_A_TURN = 5, 2, 10
PATIENCE_SECONDS = 2
FULL_HD = (1920, 1080)
SSD = MODELS / "coco_ssd_mobilenet_v1_1.0_quant_2018_06_29.tflite"
YOLO_V5 = MODELS / "yolov5n-int8.tflite"
YOLO_V8 = MODELS / "yolov8n_full_integer_quant.tflite"
CLASSES, CANDIDATES_PER_OBJECT = 80, 10

Frames = Iterator[np.ndarray]
Results = Generator[Sized, None, None]


class Clock:
    """Python's threads' processor time, which stands still during the calls that it leaves out."""

    def __init__(self) -> None:
        self._left_out = 0.0

    def milliseconds(self) -> float:
        clocks = (time.pthread_getcpuclockid(each.ident or 0) for each in threading.enumerate())
        return (sum(map(time.clock_gettime, clocks)) - self._left_out) * 1e3

    def leave_out(self, function: Callable[..., Any], *arguments: Any) -> Any:
        start = time.thread_time()
        result = function(*arguments)
        self._left_out += time.thread_time() - start
        return result


def stand_in(side: int, dtype: str, objects: int = 2, *, channels_first: bool = False) -> bytes:
    """A model with YOLOv8's input and output, which always sees the same objects."""
    random = np.random.default_rng(0)
    levels = [side // stride for stride in (8, 16, 32)]
    centers = np.hstack([(np.indices((n, n))[::-1].reshape(2, -1) + 0.5) / n for n in levels])
    fields = random.uniform(0, 0.05, (4 + CLASSES, centers.shape[1])).astype(np.float32)
    fields[:2] = centers
    for index in range(objects):
        box = (0.05 + index % 10 / 10, 0.28 + index // 10 * 0.09, 0.08, 0.08)
        own = np.hypot(*(centers.T - box[:2]).T).argsort()[:CANDIDATES_PER_OBJECT]
        fields[:4, own] = (box + random.uniform(-0.004, 0.004, (len(own), 4))).T
        fields[4 + index % 3, own] = random.uniform(0.3, 0.9, len(own))
    takes = (1, 3, side, side) if channels_first else (1, side, side, 3)
    if dtype == "float32":
        return bytes(answering(fields[None], takes=takes, dtype=dtype))
    output = (np.rint(fields[None] * 255 - 128).astype(np.int8), 1 / 255, -128)
    return bytes(answering(output, takes=takes, dtype=dtype, scale=1 / 255, zero_point=-128))


class Race:
    """One model and one size of frame. A stand-in is followed by `filler`, to cool the caches."""

    def __init__(
        self, package: elkhorn.Package, size: tuple[int, int], filler: elkhorn.Package | None
    ) -> None:
        self.clock = Clock()
        self.scene = cv2.resize(cv2.imread(str(MODELS / "test_image.bmp"))[60:420], size)
        self.buffer = self.scene.copy()
        self.fill: Callable[[], object] = lambda: None
        if filler:
            self.fill = partial(filler.run, np.ones(filler.inputs[0].shape, filler.inputs[0].dtype))
        run = package.run

        def infer(inputs: Any) -> Any:
            return run(inputs), self.fill()

        setattr(package, "run", lambda inputs: self.clock.leave_out(infer, inputs)[0])  # noqa: B010

    def frames(self) -> Frames:
        while True:
            self.clock.leave_out(np.copyto, self.buffer, self.scene)
            yield self.buffer

    def streamed(self, model: vision.Model) -> Results:
        for _, found in model.stream(self.frames(), color="bgr"):
            self.clock.leave_out(self.fill)
            yield found

    def live(self, model: vision.Model) -> Results:
        """With `drop_stale`, from a camera that waits for each result, so that none is dropped."""
        wanted = threading.Semaphore()

        def camera() -> Frames:
            frames = self.frames()
            while wanted.acquire(timeout=PATIENCE_SECONDS):
                yield next(frames)

        with closing(model.stream(camera(), color="bgr", drop_stale=True)) as results:
            for _, found in results:
                self.clock.leave_out(self.fill)
                try:
                    yield found
                finally:
                    wanted.release()

    def called(self, detect: Callable[[np.ndarray], Sized]) -> Results:
        return (detect(frame) for frame in self.frames())

    def turn(self, results: Results) -> list[float]:
        """The milliseconds from each result to the next, once the first few have warmed it up."""
        with closing(results):
            times = [
                self.clock.leave_out(self.clock.milliseconds)
                for _ in islice(results, WARM_UP, WARM_UP + FRAMES_IN_A_TURN + 1)
            ]
        return list(np.diff(times))


def row(title: str, source: Path | bytes, size: tuple[int, int] = FULL_HD) -> str:
    with elkhorn.open("cpu", threads=1) as device:
        package = device.load(source)
        model = vision.Model(package)
        race = Race(package, size, device.load(YOLO_V8) if isinstance(source, bytes) else None)
        ours, theirs = partial(model, color="bgr"), OpenCvDetector(package)
        contenders = [
            partial(race.called, ours),
            partial(race.streamed, model),
            partial(race.live, model),
            partial(race.called, theirs),
            partial(race.called, OpenCvDetector(package, like_elkhorn=True)),
        ]
        rounds = [[race.turn(start()) for start in contenders] for _ in range(ROUNDS)]
        counts = f"{len(ours(race.scene))}, {len(theirs(race.scene))}"
    times = " | ".join(f"{each:.2f}" for each in np.median(rounds, axis=(0, 2)))
    return f"| {title} | {size[0]} x {size[1]} | {times} | {counts} |"


def main() -> None:
    cv2.setNumThreads(1)
    # Two virtual processors may share a core, where a stream's inference would slow what is timed.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    cases: list[tuple[Any, ...]] = [
        ("SSD MobileNet v1", SSD),
        ("YOLOv5n", YOLO_V5),
        ("YOLOv8n", YOLO_V8),
        ("YOLOv8n", YOLO_V8, (640, 480)),
        ("YOLOv8n", YOLO_V8, (1280, 720)),
        ("YOLOv8n", YOLO_V8, (3840, 2160)),
        ("Stand-in, 320, int8", stand_in(320, "int8")),
        ("Stand-in, 512, int8", stand_in(512, "int8")),
        ("Stand-in, 640, int8, 600 candidates", stand_in(640, "int8", objects=60)),
        ("Stand-in, 320, float32", stand_in(320, "float32")),
        ("Stand-in, 640, float32", stand_in(640, "float32")),
        ("Stand-in, 640, float32, channels first", stand_in(640, "float32", channels_first=True)),
    ]
    print("| Model | Frame | Call | Stream | Live | OpenCV | OpenCV, same work | Boxes |")
    print("| --- | --- " + "| ---: " * 6 + "|")
    for case in cases:
        if all(word in case[0] for word in sys.argv[1:]):
            print(row(*case), flush=True)


if __name__ == "__main__":
    main()
