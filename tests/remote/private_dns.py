"""Checks DNS names against a name server of its own. Run it in new network and mount namespaces."""

import contextlib
import fcntl
import socket
import struct
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import elkhorn
from support.server import SERVER_ITSELF, Server
from support.small_models import image, rectified
from support.waiting import wait_until

SIOCSIFFLAGS, IFF_UP = 0x8914, 1
TYPE_A = b"\0\1"
addresses = ["127.0.0.2", "127.0.0.3"]  # of servers.test


def answer_queries(listener):
    while True:
        query, asker = listener.recvfrom(512)
        question = query[12 : query.index(0, 12) + 5]
        known = question.startswith(b"\7servers\4test\0")
        found = addresses[:] if known and question[-4:-2] == TYPE_A else []
        header = query[:2] + struct.pack(">5H", 0x8180 if known else 0x8183, 1, len(found), 0, 0)
        records = (struct.pack(">HHHIH4s", 0xC00C, 1, 1, 0, 4, socket.inet_aton(a)) for a in found)
        listener.sendto(header + question + b"".join(records), asker)


def start_name_server(folder):
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
    listener = socket.socket(type=socket.SOCK_DGRAM)
    fcntl.ioctl(listener, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    listener.bind(("127.0.0.1", 53))
    threading.Thread(target=answer_queries, args=[listener], daemon=True).start()
    for name, text in ("resolv.conf", "nameserver 127.0.0.1\n"), ("nsswitch.conf", "hosts: dns\n"):
        (folder / name).write_text(text)
        subprocess.run(["mount", "--bind", folder / name, f"/etc/{name}"], check=True)


def main(model):
    start_name_server(model.parent)
    with contextlib.ExitStack() as stack:
        options = {"command": (*SERVER_ITSELF, "--model", f"m={model}")}
        servers = [
            stack.enter_context(Server(listen=f"127.0.0.{n}:8001", device=f"sim:{n}", **options))
            for n in (2, 3, 4)
        ]
        device = stack.enter_context(elkhorn.open("grpc://servers.test"))
        package = device.load(name="m")
        wait_until(lambda: {each.uri for each in device.members} == {"sim:2", "sim:3"})

        addresses[0] = "127.0.0.4"
        servers[0].kill()
        assert (package.run(image())[0] == rectified(image())).all()
        wait_until(lambda: {each.uri for each in device.members} == {"sim:3", "sim:4"})

        with elkhorn.open("grpc://absent.test,servers.test") as partly:
            assert len(partly.members) == 2
        with pytest.raises(elkhorn.DeviceNotFoundError, match=r"cannot look up 'absent\.test'"):
            elkhorn.open("grpc://absent.test")
        with pytest.raises(elkhorn.InvalidArgumentError, match="up to 64"):
            elkhorn.open("grpc://" + ",".join("a" * 65))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
