"""`elkhorn run` on streams, from servers on loopback."""

import base64
import os
import shutil
import signal
import ssl
import threading
import time
from pathlib import Path

import pytest

from elkhorn import vision
from elkhorn._addresses import without_secrets
from elkhorn.cli import _run_report, main
from support.cameras import download, mjpeg, rtsp, serving, silent
from support.run_command import in_child, runner_in, started
from support.server import self_signed
from support.videos import cycle, noise, packets, played, write_clip
from support.waiting import PATIENCE, wait_until


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    return runner_in(tmp_path, monkeypatch, capfd)


def is_numbered_rightly(lines):
    return lines and all(line["findings"][0]["id"] == line["frame"] % 3 for line in lines)


def test_an_mjpeg_camera_is_timed_by_arrival_and_recorded(run, monkeypatch):
    is_running, line = threading.Event(), _run_report.Report.line
    monkeypatch.setattr(_run_report.Report, "line", lambda *a: (is_running.set(), line(*a)))

    def frames():
        *early, last = cycle(12)
        yield from early
        is_running.wait(PATIENCE)
        time.sleep(0.6)
        yield last

    with serving(mjpeg(frames(), 0.03)) as camera:
        ended = run(f"http://me:hunter2@{camera.address}/video.cgi?pwd=hunter2 --save out")
    lines, (name,) = ended.lines, os.listdir("out")
    assert (ended.status, lines[-1]["frame"]) == (0, 11)
    assert is_numbered_rightly(lines)
    assert lines[-1]["time"] > 0.5  # FFmpeg's own guess is 0.44.
    assert lines[0]["input"] == f"http://***@{camera.address}/video.cgi?pwd=***"
    assert name == f"{camera.address.replace(':', '-')}-video.mp4"
    times = [seconds for seconds, _ in played(f"out/{name}")]
    assert times == pytest.approx([line["time"] for line in lines], abs=0.02)
    assert "hunter2" not in ended.out + ended.err
    assert b"hunter2" not in Path("out", name).read_bytes()


def h264_pictures():
    write_clip("a.h264", cycle(60), max_b_frames=0, gop_size=6)
    return [data for *_, data in packets("a.h264")]


def test_an_rtsp_camera_is_timed_by_its_stamps(run):
    with serving(rtsp(h264_pictures(), 0.01)) as camera:
        ended = run(f"rtsp://me:hunter2@{camera.address}/door")
    assert (ended.status, ended.err) == (0, "")
    assert is_numbered_rightly(ended.lines)
    assert all(line["time"] == pytest.approx(line["frame"] / 25) for line in ended.lines)


def test_the_password_reaches_the_camera(run):
    def answer(client):
        client.request_lines()
        client.wfile.write(b'HTTP/1.0 401 No\r\nWWW-Authenticate: Basic realm="x"\r\n\r\n')

    with serving(answer) as camera:
        ended = run(f"http://me:hunter%402@{camera.address}/")
    assert f"Authorization: Basic {base64.b64encode(b'me:hunter@2').decode()}" in camera.heard
    assert (ended.status, ended.out) == (1, "")
    assert "401" in ended.err
    assert "hunter" not in ended.err


def test_a_slow_reader_skips_frames_and_the_numbers_show_it(run, monkeypatch):
    sent, line = threading.Event(), _run_report.Report.line

    def answer(client):
        mjpeg(cycle(90), 0.005)(client)
        sent.set()

    monkeypatch.setattr(_run_report.Report, "line", lambda *a: (sent.wait(PATIENCE), line(*a)))
    with serving(answer) as camera:
        lines = run(f"http://{camera.address}/").lines
    assert is_numbered_rightly(lines)
    assert len(lines) < 80
    assert lines[-1]["frame"] == 89


@pytest.mark.parametrize(("ending", "status"), [(b"--frame--\r\n", 0), (b"nonsense\r\n" * 9, 3)])
def test_a_stream_may_end_but_not_in_nonsense(run, ending, status):
    with serving(mjpeg(noise(9), 0.01, ending=ending)) as camera:
        assert run(f"http://{camera.address}/").status == status


def test_a_recording_on_a_server_loses_no_frame(run):
    content = Path(write_clip("a.mkv", cycle(90))).read_bytes()
    with serving(download(content)) as server:
        ended = run(f"http://{server.address}/a.mkv")
    assert (ended.status, [line["frame"] for line in ended.lines]) == (0, list(range(90)))


@pytest.mark.parametrize(
    ("scheme", "answer", "status"),
    [("http", silent, 1), ("rtsp", silent, 1), ("http", mjpeg(noise(9), 0.01, stalls=True), 3)],
)
def test_a_camera_that_stalls_is_given_up(run, scheme, answer, status):
    with serving(answer) as camera:
        ended = run(f"{scheme}://me:hunter2@{camera.address}/ --timeout 2")
    assert ended.status == status
    assert ended.err == f"elkhorn: {scheme}://***@{camera.address}/ sent no video for 2 s\n"


