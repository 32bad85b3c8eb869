"""Checks that need a name server, or an address beyond loopback. Run it in new namespaces."""

import contextlib
import fcntl
import os
import select
import signal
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

SIOCSIFFLAGS, SIOCSIFADDR, IFF_UP = 0x8914, 0x8916, 1
BEYOND_LOOPBACK = "10.77.0.1"
TYPE_A = b"\0\1"
addresses = ["127.0.0.2", "127.0.0.3"]  # of servers.test
asked_in_vain = threading.Event()


def answer_queries(listener):
    while True:
        query, asker = listener.recvfrom(512)
        question = query[12 : query.index(0, 12) + 5]
        if question.startswith(b"\6silent"):
            asked_in_vain.set()
            continue
        known = question.startswith(b"\7servers\4test\0")
        found = addresses[:] if known and question[-4:-2] == TYPE_A else []
        header = query[:2] + struct.pack(">5H", 0x8180 if known else 0x8183, 1, len(found), 0, 0)
        records = (struct.pack(">HHHIH4s", 0xC00C, 1, 1, 0, 4, socket.inet_aton(a)) for a in found)
        listener.sendto(header + question + b"".join(records), asker)


def start_name_server(folder):
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
    listener = socket.socket(type=socket.SOCK_DGRAM)
    fcntl.ioctl(listener, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    second_address = struct.pack(
        "16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton(BEYOND_LOOPBACK)
    )
    fcntl.ioctl(listener, SIOCSIFADDR, second_address)
    listener.bind(("127.0.0.1", 53))
    threading.Thread(target=answer_queries, args=[listener], daemon=True).start()
    for name, text in ("resolv.conf", "nameserver 127.0.0.1\n"), ("nsswitch.conf", "hosts: dns\n"):
        (folder / name).write_text(text)
        subprocess.run(["mount", "--bind", folder / name, f"/etc/{name}"], check=True)


def names_follow_their_addresses(model):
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


def tokens_stay_on_the_machine(model):
    (token := model.with_name("token")).write_text("a-token-for-this-test")
    given = {"token": token.read_text()}
    command = (*SERVER_ITSELF, "--token-file", token, "--model", f"m={model}")
    with socket.create_server((BEYOND_LOOPBACK, 8001)) as eavesdropper:
        addresses[:] = ["127.0.0.1", BEYOND_LOOPBACK]
        os.environ["ELKHORN_TOKEN_IN_CLEAR"] = "0"
        mapped, listed = f"[::ffff:{BEYOND_LOOPBACK}]", f"127.0.0.1,{BEYOND_LOOPBACK}"
        for host in BEYOND_LOOPBACK, mapped, listed, "servers.test":
            with pytest.raises(elkhorn.InvalidArgumentError, match=r"token=.* unencrypted"):
                elkhorn.open(f"grpc://{host}", **given)
        os.environ["ELKHORN_TOKEN"] = given["token"]
        with pytest.raises(elkhorn.Error, match=r"\$ELKHORN_TOKEN .* unencrypted"):
            elkhorn.open([f"grpc://{BEYOND_LOOPBACK}", f"grpc://{listed}"])

        # A name that meant this machine must not lead the token elsewhere later.
        addresses[:] = ["127.0.0.1"]
        with Server(listen="127.0.0.1:8001", command=command) as server:
            device = elkhorn.open("grpc://servers.test")
            addresses[:] = [BEYOND_LOOPBACK]
            server.kill()
        for _ in range(3):  # A second each, which is how often gRPC would look the name up.
            with pytest.raises(elkhorn.DeviceLostError):
                device.load(name="m")
        device.close()
        assert select.select([eavesdropper], [], [], 0)[0] == []

    with Server("--insecure", listen="0.0.0.0:8001", command=command):
        for host in "127.9.9.9", "0.0.0.0", "[::ffff:127.0.0.1]":
            assert elkhorn.open(f"grpc://{host}").served_names == ["m"]
        assert elkhorn.open("grpc://servers.test", token_in_clear=True).served_names == ["m"]
        os.environ["ELKHORN_TOKEN_IN_CLEAR"] = "1"
        assert elkhorn.open("grpc://servers.test").served_names == ["m"]


def ctrl_c_ends_a_lookup(_):
    os.environ["RES_OPTIONS"] = "timeout:30 attempts:5"  # longer than the test may take

    def press_ctrl_c():
        asked_in_vain.wait()
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=press_ctrl_c, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        elkhorn.open("grpc://silent.test,silent.test")


if __name__ == "__main__":
    start_name_server(Path(sys.argv[2]).parent)
    globals()[sys.argv[1]](Path(sys.argv[2]))
