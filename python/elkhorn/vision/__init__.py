"""Classification, detection, segmentation and pose, from a photo or a camera to an answer."""

from ._batches import BatchModel
from ._folders import find_pictures
from ._labels import LabelWarning, read_labels
from ._model import Model
from ._results import (
    Body,
    Box,
    Category,
    Classification,
    DetectedPose,
    Detection,
    Detections,
    Instance,
    Instances,
    Keypoint,
    OrientedDetection,
    OrientedDetections,
    Pose,
    Poses,
    Region,
    Result,
    Segmentation,
)
from ._tasks import classify, detect, pose, segment
from ._video.frames import Frame
from ._video.reading import read_video

__all__ = [
    "BatchModel",
    "Body",
    "Box",
    "Category",
    "Classification",
    "DetectedPose",
    "Detection",
    "Detections",
    "Frame",
    "Instance",
    "Instances",
    "Keypoint",
    "LabelWarning",
    "Model",
    "OrientedDetection",
    "OrientedDetections",
    "Pose",
    "Poses",
    "Region",
    "Result",
    "Segmentation",
    "classify",
    "detect",
    "find_pictures",
    "pose",
    "read_labels",
    "read_video",
    "segment",
]
