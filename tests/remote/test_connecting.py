"""Addresses, tokens and certificates."""

import re
import subprocess

import pytest
from numpy.testing import assert_array_equal

import elkhorn
from support.data import ROOT
from support.server import Server, clean_environment, self_signed
from support.small_models import image, rectified, rectifier
from support.waiting import PATIENCE, run_python, wait_until


def assert_works(device):
    assert_array_equal(device.load(rectifier()).run(image())[0], rectified(image()))


def test_the_uri_is_canonical_and_the_device_tells_what_is_behind_it(serve):
    port = serve("--allow-upload", device="sim:3").socket_address[1]
    with elkhorn.open(f"grpc://LocalHost:0{port}/") as device:
        assert (device.uri, device.kind) == (f"grpc://localhost:{port}", "grpc")
        assert device.info.accelerator
        assert [(each.uri, each.accelerator) for each in device.members] == [("sim:3", True)]
        assert {"compiled_models", "load_by_name"} <= device.capabilities
        assert not {"reset", "preference", "watchdog", "realtime"} & device.capabilities


def test_a_local_device_is_its_own_member_and_serves_no_names():
    with elkhorn.open("cpu") as device:
        assert device.members == [device.info]
        for use in lambda: device.served_names, lambda: device.load(name="birds"):
            with pytest.raises(elkhorn.UnsupportedError, match="name"):
                use()


def test_the_environment_can_name_a_server_and_its_proxies_are_ignored(
    serve, deaf_address, monkeypatch
):
    monkeypatch.setenv("ELKHORN_DEVICE", f"grpc://{serve().address}")
    for name in "grpc_proxy", "https_proxy", "http_proxy":
        monkeypatch.setenv(name, f"http://{deaf_address}")
    with elkhorn.load(rectifier()) as package:
        assert package.device.kind == "grpc" and not package.device.info.accelerator
        assert_array_equal(package.run(image())[0], rectified(image()))


def test_a_unix_socket_works(serve, connect, tmp_path):
    server = serve(listen=f"unix:{tmp_path}/s")
    (tmp_path / "5% é").symlink_to("s")
    assert_works(connect(server))
    with elkhorn.open(f"grpc://unix:{tmp_path}/5% é") as device:
        assert_works(device)


@pytest.mark.parametrize(
    "rest",
    [
        *("", ":{host}:{port}", "://", "://:{port}", "://{host}:0", "://{host}:65536"),
        *("://{host}:+{port}", "://{host}:{port}/model", "://{host}:{port},", "://unix:"),
        *("://::ffff:{host}:{port}", "://[::ffff:{host}:{port}", "://[{host}]:{port}"),
        "://me@{host}:{port}",
        "://unix:{folder}/" + "x" * 108,
    ],
    ids=lambda rest: rest[:30],
)
def test_a_misspelt_address_is_refused(rest, deaf_address, tmp_path):
    host, port = deaf_address.split(":")
    with pytest.raises(elkhorn.InvalidArgumentError, match="write grpc://HOST:PORT"):
        elkhorn.open("grpc" + rest.format(host=host, port=port, folder=tmp_path))


def test_an_absent_server_is_not_found(deaf_address):
    with pytest.raises(elkhorn.DeviceNotFoundError, match=f"{deaf_address}.*refused.*serve"):
        elkhorn.open(f"grpc://{deaf_address}")


def test_the_token_comes_from_the_option_or_else_the_environment(serve, connect, monkeypatch):
    server = serve(env={"ELKHORN_TOKEN": "sesame"})
    with pytest.raises(elkhorn.DevicePermissionError, match=r"needs a bearer token.*token="):
        connect(server)
    monkeypatch.setenv("ELKHORN_TOKEN", "sesame")
    assert_works(connect(server))
    with pytest.raises(elkhorn.DevicePermissionError, match="token is wrong"):
        connect(server, token="barley")
    assert_works(connect(server, token="\ufeffsesame\r\n"))
    for token in "", "secret\r\nx: y", "secrét", "secret\0", "secret" * 683, b"secret":
        with pytest.raises(elkhorn.InvalidArgumentError, match="token") as caught:
            connect(server, token=token)
        assert "secr" not in str(caught.value)


@pytest.fixture
def serve_tls(serve, tmp_path):
    """The server's certificate is server.pem."""
    cert, key = self_signed(tmp_path, "server")
    return lambda *more: serve("--allow-upload", "--tls-cert", cert, "--tls-key", key, *more)


