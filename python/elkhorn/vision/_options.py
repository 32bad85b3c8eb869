"""Checks the user's options, and fills in those left out from the model's family."""

import numbers
from collections.abc import Sequence
from typing import TypedDict, get_args

from .._arguments import choice, integer
from .._device import Device
from .._errors import InvalidArgumentError
from ._head import Head, Selection
from ._input import PerChannel, Preparer, Resize
from ._labels import LabelSource, fitted_labels, stated_count
from ._normalization import input_table
from ._signature import BoxForm, Hints, ScoreForm, Signature, Task

_DEFAULT_IOU = 0.45


class Options(TypedDict, total=False):
    """What `Model` and the one-call functions take. None, or nothing, suits the model's family."""

    device: Device | str | Sequence[str] | None
    labels: LabelSource | None
    label_offset: int | None
    threshold: float | None
    top_k: int | None
    iou: float | None
    resize: Resize | None
    mean: PerChannel | None
    std: PerChannel | None
    head: str | None
    boxes: BoxForm | None
    scores: ScoreForm | None


def read_hints(task: Task | None, options: Options) -> Hints:
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"{min(unknown)!r} is not among {sorted(Options.__optional_keys__)}")
    boxes, scores = options.get("boxes"), options.get("scores")
    choice("task", task, (None, *get_args(Task)))
    choice("boxes", boxes, (None, *get_args(BoxForm)))
    choice("scores", scores, (None, *get_args(ScoreForm)))
    return Hints(task, options.get("head"), boxes, scores, stated_count(options.get("labels")))


def _fraction(name: str, value: float | None, default: float) -> float:
    if value is None:
        return default
    if isinstance(value, numbers.Real) and 0 <= value <= 1:
        return float(value)
    raise InvalidArgumentError(f"{name} is {value!r}, and must be from 0 to 1")


def selection_for(model: Signature, head: Head, options: Options) -> Selection:
    top_k, own_labels = options.get("top_k"), model.metadata.labels or head.labels
    return Selection(
        threshold=_fraction("threshold", options.get("threshold"), head.threshold),
        top_k=head.top_k if top_k is None else integer("top_k", top_k, 1),
        iou=_fraction("iou", options.get("iou"), _DEFAULT_IOU),
        labels=fitted_labels(
            options.get("labels"), own_labels, head.classes, options.get("label_offset")
        ),
    )


def preparer_for(model: Signature, head: Head, options: Options) -> Preparer:
    resize = options.get("resize") or head.resize
    choice("resize", resize, get_args(Resize))
    table = input_table(model, head, options.get("mean"), options.get("std"))
    return Preparer(
        model.image, table, resize, head.padding, centered=head.is_centered, bgr=head.takes_bgr
    )
