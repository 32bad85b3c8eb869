"""Writes the first inputs of each fuzz target: `write_seeds.py FOLDER`. Needs no elkhorn."""

import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from flatbuffers import flexbuffers

from fuzz import model_seeds
from support import protocol
from support.tflite_writer import Model


def flexbuffer():
    yield flexbuffers.Dumps({"1": 0, "4": b"package", "max_detections": 1 << 40, "x": 0.1})
    yield flexbuffers.Dumps([None, True, -3, 2.5, "text", [1, [2]], {"4": {"4": 70000}}])
    builder = flexbuffers.Builder()
    with builder.Vector():
        builder.TypedVectorFromElements([1.0, 2.0])
        builder.TypedVectorFromElements([True, False])
        builder.FixedTypedVectorFromElements([1, 2, 3])
        builder.IndirectUInt(1 << 63)
        builder.IndirectFloat(1e30)
    yield builder.Finish()


def signature():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model").write_text("model")
        for arguments in ("-GW -p key", "-Sm model -x new", "-Slm model -x old"):
            command = ["minisign", "-s", "secret", *arguments.split()]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
        key, new, old = ((folder / name).read_bytes() for name in ("key", "new", "old"))
    yield key + b"\0" + new
    yield key.splitlines()[1] + b"\0" + old
    yield b"\xef\xbb\xbf" + (key + b"\0" + new).replace(b"\n", b"\r\n")


def _fill(message):
    """Gives every field a value."""
    scalars = {1: 2, 2: 2, 3: 2, 4: 2, 5: 0.5, 6: 0.5, 7: True, 8: 1}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        scalar = scalars.get(field.cpp_type, "1 0 5 9;" if field.type == 9 else b"bytes" * 9)
        if field.message_type and field.message_type.GetOptions().map_entry:
            _fill(value["key"])
            value["events"].string_param = "1 0 5 9;2 3 9 12;"
        elif field.message_type:
            _fill(value.add() if hasattr(value, "add") else value)
        elif hasattr(value, "extend"):
            value.extend([scalar] * 2)
        else:
            setattr(message, field.name, scalar)
    return message


def wire():
    """In the order of the types in fuzz_wire.c."""
    kinds = [("ModelInfer", 1), ("ModelInfer", 2), ("RepositoryModelLoad", 1), ("Upload", 1)]
    kinds += [("DescribeModel", 2), ("DescribeServer", 2), ("DescribeCall", 1)]
    for number, (method, side) in enumerate(kinds):
        message = _fill(protocol.methods()[method][side]())
        yield bytes([number, 6]) + message.SerializeToString(deterministic=True)
    strings = b"".join(struct.pack("<I", len(each)) + each for each in (b"coral", b"", b"\0"))
    for number, side in enumerate(("input", "output")):
        message = protocol.methods()["ModelInfer"][number + 1]()
        getattr(message, f"{side}s").add(datatype="BYTES", shape=[1, 3])
        getattr(message, f"raw_{side}_contents").append(strings)
        yield bytes([number, 2]) + message.SerializeToString(deterministic=True)


def usb():
    """What sound sticks do, in the code of fuzz_usb.c."""

    def write(count):
        return b"\0" * count

    def read(size):
        return struct.pack("<BH", 9, size)

    def event(tag, buffer=0, size=0):
        return struct.pack("<BQII", 2, buffer << 32, size, tag)

    end, alarms = event(4), b"\3\x1c\0\0\0"
    hinted = write(4) + read(40) + write(2) + read(3000) + end + write(1)
    asked = event(1, 2, 40) + write(3) + event(3, 1, 40) + read(40) + event(2, 3, 48) + write(2)
    asked += event(3, 4, 64) + read(64) + event(1, 4, 64) + write(2) + end + write(1)
    yield b"\0\0\0" + hinted + alarms + hinted
    yield b"\0\1\0" + write(4) + read(40) + write(2) + read(256) * 12 + end
    yield b"\1\0\0" + asked * 2
    yield b"\0\xc0\0\0" + hinted
    yield b"\2\0\0\0" + hinted
    yield b"\x80\x20\0\0\4\xff" + bytes(8) + hinted
    for experiment in (0x10, 0x20, 0x30):
        yield bytes([experiment, 0, 0]) + event(1, 2, 40) + hinted


def main(root):
    Model.writes_defaults = True  # a mutation changes only what is there
    for make in (model_seeds.tflite, model_seeds.dwn1, flexbuffer, signature, wire, usb):
        folder = root / make.__name__
        folder.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(make()):
            (folder / str(number)).write_bytes(seed)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
