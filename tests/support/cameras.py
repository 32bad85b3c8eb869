"""Network cameras on loopback, which send a bounded number of frames."""

import io
import socketserver
import struct
import threading
from contextlib import contextmanager, suppress

from PIL import Image

from support.waiting import PATIENCE


class _Handler(socketserver.StreamRequestHandler):
    timeout = PATIENCE

    def request_lines(self):
        lines = []
        while line := self.rfile.readline().decode().strip():
            lines.append(line)
        self.server.heard += lines
        return lines

    def pause(self, seconds=PATIENCE):
        self.server.closing.wait(seconds)

    def handle(self):
        with suppress(OSError):  # The client has left.
            self.server.answer(self)


@contextmanager
def serving(answer, tls=None):
    """The server has an `address`, and the lines that it has `heard`."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Handler) as server:
        server.answer, server.heard, server.closing = answer, [], threading.Event()
        server.address = f"127.0.0.1:{server.server_address[1]}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
            thread.join()


def silent(client):
    client.request_lines()
    client.pause()


def download(content, status="200 OK", kind="application/octet-stream"):
    def answer(client):
        client.request_lines()
        head = f"HTTP/1.0 {status}\r\nContent-Type: {kind}\r\nContent-Length: {len(content)}"
        client.wfile.write(f"{head}\r\n\r\n".encode() + content)

    return answer


def mjpeg(frames, interval, stalls=False, ending=b""):
    def answer(client):
        client.request_lines()
        kind = b"multipart/x-mixed-replace; boundary=frame"
        client.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: %s\r\n\r\n" % kind)
        for frame in frames:
            Image.fromarray(frame).save(file := io.BytesIO(), "JPEG")
            head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"
            client.wfile.write(head % file.tell() + file.getvalue() + b"\r\n")
            client.pause(interval)
        client.wfile.write(ending)
        if stalls:
            client.pause()

    return answer


_SDP = (
    "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=camera\r\nc=IN IP4 127.0.0.1\r\nt=0 0\r\n"
    "m=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:track\r\n"
)
_RTSP_REPLIES = {
    "DESCRIBE": f"Content-Type: application/sdp\r\nContent-Length: {len(_SDP)}\r\n\r\n{_SDP}",
    "SETUP": "Session: 1\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n\r\n",
}


def rtsp(pictures, interval):
    """Sends H.264 `pictures`, in Annex B form and stamped 40 ms apart, over the connection."""

    def answer(client):
        method = None
        while method != "PLAY" and (lines := client.request_lines()):
            method = lines[0].split()[0]
            number = next(line for line in lines if line.startswith("CSeq"))
            rest = _RTSP_REPLIES.get(method, "\r\n")
            client.wfile.write(f"RTSP/1.0 200 OK\r\n{number}\r\n{rest}".encode())
        sequence = 0
        for number, picture in enumerate(pictures):
            units = [unit.rstrip(b"\0") for unit in picture.split(b"\0\0\1")[1:]]
            for unit in units:
                kind = 96 | (0x80 if unit is units[-1] else 0)
                packet = struct.pack(">BBHII", 0x80, kind, sequence, 5000 + number * 3600, 1) + unit
                client.wfile.write(struct.pack(">cxH", b"$", len(packet)) + packet)
                sequence += 1
            client.pause(interval)

    return answer
