"""Model files, gateways that serve them, and a browser."""

import functools

import pytest

from support.browser import chromium
from support.detectors import write_colour_files
from support.gateway import Gateway
from support.gateway_page import Tab
from support.vision_models import brightest_channel


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    write_colour_files(folder)
    (folder / "classifier.tflite").write_bytes(brightest_channel())
    return folder


@pytest.fixture(scope="session")
def on_cpu(files):
    """Starts a gateway whose default model is `colours`, with more arguments."""
    arguments = "--model colours=colours.tflite --labels colours=colours.txt"
    return functools.partial(Gateway, *arguments.split(), cwd=files)


@pytest.fixture(scope="session")
def on_sim(files):
    """The same with the compiled model on `sim:0`."""
    arguments = "--model colours=colours_edgetpu.tflite --labels colours=colours.txt"
    return functools.partial(
        Gateway, *arguments.split(), cwd=files, device="sim:0", env={"ELKHORN_TWINS": str(files)}
    )


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("browser")) as running:
        yield running


@pytest.fixture
def tab(browser):
    with browser.new_context() as context:
        yield Tab(context.new_page())
