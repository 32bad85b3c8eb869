"""Follows a page as its reader would, with `sim` for every Coral and loopback for every host."""

import itertools
import os
import re
import shlex
import subprocess
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import elkhorn
from manual.desk import VARIABLES
from manual.pages import blocks
from support.gateway import Gateway
from support.server import Server

# A shell command must be among those that are run, or have its reason here.
RUN = r"elkhorn|python|pytest|minisign|openssl|umask|export|curl"
LEFT_OUT = {
    r"sudo|echo .*\| sudo": "needs root",
    r"make|cmake|cc|pip|python3 -m venv": "builds or installs, which CI and tests/packages do",
    r"git clone|\(cd gasket-driver|elkhorn firmware": "needs the internet",
    r"python -m elkhorn.compat yolo": "needs Ultralytics, which tests/compat runs",
    r"ray|python examples/archive.py": "needs a Ray cluster, which tests/archives starts",
    r"docker": "needs a container engine",
    r"kubectl": "needs a cluster",
}

_STAND_INS = {
    r'(?<!hardware\()("|--device |ELKHORN_DEVICE=)(usb|pci)(?=[" ])': r"\1sim",
    r'("|--device |ELKHORN_DEVICE=)pool(?=[" ])': r"\1pool:sim:0+sim:1",
    r"\busb:(?=\d)": "sim:",
    r"\bpci:(?=\d)": "sim:1",
    r"--listen \S+|--http \S+": "",
    r"minisign -G": "minisign -G -W",  # Asks for no password.
}
_SERVER = re.compile(r"[\w.-]+:8001")
_GATEWAY = re.compile(r"[\w.-]+:32168")
_COMMAND = re.compile(r"^[^#\n](?:.*<<'EOF'(?s:.*?)\nEOF|.*(?:(?<=\\)\n.*)*)$", re.MULTILINE)
_SECONDS = 100


def _is(command, programs):
    return re.match(rf"(\w+=\S+ +)*({programs})(\s|$)", command) is not None


def _succeed(*command):
    subprocess.run(command, stdin=subprocess.DEVNULL, check=True, timeout=_SECONDS)


class _Reader:
    def __init__(self, page, servers):
        self._page, self._servers = page, servers
        self._address = self._gateway = None
        self._variables = {}
        exec(VARIABLES, self._variables)

    def _serve(self, *arguments):
        server = Server(*arguments, device="sim", env={"ELKHORN_TWINS": os.getcwd()})
        self._address = self._servers.enter_context(server).address

    def _start_gateway(self, *arguments):
        twins = {"ELKHORN_TWINS": os.getcwd()}
        if self._gateway:
            self._gateway.stop()
        self._gateway = self._servers.enter_context(Gateway(*arguments, device="sim", env=twins))

    def _connected(self, text):
        """With the page's last server, or else a plain one, at every address."""
        if _SERVER.search(text) and not self._address:
            self._serve("--model", "birds=birds_edgetpu.tflite", "--allow-upload")
        text = _SERVER.sub(lambda _: self._address, text)
        text = _GATEWAY.sub(lambda _: self._gateway.address, text)
        assert not re.search(r"grpcs?://(?!127\.0\.0\.1:)", text), "write servers as HOST:8001"
        return text

    def python(self, text, line):
        text = self._connected(text)
        if "\ndef test_" in text:
            Path("test_example.py").write_text(VARIABLES + text)
            _succeed("pytest", "--quiet", "--elkhorn-device=sim", "test_example.py")
        else:
            exec(compile("\n" * line + text, self._page, "exec"), self._variables)

    def sh(self, text, line):
        commands = [each for each in _COMMAND.findall(text) if not _is(each, "|".join(LEFT_OUT))]
        for command in commands:
            assert _is(command, RUN), f"{self._page}:{line}: add {command!r} to RUN or LEFT_OUT"
        starters = {"serve": self._serve, "gateway": self._start_gateway}
        is_server = partial(_is, programs="elkhorn (serve|gateway)")
        for serves, group in itertools.groupby(commands, is_server):
            if serves:
                for command in group:
                    _, kind, *arguments = shlex.split(command.replace("\\\n", ""), comments=True)
                    starters[kind](*arguments)
            else:
                _succeed("bash", "-exo", "pipefail", "-c", self._connected("\n".join(group)))

    def c(self, text, line):
        prefix = Path(elkhorn.__file__).parent
        Path("example.c").write_text(f'#line {line + 1} "{self._page}"\n{text}')
        flags = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lelkhorn"]
        _succeed("cc", "-std=c11", "-Wall", "-Werror", "example.c", *flags, "-o", "example")
        _succeed("./example")


def is_code(block):
    """The others show output, or a file's content."""
    return block.language not in ("", "text")


def follow(page, folder):
    """Runs the page's blocks in order, in `folder`. It leaves the process changed."""
    os.chdir(folder)
    with ExitStack() as servers:
        reader = _Reader(page, servers)
        runners = {"python": reader.python, "sh": reader.sh, "c": reader.c}
        for block in filter(is_code, blocks(page)):
            text = block.text
            for pattern, stand_in in _STAND_INS.items():
                text = re.sub(pattern, stand_in, text)
            runners[block.language](text, block.line)
