"""A model's signatures, each run like a package, and the variables that they share."""

import numpy as np
import pytest

import elkhorn
from elkhorn.testing import Vectors, verify
from support import open_models
from support.targets import ON_THE_HOST

pytestmark = ON_THE_HOST


def floats(*values):
    return np.array(values, np.float32)


def total_of(package):
    return package.entry_points["peek"].run(scale=floats(1))["scaled"].tolist()


def test_entry_points_have_their_signatures_names_and_order(load):
    package = load(open_models.calculator())
    assert list(package.entry_points) == ["combine", "negate"]
    combine = package.entry_points["combine"]
    assert (combine.inputs.names, combine.outputs.names) == (
        ("right", "left"),
        ("sum", "difference"),
    )
    assert combine.inputs["left"].tensor_name == package.inputs[0].name == "combine_left:0"
    assert combine.inputs["left"].shape_signature == (-1,)
    with pytest.raises(KeyError, match="negate"):
        package.entry_points["invert"]


def test_a_model_without_signatures_has_no_entry_points(package):
    assert dict(package.entry_points) == {}


def test_an_entry_point_runs_in_every_way_that_a_package_does(load, device):
    package = load(open_models.calculator())
    combine, left, right = package.entry_points["combine"], floats(5, 7, 9), floats(1, 2, 3)
    named = {"left": left, "right": right}
    for outputs in (
        combine.run([right, left]),
        combine.run(named),
        combine.run(left=left, right=right, timeout=60),
        combine.submit(named).result(),
        combine.submit(**named, tag="mine").result(),
        *combine.map([named] * 3),
        *device.run_all([(combine, named)]),
    ):
        assert outputs["difference"].tolist() == outputs[1].tolist() == [4, 5, 6]
        assert outputs["sum"].tolist() == [6, 9, 12]
    assert package.entry_points["negate"].run(left)["negated"].tolist() == [-5, -7, -9]
    assert package.run([left, right])[0].tolist() == [4, 5, 6]


def test_entry_points_and_the_main_graph_share_variables(load):
    package = load(open_models.accumulator())
    assert package.stateful and total_of(package) == [100, 100]
    assert package.run(floats(1, 2))[0].tolist() == [101, 102]
    requests = [package.entry_points["add"].submit(x=floats(10, 10)) for _ in range(3)]
    peek = package.entry_points["peek"].submit(scale=floats(2))
    assert [request.result()["total"][0] for request in requests] == [111, 121, 131]
    assert peek.result()["scaled"].tolist() == [262, 264]


def test_each_package_has_its_own_variables_and_a_reset_starts_them_again(load):
    package, other = load(open_models.accumulator()), load(open_models.accumulator())
    package.run(floats(1, 2))
    assert (total_of(package), total_of(other)) == ([101, 102], [100, 100])
    package.reset_state()
    assert total_of(package) == [100, 100]


@pytest.mark.parametrize("is_first", [True, False])
def test_a_failed_request_commits_no_variable(load, is_first):
    package = load(open_models.accumulator())
    pick = package.entry_points["add_then_pick"]
    if not is_first:
        assert pick.run(x=floats(0, 0), index=np.array([1], np.int32))["picked"] == 100
    failing = {"x": floats(1, 2), "index": np.array([2], np.int32)}
    with pytest.raises(elkhorn.InvalidArgumentError, match="GATHER"):
        pick.run(failing)
    assert isinstance(pick.submit(failing).exception(), elkhorn.InvalidArgumentError)
    assert total_of(package) == [100, 100]
    assert pick.run(x=floats(1, 2), index=np.array([1], np.int32))["picked"] == 102


def test_shapes_fix_an_input_that_only_an_entry_point_has(load):
    package = load(open_models.calculator(), shapes={"x": (3,)})
    assert package.entry_points["negate"].outputs[0].shape == (3,)
    assert package.entry_points["combine"].inputs[0].shape_signature == (-1,)


def test_vectors_replay_through_an_entry_point_from_the_initial_state(load):
    add = load(open_models.accumulator()).entry_points["add"]
    add.run(floats(50, 50))
    vectors = Vectors([[floats(1, 2), floats(1, 2)]], [[floats(101, 102), floats(102, 104)]])
    assert verify(add, vectors)


def test_an_entry_point_closes_with_its_package(load):
    package = load(open_models.calculator())
    negate = package.entry_points["negate"]
    package.close()
    with pytest.raises(elkhorn.ClosedError):
        negate.run(floats(1))
