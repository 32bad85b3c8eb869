"""Where the server listens, and whom it lets in."""

import subprocess

import grpc
import pytest
import tritonclient.grpc as triton

from support.protocol import refused
from support.served_models import arithmetic_request, assert_serves_arithmetic
from support.server import clean_environment, self_signed
from support.waiting import PATIENCE


@pytest.fixture
def fails_to_start(server_command):
    """What the server says before it exits. It has nothing to serve unless it is given a model."""

    def run(*arguments, status, **variables):
        ended = subprocess.run(
            [*server_command, "--device", "cpu", *arguments],
            env=clean_environment(**variables),
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert (ended.returncode, "listening" in ended.stderr) == (status, False), ended.stderr
        return ended.stderr

    return run


@pytest.fixture
def absent_model(tmp_path):
    """Models are read before any address is bound, so with this one nothing ever listens."""
    return "--model", f"m={tmp_path / 'absent'}"


@pytest.fixture(scope="module")
def identities(tmp_path_factory):
    directory = tmp_path_factory.mktemp("certificates")
    return {name: self_signed(directory, name) for name in ("server", "client", "stranger")}


def tls_options(identities):
    certificate, key = identities["server"]
    return "--tls-cert", certificate, "--tls-key", key


def credentials(authority, own=None):
    certificate, key = (path.read_bytes() for path in own) if own else (None, None)
    return grpc.ssl_channel_credentials(authority[0].read_bytes(), key, certificate)


def bearer(token):
    return [("authorization", f"Bearer {token}")]


@pytest.mark.parametrize("host", ["0.0.0.0", "[::]", "192.0.2.1", "127.0.0.1.invalid"])
def test_another_address_needs_tls_or_consent(fails_to_start, absent_model, host):
    arguments = (*absent_model, "--listen", "127.0.0.1:0", "--listen", f"{host}:0")
    assert "not a loopback address" in fails_to_start(*arguments, status=2)
    assert "--tls-cert" in fails_to_start(*arguments, status=2, ELKHORN_TOKEN="secret")
    assert "--tls-cert" in fails_to_start(*arguments, "--allow-anyone", status=2)
    assert "cannot read" in fails_to_start(*arguments, "--insecure", status=1)


def test_tls_alone_is_not_consent_for_anyone(fails_to_start, absent_model, identities):
    arguments = (*absent_model, "--listen", "192.0.2.1:0", *tls_options(identities))
    certificates = ("--tls-client-ca", identities["client"][0])
    assert "--allow-anyone" in fails_to_start(*arguments, status=2)
    for consent in ("--allow-anyone",), ("--insecure",), certificates:
        assert "cannot read" in fails_to_start(*arguments, *consent, status=1)
    assert "cannot read" in fails_to_start(*arguments, status=1, ELKHORN_TOKEN="secret")

    arguments = (*arguments, "--allow-anyone")
    assert "contradicts" in fails_to_start(*arguments, *certificates, status=2)
    assert "contradicts" in fails_to_start(*arguments, status=2, ELKHORN_TOKEN="secret")


@pytest.mark.parametrize("address", ["localhost:0", "127.0.0.2:0", "[::1]:0"])
def test_loopback_needs_neither(fails_to_start, absent_model, address):
    assert "cannot read" in fails_to_start(*absent_model, "--listen", address, status=1)


def test_a_mistake_on_the_command_line_is_named(fails_to_start, absent_model):
    assert "nothing to serve" in fails_to_start(status=2)
    for arguments, text in [
        ("--listen 8001", "HOST:PORT"),
        ("--listen :8001", "HOST:PORT"),
        ("--listen ::1:8001", "[IPV6]:PORT"),
        ("--listen localhost:65536", "HOST:PORT"),
        ("--listen unix:", "1 to 107 bytes"),
        ("--performance turbo", "low, medium, high or max"),
        ("--max-calls 0", "from 1 to"),
        ("--max-calls many", "got 'many'"),
        ("--tls-cert a.pem", "go together"),
        ("--tls-client-ca a.pem", "needs --tls-cert"),
        ("--public-key a.pub", "needs --allow-upload"),
        ("--colour", "unknown option '--colour'"),
        ("--device", "needs a value"),
        ("model.tflite", "--model NAME=PATH"),
    ]:
        assert text in fails_to_start(*absent_model, *arguments.split(), status=2)
    assert "NAME=PATH" in fails_to_start("--model", "model.tflite", status=2)
    assert "--twin" in fails_to_start(*absent_model, "--twin", "other=a.tflite", status=1)


def test_a_wrong_shape_on_the_command_line_is_named(fails_to_start, model_options):
    for shape, text in [
        ("other=x:1", "a --model's NAME="),
        ("echo=x", "--shape wants"),
        ("echo=x:1,", "--shape wants"),
        ("echo=x:1x4", "--shape wants"),
        ("echo=x:1,-4", "--shape wants"),
        ("echo=x:1,4294967300", "--shape wants"),
        ("echo=x:" + ",".join("1" * 9), "up to 8 sizes"),
        ("echo=absent:0:1,4", "'absent:0'"),
    ]:
        arguments = ("--listen=127.0.0.1:0", f"--shape={shape}")
        assert text in fails_to_start(*model_options, *arguments, status=1)


def test_a_name_or_an_id_stands_for_one_model(fails_to_start, model_options):
    first, second = (pair.partition("=")[2] for pair in model_options[1::2])
    for arguments, text in [
        ((f"--model=a={first}", f"--model=a={second}"), "belongs to another model"),
        ((f"--model=a={first}", f"--twin=a={first}", f"--twin=a={second}"), "one --twin"),
        ((f"--model=a={first}", f"--model=b={first}", f"--twin=b={second}"), "the same --twin"),
    ]:
        assert text in fails_to_start(*arguments, "--listen=127.0.0.1:0", status=1)


def test_an_address_in_use_is_refused(serve, connect, fails_to_start, model_options, tmp_path):
    for listen in "127.0.0.1:0", f"unix:{tmp_path}/socket":
        server = serve(listen=listen)
        said = fails_to_start(*model_options, "--listen", server.address, status=1)
        assert "already in use" in said
        assert_serves_arithmetic(connect(server))


def test_a_bad_address_after_a_good_one_is_named(fails_to_start, model_options, tmp_path):
    bad = f"unix:{tmp_path}/absent/socket"
    for good in "127.0.0.1:0", f"unix:{tmp_path}/socket":
        said = fails_to_start(*model_options, "--listen", good, "--listen", bad, status=1)
        assert f"cannot listen on {bad}: No such file" in said


def test_a_unix_socket_left_by_a_crash_is_replaced(serve, connect, tmp_path):
    listen = f"unix:{tmp_path}/socket"
    serve(listen=listen).kill()
    assert_serves_arithmetic(connect(serve(listen=listen)))


def test_tls(serve, connect, connect_triton, identities):
    server = serve(*tls_options(identities))
    for wrong in None, credentials(identities["stranger"]):
        with refused("UNAVAILABLE"):
            connect(server, wrong).call("ServerLive")
    assert_serves_arithmetic(connect(server, credentials(identities["server"])))
    authority = str(identities["server"][0])
    assert connect_triton(server, ssl=True, root_certificates=authority).is_server_ready()


def test_mutual_tls(serve, connect, identities):
    server = serve(*tls_options(identities), "--tls-client-ca", identities["client"][0])
    for wrong in None, identities["stranger"]:
        with refused("UNAVAILABLE"):
            connect(server, credentials(identities["server"], wrong)).call("ServerLive")
    assert_serves_arithmetic(
        connect(server, credentials(identities["server"], identities["client"]))
    )


def test_unusable_tls_files_are_refused(fails_to_start, model_options, identities, tmp_path):
    (tmp_path / "empty").touch()
    (certificate, key), (_, other_key) = identities["server"], identities["stranger"]
    for files in (
        ("--tls-key", other_key),
        ("--tls-key", tmp_path / "empty"),
        ("--tls-key", key, "--tls-client-ca", tmp_path / "empty"),
    ):
        arguments = ("--listen", "127.0.0.1:0", "--tls-cert", certificate, *files)
        assert "TLS files" in fails_to_start(*model_options, *arguments, status=1)


def test_a_token_guards_all_but_health(serve, connect, connect_triton, tmp_path):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfopen-sesame \r\n")
    server = serve("--token-file", tmp_path / "token", "--verbose", env={"ELKHORN_TOKEN": "unused"})
    connection = connect(server)
    for wrong in [], *map(bearer, ["open-sesam", "open-sesame!", "open-sesamE", "unused"]):
        with refused("UNAUTHENTICATED", "token"):
            connection.infer(arithmetic_request(), metadata=wrong)
    with refused("UNAUTHENTICATED"):
        list(connection.stream([arithmetic_request()]))
    with pytest.raises(triton.InferenceServerException, match="UNAUTHENTICATED"):
        connect_triton(server).get_model_repository_index()

    assert_serves_arithmetic(connection, metadata=bearer("open-sesame"))
    assert connection.call("Check").status == next(connection.watch()).status == 1
    assert "sesam" not in server.log


def test_a_token_can_come_from_the_environment(serve, connect):
    connection = connect(serve(env={"ELKHORN_TOKEN": "secret"}))
    with refused("UNAUTHENTICATED"):
        connection.call("ServerLive")
    assert connection.call("ServerLive", metadata=[("authorization", "bearer secret")]).live


def test_an_unusable_token_never_means_none(fails_to_start, absent_model, tmp_path):
    assert "$ELKHORN_TOKEN" in fails_to_start(*absent_model, status=2, ELKHORN_TOKEN="")
    arguments = (*absent_model, "--token-file", tmp_path / "token")
    assert "cannot read" in fails_to_start(*arguments, status=2)
    for content, text in (
        (b"\n", "one line"),
        (b"a\nb", "one line"),
        ("a".encode("utf-16"), "UTF-16"),
    ):
        (tmp_path / "token").write_bytes(content)
        assert text in fails_to_start(*arguments, status=2)


def test_a_clients_text_stays_text_in_the_log(serve, connect):
    server = serve("--verbose")
    connection = connect(server)
    before = server.log
    name = "größe\nelkhorn serve: forged\x1b[2J\x9b\u2028%s%n"
    with refused("NOT_FOUND", "größe?elkhorn"):
        connection.call("ModelConfig", name=name)
    with refused("NOT_FOUND", "'??'"):
        connection.method("ModelConfig")(b"\x0a\x02\xff\xc3", timeout=PATIENCE)
    lines = server.log.removeprefix(before).splitlines()
    assert len(lines) == 2
    assert lines[0].endswith("'größe?elkhorn serve: forged?[2J?????%s%n'")
