"""Only those whom the owner has let in can use the gateway, and their text stays text."""

import json
import socket
from contextlib import suppress

import pytest
from deepstack.core import DeepstackException, DeepstackObject
from starlette.requests import Request

from elkhorn.gateway._access import Access
from elkhorn.gateway._refusal import Refusal
from elkhorn.gateway._settings import Limits, Settings
from support.detectors import assert_rows, colour_detector, frame
from support.gateway import Frigate, encoded
from support.vision_models import flat
from support.waiting import PATIENCE, wait_until

RED = encoded(flat((255, 0, 0)))
BEARER = {"Authorization": "Bearer open+sesame/="}


@pytest.fixture(scope="module")
def locked(on_cpu, tmp_path_factory):
    token = tmp_path_factory.mktemp("secrets") / "token"
    token.write_bytes(b"\xef\xbb\xbfopen+sesame/=\r\n")
    with on_cpu("--token-file", token, env={"ELKHORN_TOKEN": "the file wins"}) as gateway:
        yield gateway


@pytest.fixture(scope="module")
def unlocked(on_cpu):
    with on_cpu("--allow-upload", "--allow-host", "Coral.example.org") as gateway:
        yield gateway


def test_deepstacks_client_sends_the_key_in_the_form(locked, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    assert len(DeepstackObject(*locked.socket_address, api_key="open+sesame/=").detect(RED)) == 1
    for wrong in ("", "open", "open+sesame/=!", "öpen", "the file wins"):
        with pytest.raises(DeepstackException, match="401"):
            DeepstackObject(*locked.socket_address, api_key=wrong).detect(RED)


@pytest.mark.parametrize(
    "route",
    [
        "POST /v1/vision/detection",
        "POST /v1/vision/custom/list",
        "POST /v1/vision/custom/colours",
        "POST /v1/run",
        "POST /page/draw",
        "GET /page/status",
        "GET /metrics",
    ],
)
def test_every_route_with_data_needs_the_key(locked, route):
    method, path = route.split()
    for body in ({"data": RED}, {"files": {"image": RED}}):
        assert locked.request(method, f"{path}?api_key=open+sesame/=", **body).status_code == 401
        assert locked.request(method, path, headers=BEARER, **body).status_code == 200
    assert "sesame" not in locked.log


def test_the_key_may_come_in_a_url_encoded_form(locked):
    assert locked.post("/v1/vision/custom/list", data={"api_key": "open+sesame/="}).ok


def test_a_stranger_cannot_tell_which_models_there_are(locked):
    assert locked.detect(RED, "/v1/vision/custom/absent").status_code == 401


def test_probes_the_empty_page_and_zeromq_need_no_key(locked):
    assert [locked.get(path).status_code for path in ("/healthz", "/readyz", "/")] == [200] * 3
    with Frigate(locked.endpoint, colour_detector()) as frigate:
        assert_rows(frigate.detect(frame((255, 0, 0))), (255, 0, 0))


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://rebound.example:80", "Host": "rebound.example:80"}, 403),
        ({"Host": "rebound.example"}, 403),
        ({"Origin": "http://coral.example.org:81", "Host": "coral.example.org:82"}, 403),
        ({"Origin": "http://coral.example.org:82", "Host": "coral.example.org:82"}, 200),
        ({"Host": "127.0.0.1.rebound.example"}, 403),
        ({"Origin": "http://localhost:80", "Host": "localhost:80"}, 200),
        ({"Origin": "http://[::1]:80", "Host": "[::1]:80"}, 200),
        ({"Origin": "https://coral.example.org", "Host": "coral.example.org"}, 200),
        ({"Origin": "https://coral.example.org"}, 200),
    ],
)
def test_another_sites_page_is_refused(unlocked, headers, status):
    for reply in (
        unlocked.post("/v1/vision/detection", files={"image": RED}, headers=headers),
        unlocked.get("/metrics", headers=headers),
    ):
        assert reply.status_code == status
        assert "access-control-allow-origin" not in reply.headers


@pytest.mark.parametrize(
    ("method", "host", "has_origin", "is_allowed"),
    [
        ("POST", "coral.example.org", False, True),
        ("POST", "coral.example.org", True, False),
        ("GET", "coral.example.org", False, False),
        ("POST", "nas:32168", True, True),
        ("GET", "coral.local", False, True),
        ("GET", "192.168.1.20:32168", False, True),
    ],
)
def test_beyond_loopback_programs_and_private_names_need_no_allow_host(
    method, host, has_origin, is_allowed
):
    access = Access(Settings([], False, None, frozenset(), Limits()), is_loopback_only=False)
    headers = [(b"host", host.encode())] + [(b"origin", f"http://{host}".encode())] * has_origin
    request = Request({"type": "http", "method": method, "headers": headers})
    if is_allowed:
        access.refuse_other_sites(request)
    else:
        with pytest.raises(Refusal, match="--allow-host"):
            access.refuse_other_sites(request)


def test_a_browsers_request_cannot_pass_for_the_oldest_zeromq_protocol(unlocked):
    """There, the first byte is the length of the identity, so "P" hides the next 80."""

    def framed(content, has_more):
        return bytes([len(content) + 1, has_more]) + content

    handshake = json.dumps({"model_request": True, "model_name": "m"}).encode()
    host, port = unlocked.endpoint.removeprefix("tcp://").split(":")
    with socket.create_connection((host, int(port)), PATIENCE) as raw:
        raw.sendall(b"PN".ljust(81, b"a") + framed(b"", True) + framed(handshake, False))
        with suppress(ConnectionResetError):
            assert b"model_available" not in raw.makefile("rb").read()


def test_a_name_stays_text_in_the_metrics_and_the_log(unlocked):
    name = 'a"} 1\nelkhorn_forged{b="\\\x1b[2J<b>\ud800'
    with Frigate(unlocked.endpoint, colour_detector(5), name) as frigate:
        assert_rows(frigate.detect(frame((255, 0, 0))), (255, 0, 0), 5)
    shown = name.replace("\ud800", "?")
    wait_until(lambda: unlocked.metric("elkhorn_requests_total", model=shown) == 1)
    assert "elkhorn_forged" not in {each.name for each in unlocked.samples()}
    unlocked.post("/v1/run/%0Aforged%1B%5B2J", data=RED)
    wait_until(lambda: unlocked.logged("elkhorn_forged") and unlocked.logged("nforged"))
    assert all(line.startswith("elkhorn: ") for line in unlocked.log.splitlines())
    assert "\x1b" not in unlocked.log
