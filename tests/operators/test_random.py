"""The random operators: LiteRT's sequences for a seed, and fresh numbers without one."""

import numpy as np
import pytest

import elkhorn
from elkhorn import compat
from support import oracle, signal_cases
from support.server import Server
from support.signal_cases import ALGORITHMS, DISTRIBUTIONS, distribution, multinomial
from support.tflite_writer import Model

SEEDS = [(1, 0), (0, 1), (87654321, 42), (-5, -7), (2**31, 2**40 + 3)]
UNSEEDED = (0, 0)


@pytest.fixture
def device():
    with elkhorn.open("cpu") as device:
        yield device


def assert_sequence(package, model, calls):
    for inputs, wanted in zip(calls, oracle.run_reference_in_turn(model, calls), strict=True):
        oracle.assert_close(package.run(inputs), wanted, rtol=3e-7, atol=0)


@pytest.mark.parametrize("seeds", SEEDS)
@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_a_seed_gives_litert_s_sequence(device, name, seeds):
    for shape in [[], [1], [2, 3], [0, 4], [7, 1, 37], [2000]]:
        model = distribution(name, shape, seeds, copies=2)
        assert_sequence(device.load(model), model, [[]] * 3)


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_the_sequence_runs_on_through_computed_shapes(device, name):
    model = distribution(name, 2, (3, 4))
    sizes = np.random.default_rng(0).integers(1, 24, (12, 2), np.int32)
    assert_sequence(device.load(model), model, [[each] for each in sizes])


@pytest.mark.parametrize("seed", range(20))
def test_multinomial(device, seed):
    rng = np.random.default_rng(seed)
    shape = (int(rng.integers(1, 5)), int(rng.integers(1, 50)))
    model = multinomial(shape, None, SEEDS[seed % 5], ["int32", "int64"][seed % 2])
    calls = []
    for samples in rng.permutation([1, 3, 4, 131]):
        logits = oracle.random_array(rng, shape, "float32") * rng.choice([1, 100]).item()
        logits[rng.random(shape) < seed % 3 * 0.4] = rng.choice([-np.inf, np.inf, np.nan])
        calls.append([logits, np.array(samples, np.int32)])
    assert_sequence(device.load(model), model, calls)


def test_drawing_no_classes_leaves_the_position(device):
    model, logits = multinomial((2, 9), None, (1, 2)), np.zeros((2, 9), np.float32)
    package = device.load(model)
    assert package.run([logits, np.array(0, np.int32)])[0].shape == (2, 0)
    assert_sequence(package, model, [[logits, np.array(8, np.int32)]])


def test_each_instance_has_its_own_position_which_a_reset_restarts(device):
    model = distribution("RANDOM_UNIFORM", [5], (1, 2))
    package = device.load(model)
    assert package.info.stateful
    assert_sequence(package, model, [[]] * 2)
    assert_sequence(device.load(model), model, [[]] * 2)
    package.reset_state()
    assert_sequence(package, model, [[]] * 2)


def test_a_failed_request_leaves_the_position(device):
    model = Model()
    noise, y = model.tensor((4,), "float32"), model.tensor((), "float32")
    model.operator("RANDOM_UNIFORM", [model.constant([4])], [noise], seed=1)
    model.operator("GATHER", [noise, model.input((1,), "int32")], [y])
    model = model.build([y])
    package = device.load(model)
    with pytest.raises(elkhorn.InvalidArgumentError, match="GATHER"):
        package.run([np.array([9], np.int32)])
    assert_sequence(package, model, [[np.array([2], np.int32)]] * 2)


def test_compat_restarts_the_sequence_at_a_resize_as_litert_does():
    model = multinomial((-1, 9), 8, (1, 2))
    calls = [[np.zeros((rows, 9), np.float32)] for rows in (1, 1, 2, 2, 1)]
    interpreter = compat.Interpreter(model_content=model)
    [given], [drawn] = interpreter.get_input_details(), interpreter.get_output_details()
    for [logits], [wanted] in zip(calls, oracle.run_reference_in_turn(model, calls), strict=True):
        interpreter.resize_tensor_input(given["index"], logits.shape)
        interpreter.allocate_tensors()
        interpreter.set_tensor(given["index"], logits)
        interpreter.invoke()
        np.testing.assert_array_equal(interpreter.get_tensor(drawn["index"]), wanted)


