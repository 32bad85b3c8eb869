"""Compiled models on `sim` give their twins' results, wherever the twin comes from."""

import shutil

import numpy as np
import pytest

import elkhorn
from elkhorn.sim import Simulator
from support.edgetpu import compiled, noise, plain, same

SMALL, LARGE = "mobilenet_v1_0.25_128_quant", "mobilenet_v1_0.5_160_quant"


@pytest.mark.parametrize(
    "name",
    [
        "deeplabv3_mnv2_dm05_pascal_quant",
        "keras_lstm_mnist_ptq",
        SMALL,
        LARGE,
        f"{SMALL}_cocompiled_with_{LARGE}",
        f"{LARGE}_cocompiled_with_{SMALL}",
        "movenet_single_pose_lightning_ptq",
        "posenet_mobilenet_v1_075_353_481_16_quant_decoder",
        "split_concat",
        "yolov5n-int8",
        "yolov8n_full_integer_quant",
    ],
)
def test_results_equal_the_twins_on_the_cpu(sim, name):
    twin = plain(name.partition("_cocompiled")[0])
    package, reference = sim.load(compiled(name), twin=twin), elkhorn.load(twin, "cpu")
    for seed in range(2):
        inputs = noise(package, seed)
        assert same(package.run(inputs), reference.run(inputs))
        assert same(inputs, noise(package, seed))


def test_each_load_has_its_own_state_and_a_failed_run_leaves_it_alone(sim):
    name = "keras_lstm_mnist_ptq"
    first, second = (sim.load(compiled(name), twin=plain(name)) for _ in range(2))
    # A dark image leaves the answer to the state.
    frames = [noise(first, seed)[0] // (1 + 7 * seed) for seed in range(4)]
    wanted = [outputs[0] for outputs in elkhorn.load(plain(name), "cpu").map(frames)]
    assert not np.array_equal(wanted[1], elkhorn.load(plain(name), "cpu").run(frames[1])[0])

    for frame, answer in zip(frames, wanted, strict=True):
        sim.inject("stall")
        with pytest.raises(elkhorn.DeviceFaultError):
            first.run(frames[0])
        assert same(first.run(frame), [answer])
        assert same(second.run(frame), [answer])
    first.reset_state()
    assert same([first.run(frame)[0] for frame in frames], wanted)


def test_other_models_run_beside_a_recurrent_one_and_after_it(sim):
    package = sim.load(compiled("split_concat"), twin=plain("split_concat"))
    wanted = elkhorn.load(plain("split_concat"), "cpu").run(noise(package))
    assert same(package.run(noise(package)), wanted)
    with sim.load(compiled("keras_lstm_mnist_ptq"), pattern_outputs=True) as recurrent:
        recurrent.run(noise(recurrent))
        assert same(package.run(noise(package)), wanted)
    assert same(package.run(noise(package)), wanted)


def test_without_a_twin_the_error_says_what_is_missing(sim):
    with pytest.raises(
        elkhorn.InvalidArgumentError, match=r"twin=.*ELKHORN_TWINS.*pattern_outputs"
    ):
        sim.load(compiled("split_concat"))


@pytest.mark.parametrize(
    ("twin", "complaint"),
    [
        (f"{LARGE}", "'input' has 76800 bytes of uint8"),
        ("split_concat", "no tensor 'input'"),
        (f"{SMALL}_edgetpu", "must be the uncompiled model"),
    ],
)
def test_the_wrong_twin_is_refused(sim, twin, complaint):
    with pytest.raises(elkhorn.InvalidArgumentError, match=complaint):
        sim.load(compiled(SMALL), twin=plain(twin))


def test_an_application_runs_unedited_with_a_folder_of_twins(monkeypatch, tmp_path):
    for path in (compiled("split_concat"), plain("split_concat")):
        shutil.copy(path, tmp_path)
    monkeypatch.setenv("ELKHORN_DEVICE", "sim:41")
    monkeypatch.setenv("ELKHORN_TWINS", str(tmp_path))
    reference = elkhorn.load(plain("split_concat"), "cpu")
    for model in (compiled("split_concat"), compiled("split_concat").read_bytes()):
        package = elkhorn.load(model)
        assert package.device.uri == "sim:41"
        assert same(package.run(noise(package)), reference.run(noise(package)))
    with pytest.raises(elkhorn.InvalidArgumentError, match=f"{tmp_path}/{SMALL}.tflite"):
        elkhorn.load(compiled(SMALL))


def test_a_plain_model_runs_on_the_host_with_a_warning_and_no_twin(sim):
    with pytest.warns(UserWarning, match="nothing will run on the accelerator"):
        package = sim.load(plain(SMALL))
    inputs = noise(package, batch=3)
    assert same(package.run(inputs), elkhorn.load(plain(SMALL), "cpu").run(inputs))
    assert sim.device.stats.parameter_uploads == 0


def test_pattern_outputs_ignore_the_inputs(monkeypatch):
    monkeypatch.setenv("ELKHORN_SIM_PATTERN", "1")
    with Simulator() as sim:
        package = sim.load(compiled("voice_commands_v0.7"))
        outputs = package.run(noise(package, 1))
        assert same(outputs, package.run(noise(package, 2)))
        assert len(np.unique(outputs[0])) > 50


def test_other_devices_ignore_a_twin():
    assert elkhorn.load(plain("split_concat"), "cpu", twin="no such file").is_open
