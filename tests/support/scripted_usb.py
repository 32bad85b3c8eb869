"""Runs a function in a process whose libusb is the scripted Coral of the test data.

def opens_it():  # at the top level of a test file
    return elkhorn.open("usb").uri

def test_it(stick):
    assert stick.call(opens_it, COUNT=2) == "usb:0"
"""

import hashlib
import runpy
import zlib
from pathlib import Path

import elkhorn
from elkhorn._firmware import SHA256
from support.child import call_in_child
from support.data import ROOT, shared_file


def load_check():
    """The names of usb/check.py, which builds the device and knows its cases."""
    return runpy.run_path(str(shared_file("usb/check.py")))


def script(executable):
    """What the device needs to know of a dwn1_writer.Executable that has one chunk."""
    [(code, _)] = executable.all_chunks()
    lines = [f"executable written {zlib.crc32(code):08x}", f"instructions {len(code)}"]
    for hint in executable.all_hints():
        if hasattr(hint, "buffer"):
            lines.append(f"{hint.buffer.kind} {hint.size} 0 0 0")
    return "\n".join([*lines, "interrupt 0", ""])


class Stick:
    """`library` is from check.py's `build_device`, and `folder` is this test's own."""

    def __init__(self, library, folder):
        self._check, self._library, self._folder = load_check(), library, folder
        self.firmware = self._check["stand_in_firmware"](folder)
        self.cache = folder / "cache"

    def environment(self, scripts=(), env=(), **settings):
        """`settings` are the device's variables, and `scripts` add to split_concat's."""
        scripts = [shared_file("usb/cases/scripts/split_concat.script"), *scripts]
        variables = self._check["environment"](
            shared_file("usb/cases/split_concat.json"),
            self._library,
            SCRIPTS=":".join(map(str, scripts)),
            TRACE=self._folder / "trace",
            **settings,
        )
        variables.pop("ELKHORN_DEVICE", None)
        return variables | {
            "PYTHONPATH": str(ROOT / "tests"),
            "XDG_CACHE_HOME": str(self.cache),
            "ELKHORN_FIRMWARE": str(self.firmware),
            **dict(env),
        }

    def trusting(self, image):
        """Variables under which the cache must hold `image`, since the real firmware is not here.

        They preload a copy of the library in which its digest stands for the real one.
        """
        library = (Path(elkhorn.__file__).parent / "lib" / "libelkhorn.so").read_bytes()
        assert library.count(SHA256.encode()) == 1
        patched = self._folder / "libelkhorn.so"
        digest = hashlib.sha256(image).hexdigest()
        patched.write_bytes(library.replace(SHA256.encode(), digest.encode()))
        preloaded = f"{self.environment()['LD_PRELOAD']} {patched}"
        return {"ELKHORN_FIRMWARE": "", "LD_PRELOAD": preloaded}

    def call(self, function, *arguments, **settings):
        """What `function` returns. The device must have seen no error or hazard."""
        result = call_in_child(function, arguments, self._folder, self.environment(**settings))
        assert self.trace("error") + self.trace("hazard") == []
        return result

    def trace(self, start=""):
        """The lines of the device's trace that begin with `start`, without its number."""
        lines = (self._folder / "trace").read_text().splitlines()
        return [rest for line in lines if (rest := line.partition(" ")[2]).startswith(start)]
