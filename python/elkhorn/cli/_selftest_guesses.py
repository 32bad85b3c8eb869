"""Tries the parts of the USB protocol that were inferred and never seen on hardware.

Each function opens the device for itself, and returns what it saw if its guess holds.
"""

import re
from collections.abc import Callable
from functools import partial

import elkhorn

from ._selftest_setup import Failed, NotTried, Setup, captured_log, make_inputs

_PACKET_BYTES = 1024
_BOOTLOADER_BYTES = 128 * 256


def _numbers(messages: list[str], pattern: str) -> list[int]:
    return [int(found[1]) for message in messages if (found := re.search(pattern, message))]


def _is_recurrent(setup: Setup) -> bool:
    return any(entry.name == "unhinted" for entry in setup.transfers)


def _run_experiment(setup: Setup, name: str) -> str:
    if _is_recurrent(setup):
        raise NotTried("needs a MODEL that is not recurrent")
    if setup.usual_outputs != setup.run_twice(name):
        raise Failed("the outputs changed")
    return "the outputs are the same as usual"


def _read_temperature(setup: Setup) -> str:
    with setup.open() as device:
        celsius = device.stats.temperature
    if celsius is None:
        raise Failed("there is no reading, or an impossible one")
    return f"{celsius:.1f} C"


def _look_for_empty_packets(setup: Setup) -> str:
    outputs = [entry.nbytes for entry in setup.transfers if entry.name == "output"]
    with captured_log() as messages:
        setup.run_twice()
    if any("zero-length packet" in message for message in messages):
        raise Failed("the chip sent one")
    if all(size % _PACKET_BYTES for size in outputs):
        raise NotTried(f"needs a MODEL with an output that is a multiple of {_PACKET_BYTES} bytes")
    return "none came"


def _follow_descriptors(setup: Setup) -> str:
    if not _is_recurrent(setup):
        raise NotTried("needs a recurrent MODEL")
    setup.run_twice()
    return "every transfer that the chip asked for made sense"


def _recover(setup: Setup) -> str:
    usual = setup.usual_outputs
    with captured_log(), setup.open() as device, setup.load() as package:
        inputs = make_inputs(package)
        # This watchdog runs only while no message is on its way, so none is cut off.
        package.execution_timeout = 0
        try:
            package.run(inputs)
        except elkhorn.DeadlineExceededError:
            package.execution_timeout = None
        else:
            raise NotTried("the run was too quick to interrupt")
        outputs = [output.tobytes() for output in package.run(inputs)]
        resets = device.stats.resets
    if outputs != usual[: len(outputs)]:
        raise Failed("the outputs changed")
    return f"the outputs are the same as usual after {resets} reset"


def _reload_firmware(setup: Setup) -> str:
    with captured_log() as messages:
        setup.open(reload_firmware=True).close()
    read_back = sum(_numbers(messages, r"read back (\d+) bytes"))
    denials = sum(_numbers(messages, r"(\d+) denials"))
    absence = max(_numbers(messages, r"came back after (\d+) ms"), default=0)
    seen = f"{read_back} bytes; it was away for {absence} ms, and udev denied {denials} tries"
    if read_back != _BOOTLOADER_BYTES:
        raise Failed(seen)
    return seen


# The ones that could leave the stick in need of a replug come last.
_USB_GUESSES: dict[str, Callable[[Setup], str]] = {
    "the sensor works over USB": _read_temperature,
    "no empty packet follows an output": _look_for_empty_packets,
    "the chip asks for unhinted transfers": _follow_descriptors,
    "any addresses will do": partial(_run_experiment, name="any-addresses"),
    "the event mask has a bit for each tag": partial(_run_experiment, name="mask-bits"),
    "the event mask can change between runs": partial(_run_experiment, name="live-mask"),
    "the bootloader reads back 128 blocks": _reload_firmware,
    "a restart of the core recovers from mid-run": _recover,
}

GUESSES = {"usb": _USB_GUESSES, "sim": _USB_GUESSES}
"""By kind of device."""
