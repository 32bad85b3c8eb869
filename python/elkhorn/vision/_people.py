"""What the heads that find COCO's 17 keypoints of people share."""

from collections.abc import Iterator

import numpy as np

from .._arrays import Array, Outputs
from ._head import Head, Selection
from ._input import Placement
from ._results import COCO_KEYPOINTS, Keypoint, Pose
from ._signature import Signature, real_values


class PeopleHead(Head):
    tasks = ("pose",)
    resize = "letterbox"
    threshold = 0.25

    def __init__(self, model: Signature) -> None:
        self._tensors = model.outputs
        self._height_and_width = model.size[::-1]

    def _from_decoder(self, outputs: Outputs) -> tuple[Array, Array, Array]:
        """The first arguments of `people`, from the outputs of Coral's decoder operator."""
        pixels, certainty, scores, count = (real_values(outputs, t)[0] for t in self._tensors[:4])
        used = np.arange(len(scores)) < count
        return pixels[used] / self._height_and_width, certainty[used], scores[used]


def has_decoder(model: Signature) -> bool:
    match model.shapes:
        case [(1, rows, 17, 2), (1, a, 17), (1, b), (1,), *_]:
            return rows == a == b
    return False


def people(
    yx: Array, certainty: Array, scores: Array, place: Placement, keep: Selection
) -> Iterator[tuple[int, Pose]]:
    """Those to keep, with their rows. `yx` is (people, 17, 2), in fractions of the input."""
    points = np.dstack((place.to_pixels(yx[..., ::-1]), certainty))
    for row in keep.best(np.where(np.isfinite(points).all(axis=(1, 2)), scores, np.nan)).tolist():
        keypoints = (Keypoint(*point) for point in points[row].tolist())
        yield row, Pose(float(scores[row]), dict(zip(COCO_KEYPOINTS, keypoints, strict=True)))
