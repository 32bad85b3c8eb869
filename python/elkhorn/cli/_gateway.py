"""Serve Frigate, Home Assistant and curl: pictures in, findings out.

It speaks Frigate's ZeroMQ detector protocol, and DeepStack's and CodeProject.AI's
HTTP API. Over HTTP it also has a page at /, /metrics, /healthz and /readyz.
"""

import argparse
import json
import logging
import os
import signal
from dataclasses import fields
from functools import partial

import elkhorn
from elkhorn import InvalidArgumentError, _arguments, _files, _posix
from elkhorn.gateway import _addresses
from elkhorn.gateway._settings import Limits, Settings

from . import _conventions, _gateway_models, _terminal
from ._gateway_log import logging_to_stderr
from ._serve import make_sure_of_firmware

_DEFAULT_HTTP = "127.0.0.1:32168"
_CLOCKS = [level for level in _arguments.PERFORMANCE_LEVELS if level]
_LONGEST_KEY = 4096
_LARGEST_COUNT = 1_000_000
_LIBRARIES = {"starlette", "uvicorn", "python_multipart", "zmq", "prometheus_client"}

_LIMITS = {
    "max_body_mib": "the size of an HTTP request",
    "max_pixels": "in a picture",
    "max_memory_mib": "what large requests may hold together",
    "max_pending": "waiting requests, over HTTP and again over ZeroMQ",
    "max_connections": "open HTTP connections",
    "max_uploads": "uploaded models that are kept",
    "max_upload_mib": "the size of one",
    "max_run_seconds": "how long a request may wait and run",
    "idle_seconds": "how long an HTTP client may be silent, or take to send",
    "drain_seconds": "how long requests may go on after SIGTERM",
}


def _count(text: str) -> int:
    if (count := _conventions.count(text)) > _LARGEST_COUNT:
        raise argparse.ArgumentTypeError(f"{text} is more than {_LARGEST_COUNT}")
    return count


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--device", metavar="URI", help="default: $ELKHORN_DEVICE, else an Edge TPU, else cpu")
    add("--performance", choices=_CLOCKS, help="an Edge TPU's clock (high)")
    add("--firmware", metavar="PATH", help="the USB Accelerator's firmware")
    add("--threads", metavar="N", type=_conventions.count, help="for host operators")
    _gateway_models.add_options(parser)

    add = parser.add_argument_group(
        "access", f"With neither --http nor --zmq, it serves HTTP on {_DEFAULT_HTTP}."
    ).add_argument
    repeats = partial(add, action="append", default=[])
    repeats("--http", metavar="HOST:PORT", help="port 0 picks a free one; repeats")
    repeats("--zmq", metavar="ENDPOINT", help="tcp://HOST:PORT or ipc://PATH; repeats")
    add("--allow-upload", action="store_true", help="let Frigate's detectors send their models")
    add("--token-file", metavar="PATH", help="require this key over HTTP ($ELKHORN_TOKEN)")
    add("--allow-anyone", action="store_true", help="beyond loopback, do without a key")
    repeats("--allow-host", metavar="NAME", help="a DNS name by which browsers come; repeats")

    add = parser.add_argument_group("limits").add_argument
    readers = {"max_pixels": _conventions.count}
    for limit in fields(Limits):
        add(
            _gateway_models.flag(limit.name),
            metavar="N",
            type=readers.get(limit.name, _conventions.seconds if limit.type is float else _count),
            default=limit.default,
            help=f"{_LIMITS[limit.name]} (%(default)s)",
        )
    _conventions.finish(
        parser,
        [
            "--model objects=ssd_edgetpu.tflite --labels objects=coco.txt",
            "--device usb --zmq tcp://127.0.0.1:5555 --allow-upload",
        ],
        {
            _conventions.OK: "stopped by SIGINT or SIGTERM",
            _conventions.FAILED: "it could not start",
            **_conventions.OPENS_A_DEVICE,
        },
    )


