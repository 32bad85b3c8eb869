"""Which packages stay cached side by side on one chip. `sim` fails a run on overwritten weights."""

import pytest

from support import dwn1_writer as dwn1
from support.dwn1_writer import Executable, Layer, instruction, receive
from support.edgetpu import compiled, noise

FRAMES = 3
TOGETHER, IN_TURN = 2, 2 * FRAMES
SMALL, LARGE = "mobilenet_v1_0.25_128_quant", "mobilenet_v1_0.5_160_quant"
SEGMENTS = [f"ssd_mobilenet_v1_coco_quant_postprocess_segment_{i}_of_2" for i in range(2)]
NARROW_TO_WIDE, TENSOR_OPERATION, UNKNOWN = 0x13, 0x01, 0x30


def uploads(sim, *models):
    packages = [sim.load(model, pattern_outputs=True) for model in models]
    for package in packages * FRAMES:
        package.run(noise(package))
    return sim.device.stats.parameter_uploads


def written(writes, *, main=b"", name="x"):
    executable = Executable([Layer(name)], [Layer("y")], instructions=main)
    return dwn1.package(dwn1.with_caching(executable, writes=writes))


@pytest.mark.parametrize(
    ("names", "wanted"),
    [
        (SEGMENTS, IN_TURN),
        ([f"{SMALL}_cocompiled_with_{LARGE}", f"{LARGE}_cocompiled_with_{SMALL}"], TOGETHER),
        ([SMALL, LARGE], IN_TURN),
        ([SEGMENTS[0]] * 2, TOGETHER),
    ],
    ids=["segments", "compiled together", "compiled apart", "one file twice"],
)
def test_real_models(sim, names, wanted):
    assert uploads(sim, *map(compiled, names)) == wanted


@pytest.mark.parametrize(
    ("other", "wanted"),
    [
        pytest.param(receive(110, 5, tiles=0b110), TOGETHER, id="just above"),
        pytest.param(receive(95, 5, tiles=0b110), TOGETHER, id="just below"),
        pytest.param(receive(100, 10, tiles=0b1001), TOGETHER, id="other tiles"),
        pytest.param(receive(109, tiles=0b100), IN_TURN, id="the last row"),
        pytest.param(receive(95, 6, tiles=0b10), IN_TURN, id="runs into it"),
        pytest.param(receive(0) + receive(105, tiles=0b10), IN_TURN, id="a later instruction"),
        pytest.param(receive(92, loops=[(1, 4), (1, 2)], tiles=2), TOGETHER, id="two loops, below"),
        pytest.param(receive(92, loops=[(1, 3), (1, 3)], tiles=2), IN_TURN, id="two loops, into"),
        pytest.param(receive(92, loops=[(1, 8), (-7, 9)], tiles=2), TOGETHER, id="repeated"),
        pytest.param(receive(112, loops=[(-1, 4)], tiles=2), IN_TURN, id="backwards"),
        pytest.param(receive(111, bias_row=110, tiles=2), TOGETHER, id="biases above"),
        pytest.param(receive(111, bias_row=109, tiles=2), IN_TURN, id="biases inside"),
        pytest.param(receive(200, bias_row=300), IN_TURN, id="biases somewhere new"),
        pytest.param(receive(200, fields={214: 1}), IN_TURN, id="a circular buffer"),
        pytest.param(receive(60000), IN_TURN, id="beyond the memory"),
        pytest.param(instruction(TENSOR_OPERATION, 17), IN_TURN, id="computes"),
        pytest.param(instruction(UNKNOWN, 1), IN_TURN, id="an unknown opcode"),
        pytest.param(receive(200)[:48], IN_TURN, id="cut short"),
    ],
)
def test_packages_with_one_token_share_the_chip_only_if_their_rows_differ(sim, other, wanted):
    assert uploads(sim, written(receive(100, 10, tiles=0b110)), written(other)) == wanted


@pytest.mark.parametrize(("row", "wanted"), [(110, TOGETHER), (109, IN_TURN), (99, IN_TURN)])
@pytest.mark.parametrize("through", ["ring", "narrow memory"])
def test_a_main_programs_buffers_overwrite_weights_too(sim, through, row, wanted):
    main = receive(row) if through == "ring" else instruction(NARROW_TO_WIDE, 7, {335: 4 * row})
    assert uploads(sim, written(receive(100, 10)), written(receive(0), main=main)) == wanted


def test_weights_may_lie_between_the_low_and_the_high_buffers_of_old_programs(sim):
    main = receive(0) + receive(2070)
    assert uploads(sim, *(written(receive(row), main=main) for row in (100, 200))) == TOGETHER


def test_a_package_that_takes_a_closed_ones_place_does_not_disturb_the_rest(sim):
    kept, old = (sim.load(written(receive(row)), pattern_outputs=True) for row in (0, 1))
    for package in kept, old:
        package.run(noise(package))
    old.close()
    new = sim.load(written(receive(1), name="new"), pattern_outputs=True)
    for package in [new, kept] * FRAMES:
        package.run(noise(package))
    assert sim.device.stats.parameter_uploads == 3


def test_a_model_with_scratch_runs_after_a_change_of_clock(sim):
    model = dwn1.package([Executable([Layer("x")], [Layer("y")], scratch=64)])
    package = sim.load(model, pattern_outputs=True)
    first = package.run(noise(package))
    package.preference = "low_power"
    assert package.run(noise(package))[0] == first[0]
    assert sim.device.stats.clock_level == "low"
