"""Servers as members of a pool, and a pool behind a server."""

import pytest

import elkhorn
from pools.streams import check_stream, shares
from support.data import shared_file
from support.dwn1_writer import compile_twin
from support.edgetpu import noise, plain
from support.server import Server, self_signed
from support.small_models import IMAGE_SHAPE, extremes, image, rectifier
from support.tflite_writer import Model
from support.waiting import wait_until


def uri_of(server):
    return f"grpc://{server.address}"


def look_alike():
    """Has the tensors of `rectifier`, and other results."""
    model = Model()
    x = model.input(IMAGE_SHAPE, "uint8", 0.5, 128, name="image")
    y = model.tensor(IMAGE_SHAPE, "uint8", 0.5, 128, name="positive")
    model.operator("MAXIMUM", [x, x], [y])
    return model.build([y])


@pytest.mark.parametrize("survivor", range(3))
def test_each_local_or_remote_member_can_run_a_compiled_model(sim, serve, survivor):
    servers = [serve("--allow-upload", device=kind) for kind in ("sim", "cpu")]
    with elkhorn.open([sim.uri, *map(uri_of, servers)]) as pool:
        package = pool.load(compile_twin(rectifier()), twin=rectifier())
        check_stream(package, 20)
        assert [member.kind for member in pool.members] == ["sim", "sim", "cpu"]
        assert not {"reset", "watchdog", "preference"} & pool.capabilities
        with pytest.raises(elkhorn.UnsupportedError):
            pool.reset()

        # A pool need not use a slower member while it has a choice.
        ends = [lambda: sim.inject("unplug"), *(server.kill for server in servers)]
        for end in ends[:survivor] + ends[survivor + 1 :]:
            end()
        check_stream(package, 20)
        assert shares(pool)[survivor] >= 20


@pytest.mark.filterwarnings("ignore:the model is not compiled")
def test_a_server_that_dies_loses_nothing_and_gets_later_models_when_it_returns(sim, serve):
    server = serve()
    sim.compute = 0.02
    with elkhorn.open([uri_of(server), sim.uri]) as pool:
        before = pool.load(rectifier())

        def frames():
            yield from [image()] * 20
            server.kill()
            yield from [image()] * 20

        assert len(list(before.map(frames()))) == 40 and pool.stats.failed == 0
        wait_until(lambda: not pool.stats.members[0].healthy)
        with pytest.warns(UserWarning, match="does not run this model"):
            meanwhile = pool.load(rectifier())
        check_stream(meanwhile, 5)

        serve(listen=server.address)
        for package in (before, meanwhile):
            done = shares(pool)[0]
            wait_until(lambda p=package, n=done: check_stream(p, 40) or shares(pool)[0] > n)


@pytest.mark.filterwarnings("ignore:.*no model named 'absent'")
def test_a_name_runs_on_the_servers_that_have_it_and_must_mean_one_model(
    serve, model_file, tmp_path
):
    (tmp_path / "other.tflite").write_bytes(extremes())
    first = serve("--model", f"own={model_file}", "--model", f"clash={model_file}")
    second = serve("--model", f"clash={tmp_path / 'other.tflite'}")
    with elkhorn.open(["cpu", uri_of(second), uri_of(first)]) as pool:
        assert pool.served_names == ["clash", "own"]
        with pytest.warns(UserWarning, match="no model named 'own'"):
            check_stream(pool.load(name="own"), 10)
        assert shares(pool) == [0, 0, 10]
        with pytest.raises(elkhorn.InvalidModelError, match="other inputs, outputs or state"):
            pool.load(name="clash")
        with pytest.raises(elkhorn.InvalidArgumentError, match="serves no model named 'absent'"):
            pool.load(name="absent")


def test_each_open_of_a_pool_with_a_server_shows_its_own_token(serve, model_file, monkeypatch):
    uris = ["cpu", uri_of(serve(env={"ELKHORN_TOKEN": "good"}))]
    with elkhorn.open(uris, token="good") as first:
        for options in ({"token": "wrong"}, {}):
            with pytest.raises(elkhorn.DevicePermissionError):
                elkhorn.open(first.uri, **options)
        monkeypatch.setenv("ELKHORN_TOKEN", "good")
        with elkhorn.open(uris) as second:
            assert second.served_names == ["rectifier"]
            monkeypatch.setenv("ELKHORN_TOKEN", "wrong")
            with pytest.raises(elkhorn.DevicePermissionError):
                elkhorn.open(uris)


