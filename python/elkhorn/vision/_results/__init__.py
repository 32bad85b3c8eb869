"""The tasks' results. Coordinates are pixels of the upright picture, from its top left."""

from ._classes import Category, Classification
from ._objects import (
    Box,
    Detection,
    Detections,
    Instance,
    Instances,
    OrientedDetection,
    OrientedDetections,
)
from ._outlines import Outline, Surface
from ._poses import COCO_KEYPOINTS, Body, DetectedPose, Keypoint, Pose, Poses
from ._regions import Region, Segmentation
from ._result import Result

__all__ = [
    "COCO_KEYPOINTS",
    "Body",
    "Box",
    "Category",
    "Classification",
    "DetectedPose",
    "Detection",
    "Detections",
    "Instance",
    "Instances",
    "Keypoint",
    "OrientedDetection",
    "OrientedDetections",
    "Outline",
    "Pose",
    "Poses",
    "Region",
    "Result",
    "Segmentation",
    "Surface",
]
