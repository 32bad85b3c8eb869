"""Run a model on pictures, folders of them and .npy files.

A classifier, detector, segmenter or pose model says what it finds in each; any
other model takes .npy files and gives its outputs. A file that cannot be used
is reported, and the rest are run.
"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

import elkhorn

from . import _conventions
from ._terminal import complain, plain, say, say_json

if TYPE_CHECKING:
    from ._run_files import Outcome

_VISION_OPTIONS = (
    "task",
    "labels",
    "label_offset",
    "top_k",
    "threshold",
    "iou",
    "resize",
    "mean",
    "std",
)


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither a number nor R,G,B") from None


def configure(parser: argparse.ArgumentParser) -> None:
    _conventions.add_model(parser)
    add = parser.add_argument
    add("inputs", metavar="INPUT", nargs="+", type=Path, help="a picture, a .npy file or a folder")
    _conventions.add_loading(parser)
    add("--save", metavar="FOLDER", type=Path, help="write annotated pictures, or outputs as .npz")
    add("--overwrite", action="store_true", help="let --save replace files, though never an INPUT")
    add("--raw", action="store_true", help="give the outputs for .npy files without decoding them")
    add("--no-progress", action="store_true", help="show no progress bar, even on a terminal")

    add = parser.add_argument_group("vision", "The defaults suit the model's family.").add_argument
    add("--task", choices=("classify", "detect", "segment", "pose"), help="insist on this task")
    add("--labels", metavar="FILE", help="one label a line; default: those inside the model")
    add("--label-offset", metavar="N", type=int, help="add N to the id of every label")
    add("--top-k", metavar="K", type=int, help="report at most K findings for each picture")
    add("--threshold", metavar="SCORE", type=float, help="the lowest score to report, 0 to 1")
    add("--iou", metavar="SHARE", type=float, help="the overlap at which YOLO drops a box, 0 to 1")
    add("--resize", choices=("stretch", "letterbox"), help="how a picture is fitted to the model")
    add("--mean", type=_numbers, help="the model takes (pixel - MEAN) / STD; a number, or R,G,B")
    add("--std", type=_numbers, help="see --mean; pixels go from 0 to 255")
    _conventions.finish(
        parser,
        ["mobilenet.tflite cat.jpg", "ssd.tflite photos/ --labels coco.txt --save marked/"],
        {
            _conventions.OK: "every input ran",
            _conventions.FAILED: "none did",
            _conventions.PARTLY_FAILED: "only some did",
            **_conventions.OPENS_A_DEVICE,
        },
    )


def _print(outcome: "Outcome", as_text: bool) -> None:
    if outcome.error:
        complain(outcome.error)
    elif as_text:
        saved = [f"saved as {outcome.saved}"] if outcome.saved else []
        say("\n  ".join(map(plain, [outcome.path, *outcome.text.splitlines(), *saved])))


def _run(package: elkhorn.Package, arguments: argparse.Namespace) -> int:
    from tqdm import tqdm

    from . import _run_files

    given = {name: getattr(arguments, name) for name in _VISION_OPTIONS}
    options = {name: value for name, value in given.items() if value is not None}
    paths = _run_files.find_inputs(arguments.inputs, arguments.save)
    runner = _run_files.Runner(package, paths, options, arguments.raw)
    records, failures = [], 0
    hidden = arguments.no_progress or len(paths) == 1
    with tqdm(total=len(paths), unit="file", leave=False, disable=hidden or None) as bar:
        for outcome in runner.run_all(arguments.save, arguments.overwrite):
            bar.clear()
            _print(outcome, as_text=not arguments.json)
            bar.update()
            bar.refresh()
            failures += bool(outcome.error)
            if arguments.json:
                records.append(outcome.record())
    if arguments.json:
        about = {"model": arguments.model, "device": package.device.uri, "task": runner.task}
        say_json({**about, "results": records})
    if failures and len(paths) > 1:
        complain(f"{failures} of {len(paths)} inputs failed")
    if failures == len(paths):
        return _conventions.FAILED
    return _conventions.PARTLY_FAILED if failures else _conventions.OK


def execute(arguments: argparse.Namespace) -> int:
    with _conventions.load(arguments, arguments.device) as package:
        return _run(package, arguments)
