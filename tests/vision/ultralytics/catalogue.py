"""The models that are exported, and by which of Ultralytics' routes to a .tflite file."""

from dataclasses import dataclass
from typing import NamedTuple


class Route(NamedTuple):
    release: str
    format: str

    @property
    def converter(self):
        return "litert-torch" if self.format == "litert" else "onnx2tf"


ROUTES = {
    "litert": Route("8.4.190", "litert"),  # litert-torch, channels first
    # The rest go through onnx2tf, and have channels last.
    "tflite84": Route("8.4.82", "tflite"),  # the last release with that format
    "tflite83": Route("8.3.253", "tflite"),
    "saved_model": Route("8.4.190", "saved_model"),
    "edgetpu": Route("8.4.190", "edgetpu"),  # what the Edge TPU compiler is given
}


@dataclass(frozen=True)
class Export:
    model: str
    route: str
    ending: str = ""  # "end2end" for a head that needs no NMS, or "nms" for NMS inside
    int8: bool = False
    size: tuple[int, int] = (96, 160)  # height and width
    classes: int = 3
    keypoints: tuple[int, int] | None = None

    @property
    def name(self):
        keypoints = "k{}x{}".format(*self.keypoints) if self.keypoints else ""
        size = "{}x{}".format(*self.size)
        parts = [self.model, keypoints, self.ending, self.route, size, f"c{self.classes}"]
        return "_".join(filter(None, parts))

    @property
    def arguments(self):
        """For `YOLO.export`, as the route's release spells them."""
        release, format = ROUTES[self.route]
        arguments = {"format": format}
        if self.ending == "nms":
            arguments["nms"] = True
        if self.ending == "end2end" and release == "8.4.190":
            arguments["nms"] = False
        if self.ending != "end2end" and release == "8.4.82":
            arguments["end2end"] = False
        if self.int8:
            arguments |= {"int8": True} if release == "8.3.253" else {"quantize": 8}
            arguments["data"] = "unused.yaml"
        return arguments

    @property
    def files(self):
        """The files that are kept, each with the pattern of the name that Ultralytics gives it."""
        if self.route == "litert":
            kinds = {"int8": "*_int8.tflite"} if self.int8 else {"float": "*.tflite"}
        else:
            kinds = {"float": "*_float32.tflite"}
            if self.int8:
                kinds["int8"] = "*_full_integer_quant.tflite"
        return {f"{self.name}_{kind}.tflite": pattern for kind, pattern in kinds.items()}


def _each_task(model, route, ending="", **options):
    return [
        Export(model + task, route, ending, classes=1 if task == "-pose" else 3, **options)
        for task in ("", "-seg", "-pose", "-obb")
    ]


_EXPORTS = [
    *_each_task("yolo11n", "litert"),
    *_each_task("yolo26n", "litert", "end2end"),
    *_each_task("yolov8n", "edgetpu", int8=True),
    *_each_task("yolov8n", "saved_model", "nms"),
    *_each_task("yolov8n", "tflite83", "nms"),
    *_each_task("yolo26n", "tflite84", "end2end"),
    *(Export(model, "litert") for model in ("yolov5n", "yolov6n", "yolov9t", "yolo12n")),
    Export("yolov8n-p2", "litert"),
    Export("yolov8n-p6", "litert", size=(192, 128)),
    Export("yolo26n-obb", "litert"),
    Export("yolov8n-seg", "litert", int8=True),
    Export("yolov8n-pose", "litert", classes=2, keypoints=(5, 2)),
    Export("yolov8n", "saved_model"),
    Export("yolov8n-pose", "saved_model", classes=1),
    Export("yolo26n", "saved_model", "end2end"),
    Export("yolov10n", "tflite83", "end2end", int8=True),
    # Shapes that other heads have too: (1, 84, 84), and six fields.
    Export("yolov8n", "litert", size=(64, 64), classes=80),
    Export("yolov8n", "litert", size=(128, 128), classes=2),
    Export("yolov8n-obb", "litert", size=(128, 128), classes=1),
    Export("yolov8n-rtdetr", "litert", size=(128, 160)),
    Export("yolo11n-cls", "litert", size=(64, 64), classes=7),
    Export("yolov8n-cls", "litert", size=(64, 96), classes=2),
    Export("yolov8n-cls", "edgetpu", size=(64, 64), classes=7, int8=True),
    Export("yolo26n-sem", "litert"),
    Export("yolo26n-depth", "litert", classes=1),
]
EXPORTS = {export.name: export for export in _EXPORTS}
