"""Reads the addresses to listen on, and tells which of them other machines can reach."""

import ipaddress
import os
import re
import socket
import stat
from contextlib import suppress
from typing import NamedTuple

from .._errors import InvalidArgumentError

_HOST_AND_PORT = re.compile(r"(?:\[([^]]+)\]|([^:/\[\]]+)):([0-9]{1,5}|\*)")


class TcpAddress(NamedTuple):
    host: str
    """In numbers, so that what is checked is what is bound."""
    port: int

    @property
    def is_loopback(self) -> bool:
        return ipaddress.ip_address(self.host).is_loopback

    @property
    def is_ipv6(self) -> bool:
        return ":" in self.host

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if self.is_ipv6 else f"{self.host}:{self.port}"


Endpoint = TcpAddress | str
"""Of ZeroMQ. A string is the path of a Unix socket."""


def tcp_address(text: str) -> TcpAddress:
    found = _HOST_AND_PORT.fullmatch(text)
    if not found or (port := 0 if found[3] == "*" else int(found[3])) > 65535:
        raise InvalidArgumentError(f"{text!r} is not HOST:PORT or [IPV6]:PORT")
    host = found[1] or found[2]
    try:
        choices = socket.getaddrinfo("0.0.0.0" if host == "*" else host, port)
    except (OSError, UnicodeError) as error:
        raise InvalidArgumentError(f"cannot find the host {host!r}: {error}") from None
    # ZeroMQ's clients look for a name such as localhost over IPv4 alone.
    *_, address = min(choices, key=lambda choice: choice[0] != socket.AF_INET)
    return TcpAddress(str(address[0]), port)


def http_address(text: str) -> TcpAddress:
    return tcp_address(text.removeprefix("http://").removesuffix("/"))


def zmq_endpoint(text: str) -> Endpoint:
    scheme, _, rest = text.partition("://")
    if scheme == "tcp":
        return tcp_address(rest)
    if scheme == "ipc" and rest:
        return rest
    raise InvalidArgumentError(f"{text!r} is not tcp://HOST:PORT or ipc://PATH")


def cannot_listen(where: object, cause: object) -> OSError:
    return OSError(f"cannot listen on {where}: {cause}")


def listen(address: TcpAddress) -> socket.socket:
    family = socket.AF_INET6 if address.is_ipv6 else socket.AF_INET
    try:
        return socket.create_server(address, family=family)
    except OSError as error:
        raise cannot_listen(address, os.strerror(error.errno or 0)) from None


def refuse_taken_path(path: str) -> None:
    """ZeroMQ deletes whatever is at the path that it binds, even a running server's socket."""
    with suppress(FileNotFoundError, ConnectionRefusedError):
        if not stat.S_ISSOCK(os.stat(path).st_mode):
            raise cannot_listen(path, "a file of that name exists")
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            probe.connect(path)
        raise cannot_listen(path, "another program listens there")
