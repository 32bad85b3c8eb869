"""The device, the model and the helpers that the checks of `elkhorn selftest` share."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from logging.handlers import BufferingHandler
from typing import Any

import numpy as np

import elkhorn
from elkhorn._arrays import Array
from elkhorn._dtypes import STRING, is_real

_DEFAULT_VERBOSITY, _INFORMATIVE = 1, 3
_MOST_MESSAGES = 100_000


class Failed(Exception):
    """A check found what it should not."""


class NotTried(Exception):
    """A check lacks what it needs."""


def _noise(random: np.random.Generator, tensor: elkhorn.TensorInfo) -> Array:
    if is_real(tensor.dtype):
        return random.random(tensor.shape).astype(tensor.dtype)
    numbers = random.integers(0, 256, tensor.shape)
    return numbers.astype("S3" if tensor.dtype == STRING else tensor.dtype)


def _contents(array: Array) -> bytes:
    return repr(array.tolist()).encode() if array.dtype == STRING else array.tobytes()


def make_inputs(package: elkhorn.Package) -> list[Array]:
    """The same noise every time."""
    random = np.random.default_rng(0)
    return [_noise(random, tensor) for tensor in package.inputs]


@contextmanager
def captured_log() -> Iterator[list[str]]:
    """Keeps the driver's messages from the terminal. The list is filled when the block ends."""
    logger, handler = logging.getLogger("elkhorn"), BufferingHandler(_MOST_MESSAGES)
    level, messages = logger.level, list[str]()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    elkhorn.set_verbosity(_INFORMATIVE)
    try:
        yield messages
    finally:
        elkhorn.set_verbosity(_DEFAULT_VERBOSITY)
        logger.setLevel(level)
        logger.removeHandler(handler)
        messages.extend(record.getMessage() for record in handler.buffer)


@dataclass
class Setup:
    """A device, and perhaps a compiled model and its twin."""

    uri: str
    model: str | None
    twin: str | None
    device: elkhorn.Device = field(init=False)
    """The one that was opened last."""

    def open(self, experiment: str = "", **options: Any) -> elkhorn.Device:
        """`experiment` is a value for $ELKHORN_USB_TRY."""
        os.environ["ELKHORN_USB_TRY"] = experiment
        try:
            self.device = elkhorn.open(self.uri, **options)
        finally:
            del os.environ["ELKHORN_USB_TRY"]
        return self.device

    def load(self) -> elkhorn.Package:
        if not self.model:
            raise NotTried("needs MODEL")
        return self.device.load(self.model, twin=self.twin, pattern_outputs=not self.twin)

    def run_twice(self, experiment: str = "") -> list[bytes]:
        """The outputs of a freshly opened device, with cold and then with cached parameters."""
        if not self.model:
            raise NotTried("needs MODEL")
        with self.open(experiment), self.load() as package:
            inputs = make_inputs(package)
            return [_contents(output) for _ in range(2) for output in package.run(inputs)]

    @cached_property
    def usual_outputs(self) -> list[bytes]:
        return self.run_twice()

    @cached_property
    def transfers(self) -> list[elkhorn.PlanEntry]:
        if not self.model:
            raise NotTried("needs MODEL")
        return [entry for entry in elkhorn.inspect(self.model).plan if entry.kind == "transfer"]
