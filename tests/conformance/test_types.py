"""Strings and the rarer numeric types go to every device and come back whole."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import elkhorn
from support.lookup_cases import table
from support.targets import ON_THE_HOST
from support.typed_models import (
    AWKWARD,
    NUMBERS,
    chooser,
    delay_line,
    echo,
    labeller,
    sample,
    strings,
    swapper,
)
from support.waiting import PATIENCE

pytestmark = ON_THE_HOST


def test_every_type_comes_back_alone_in_a_batch_and_in_other_shapes(load):
    for dtype in [*NUMBERS, "string"]:
        package, x = load(echo(dtype)), sample(dtype)
        assert package.inputs[0].dtype == package.outputs[0].dtype == x.dtype
        for given in (x, np.concatenate([x, x[:, ::-1], x]), x[:, 1:], x[:, :0]):
            assert_array_equal(package.run(given)[0], given, strict=True)


def test_a_batch_that_is_sent_in_parts_keeps_every_string(load):
    x = strings([b"%d" % number for number in range(600)]).reshape(-1, 4)
    assert_array_equal(load(echo()).run(x)[0], x, strict=True)


def test_strings_from_the_file_outlive_the_package(load):
    package = load(labeller())
    request = package.submit(np.int32([[3, 0]]))
    package.close()
    labels, negated = request.result(PATIENCE)
    assert (labels.tolist(), negated.tolist()) == ([[AWKWARD[3], AWKWARD[0]]], [[-3, 0]])


def test_a_queued_request_keeps_its_strings_alive(target, device):
    package = device.load(echo())
    with target.occupied(device):
        x = strings([[bytes([number]) * 999 for number in range(4)]])
        kept, cancelled = (package.submit(x, copy=False) for _ in range(2))
        x[:] = [b"?" * 999 for _ in range(4)]
        assert cancelled.cancel()
    assert kept.result(PATIENCE)[0].tolist() == [[bytes([number]) * 999 for number in range(4)]]


def test_variables_keep_copies_of_their_strings(load):
    package = load(delay_line())
    results = [package.run([[b"%d\0" % n * 99] * n])[0].tolist() for n in (1, 2, 0, 3, 1, 1)]
    assert results == [[b"start"]] * 2 + [[b"%d\0" % n * 99] * n for n in (1, 2, 0, 3)]
    package.reset_state()
    assert package.run([[b"x"]])[0].tolist() == [b"start"]


def test_strings_go_round_a_loop(load):
    package = load(swapper())
    for swaps, first in ((0, AWKWARD), (3, [b"other"]), (4, AWKWARD)):
        assert package.run([AWKWARD, [b"other"], np.int32([swaps])])[0].tolist() == first


def test_strings_come_from_either_branch(load):
    package = load(chooser())
    for flag, wanted in ((True, [b"own"]), (False, AWKWARD)):
        assert package.run([np.array([flag]), [b"own"]])[0].tolist() == wanted


def test_an_abandoned_loop_lets_go_of_its_strings(load):
    package = load(swapper())
    with pytest.raises(elkhorn.DeadlineExceededError):
        package.run([[bytes(2**20)], [b"other"], np.int32([-1])], timeout=0.02)
    assert package.run([AWKWARD, [b"other"], np.int32([2])])[0].tolist() == AWKWARD


@pytest.mark.parametrize("constant", [True, False])
def test_a_table_gives_its_strings_before_and_after_a_reset(load, constant):
    model, inputs = table(np.arange(4), strings(AWKWARD), np.int64([3, 9, 0]), constant=constant)
    package = load(model.build(model.outputs))
    assert package.stateful != constant
    for _ in range(2):
        for _ in range(2):
            assert package.run(inputs)[0].tolist() == [AWKWARD[3], b"?", AWKWARD[0]]
        package.reset_state()


def test_strings_pass_from_one_segment_to_the_next(device):
    segments = [device.load(echo("string", *ends)) for ends in ("ab", "bc")]
    with elkhorn.pipeline(segments) as pipeline:
        for x in (sample("string"), sample("string").repeat(3, 0), strings([[b"one"]])):
            assert_array_equal(pipeline.run(x)[0], x, strict=True)


def test_fixed_buffers_are_refused_for_strings(load):
    package, x = load(echo()), sample("string")
    with pytest.raises(elkhorn.InvalidArgumentError, match="'y' holds strings"):
        package.run(x, out=x.copy())
    with pytest.raises(elkhorn.UnsupportedError, match="'x' holds strings"):
        package.bind()


@pytest.mark.parametrize("dtype", ["complex64", "bfloat16"])
def test_rare_numbers_work_in_shared_buffers_and_bindings(device, dtype):
    package, x = device.load(echo(dtype)), sample(dtype)
    out = device.buffer(x.shape, dtype)
    package.run(x, out=out)
    assert out.tobytes() == x.tobytes()
    binding = package.bind()
    binding.inputs[0][...] = x
    binding.upload()
    binding.execute()
    assert_array_equal(binding.download()[0], x, strict=True)
