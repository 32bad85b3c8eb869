"""Drives the system's Chromium, which can reach nothing but 127.0.0.1."""

import contextlib
import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from support.child import build_preload
from support.waiting import PATIENCE

# Names that lead to 127.0.0.1, as one does after DNS rebinding. No other host resolves.
OTHER_SITE = "other.test"
REBOUND = "rebound.test"
_RULES = f"MAP {OTHER_SITE} 127.0.0.1, MAP {REBOUND} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"

expect.set_options(timeout=1000 * PATIENCE)


@contextlib.contextmanager
def chromium(folder):
    """A running browser. `folder` is for temporary files."""
    program = shutil.which("chromium")
    if program is None:
        assert not os.environ.get("CI"), "chromium is not on PATH"
        pytest.skip("chromium is not on PATH")
    preload = build_preload("loopback_only.c", folder)
    no_bus = dict.fromkeys(["DBUS_SESSION_BUS_ADDRESS", "DBUS_SYSTEM_BUS_ADDRESS"], "disabled:")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program,
            args=[f"--host-resolver-rules={_RULES}", "--no-proxy-server", "--disable-gpu"],
            env={**os.environ, **no_bus, "LD_PRELOAD": str(preload)},
        )
        with contextlib.closing(browser):
            yield browser
