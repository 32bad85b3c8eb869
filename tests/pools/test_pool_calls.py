"""Open shapes, entry points and instances on a pool."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import elkhorn
from pools.streams import shares
from remote.older_server import act_as_older_server
from support.dwn1_writer import compile_twin
from support.open_models import accumulator, calculator, counter, doubler, pair_sums
from support.small_models import IMAGE_SHAPE, image, rectified, rectifier
from support.tflite_writer import Model
from support.typed_models import echo, strings
from support.waiting import PATIENCE, wait_until


def row(length):
    return np.arange(length, dtype=np.float32)[None]


def floats(*values):
    return np.array(values, np.float32)


def uri_of(server):
    return f"grpc://{server.address}"


def check_doubles(runnable, lengths):
    results = list(runnable.map(row(length) for length in lengths))
    assert len(results) == len(lengths)
    for length, outputs in zip(lengths, results, strict=True):
        assert_array_equal(outputs[0], 2 * row(length), strict=True)


@pytest.fixture
def cpus():
    with elkhorn.open(["cpu", "cpu"]) as pool:
        yield pool


@pytest.mark.parametrize("survivor", range(2))
def test_every_member_runs_every_shape_and_entry_point(serve, survivor):
    servers = [serve("--allow-upload") for _ in range(2)]
    with elkhorn.open([*map(uri_of, servers)]) as pool:
        package = pool.load(doubler())
        servers[1 - survivor].kill()
        for runnable in package, package.entry_points["serving_default"]:
            check_doubles(runnable, [0, 4, 5, 200_000])
        assert shares(pool)[survivor] == 8


def test_local_and_remote_members_agree_on_shapes_given_at_load(relay):
    with elkhorn.open(["cpu", uri_of(relay)]) as pool:
        package = pool.load(calculator(), shapes={"left": (3,)})
        assert_array_equal(package.run([floats(5, 7, 9), floats(1, 2, 3)])[0], [4, 5, 6])


def test_an_output_that_the_data_sizes_comes_back_whole(cpus):
    package = cpus.load(counter())
    counts = [3, 0, 1000, 1]
    for count, outputs in zip(counts, package.map(np.int32([n]) for n in counts), strict=True):
        assert_array_equal(outputs[0], np.arange(count, dtype=np.int32), strict=True)


def test_a_shape_that_the_model_refuses_is_not_tried_on_another_member(cpus):
    package = cpus.load(pair_sums())
    with pytest.raises(elkhorn.InvalidArgumentError):
        package.run(row(3))
    assert sum(member.failed for member in cpus.stats.members) == 1
    assert_array_equal(package.run(row(4))[0], [[1, 5]])


def test_a_retry_keeps_the_shape_and_the_entry_point(relay):
    def fail_once(request, context, reply):
        del relay.hooks["ModelInfer"], reply.raw_output_contents[:]

    relay.hooks["ModelInfer"] = fail_once
    with elkhorn.open([uri_of(relay)] * 2) as pool:
        negate = pool.load(calculator()).entry_points["negate"]
        assert_array_equal(negate.run(x=floats(1, -2, 3))["negated"], floats(-1, 2, -3))
        assert sorted((m.failed, m.succeeded) for m in pool.stats.members) == [(0, 1), (1, 0)]


def test_a_retry_replaces_the_strings_of_the_parts_that_had_arrived(relay):
    def fail_second_part(request, context, reply):
        if relay.calls.count("ModelInfer") == 2:
            del reply.raw_output_contents[:]

    relay.hooks["ModelInfer"] = fail_second_part
    x = strings([b"%d" % number for number in range(400)]).reshape(-1, 4)
    with elkhorn.open([uri_of(relay)] * 2) as pool:
        assert_array_equal(pool.load(echo()).run(x)[0], x)
        assert sum(member.failed for member in pool.stats.members) == 1


def test_a_takeover_keeps_the_shape(relay):
    arrived = threading.Event()

    def hang_once(request, context, reply):
        del relay.hooks["ModelInfer"]
        arrived.set()
        wait_until(lambda: not context.is_active())

    relay.hooks["ModelInfer"] = hang_once
    with elkhorn.open([uri_of(relay)] * 2) as pool:
        package = pool.load(doubler())
        held_up = package.submit(row(9))
        assert arrived.wait(PATIENCE)
        wait_until(lambda: check_doubles(package, [7]) or held_up.done())
        assert_array_equal(held_up.result()[0], 2 * row(9), strict=True)
        assert any(member.cancelled for member in pool.stats.members)


def test_a_stateful_packages_entry_points_go_to_the_member_with_its_state(cpus):
    first, second = cpus.load(accumulator()), cpus.load(accumulator())
    for step in range(1, 6):
        first.entry_points["add"].run(x=floats(1, 2))
        peeked = first.entry_points["peek"].run(scale=floats(2))["scaled"]
        assert_array_equal(peeked, 2 * floats(100 + step, 100 + 2 * step))
    assert sorted(shares(cpus)) == [0, 10]
    assert_array_equal(second.entry_points["peek"].run(scale=floats(1))["scaled"], [100, 100])
    assert sorted(shares(cpus)) == [1, 10]


def test_shapes_given_at_load_reach_a_server_that_comes_back_later(serve):
    late, early = serve("--allow-upload"), serve("--allow-upload")
    with elkhorn.open([uri_of(late), uri_of(early)]) as pool:
        late.kill()
        with pytest.warns(UserWarning, match="does not run this model"):
            package = pool.load(pair_sums(), shapes={"x": (1, 6)})
        assert package.outputs[0].shape == (1, 3)
        early.kill()
        serve("--allow-upload", listen=late.address)
        wait_until(lambda: not package.submit(row(6)).exception(PATIENCE))
        assert_array_equal(package.run(row(6))[0], [[1, 5, 9]])


def test_members_whose_entry_points_or_open_dimensions_differ_are_refused(relay):
    def rename(model):
        model.entry_points[1].name = "invert"

    def retype(model):
        model.entry_points[1].outputs[0].dtype = model.entry_points[1].outputs[0].dtype + 2

    def close(model):
        del model.inputs[0].shape_signature[:]

    with elkhorn.open(["cpu", uri_of(relay)]) as pool:
        pool.load(calculator())
        for change in rename, retype, close:
            relay.hooks["DescribeModel"] = lambda _, __, reply, change=change: change(reply)
            with pytest.raises(elkhorn.InvalidModelError, match="entry points or open dimensions"):
                pool.load(calculator())


def test_an_older_server_gets_only_the_default_shapes_of_the_main_graph(serve, relay):
    act_as_older_server(relay)
    newer = serve("--allow-upload")
    with elkhorn.open([uri_of(newer), uri_of(relay)]) as pool:
        package = pool.load(doubler())
        newer.kill()
        for runnable, length in (package, 5), (package.entry_points["serving_default"], 4):
            with pytest.raises(elkhorn.DeviceLostError):
                runnable.run(row(length))
        assert pool.stats.members[1].failed == 0
        check_doubles(package, [4])


def test_a_twin_may_have_signatures_that_the_compiler_dropped(sim):
    twin = Model()
    open_batch = [-1, *IMAGE_SHAPE[1:]]
    x = twin.input(IMAGE_SHAPE, "uint8", 0.5, 128, name="image", signature=open_batch)
    y = twin.tensor(IMAGE_SHAPE, "uint8", 0.5, 128, name="positive", signature=open_batch)
    twin.operator("RELU", [x], [y])
    twin.signature("serving_default", {"x": x}, {"y": y})
    with elkhorn.open([sim.uri, "cpu"]) as pool:
        package = pool.load(compile_twin(rectifier()), twin=twin.build([y]))
        sim.inject("unplug")
        assert_array_equal(package.run(image())[0], rectified(image()))
        assert not package.entry_points and shares(pool) == [0, 1]


@pytest.mark.parametrize("members", [1, 2])
def test_a_servers_sequences_share_each_members_weights(serve, connect, tmp_path, members):
    ballast = 16 << 20
    (tmp_path / "big.tflite").write_bytes(accumulator(ballast))
    pool = "pool:" + "+".join(["cpu"] * members)
    server = serve("--model", f"big={tmp_path / 'big.tflite'}", device=pool)
    device = connect(server)

    def start_sequences(count):
        packages = [device.load(name="big") for _ in range(count)]
        for step, package in enumerate(packages):
            assert_array_equal(package.run(floats(step, 1))[0], [100 + step, 101])
        return packages

    earlier = start_sequences(members)
    before = server.memory()
    later = start_sequences(6)
    assert server.memory() - before < ballast
    assert_array_equal(earlier[0].run(floats(1, 1))[0], [101, 102])
    assert_array_equal(later[5].run(floats(1, 1))[0], [106, 102])
