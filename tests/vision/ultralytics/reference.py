"""Ultralytics' own prediction, with the model's raw outputs taken from a file.

Each line of standard input names a folder with model.tflite, question.json and question.npz. The
answer is written there as answer.npz, or else error.txt, and then "done" is printed.
"""

import functools
import json
import sys
import traceback
from pathlib import Path
from types import SimpleNamespace

import ai_edge_litert.interpreter as litert
import numpy as np
import torch
from ultralytics import RTDETR, YOLO
from ultralytics.nn.backends.base import BaseBackend

read_metadata = BaseBackend.read_metadata


class Replay(litert.Interpreter):
    """Describes the real file, keeps the input, and gives `outputs` without computing."""

    outputs = fed = None

    def allocate_tensors(self):
        pass

    def set_tensor(self, index, value):
        Replay.fed = value.copy()

    def invoke(self):
        pass

    def get_tensor(self, index):
        indices = [output["index"] for output in self.get_output_details()]
        return self.outputs[indices.index(index)].copy()


def as_saved_model(path):
    """Ultralytics takes any .tflite for fractions, and reads a SavedModel's pixels elsewhere."""
    interpreter = Replay(str(path))

    def serve(picture):
        interpreter.set_tensor(0, picture)
        return [
            (interpreter.get_tensor(output["index"]).astype(np.float32) - zero) * (scale or 1)
            for output in interpreter.get_output_details()
            for scale, zero in [output["quantization"]]
        ]

    loader = SimpleNamespace(load=lambda _: SimpleNamespace(serving_default=serve))
    sys.modules["tensorflow"] = SimpleNamespace(saved_model=loader)
    folder = path.with_name("model_saved_model")
    folder.mkdir()
    return folder


def arrays(result):
    if result.probs is not None:
        return {"scores": result.probs.data}
    if result.semantic_mask is not None:
        return {"class_map": result.semantic_mask.data}
    boxes = result.boxes if result.obb is None else result.obb
    found = {"ids": boxes.cls, "scores": boxes.conf, "boxes": boxes.xyxy}
    if result.obb is not None:
        found["corners"] = boxes.xyxyxyxy
    if result.masks is not None:
        found["masks"] = result.masks.data.bool()
    if result.keypoints is not None:
        found["keypoints"] = result.keypoints.data
    return found


def answer(folder):
    question = json.loads((folder / "question.json").read_text())
    picture, *Replay.outputs = np.load(folder / "question.npz").values()
    path = folder / "model.tflite"
    metadata = read_metadata(path)
    if question.pop("end2end"):  # which 8.3 told from the shape, and did not write down
        metadata.setdefault("end2end", True)
    BaseBackend.read_metadata = staticmethod(lambda _: metadata)
    if question.pop("saved_model"):
        path = as_saved_model(path)
    is_detr = metadata.get("head") == "RTDETRDecoder"
    model = RTDETR(str(path)) if is_detr else YOLO(path, metadata["task"])
    bgr = picture[..., ::-1].copy()
    (result,) = model.predict(bgr, imgsz=metadata["imgsz"], retina_masks=True, **question)
    names = list(result.names.values())
    np.savez(folder / "answer.npz", fed=Replay.fed, names=names, **arrays(result))


if __name__ == "__main__":
    litert.Interpreter = Replay
    # Quantized scores tie, and an unstable sort leaves it to chance which box survives NMS.
    torch.argsort = functools.partial(torch.argsort, stable=True)
    for line in sys.stdin:
        folder = Path(line.rstrip("\n"))
        try:
            answer(folder)
        except Exception:
            (folder / "error.txt").write_text(traceback.format_exc())
        print("done", flush=True)
