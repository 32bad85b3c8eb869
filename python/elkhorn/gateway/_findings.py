"""Writes a result as the body of a reply, in each HTTP route's own form."""

import base64
import io
from typing import Any

from ..vision import Detection, Result
from ._frigate_messages import MOST_DETECTIONS
from ._replies import to_json
from ._workers import Times

_DRAWN_SIZE = (1600, 1600)


def as_list(found: Result[Any], times: Times) -> bytes:
    return to_json(found.to_list())


def _prediction(item: Detection, size: tuple[int, int]) -> dict[str, Any]:
    sides = zip(("x_min", "y_min", "x_max", "y_max"), item.box, size * 2, strict=True)
    box = {name: min(max(round(side), 0), most) for name, side, most in sides}
    return {"label": item.label, "confidence": item.score, **box}


def as_predictions(found: Result[Any], times: Times) -> bytes:
    """DeepStack's reply, with CodeProject.AI's additions. Frigate has room for only so many."""
    predictions = [_prediction(item, found.size) for item in found[:MOST_DETECTIONS]]
    labels = ", ".join(dict.fromkeys(each["label"] for each in predictions))
    return to_json(
        {
            "success": True,
            "predictions": predictions,
            "count": len(predictions),
            "message": f"Found {labels or 'nothing'}",
            "inferenceMs": round(times.inference * 1000),
            "processMs": round(times.whole * 1000),
            "duration": round(times.whole * 1000),
        }
    )


def as_drawing(found: Result[Any], times: Times) -> bytes:
    file = io.BytesIO()
    found._drawn_within(_DRAWN_SIZE).save(file, "JPEG", quality=90)
    return to_json(
        {
            "picture": "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode(),
            "width": found.size[0],
            "height": found.size[1],
            "lines": [found._describe(item) for item in found],
            "milliseconds": times.whole * 1000,
        }
    )
