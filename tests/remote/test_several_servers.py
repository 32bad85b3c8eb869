"""Lists of servers, and DNS names. server/test_nginx.py has a proxy in front of them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import elkhorn
from support.data import shared_file
from support.served_models import echo
from support.several_servers import assert_nothing_is_lost, succeeded
from support.small_models import image, rectified
from support.waiting import wait_until


def test_requests_are_spread_and_an_upload_reaches_every_server(serve, connect):
    servers = [serve("--allow-upload", device=f"sim:{i}") for i in range(3)]
    device = connect(*servers)
    assert sorted(member.uri for member in device.members) == ["sim:0", "sim:1", "sim:2"]
    with pytest.warns(UserWarning, match="not compiled"):
        package = device.load(echo(24))
    for seed in range(60):
        frame = image(seed).reshape(1, 24)
        assert_array_equal(package.run(frame)[0], frame)
    assert all(15 <= succeeded(server) <= 25 for server in servers)


@pytest.mark.parametrize("end", ["crash", "stop"])
def test_no_request_is_lost_when_one_of_three_servers_ends_under_load(serve, connect, end):
    servers = [serve("--allow-upload") for _ in range(3)]
    assert_nothing_is_lost(connect(*servers), servers[0], end)


def test_a_server_that_is_down_at_first_joins_later(serve, connect):
    late, early = serve(), serve()
    late.stop()
    package = connect(late, early).load(name="rectifier")
    assert_array_equal(package.run(image())[0], rectified(image()))
    late = serve(listen=late.address)
    wait_until(lambda: len(package.device.members) == 2)
    list(package.map(image(items=10)))
    assert succeeded(late) > 0


def test_a_stateful_package_stays_with_one_server(serve, connect):
    path = shared_file("models/keras_lstm_mnist_ptq.tflite")
    digits = np.random.default_rng(0).integers(0, 32, (6, 28, 28), np.uint8)
    servers = [serve("--allow-upload") for _ in range(2)]
    remote, local = connect(*servers).load(path), elkhorn.load(path, "cpu")
    assert_array_equal(list(remote.map(digits)), list(local.map(digits)))
    assert sorted(map(succeeded, servers)) == [0, 6]


def test_a_dns_name_stands_for_all_its_addresses(in_private_network):
    in_private_network("names_follow_their_addresses")
