"""The gateway's options that name models and describe them, as NAME=VALUE."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from elkhorn import InvalidArgumentError
from elkhorn.gateway._settings import ModelSpec

from ._run import numbers

# What each means is in `elkhorn run --help`.
_OPTIONS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "labels": ("PATH", str),
    "label_offset": ("N", int),
    "threshold": ("SCORE", float),
    "top_k": ("K", int),
    "iou": ("SHARE", float),
    "resize": ("HOW", str),
    "head": ("FAMILY", str),
    "boxes": ("FORM", str),
    "scores": ("FORM", str),
    "mean": ("MEAN", numbers),
    "std": ("STD", numbers),
    "twin": ("PATH", str),
}


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")


def _split(text: str) -> tuple[str, str]:
    """A folder's name may have an equals sign too."""
    name, equals, value = text.partition("=")
    return (name, value) if equals and "/" not in name else ("", text)


def _model(text: str) -> ModelSpec:
    name, path = _split(text)
    return ModelSpec(name or Path(path).stem, path)


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "models",
        "Each repeats. The first model is the default, and gets the options that have no NAME=.\n"
        "Those from --labels on are as for `elkhorn run`.",
    ).add_argument
    models: dict[str, Any] = {"dest": "models", "action": "append", "default": []}
    add("--model", metavar="NAME=PATH", type=_model, help="a .tflite file to serve", **models)
    add(
        "--served",
        metavar="NAME",
        type=lambda name: ModelSpec(name, None),
        help="a model on the server that --device names",
        **models,
    )
    for option, (value, _) in _OPTIONS.items():
        add(flag(option), metavar=f"NAME={value}", action="append", default=[])


def _by_name(specs: list[ModelSpec]) -> dict[str, ModelSpec]:
    by_name: dict[str, ModelSpec] = {}
    for spec in specs:
        if spec.name in by_name:
            raise InvalidArgumentError(f"two models are named {spec.name!r}")
        if spec.name in ("", "list") or not spec.name.isprintable():
            raise InvalidArgumentError(f"a model cannot be named {spec.name!r}")
        by_name[spec.name] = spec
    return by_name


def read_models(arguments: argparse.Namespace) -> list[ModelSpec]:
    by_name = _by_name(arguments.models)
    for option, (_, convert) in _OPTIONS.items():
        for text in getattr(arguments, option):
            name, value = _split(text)
            if not (spec := by_name.get(name or next(iter(by_name), ""))):
                raise InvalidArgumentError(f"{flag(option)} {text} is for no --model")
            if option in spec.options:
                raise InvalidArgumentError(f"{flag(option)} is given twice for {spec.name!r}")
            try:
                spec.options[option] = convert(value)
            except (ValueError, argparse.ArgumentTypeError):
                raise InvalidArgumentError(f"{flag(option)} {text} has a wrong number") from None
    for spec in by_name.values():
        spec.twin = spec.options.pop("twin", None)
    return list(by_name.values())
