"""Shows what a model sees through a camera, live. Press Q or Ctrl-C to stop.

pip install opencv-python
python live.py ssd_edgetpu.tflite
python live.py yolov8n.tflite --camera rtsp://door.local/stream --no-window
python live.py movenet.tflite --photo me.jpg    # needs neither a camera nor OpenCV
"""

import argparse
import contextlib
import itertools
import time
from collections.abc import Iterator

import numpy as np
from PIL import Image

from elkhorn import vision


def camera_frames(name: str) -> Iterator[np.ndarray]:
    import cv2

    camera = cv2.VideoCapture(int(name) if name.isdigit() else name)
    if not camera.isOpened():
        raise SystemExit(f"cannot open camera {name}")
    try:
        while (read := camera.read())[0]:
            yield read[1]
    finally:
        camera.release()


def swaying_frames(photo: str) -> Iterator[np.ndarray]:
    """A stand-in for a camera: 30 frames a second, in OpenCV's order of colours."""
    pixels = np.asarray(Image.open(photo).convert("RGB"))[..., ::-1]
    for tick in itertools.count():
        yield np.roll(pixels, round(40 * np.sin(tick / 15)), axis=1)
        time.sleep(1 / 30)


def show(result: vision.Result) -> bool:
    """False once the viewer has had enough."""
    import cv2

    cv2.imshow("elkhorn", cv2.cvtColor(np.asarray(result.draw()), cv2.COLOR_RGB2BGR))
    return cv2.waitKey(1) != ord("q")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model")
    parser.add_argument("--labels")
    parser.add_argument("--device")
    parser.add_argument("--camera", default="0", help="a number or a stream's URL")
    parser.add_argument("--photo", help="sway this picture instead of opening a camera")
    parser.add_argument("--no-window", action="store_true", help="only print")
    parser.add_argument("--frames", type=int, help="stop after this many results")
    options = parser.parse_args()

    frames = swaying_frames(options.photo) if options.photo else camera_frames(options.camera)
    has_window = not (options.no_window or options.photo)
    with (
        vision.Model(options.model, device=options.device, labels=options.labels) as model,
        contextlib.closing(model.stream(frames, color="bgr", drop_stale=True)) as stream,
    ):
        started = time.monotonic()
        for count, (_, result) in enumerate(itertools.islice(stream, options.frames), 1):
            print(f"{count / (time.monotonic() - started):5.1f} fps  {result!r}")
            if has_window and not show(result):
                break


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main()
