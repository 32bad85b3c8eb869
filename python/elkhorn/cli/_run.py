"""Run a model on pictures, videos, cameras, folders and .npy files.

A classifier, detector, segmenter or pose model says what it finds in each; any
other model takes .npy files and gives its outputs. With a video among the
inputs, the output is a line of JSON for each frame or picture. A file that
cannot be used is reported, and the rest are run.
"""

import argparse
import itertools
from pathlib import Path

import elkhorn
from elkhorn._addresses import is_address, without_secrets

from . import _conventions
from ._run_signals import Stopped

_VISION_OPTIONS = (
    "task",
    "labels",
    "label_offset",
    "top_k",
    "threshold",
    "iou",
    "resize",
    "head",
    "boxes",
    "scores",
    "mean",
    "std",
)


def numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither a number nor R,G,B") from None


def configure(parser: argparse.ArgumentParser) -> None:
    _conventions.add_model(parser)
    add = parser.add_argument
    add(
        "inputs", metavar="INPUT", nargs="+", help="a file, a folder, a stream's URL or /dev/videoN"
    )
    _conventions.add_loading(parser)
    add(
        "--save",
        metavar="FOLDER",
        type=Path,
        help="write marked pictures and videos, or outputs as .npz; for one video, may be NAME.mp4",
    )
    add("--overwrite", action="store_true", help="let --save replace files, though never an INPUT")
    add("--raw", action="store_true", help="give the outputs for .npy files without decoding them")
    add("--no-progress", action="store_true", help="show no progress bar, even on a terminal")
    add(
        "--timeout", metavar="SECONDS", type=_conventions.seconds, help="a stream's longest silence"
    )
    add("--no-verify", dest="verify", action="store_false", help="trust any stream's certificate")

    add = parser.add_argument_group("vision", "The defaults suit the model's family.").add_argument
    add("--task", choices=("classify", "detect", "segment", "pose"), help="insist on this task")
    add("--labels", metavar="FILE", help="one label a line; default: those inside the model")
    add("--label-offset", metavar="N", type=int, help="add N to the id of every label")
    add("--top-k", metavar="K", type=int, help="report at most K findings for each picture")
    add("--threshold", metavar="SCORE", type=float, help="the lowest score to report, 0 to 1")
    add("--iou", metavar="SHARE", type=float, help="the overlap at which YOLO drops a box, 0 to 1")
    add("--resize", choices=("stretch", "letterbox", "crop"), help="how a picture is fitted")
    add("--head", metavar="NAME", help="the family of the outputs, where the file leaves it open")
    add("--boxes", choices=("centers", "corners"), help="how the model gives its boxes")
    add("--scores", choices=("probabilities", "logits"), help="what the model's scores are")
    add("--mean", type=numbers, help="the model takes (pixel - MEAN) / STD; a number, or R,G,B")
    add("--std", type=numbers, help="see --mean; pixels go from 0 to 255")
    _conventions.finish(
        parser,
        [
            "mobilenet.tflite cat.jpg",
            "ssd.tflite photos/ --labels coco.txt --save marked/",
            "ssd.tflite clip.mp4 --save marked.mp4 > frames.jsonl",
        ],
        {
            _conventions.OK: "every input ran",
            _conventions.FAILED: "none did",
            _conventions.PARTLY_FAILED: "only some did, or only part of a video",
            **_conventions.OPENS_A_DEVICE,
        },
    )


def _run(package: elkhorn.Package, arguments: argparse.Namespace) -> int:
    # These import Pillow and tqdm, which --help has no need of.
    from ._run_files import Runner
    from ._run_inputs import choose_inputs, find_inputs
    from ._run_report import Outcome, Report
    from ._run_results import ResultFolder
    from ._run_video import VideoRunner, names_a_file

    given = {name: getattr(arguments, name) for name in _VISION_OPTIONS}
    options = {name: value for name, value in given.items() if value is not None}
    found = find_inputs(arguments.inputs, arguments.save)
    runner = Runner(package, found, options, arguments.raw)
    inputs = choose_inputs(found, arguments.json, decodes=bool(runner.model))

    folder = file_name = None
    if save := arguments.save:
        file_name = save.name if names_a_file(save, inputs) else None
        paths = [each.source for each in found if isinstance(each.source, Path)]
        folder = ResultFolder(save.parent if file_name else save, paths, arguments.overwrite)

    has_video = bool(runner.model) and any(each.is_video for each in inputs)
    report = Report(
        "lines" if has_video else "document" if arguments.json else "text",
        shows_progress=not arguments.no_progress,
    )
    with report.progress(len(inputs), "file") as bar:
        for is_video, group in itertools.groupby(inputs, lambda each: each.is_video):
            if not is_video:
                outcomes = runner.run_all(list(group), folder)
            elif runner.model:
                videos = VideoRunner(runner.model, report, folder, file_name)
                outcomes = (videos.run(each, arguments.timeout, arguments.verify) for each in group)
            else:
                refusal = elkhorn.InvalidArgumentError(runner.why_no_pictures)
                outcomes = (Outcome(each.name).fail(refusal) for each in group)
            for outcome in outcomes:
                report.add(outcome)
                bar.update()
    task = runner.model and runner.model.task
    return report.finish({"model": arguments.model, "device": package.device.uri, "task": task})


def execute(arguments: argparse.Namespace) -> int:
    if is_address(arguments.model):
        name = without_secrets(arguments.model)
        raise elkhorn.InvalidArgumentError(f"the model's file comes first, before {name}")
    try:
        with _conventions.load(arguments, arguments.device) as package:
            return _run(package, arguments)
    except Stopped as stop:
        return stop.status
