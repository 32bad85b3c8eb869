"""Servers that are full, die, freeze and return."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import elkhorn
from support.protocol import Connection
from support.small_models import extremes, image, laborious, labour, rectified, rectifier
from support.targets import LONGEST_BATCH
from support.tflite_writer import Model
from support.waiting import PATIENCE, wait_until


def multiplier(factor):
    model = Model()
    x, y = model.input((1,), "int32"), model.tensor((1,), "int32")
    model.operator("MUL", [x, model.constant([factor])], [y], fused_activation_function="NONE")
    return model.build([y])


def test_run_and_map_wait_for_room_on_the_server(serve, connect, resources):
    server = serve("--allow-upload", "--max-pending", 1, "--max-batch", LONGEST_BATCH)
    observer = resources.enter_context(Connection(server.address))
    package = connect(server).load(rectifier())
    blocker = connect(server).load(laborious()).submit(labour(LONGEST_BATCH))
    with ThreadPoolExecutor(2) as threads:
        try:
            wait_until(lambda: observer.call("GetStatistics").active)
            with pytest.raises(elkhorn.DeadlineExceededError):
                package.run(image(), timeout=0.05)
            ran = threads.submit(package.run, image())
            mapped = threads.submit(list, package.map(image(items=5)))
            refused = observer.call("GetStatistics").refused
            wait_until(lambda: observer.call("GetStatistics").refused > refused + 3)
            assert not ran.done() and not mapped.done()
        finally:
            blocker._native.abort()
    assert_array_equal(ran.result()[0], rectified(image()))
    assert_array_equal(np.concatenate([o[0] for o in mapped.result()]), rectified(image(items=5)))
    assert observer.call("GetStatistics").cancelled == 1


def test_requests_fail_when_the_server_dies_and_work_when_it_returns(serve, connect):
    server = serve("--allow-upload")
    device, errors = connect(server), []
    device.on_error = errors.append
    package, slow = device.load(rectifier()), device.load(laborious())
    requests = [slow.submit(labour(LONGEST_BATCH), copy=False) for _ in range(200)]
    server.kill()
    assert not wait(requests, PATIENCE).not_done
    assert {type(request.exception()) for request in requests} == {elkhorn.DeviceLostError}
    assert not device.healthy and device.stats.failed == 200
    assert [type(error) for error in wait_until(lambda: errors)] == [elkhorn.DeviceLostError]

    serve("--allow-upload", listen=server.address)
    assert_array_equal(package.run(image())[0], rectified(image()))
    assert device.healthy


def test_health_follows_the_server_without_requests(serve, connect):
    server = serve()
    device = connect(server)
    server.kill()
    wait_until(lambda: not device.healthy)
    serve(listen=server.address)
    wait_until(lambda: device.healthy)


def test_a_name_survives_a_restart_but_never_changes_its_model(serve, connect, model_file):
    server = serve()
    package = connect(server).load(name="rectifier")
    server.stop()
    server = serve(listen=server.address)
    assert_array_equal(package.run(image())[0], rectified(image()))
    server.stop()
    model_file.write_bytes(extremes())
    serve(listen=server.address)
    with pytest.raises(elkhorn.DeviceLostError, match="no longer has the model"):
        package.run(image())


def test_a_name_means_one_file_though_servers_differ(serve, connect, tmp_path):
    servers = []
    for factor in 2, 3:
        (tmp_path / f"{factor}.tflite").write_bytes(multiplier(factor))
        servers.append(serve("--model", f"m={tmp_path}/{factor}.tflite"))
    device = connect(*servers)
    wait_until(lambda: len(device.members) == 2)
    package = device.load(name="m")
    assert {package.run(np.int32([1]))[0].item() for _ in range(20)} in ({2}, {3})


def test_a_timeout_holds_while_the_server_is_frozen(serve, connect, freeze):
    server = serve()
    package = connect(server).load(name="rectifier")
    freeze(server)
    with pytest.raises(elkhorn.DeadlineExceededError):
        package.run(image(), timeout=0.05)
    server.process.send_signal(signal.SIGCONT)
    assert_array_equal(package.run(image())[0], rectified(image()))


@pytest.mark.slow
def test_a_frozen_server_is_given_up(serve, connect, freeze):
    server = serve()
    package = connect(server).load(name="rectifier")
    freeze(server)
    started = time.monotonic()
    with pytest.raises(elkhorn.DeviceLostError):
        package.run(image())
    assert time.monotonic() - started < PATIENCE