def test_tls_needs_a_trusted_certificate_for_the_name(serve_tls, connect, tmp_path, monkeypatch):
    server, ca = serve_tls("--listen", "127.0.0.2:0"), tmp_path / "server.pem"
    for wrong in {}, {"ca": self_signed(tmp_path, "stranger")[0]}:
        with pytest.raises(elkhorn.DevicePermissionError, match="ca="):
            connect(server, scheme="grpcs", **wrong)
    unnamed = wait_until(lambda: re.search(r"127\.0\.0\.2:\d+", server.log))[0]
    with pytest.raises(elkhorn.DevicePermissionError, match="host name"):
        elkhorn.open(f"grpcs://{unnamed}", ca=ca)
    with pytest.raises(elkhorn.DeviceNotFoundError, match="grpcs://"):
        connect(server)

    ca.write_text(f"\ufeff{ca.read_text()}", newline="\r\n")
    monkeypatch.setenv("ELKHORN_CA", str(ca))
    assert_works(connect(server, scheme="grpcs"))


def test_a_token_leaves_the_machine_in_the_clear_only_when_told_to(in_private_network):
    in_private_network("tokens_stay_on_the_machine")


def test_a_list_of_servers_works_with_tls(serve_tls, connect, tmp_path):
    device = connect(serve_tls(), serve_tls(), scheme="grpcs", ca=tmp_path / "server.pem")
    assert len(device.members) == 2
    assert_works(device)


def test_mutual_tls_needs_the_clients_certificate(serve_tls, connect, tmp_path, monkeypatch):
    cert, key = self_signed(tmp_path, "client")
    server, tls = serve_tls("--tls-client-ca", cert), {"scheme": "grpcs"}
    monkeypatch.setenv("ELKHORN_CA", str(tmp_path / "server.pem"))
    stranger = dict(zip(("cert", "key"), self_signed(tmp_path, "stranger"), strict=True))
    for wrong in {}, stranger:
        with pytest.raises(elkhorn.Error, match="cert="):
            connect(server, **tls, **wrong)
    with pytest.raises(elkhorn.InvalidArgumentError, match="passphrase"):
        connect(server, **tls, cert=cert, key=stranger["key"])
    assert_works(connect(server, **tls, cert=cert, key=key))
    monkeypatch.setenv("ELKHORN_CERT", str(cert))
    monkeypatch.setenv("ELKHORN_KEY", str(key))
    assert_works(connect(server, **tls))


def test_unusable_tls_options_are_named(deaf_address, tmp_path):
    cert, key = self_signed(tmp_path, "client")
    (tmp_path / "huge.pem").write_bytes(bytes(4 * 2**20 + 1))
    (tmp_path / "cut.pem").write_text(cert.read_text()[:200])
    for scheme, options, error, words in (
        ("grpcs", {"ca": tmp_path / "cut.pem"}, ValueError, "ca=.*whole"),
        ("grpcs", {"cert": tmp_path / "cut.pem", "key": key}, ValueError, "whole"),
        ("grpc", {"ca": cert}, ValueError, "write grpcs://"),
        ("grpcs", {"cert": cert}, ValueError, "go together"),
        ("grpcs", {"ca": key}, ValueError, "ca=.*no CERTIFICATE"),
        ("grpcs", {"cert": cert, "key": cert}, ValueError, "key=.*no PRIVATE KEY"),
        ("grpcs", {"cert": cert, "key": key.read_text()}, ValueError, "path, not its content$"),
        ("grpcs", {"ca": tmp_path / "absent.pem"}, FileNotFoundError, "ca=.*absent"),
        ("grpcs", {"ca": tmp_path / "huge.pem"}, OSError, "ca=.*huge"),
    ):
        with pytest.raises(error, match=words):
            elkhorn.open(f"{scheme}://{deaf_address}", **options)


def test_the_manuals_recipe_for_a_home_network(tmp_path, model_file):
    manual = (ROOT / "docs" / "remote.md").read_text().split("### A home network")[1]
    manual = manual.replace("coral.local", "localhost").replace("192.168.1.20", "127.0.0.1")
    prepare, start, configure = re.findall("```sh\n(.*?)```", manual, re.DOTALL)
    subprocess.run(["sh", "-ec", prepare], cwd=tmp_path, check=True, timeout=PATIENCE)

    words = start.replace("\\\n", "").split()
    assert words[:4] == ["elkhorn", "serve", "--listen", "0.0.0.0:8001"]
    arguments = [tmp_path / word if (tmp_path / word).exists() else word for word in words[4:]]
    with Server(*arguments) as server:
        configure = configure.replace("8001", str(server.socket_address[1]))
        shell = subprocess.check_output(
            ["sh", "-ec", f"{configure}env -0"], cwd=tmp_path, env=clean_environment(), text=True
        )
        done = run_python(
            "import elkhorn, sys; print(elkhorn.load(sys.argv[1]).device.uri)",
            model_file,
            env=dict(entry.split("=", 1) for entry in shell.split("\0") if entry),
        )
    assert done.stdout.startswith("grpcs://localhost:")
