"""The programs in programs/, which know nothing of elkhorn, under `python -m elkhorn.compat`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from PIL import Image

from support.data import shared_file
from support.dwn1_writer import compile_twin
from support.edgetpu import compiled, plain
from support.oracle import run_reference
from support.server import Server
from support.waiting import PATIENCE

SSD = "coco_ssd_mobilenet_v1_1.0_quant_2018_06_29"
MOBILENET, YOLO = "mobilenet_v1_0.5_160_quant", "yolov8n_full_integer_quant"
AUDIO = "micro_speech_quantized"
POOL = "pool:sim:0+sim:1"

# Read off cat.bmp, as shares of its sides.
CAT_LEFT, CAT_TOP, CAT_RIGHT, CAT_BOTTOM = 0.11, 0.10, 0.70, 1.0


def run(program, *arguments, env):
    script = Path(__file__).with_name("programs") / f"{program}.py"
    command = [sys.executable, "-m", "elkhorn.compat", script, *arguments]
    ended = subprocess.run(command, env=env, capture_output=True, text=True, timeout=2 * PATIENCE)
    assert (ended.returncode, ended.stderr) == (0, "")
    return json.loads(ended.stdout)


def photo(name):
    return shared_file(f"images/{name}.bmp")


def made_up_compiled_ssd():
    """The test data has none. The plain file leaves the shapes of its outputs to the operator."""
    model = schema.ModelT.InitFromPackedBuf(plain(SSD).read_bytes())
    [graph], builder = model.subgraphs, flatbuffers.Builder()
    for index, shape in zip(graph.outputs, [(1, 10, 4), (1, 10), (1, 10), (1,)], strict=True):
        graph.tensors[index].shape = shape
    model.buffers = []
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return compile_twin(bytes(builder.Output()))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Compiled models beside their twins."""
    folder = tmp_path_factory.mktemp("models")
    (folder / f"{SSD}_edgetpu.tflite").write_bytes(made_up_compiled_ssd())
    for path in (*map(plain, (SSD, MOBILENET, YOLO)), *map(compiled, (MOBILENET, YOLO))):
        (folder / path.name).symlink_to(path)
    return folder


@pytest.fixture(scope="module")
def server(models):
    with Server("--allow-upload", device="sim", env={"ELKHORN_TWINS": str(models)}) as server:
        yield server


@pytest.fixture(params=["pool", "remote"])
def elsewhere(request, models):
    """An environment that sends a program to another device than the Coral that it asks for."""
    if request.param == "remote":
        return os.environ | {
            "ELKHORN_DEVICE": f"grpc://{request.getfixturevalue('server').address}"
        }
    return os.environ | {"ELKHORN_DEVICE": POOL, "ELKHORN_TWINS": str(models)}


def test_frigate(models, elsewhere):
    model = models / f"{SSD}_edgetpu.tflite"
    found = run("frigate", model, photo("cat"), plain(AUDIO), "usb", env=elsewhere)
    [label, score, *box] = found["detections"][0]
    assert found["module"].startswith("elkhorn.") and label == 16 and score > 0.6
    assert box == pytest.approx([CAT_TOP, CAT_LEFT, CAT_BOTTOM, CAT_RIGHT], abs=0.06)
    [heard] = run_reference(plain(AUDIO).read_bytes(), [np.zeros((1, 1960), np.int8)])
    assert found["audio"] == heard.tolist()


def test_frigate_learns_that_there_is_no_coral(stick):
    found = run("frigate", plain(SSD), photo("cat"), plain(AUDIO), env=stick.environment(COUNT=0))
    assert found["error"].startswith("Failed to load delegate from libedgetpu.so.1.0\nno Edge TPU")


def test_ultralytics(models, elsewhere):
    found = run("ultralytics", models / f"{YOLO}_edgetpu.tflite", photo("cat"), env=elsewhere)
    centre = (CAT_LEFT + CAT_RIGHT) / 2, (CAT_TOP + CAT_BOTTOM) / 2
    size = CAT_RIGHT - CAT_LEFT, CAT_BOTTOM - CAT_TOP
    assert found == {"class": 15, "centre_and_size": pytest.approx([*centre, *size], abs=0.08)}


@pytest.mark.parametrize("device", ["sim:3", POOL, "grpc://{server}"])
def test_the_coral_examples_with_a_uri_for_their_device(models, server, device):
    device = device.format(server=server.address)
    model, labels = f"{compiled(MOBILENET)}@{device}", shared_file("labels/imagenet_labels.txt")
    env = os.environ | {"ELKHORN_TWINS": str(models)}
    old, new = run("coral_example", model, photo("cat"), labels, env=env)
    assert old == new and new[0] == "Egyptian cat" and new[1] > 0.5


def test_codeproject(elsewhere):
    pictures = photo("cat"), photo("grace_hopper")
    resized = [np.array([Image.open(path).resize((160, 160), Image.LANCZOS)]) for path in pictures]
    best = [run_reference(plain(MOBILENET).read_bytes(), [each])[0].argmax() for each in resized]
    found = run("codeproject", compiled(MOBILENET), *pictures, env=elsewhere)
    assert found == [{"MobilenetV1/Predictions/Reshape_1": best}]


def test_codeproject_drives_every_stick(stick):
    name = "mobilenet_v1_0.25_128_quant"
    env = stick.environment([shared_file(f"usb/cases/scripts/{name}.script")], COUNT=2)
    assert len(run("codeproject", compiled(name), photo("cat"), photo("cat"), env=env)) == 2
    assert len(stick.trace("usb open application")) == 2
    assert len(stick.trace(f"run {name}/caching")) == 2
    assert stick.trace("error") + stick.trace("hazard") == []
