"""What a notebook shows of devices, packages, tensors, statistics and timings."""

import xml.etree.ElementTree as ET

import pytest

import elkhorn
from support.data import shared_file
from support.small_models import image, rectifier
from support.tflite_writer import Model

MARKUP = "<img src=x onerror='a&b'>\""


def parsed(thing):
    return ET.fromstring(thing._repr_html_())


def rows(thing):
    return [["".join(cell.itertext()) for cell in row] for row in parsed(thing).iter("tr")]


@pytest.fixture
def package():
    with elkhorn.open("cpu") as device:
        yield device.load(rectifier())


def test_a_package_shows_what_runs_on_the_accelerator_and_what_on_the_host():
    path = shared_file("models/movenet_single_pose_lightning_ptq_edgetpu.tflite")
    with elkhorn.open("sim") as device:
        shown = rows(device.load(path, pattern_outputs=True))
    before, accelerator, after = (row for row in shown if row[0] in ("host", "accelerator"))
    assert before[0] == "host" and "QUANTIZE" in before[1]
    assert accelerator == ["accelerator", "edgetpu-custom-op"]
    assert "GATHER_ND" in after[1]


def test_names_from_a_model_stay_text(tmp_path):
    model = Model()
    x, y = (make((4,), "float32", name=MARKUP) for make in (model.input, model.tensor))
    model.operator("NEG", [x], [y])
    path = tmp_path / f"{MARKUP}.tflite"
    path.write_bytes(model.build([y]))
    package = elkhorn.load(path, "cpu")
    z = model.tensor((4,), "float32")
    model.custom(MARKUP, [y], [z])
    for thing in (package, package.inputs, package.outputs[0], elkhorn.inspect(model.build([z]))):
        assert MARKUP in "".join(parsed(thing).itertext())
        assert parsed(thing).find(".//img") is None


def test_a_tensor_shows_its_quantization_and_outputs_keep_their_repr(package):
    assert rows(package.inputs[0])[1] == ["0", "image", "uint8 (1, 2, 4, 3)", "0.5", "128"]
    assert package.run(image())._repr_html_() is None


def test_a_device_and_its_statistics_count_requests(package):
    device = package.device
    assert ["requests", "none yet"] in rows(device.stats)
    package.run(image())
    assert ["requests", "1 succeeded"] in rows(device)
    assert repr(device.stats).startswith("<elkhorn.Stats: requests 1 succeeded; latency median ")
    assert ["runs", "plain models"] in rows(device.info)
    device.close()
    assert all("closed" in "".join(parsed(thing).itertext()) for thing in (device, package))


def test_a_pool_shows_each_member():
    with elkhorn.open(["sim:70", "cpu"]) as pool:
        for thing in (pool, pool.stats):
            assert [row[:3] for row in rows(thing)[-2:]] == [
                ["sim:70", "good", "none yet"],
                ["cpu", "good", "none yet"],
            ]


def test_a_timing_shows_durations():
    event = elkhorn.TimingEvent("parameter_upload", 10.25, 10.2505, None)
    timing = elkhorn.Timing(10, 10, 10.25, 12, (event,))
    assert repr(timing) == "<elkhorn.Timing: queued 250.00 ms, active 1.75 s, 1 event(s)>"
    assert [row[:2] for row in rows(timing)][1:] == [
        ["active", "1.75 s"],
        ["parameter upload", "500 µs"],
    ]
    assert "margin-left:12.50%;width:87.50%" in timing._repr_html_()
    waiting = elkhorn.Timing(10, 10, None, None, ())
    assert (repr(waiting), rows(waiting)) == ("<elkhorn.Timing: not complete>", [])


def test_map_shows_a_progress_bar_on_request(package, capsys):
    assert len(list(package.map([image()] * 7))) == 7
    assert capsys.readouterr().err == ""
    assert len(list(package.map([image()] * 7, progress=True))) == 7
    assert "7/7" in capsys.readouterr().err