@pytest.mark.parametrize("answer", [silent, mjpeg(noise(9), 0.01, stalls=True)])
def test_a_signal_ends_the_wait_for_a_camera(run, answer):
    with serving(answer) as camera, started(f"http://{camera.address}/ --timeout 99") as process:
        wait_until(lambda: camera.heard if answer is silent else process.stdout.readline())
        process.terminate()
        _, err = process.communicate(timeout=PATIENCE / 2)
    assert (process.returncode, err) == (128 + signal.SIGTERM, "")


def test_a_cameras_recording_outlasts_a_full_disk(run):
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, (120_000, 120_000))"
    with serving(mjpeg(noise(500), 0.04)) as camera:
        ended = in_child(f"http://{camera.address}/ --save door.mp4", limit)
    assert "cannot write 'door.mp4'" in ended.err
    assert len(packets("door.mp4")) > 5


@pytest.mark.parametrize(
    "text",
    [
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nhttp://{}/a.ts\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile http://{}/a.ts\n",
        "ffconcat version 1.0\nfile private.ts\n",
    ],
)
@pytest.mark.parametrize("name", ["list.m3u8", "list.mp4"])
def test_a_file_opens_nothing_else(run, name, text):
    content = Path(write_clip("private.ts", cycle(9))).read_bytes()
    with serving(download(content)) as server:
        Path(name).write_text(text.format(server.address))
        assert run(name)[:2] == (1, "")
    assert server.heard == []


def test_a_servers_playlist_plays_its_own_segments_and_no_local_file(run):
    clip = Path(write_clip("private.ts", cycle(9))).absolute()
    text = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:0.36,\n{}\n#EXT-X-ENDLIST\n"
    with serving(download(clip.read_bytes())) as segments:
        for segment, count in (f"http://{segments.address}/a.ts", 9), (clip.as_uri(), 0):
            with serving(download(text.format(segment).encode())) as server:
                assert len(run(f"http://{server.address}/a.m3u8").lines) == count


@pytest.fixture
def tls(tmp_path):
    """A server's context, whose certificate is the file `camera.pem`."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*self_signed(tmp_path, "camera"))
    return context


@pytest.mark.parametrize("scheme", ["https", "rtsps", "rtmps"])
def test_an_untrusted_server_is_told_nothing(run, tls, scheme):
    def listen(client):
        client.server.heard.append(client.rfile.read(1))

    with serving(listen, tls) as server:
        refused = run(f"{scheme}://me:hunter2@localhost:{server.server_address[1]}/a")
    assert (refused.status, any(server.heard)) == (1, False)
    assert "certificate is not trusted" in refused.err


@pytest.mark.parametrize("scheme", ["https", "rtsps"])
def test_a_certificate_can_be_trusted_or_left_unchecked(run, tls, monkeypatch, scheme):
    if scheme == "rtsps":
        answer = rtsp(h264_pictures(), 0.01)
    else:
        answer = download(Path(write_clip("a.mkv", cycle(3))).read_bytes())
    with serving(answer, tls) as server:
        address = f"{scheme}://localhost:{server.server_address[1]}/a"
        assert is_numbered_rightly(run(f"{address} --no-verify").lines)
        assert next(vision.read_video(address, verify=False)).number == 0
        with pytest.raises(OSError, match="certificate is not trusted"):
            vision.read_video(address)
        monkeypatch.setenv("SSL_CERT_FILE", os.path.abspath("camera.pem"))
        lines = run(address).lines
    assert is_numbered_rightly(lines)
    assert scheme == "rtsps" or len(lines) == 3  # A live stream may skip frames.


def test_a_redirect_to_an_untrusted_server_is_refused(run, tls):
    with serving(download(Path(write_clip("a.mkv", cycle(3))).read_bytes()), tls) as server:
        moved = download(b"", f"302 Found\r\nLocation: https://{server.address}/a.mkv")
        with serving(moved) as first:
            assert (run(f"http://{first.address}/a").status, server.heard) == (1, [])
            assert len(run(f"http://{first.address}/a --no-verify").lines) == 3


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("rtsp://door:554/a?channel=1", "rtsp://door:554/a?channel=1"),
        ("rtsp://me:p@ss/w#rd@door/a", "rtsp://***@door/a"),
        ("http://door/a?user=me&Password=x&size=2", "http://door/a?user=me&Password=***&size=2"),
        ("http://door/a?token=x@y", "http://***"),
        ("rtsp://door/user=me_password=x_channel=1", "rtsp://door/user=me_password=***"),
    ],
)
def test_secrets_are_hidden(address, shown):
    assert without_secrets(address) == shown


def test_a_mistaken_command_line_shows_no_password(run, capfd):
    address = "rstp://me:hunter2@127.0.0.1/a"
    assert "rstp://***@127.0.0.1/a: a stream's scheme is one of" in run(address).err
    assert main(["run", address, "m.tflite"]) == 1
    with pytest.raises(SystemExit):
        main(["run", "m.tflite", "a.png", "--timeout", address])
    assert capfd.readouterr().err.count("rstp://***@") == 2