def test_a_pool_and_a_server_keep_one_sequence_for_each_package():
    model = distribution("RANDOM_UNIFORM", 1, (1, 2))
    with Server("--allow-upload", device="cpu") as server:
        for uri in ("pool:cpu+cpu", f"grpc://{server.address}"):
            with elkhorn.open(uri) as device:
                for package in (device.load(model), device.load(model)):
                    assert_sequence(package, model, [[np.array([5], np.int32)]] * 4)


@pytest.mark.parametrize(
    ("model", "inputs", "mean", "deviation"),
    [
        (distribution("RANDOM_UNIFORM", [40_000], UNSEEDED), [], 0.5, 12**-0.5),
        (distribution("RANDOM_STANDARD_NORMAL", [40_000], UNSEEDED), [], 0, 1),
        (multinomial((1, 2), 40_000, UNSEEDED), [np.log([[1, 4]], dtype=np.float32)], 0.8, 0.4),
    ],
    ids=["uniform", "normal", "multinomial"],
)
def test_without_seeds_numbers_are_fresh_and_there_is_no_state(
    device, model, inputs, mean, deviation
):
    packages = [device.load(model), device.load(model)]
    assert not packages[0].info.stateful
    draws = [package.run(inputs)[0] for package in packages * 2]
    assert len({draw.tobytes() for draw in draws}) == len(draws)
    # At least 16 standard errors.
    assert (np.mean(draws), np.std(draws)) == pytest.approx((mean, deviation), abs=0.04)


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64"])
@pytest.mark.parametrize(
    ("algorithm", "state_length"), [("DEFAULT", 2), ("PHILOX", 2), ("PHILOX", 3), ("THREEFRY", 2)]
)
def test_bit_generator(algorithm, state_length, dtype):
    rng = np.random.default_rng(0)
    for shape, counter in [
        ((3, 5), 7),
        ((), 0),
        ((0,), 1),
        ((99,), 2**32 - 3),
        ((9001,), 2**64 - 3),
    ]:
        state = rng.integers(0, 2**64, state_length, np.uint64)
        state[1] = counter
        model = signal_cases.bit_generator(ALGORITHMS[algorithm], state_length, shape, dtype)
        oracle.assert_operator(model, [state])


REFUSED = {
    "is float16, where only": distribution("RANDOM_UNIFORM", [2], UNSEEDED, result="float16"),
    "is int64, where only": distribution("RANDOM_UNIFORM", np.array([2], np.int64), UNSEEDED),
    "supported: int32, int64": multinomial((1, 2), 1, UNSEEDED, "float32"),
    "algorithm is number 3": signal_cases.bit_generator(3, 2, (4,), "uint32"),
    "is uint8, where only": signal_cases.bit_generator(1, 2, (4,), "uint8"),
    "its state has 3 values": signal_cases.bit_generator(ALGORITHMS["THREEFRY"], 3, (4,), "uint32"),
    "its state has 1 values": signal_cases.bit_generator(ALGORITHMS["PHILOX"], 1, (4,), "uint32"),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_models_are_refused(device, message):
    with pytest.raises((elkhorn.InvalidModelError, elkhorn.UnsupportedError), match=message):
        device.load(REFUSED[message])


FAILING = {
    r"\(2, -1\), which is negative": distribution("RANDOM_UNIFORM", [2, -1], UNSEEDED),
    r"\(65536, 65536\), which is negative or over": distribution(
        "RANDOM_UNIFORM", [2**16] * 2, (1, 2)
    ),
    r"\(99\), and must be a list of at most": distribution("RANDOM_UNIFORM", [1] * 99, UNSEEDED),
    r"\(\), and must be a list": distribution("RANDOM_UNIFORM", np.int32(3), UNSEEDED),
    r"\(1, -2\), which is negative": multinomial((1, 2), -2, UNSEEDED),
    "at least one class": multinomial((1, 0), 1, UNSEEDED),
    r"logits have the shape \(2\)": multinomial((2,), 1, UNSEEDED),
    "must be one value": multinomial((1, 2), [1, 1], UNSEEDED),
}


def test_too_many_classes_are_refused(device):
    logits = np.zeros((0, 2**26 + 1), np.float32)
    with pytest.raises(
        elkhorn.UnsupportedError, match="67108865 classes, and the limit is 67108864"
    ):
        device.load(multinomial(logits.shape, 1, UNSEEDED)).run([logits])


@pytest.mark.parametrize("message", FAILING)
def test_bad_operands_fail_the_request(device, message):
    package = device.load(FAILING[message])
    with pytest.raises(elkhorn.InvalidArgumentError, match=message):
        package.run([np.zeros(tensor.shape, tensor.dtype) for tensor in package.inputs])
