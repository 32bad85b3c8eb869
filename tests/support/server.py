"""Runs servers on loopback, and makes certificates for them."""

import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import elkhorn
from support.waiting import PATIENCE, wait_until

SERVE = (str(Path(sys.executable).with_name("elkhorn")), "serve")
SERVER_ITSELF = (str(Path(elkhorn.__file__).with_name("bin") / "elkhorn-server"),)  # starts sooner


def clean_environment(**variables):
    """This process's environment without what would configure a server, and with `variables`."""
    return {k: v for k, v in os.environ.items() if not k.startswith("ELKHORN_")} | variables


class Server:
    """A server that is listening. Leaving the `with` block requires a clean exit on SIGTERM."""

    def __init__(self, *arguments, listen="127.0.0.1:0", device="cpu", command=SERVE, env=None):
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [*command, "--listen", listen, "--device", device, *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            stderr=self._log,
            env=clean_environment(**(env or {})),
        )
        try:
            self.address = wait_until(self._find_address, "the server to listen")
        except BaseException:
            self.kill()
            raise

    def _find_address(self):
        assert self.process.poll() is None, f"the server has exited:\n{self.log}"
        found = re.search("listening on (.*)\n", self.log)
        return found and found[1]

    @property
    def log(self):
        return Path(self._log.name).read_text()

    @property
    def socket_address(self):
        host, port = self.address.rsplit(":", 1)
        return host, int(port)

    @property
    def status(self):
        return Path(f"/proc/{self.process.pid}/status").read_text()

    def memory(self, field="VmRSS"):
        """In bytes."""
        return int(re.search(rf"{field}:\s*(\d+) kB", self.status)[1]) * 1024

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(PATIENCE) == 0, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        with self._log:
            try:
                if kind is None and self.process.returncode != -signal.SIGKILL:
                    self.stop()
            finally:
                self.kill()


def self_signed(directory, name, issuer=None):
    """The paths of a new certificate for loopback, and of its key.

    It is its own authority, unless `issuer` is such a pair.
    """
    certificate, key = directory / f"{name}.pem", directory / f"{name}.key"
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 "
        f"-subj /CN={name} -addext subjectAltName=DNS:localhost,IP:127.0.0.1"
    )
    signer = ("-CA", issuer[0], "-CAkey", issuer[1]) if issuer else ()
    subprocess.run(
        [*command.split(), *signer, "-out", certificate, "-keyout", key],
        check=True,
        capture_output=True,
    )
    return certificate, key
