"""Recognise a few handwritten digits, with no network and no Coral."""

import argparse
import time
from importlib import resources

import numpy as np

import elkhorn

from . import _conventions
from ._terminal import say, say_json

_DATA = resources.files(elkhorn) / "data"
_SHADES = " .:+#@"
_SIDE, _DARKEST = 8, 16
_PER_ROW = 4
_TIMED_RUNS = 200


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device", metavar="URI", default="cpu", help="a device's URI (default: cpu)"
    )
    _conventions.finish(parser, ["", "--json"], _conventions.OPENS_A_DEVICE)


def _card(pixels: list[list[int]], caption: str) -> list[str]:
    """Two characters a pixel, which makes them square."""
    shade = len(_SHADES) / (_DARKEST + 1)
    rows = ["".join(2 * _SHADES[int(value * shade)] for value in row) for row in pixels]
    return [*rows, caption.center(2 * _SIDE)]


def _median_seconds(package: elkhorn.Package) -> float:
    blank = np.zeros(package.inputs[0].shape, package.inputs[0].dtype)
    times = []
    for _ in range(_TIMED_RUNS):
        start = time.perf_counter()
        package.run(blank)
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def execute(arguments: argparse.Namespace) -> int:
    rows = np.loadtxt((_DATA / "digits.csv").read_text("utf-8").splitlines(), int, delimiter=",")
    labels, images = rows[:, 0], rows[:, 1:].reshape(-1, _SIDE, _SIDE)
    with elkhorn.open(arguments.device) as device:
        package = device.load((_DATA / "digits.tflite").read_bytes())
        [scores] = package.run(images[..., None] / _DARKEST, quantize=True, dequantize=True)
        seconds = _median_seconds(package)
    answers = scores.argmax(axis=1)

    if arguments.json:
        result = {"device": device.uri, "labels": labels.tolist(), "answers": answers.tolist()}
        say_json({**result, "seconds": seconds})
        return _conventions.OK
    cards = [
        _card(image.tolist(), f"{answer} ({score.max():.0%})")
        for image, answer, score in zip(images, answers, scores, strict=True)
    ]
    for first in range(0, len(cards), _PER_ROW):
        for line in zip(*cards[first : first + _PER_ROW], strict=True):
            say("   ".join(line).rstrip())
        say()
    say(
        f"{np.sum(answers == labels)} of {len(labels)} right, {seconds * 1e6:.1f} microseconds "
        f"a digit, on {device.info.name}."
    )
    return _conventions.OK
