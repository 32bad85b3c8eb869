"""The models that the gateway has: those of the command line, and those that detectors sent."""

import hashlib
import itertools
import logging
import threading
import time
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any

from .._device import Device
from .._files import model_bytes
from .._package import Package
from ._metrics import Metrics
from ._refusal import Refusal, busy, forbidden, invalid, too_large
from ._settings import MIB, ModelSpec, Settings
from ._staged import StagedModel

_log = logging.getLogger(__name__)


@dataclass(eq=False)
class ServedModel:
    name: str
    model: StagedModel
    digest: bytes | None
    """Of its file, which a model on a remote server lacks."""
    spec: ModelSpec | None
    """None for an upload."""
    detectors: int = 0
    """How many ZeroMQ connections use it."""
    last_used: float = field(default_factory=time.monotonic)

    def require_detector(self) -> None:
        if not self.model.detects:
            raise invalid(f"the model {self.name!r} is to {self.model.task}, and finds no objects")


class Catalogue:
    """Any thread may use it."""

    def __init__(self, device: Device, settings: Settings, metrics: Metrics) -> None:
        self._device, self._settings, self._metrics = device, settings, metrics
        self._by_name: dict[str, ServedModel] = {}
        self._uploading = threading.Lock()

    @property
    def models(self) -> list[ServedModel]:
        return list(self._by_name.copy().values())

    def find(self, name: str | None, *, or_upload: bool = False) -> ServedModel:
        """With no name, the first of the command line."""
        if name is None and not self._settings.models:
            raise Refusal(HTTPStatus.NOT_FOUND, "there is no default model: give one with --model")
        served = self._by_name.get(self._settings.models[0].name if name is None else name)
        if served and (served.spec or or_upload):
            return served
        raise Refusal(HTTPStatus.NOT_FOUND, f"there is no model named {name!r:.200}")

    def load(self, spec: ModelSpec) -> ServedModel:
        if spec.path is None:
            digest, package = None, self._device.load(name=spec.name)
        else:
            digest = hashlib.sha256(model_bytes(spec.path)).digest()
            package = self._device.load(spec.path, twin=spec.twin)
        model = self._started(package, spec.options)
        return self._add(ServedModel(spec.name, model, digest, spec))

    def named_by_owner(self, name: str) -> ServedModel | None:
        """The model that a detector gets without sending its file. A name is not an identity, so
        that is only one that the command line has named, where the file could not be used."""
        return None if self._settings.allow_upload else self._by_name.get(name)

    def with_content(self, name: str, content: memoryview) -> ServedModel:
        """The detector that has these bytes, which is loaded if need be. It can take seconds."""
        digest = hashlib.sha256(content).digest()
        if known := self._with_digest(digest):
            known.require_detector()
            return known
        if not self._settings.allow_upload:
            raise forbidden("no --model is the same file, and there is no --allow-upload")
        if len(content) > (most := self._settings.limits.max_upload_mib) * MIB:
            raise too_large(f"it is larger than {most} MiB (--max-upload-mib)")
        with self._uploading:
            return self._with_digest(digest) or self._upload(name, bytes(content), digest)

    def _with_digest(self, digest: bytes) -> ServedModel | None:
        return next((each for each in self.models if each.digest == digest), None)

    def _upload(self, name: str, content: bytes, digest: bytes) -> ServedModel:
        self._to_make_room()  # refuses before the work of loading
        model = self._started(self._device.load(content), {})
        served = ServedModel(self._free_name(name), model, digest, None)
        try:
            served.require_detector()
            spare = self._to_make_room()
        except Refusal:
            model.package.close()
            raise
        if spare:
            del self._by_name[spare.name]
            spare.model.package.close()
            self._metrics.forget(spare.name)
            _log.info("unloaded %r, which no detector was using", spare.name)
        self._metrics.count_upload(served.name)
        return self._add(served)

    def _to_make_room(self) -> ServedModel | None:
        uploads = [each for each in self.models if each.spec is None]
        if len(uploads) < self._settings.limits.max_uploads:
            return None
        if unused := [each for each in uploads if not each.detectors]:
            return min(unused, key=lambda each: each.last_used)
        raise busy(f"{len(uploads)} uploaded models are in use, which is the limit (--max-uploads)")

    def _free_name(self, name: str) -> str:
        numbered = (f"{name} ({number})" for number in itertools.count(2))
        return next(n for n in itertools.chain([name], numbered) if n not in self._by_name)

    def _started(self, package: Package, options: dict[str, Any]) -> StagedModel:
        try:
            return StagedModel(package, self._settings.limits.max_run_seconds, options)
        except BaseException:
            package.close(cancel=True)
            raise

    def _add(self, served: ServedModel) -> ServedModel:
        self._by_name[served.name] = served
        _log.info("loaded %r, to %s (%s)", served.name, served.model.task, served.model.head)
        return served
