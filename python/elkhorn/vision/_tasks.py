"""From a photo to an answer in one call. For many pictures, keep a `Model`, which loads once."""

from typing import Any, Unpack, cast

from .._arguments import ModelSource
from .._package import Package
from ._model import Model
from ._options import Options
from ._pictures import Color, ImageSource
from ._results import (
    Classification,
    Detections,
    Instances,
    OrientedDetections,
    Poses,
    Result,
    Segmentation,
)
from ._signature import Task

_Source = Package | ModelSource


def _once(
    task: Task, model: _Source, image: ImageSource, color: Color, options: Options
) -> Result[Any]:
    with Model(model, task=task, **options) as loaded:
        return loaded(image, color=color)


def classify(
    model: _Source, image: ImageSource, *, color: Color = "rgb", **options: Unpack[Options]
) -> Classification:
    """What the picture shows. `Model` describes the arguments."""
    return cast(Classification, _once("classify", model, image, color, options))


def detect(
    model: _Source, image: ImageSource, *, color: Color = "rgb", **options: Unpack[Options]
) -> Detections | Instances | OrientedDetections:
    """The objects in the picture. `Model` describes the arguments."""
    return cast(Detections, _once("detect", model, image, color, options))


def segment(
    model: _Source, image: ImageSource, *, color: Color = "rgb", **options: Unpack[Options]
) -> Segmentation | Instances:
    """The class of each pixel, or each object's mask. `Model` describes the arguments."""
    return cast(Segmentation, _once("segment", model, image, color, options))


def pose(
    model: _Source, image: ImageSource, *, color: Color = "rgb", **options: Unpack[Options]
) -> Poses:
    """The people in the picture, with their keypoints. `Model` describes the arguments."""
    return cast(Poses, _once("pose", model, image, color, options))
