"""Classification, detection, segmentation and pose, from a photo or a camera to an answer."""

from ._labels import LabelWarning, read_labels
from ._model import Model
from ._results import (
    Box,
    Category,
    Classification,
    Detection,
    Detections,
    Keypoint,
    Pose,
    Poses,
    Region,
    Result,
    Segmentation,
)
from ._tasks import classify, detect, pose, segment

__all__ = [
    "Box",
    "Category",
    "Classification",
    "Detection",
    "Detections",
    "Keypoint",
    "LabelWarning",
    "Model",
    "Pose",
    "Poses",
    "Region",
    "Result",
    "Segmentation",
    "classify",
    "detect",
    "pose",
    "read_labels",
    "segment",
]