def test_each_open_of_a_pool_with_a_server_checks_certificates(serve, model_file, tmp_path):
    (cert, key), (stranger, stranger_key) = (self_signed(tmp_path, n) for n in ("own", "stranger"))
    tls = "--tls-cert", cert, "--tls-key", key, "--tls-client-ca", cert
    uris = [f"grpcs://{serve('--model', f'm={model_file}', *tls).address}"]
    good = {"ca": cert, "cert": cert, "key": key}
    with elkhorn.open(uris, **good):
        for options in (
            {"ca": cert},
            good | {"ca": stranger},
            good | {"cert": stranger, "key": stranger_key},
        ):
            with pytest.raises(elkhorn.Error):
                elkhorn.open(uris, **options)
        with pytest.raises(FileNotFoundError):
            elkhorn.open(uris, **good | {"ca": tmp_path / "absent"})


@pytest.mark.filterwarnings("ignore:.*does not run this model")
def test_a_server_that_returns_late_gets_the_twin_that_the_others_got(sim, serve, tmp_path):
    twin = tmp_path / "twin.tflite"
    twin.write_bytes(rectifier())
    server, sim.compute = serve("--allow-upload", device="sim"), 0.02
    with elkhorn.open([uri_of(server), sim.uri]) as pool:
        server.kill()
        wait_until(lambda: not pool.stats.members[0].healthy)
        package = pool.load(compile_twin(rectifier()), twin=twin)
        twin.write_bytes(look_alike())
        serve("--allow-upload", device="sim", listen=server.address)
        wait_until(lambda: check_stream(package, 20) or shares(pool)[0])


@pytest.mark.filterwarnings("ignore:.*does not run this model")
def test_a_twin_does_not_stand_in_for_a_plain_model_that_a_server_names(serve):
    with elkhorn.open(["cpu", uri_of(serve())]) as pool:
        check_stream(pool.load(name="rectifier", twin=look_alike()), 20)
        assert shares(pool) == [0, 20]


@pytest.mark.filterwarnings("ignore:.*does not run this model")
def test_a_name_never_means_two_files_though_a_server_returns_changed(serve, tmp_path, caplog):
    (tmp_path / "other.tflite").write_bytes(look_alike())
    steady, fickle = serve(), serve()
    with elkhorn.open([uri_of(fickle), uri_of(steady)]) as pool:
        before = pool.load(name="rectifier")
        fickle.kill()
        wait_until(lambda: not pool.stats.members[0].healthy)
        meanwhile = pool.load(name="rectifier")
        serve("--model", f"rectifier={tmp_path / 'other.tflite'}", listen=fickle.address)
        wait_until(lambda: "serve different files" in caplog.text)
        check_stream(before, 40), check_stream(meanwhile, 40)
        assert shares(pool) == [0, 80]
        with pytest.raises(elkhorn.InvalidModelError, match="different files as 'rectifier'"):
            pool.load(name="rectifier")


def test_servers_must_agree_on_a_stateful_model_though_only_one_runs_it(serve, tmp_path):
    lstm, other = plain("keras_lstm_mnist_ptq"), tmp_path / "other.tflite"
    other.write_bytes(lstm.read_bytes() + bytes(16))
    servers = [serve("--model", f"same={lstm}", "--model", f"m={file}") for file in (lstm, other)]
    with elkhorn.open([*map(uri_of, servers), "cpu"]) as pool:
        with pytest.raises(elkhorn.InvalidModelError, match="different files as 'm'"):
            pool.load(name="m")
        package = pool.load(name="same")
        list(package.map([noise(package)] * 4))
        assert shares(pool) == [4, 0, 0]


def test_a_server_serves_every_stick_as_one_pool(stick):
    model = shared_file("models/split_concat_edgetpu.tflite")
    env = stick.environment(COUNT=2, COMPUTE_US=2000)
    with (
        Server("--model", f"m={model}", device="pool", env=env) as server,
        elkhorn.open(uri_of(server)) as device,
    ):
        assert [member.uri for member in device.members] == ["usb:0", "usb:1"]
        package = device.load(name="m")
        frames = [noise(package)] * 20
        wait_until(lambda: list(package.map(frames)) and device.stats.parameter_uploads == 2)
    assert stick.trace("error") + stick.trace("hazard") == []
