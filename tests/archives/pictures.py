"""An archive of flat pictures whose findings are known, among files that cannot be read."""

import os
import struct
import zlib

from PIL import Image

from support.vision_models import flat

COLOURS = ("red", "green", "blue")


def save(path, number):
    """Picture `number` is told by its size, its brightest channel and that channel's level."""
    colour = [0, 0, 0]
    colour[number % 3] = 100 + number
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(flat(colour, 8, 9 + number)).save(path, "PNG")


def check(row, number):
    """For `brightest_channel`, with COLOURS as its labels."""
    assert (row["width"], row["height"], row["error"]) == (9 + number, 8, None), row
    best = row["findings"][0]
    assert (best["id"], best["label"]) == (number % 3, COLOURS[number % 3]), row
    assert abs(best["score"] - (100 + number) / 255) < 1e-6, row


def path_of(row):
    return os.fsdecode(row["raw_path"] or row["path"])


def _declaring(png, width, height):
    header = b"IHDR" + struct.pack(">II", width, height) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


def write_unreadable(folder):
    """Returns what each one's error must say."""
    save(folder / "cut.png", 50)
    png = (folder / "cut.png").read_bytes()
    (folder / "cut.png").write_bytes(png[:50])
    (folder / "bomb.png").write_bytes(_declaring(png, 60_000, 60_000))
    (folder / "empty.jpg").touch()
    (folder / "._resource fork.JPG").write_bytes(b"\0\5\26\7" + bytes(100))
    (folder / os.fsdecode(b"gone \xff.jpg")).symlink_to("nowhere")
    (folder / "loop").symlink_to("loop")
    os.mkfifo(folder / "pipe.jpg")
    return {
        "cut.png": "truncated",
        "bomb.png": "more pixels than",
        "empty.jpg": "the file is empty",
        "._resource fork.JPG": "not a picture",
        os.fsdecode(b"gone \xff.jpg"): "No such file",
        "loop": "symbolic links",
        "pipe.jpg": "not a regular file",
    }
