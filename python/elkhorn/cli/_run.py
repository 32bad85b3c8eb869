"""Run a model on pictures, folders of them and .npy files.

A classifier, detector, segmenter or pose model says what it finds in each; any other model takes
.npy files and gives its outputs. A file that cannot be used is reported, and the rest are run.
"""

import argparse
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import elkhorn

if TYPE_CHECKING:
    from ._run_files import Outcome

_FAILED = 1
_SOME_FAILED = 3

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
    parser.epilog = (
        "Example: elkhorn run ssd.tflite photos/ --labels coco.txt --save marked/. Exit status: "
        "0 if every input ran, 3 if only some did, 1 if none did, 2 for a wrong command line."
    )
    add = parser.add_argument
    add("model", metavar="MODEL", help="a .tflite file, plain or compiled")
    add("inputs", metavar="INPUT", nargs="+", type=Path, help="a picture, a .npy file or a folder")
    add("--device", metavar="URI", help="default: $ELKHORN_DEVICE, else the one that suits MODEL")
    add("--twin", metavar="PLAIN", help="for --device sim: the file that MODEL was compiled from")
    add("--save", metavar="FOLDER", type=Path, help="write annotated pictures, or outputs as .npz")
    add("--raw", action="store_true", help="give the outputs for .npy files without decoding them")
    add("--json", action="store_true", help="print one JSON document instead of text")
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


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"elkhorn: warning: {message}", file=sys.stderr)


def _print(outcome: "Outcome", as_text: bool) -> None:
    if outcome.error:
        print(f"elkhorn: {outcome.error}", file=sys.stderr)
    elif as_text:
        saved = [f"saved as {outcome.saved}"] if outcome.saved else []
        lines = "\n  ".join([str(outcome.path), *outcome.text.splitlines(), *saved])
        # Neither a file's name nor a label need fit the terminal's encoding.
        encoding = sys.stdout.encoding or "utf-8"
        print(lines.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def _run(package: elkhorn.Package, arguments: argparse.Namespace) -> int:
    import json

    from tqdm import tqdm

    from . import _run_files

    given = {name: getattr(arguments, name) for name in _VISION_OPTIONS}
    options = {name: value for name, value in given.items() if value is not None}
    paths = _run_files.find_inputs(arguments.inputs, arguments.save)
    runner = _run_files.Runner(package, paths, options, arguments.raw)
    records, failures = [], 0
    hidden = arguments.no_progress or len(paths) == 1
    with tqdm(total=len(paths), unit="file", leave=False, disable=hidden or None) as bar:
        for outcome in runner.run_all(arguments.save):
            bar.clear()
            _print(outcome, as_text=not arguments.json)
            bar.update()
            bar.refresh()
            failures += bool(outcome.error)
            if arguments.json:
                records.append(outcome.record())
    if arguments.json:
        about = {"model": arguments.model, "device": package.device.uri, "task": runner.task}
        print(json.dumps({**about, "results": records}, indent=2))
    if failures and len(paths) > 1:
        print(f"elkhorn: {failures} of {len(paths)} inputs failed", file=sys.stderr)
    return _FAILED if failures == len(paths) else _SOME_FAILED if failures else 0


def execute(arguments: argparse.Namespace) -> int:
    with (
        warnings.catch_warnings(),
        elkhorn.load(arguments.model, arguments.device, twin=arguments.twin) as package,
    ):
        warnings.showwarning = _show_warning
        return _run(package, arguments)
