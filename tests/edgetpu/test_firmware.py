"""Where firmware comes from. Downloads go to a server on loopback."""

import hashlib
import http.server
import os
import threading
import zlib

import pytest

import elkhorn
from elkhorn import _firmware, cli
from support.caps import caps

IMAGE = bytes(range(41)) * 263  # as long as the real one
NO_VARIABLE = {"ELKHORN_FIRMWARE": ""}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(self.server.body)))
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.status, server.body = 0, 200, IMAGE
        server.url = f"http://127.0.0.1:{server.server_port}/firmware.bin"
        monkeypatch.setattr(_firmware, "URL", server.url)
        monkeypatch.setattr(_firmware, "SHA256", hashlib.sha256(IMAGE).hexdigest())
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def loaded(image):
    return [f"firmware {len(image)} {zlib.crc32(image):08x}"]


def open_stick(options=(), url=None):
    if url:
        _firmware.URL, _firmware.SHA256 = url, hashlib.sha256(IMAGE).hexdigest()
    try:
        elkhorn.open("usb", **dict(options)).close()
    except elkhorn.Error as error:
        return error


def open_stick_under_caps(*arguments):
    with caps(os.getpid()):
        return open_stick(*arguments)


def test_the_command_downloads_once_and_the_driver_finds_the_file(server, stick, capsys):
    assert cli.main(["firmware"]) == cli.main(["firmware"]) == 0
    assert server.requests == 1
    assert capsys.readouterr().out == f"{stick.cache}/elkhorn/apex_latest_single_ep.bin\n" * 2
    assert stick.call(open_stick, START="bootloader", env=stick.trusting(IMAGE)) is None
    assert stick.trace("firmware") == loaded(IMAGE)


@pytest.mark.parametrize("damaged", [IMAGE[:100], IMAGE[:-1] + b"!"], ids=["short", "one byte"])
def test_open_downloads_what_is_damaged(server, stick, damaged):
    _firmware.fetch().write_bytes(damaged)
    assert (
        stick.call(open_stick, (), server.url, START="bootloader", env=stick.trusting(IMAGE))
        is None
    )
    assert (server.requests, stick.trace("firmware")) == (2, loaded(IMAGE))


@pytest.mark.parametrize(("status", "body"), [(200, IMAGE[::-1]), (404, b"")], ids=["hash", "404"])
def test_a_bad_download_is_not_kept(server, status, body):
    server.status, server.body = status, body
    with pytest.raises(elkhorn.FirmwareMissingError, match=f"Save {server.url} as .*bin"):
        _firmware.fetch()
    assert list(_firmware.cached_path().parent.iterdir()) == []


def test_offline_the_error_gives_the_url_and_the_place(stick):
    error = stick.call(open_stick, START="bootloader", env=NO_VARIABLE)
    assert isinstance(error, elkhorn.FirmwareMissingError)
    assert "/firmware.bin as " + str(_firmware.cached_path()) in str(error)
    assert stick.trace("usb reset") == []


def test_a_stick_that_has_firmware_needs_no_file(server, stick):
    assert stick.call(open_stick, (), server.url, env=NO_VARIABLE) is None
    assert server.requests == 0


def test_the_option_wins_over_the_variable_and_that_over_the_cache(stick, tmp_path):
    _firmware.fetch()
    (tmp_path / "own.bin").write_bytes(b"own" * 256)
    stick.call(open_stick, {"firmware": tmp_path / "own.bin"}, START="bootloader")
    stick.call(open_stick, START="bootloader")
    assert stick.trace("firmware") == loaded(b"own" * 256) + loaded(stick.firmware.read_bytes())


@pytest.mark.parametrize(
    ("size", "complaint"), [(None, "No such file"), (0, "is empty"), ((256 << 10) + 1, "the limit")]
)
def test_a_bad_named_file_is_an_error_and_nothing_is_fetched(server, stick, size, complaint):
    path = stick.firmware.with_name("named.bin")
    if size is not None:
        path.write_bytes(bytes(size))
    error = stick.call(open_stick_under_caps, {"firmware": path}, server.url, START="bootloader")
    assert complaint in str(error) and "named.bin" in str(error)
    assert server.requests == 0