def _read_key(path: str | None) -> str | None:
    key, source = os.environ.get("ELKHORN_TOKEN"), "$ELKHORN_TOKEN"
    if path is not None:
        content = _files.read_file("--token-file", path, 2 * _LONGEST_KEY)
        key, source = content.decode("utf-8-sig", "replace"), path
    if key is None:
        return None
    key = key.strip()
    if not (key.isascii() and key.isprintable() and 0 < len(key) <= _LONGEST_KEY):
        raise InvalidArgumentError(
            f"the token in {source} must be one line of 1 to {_LONGEST_KEY} ASCII characters"
        )
    return key


def _read_addresses(
    arguments: argparse.Namespace, has_key: bool
) -> tuple[list[_addresses.TcpAddress], list[_addresses.Endpoint]]:
    named = arguments.http or ([] if arguments.zmq else [_DEFAULT_HTTP])
    http = [_addresses.http_address(text) for text in named]
    zmq = [_addresses.zmq_endpoint(text) for text in arguments.zmq]
    if not arguments.allow_anyone:
        for address in http:
            if not address.is_loopback and not has_key:
                raise InvalidArgumentError(
                    f"--http {address} is beyond loopback: give a key with --token-file or "
                    "$ELKHORN_TOKEN, or say --allow-anyone"
                )
        for endpoint in zmq:
            if not isinstance(endpoint, str) and not endpoint.is_loopback:
                raise InvalidArgumentError(
                    f"--zmq tcp://{endpoint} is beyond loopback, and no key covers ZeroMQ: say "
                    "--allow-anyone, or use ipc://PATH"
                )
    return http, zmq


def _read_settings(arguments: argparse.Namespace) -> Settings:
    models = _gateway_models.read_models(arguments)
    if not models and not (arguments.zmq and arguments.allow_upload):
        raise InvalidArgumentError(
            "there is nothing to serve: give --model, or --zmq with --allow-upload"
        )
    return Settings(
        models,
        arguments.allow_upload,
        _read_key(arguments.token_file),
        frozenset(arguments.allow_host),
        Limits(**{limit.name: getattr(arguments, limit.name) for limit in fields(Limits)}),
    )


def _open_device(arguments: argparse.Namespace) -> elkhorn.Device:
    make_sure_of_firmware(arguments.device, arguments.firmware)
    return elkhorn.open(
        arguments.device,
        performance=arguments.performance,
        firmware=arguments.firmware,
        threads=arguments.threads,
        # The gateway's own limit comes first: HTTP's, ZeroMQ's, and the runs of loading.
        max_pending=3 * arguments.max_pending,
    )


def _announce(as_json: bool, addresses: dict[str, list[str]]) -> None:
    for address in (*addresses["http"], *addresses["zmq"]):
        logging.getLogger("elkhorn.gateway").info("listening on %s", address)
    if as_json:
        _terminal.say(json.dumps(addresses))


def _serve(arguments: argparse.Namespace) -> int:
    try:
        settings = _read_settings(arguments)
        http, zmq = _read_addresses(arguments, settings.key is not None)
    except InvalidArgumentError as error:
        _terminal.complain(error)
        return _conventions.WRONG_USAGE
    try:
        from elkhorn.gateway._server import serve
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _LIBRARIES:
            raise
        raise elkhorn.UnsupportedError(
            f"the gateway needs {error.name}: pip install 'elkhorn[gateway]'"
        ) from None
    _posix.prepare_to_serve()
    open_device, announce = partial(_open_device, arguments), partial(_announce, arguments.json)
    with logging_to_stderr():
        serve(settings, http, zmq, open_device, announce)
    return _conventions.OK


def execute(arguments: argparse.Namespace) -> int:
    """The server handles signals once it is listening. One that comes sooner stops it too."""
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return _serve(arguments)
    except KeyboardInterrupt:
        return _conventions.OK
    finally:
        signal.signal(signal.SIGTERM, usual)
