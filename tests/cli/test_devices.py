"""`elkhorn devices`."""

import contextlib
import io
import json

from elkhorn import cli


def devices(*options):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert cli.main(["devices", *options]) == 0
    return output.getvalue()


def both_forms():
    return devices(), json.loads(devices("--json"))


def test_sticks_are_listed_before_the_cpu_and_left_unopened(stick):
    text, records = stick.call(both_forms, COUNT=2, FAULT="busy", env={"ELKHORN_DEVICE": "usb:1"})
    assert [(each["uri"], each["path"], each["accelerator"]) for each in records] == [
        ("usb:0", "/sys/bus/usb/devices/2-1", True),
        ("usb:1", "/sys/bus/usb/devices/2-2", True),
        ("cpu", "", False),
    ]
    assert "\nusb:1  Coral USB Accelerator " in text and "$ELKHORN_DEVICE chooses usb:1" in text
    assert "doctor" not in text and stick.trace() == []


def test_with_no_coral_it_points_to_the_doctor(stick):
    assert "`elkhorn doctor`" in stick.call(devices, COUNT=0)
