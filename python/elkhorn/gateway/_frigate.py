"""Frigate's ZeroMQ detector: each connection settles on a model, and then sends it frames."""

import logging
import time
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from http import HTTPStatus
from typing import Any

from .._arrays import Array
from .._errors import DeadlineExceededError, DeviceFaultError, DeviceLostError
from .._request import Request
from ..vision._input import Placement
from ..vision._pictures import Picture, open_picture
from . import _frigate_messages as messages
from ._metrics import Metrics, Tracker
from ._models import Catalogue, ServedModel
from ._refusal import Refusal, busy, describe, too_many_waiting
from ._router import Router
from ._settings import MIB, Limits

_log = logging.getLogger(__name__)

_ROUTE = "zmq"
_DEVICE_TROUBLE = (DeviceFaultError, DeviceLostError, DeadlineExceededError)


@dataclass(eq=False)
class _Detector:
    identity: bytes
    served: ServedModel | None = None
    requests: set[Request] = field(default_factory=set)
    is_connected: bool = True
    white: float = 1
    """In its float frames: 255 once a value has reached 2. The header does not say."""

    def use(self, served: ServedModel | None) -> None:
        for model, change in ((self.served, -1), (served, 1)):
            if model:
                model.detectors += change
                model.last_used = time.monotonic()
        self.served = served


class FrigateService:
    """Apart from `close`, it runs on the router's thread, and never waits there."""

    def __init__(self, router: Router, models: Catalogue, metrics: Metrics, limits: Limits) -> None:
        self._router, self._models, self._metrics, self._limits = router, models, metrics, limits
        self._detectors: dict[int, _Detector] = {}
        self._pending = 0
        self._uploads: dict[Future[ServedModel], int] = {}  # with their sizes
        # A thread for each, so that a model that is known need not wait for another to load.
        self._loaders = ThreadPoolExecutor(limits.max_pending, "elkhorn-upload")

    def close(self) -> None:
        self._loaders.shutdown(wait=False, cancel_futures=True)

    def is_idle(self) -> bool:
        return not self._pending and not self._uploads

    def on_disconnect(self, connection: int) -> None:
        """Frigate disconnects when it gives up on a frame. Running it would delay the next."""
        if detector := self._detectors.pop(connection, None):
            detector.is_connected = False
            if detector.requests:
                _log.warning(
                    "a detector left before its frame was answered. If that repeats, the device is "
                    "too slow or too busy for Frigate's request_timeout_ms"
                )
            detector.use(None)
            for request in detector.requests:
                request.cancel()

    def on_message(self, connection: int, identity: bytes, frames: list[memoryview]) -> None:
        try:
            header = messages.read_header(frames[0])
            if not (header.get("model_request") or header.get("model_data")):
                self._receive_frame(connection, identity, header, frames[1:])
            elif self._router.is_connected(connection):
                self._shake_hands(connection, identity, header, frames[1:])
        except Refusal as refusal:
            _log.warning("refused a ZeroMQ request: %s", refusal)
            self._metrics.count_refusal(_ROUTE, refusal.status)
            self._router.reply(identity, messages.failure(str(refusal)))

    def _shake_hands(
        self, connection: int, identity: bytes, header: dict[str, Any], frames: list[memoryview]
    ) -> None:
        self.on_disconnect(connection)  # It ends whatever the connection had settled before.
        self._detectors[connection] = detector = _Detector(identity)
        name = messages.model_name(header)
        if header.get("model_data"):
            self._receive_model(detector, name, messages.only_payload(frames))
        else:
            self._offer_model(detector, name)

    def _offer_model(self, detector: _Detector, name: str) -> None:
        if served := self._models.named_by_owner(name):
            served.require_detector()
            self._settle(detector, name, served)
        self._router.reply(detector.identity, messages.availability(served is not None))

    def _settle(self, detector: _Detector, name: str, served: ServedModel) -> None:
        detector.use(served)
        _log.info("a detector that asked for %r uses the model %r", name, served.name)

    def _receive_model(self, detector: _Detector, name: str, content: memoryview) -> None:
        if self._router.is_draining:
            return self._postpone(detector, name, "the gateway is stopping")
        is_memory_full = sum(self._uploads.values()) >= self._limits.max_memory_mib * MIB
        if is_memory_full or len(self._uploads) >= self._limits.max_pending:
            return self._postpone(detector, name, "too many others wait to be loaded")
        loading = self._loaders.submit(self._models.with_content, name, content)
        self._uploads[loading] = len(content)
        answer = partial(self._answer_upload, detector, name, loading)
        loading.add_done_callback(lambda _: self._router.call_soon(answer))

    def _postpone(self, detector: _Detector, name: str, why: object) -> None:
        """Frigate never repeats a first handshake that fails. So this one succeeds with no model,
        and Frigate starts over when its next frame times out."""
        _log.warning("the model %r has to wait: %s", name, why)
        self._router.reply(detector.identity, messages.upload_accepted())

    def _answer_upload(self, detector: _Detector, name: str, loading: Future[ServedModel]) -> None:
        del self._uploads[loading]
        if (error := loading.exception()) is None:
            if detector.is_connected:
                self._settle(detector, name, loading.result())
            self._router.reply(detector.identity, messages.upload_accepted())
        elif isinstance(error, _DEVICE_TROUBLE):
            self._postpone(detector, name, error)
        else:
            _log.warning("refused the model %r: %s", name, describe(error))
            status = error.status if isinstance(error, Refusal) else HTTPStatus.BAD_REQUEST
            self._metrics.count_refusal(_ROUTE, status)
            self._router.reply(detector.identity, messages.failure(describe(error)))

    def _receive_frame(
        self, connection: int, identity: bytes, header: dict[str, Any], frames: list[memoryview]
    ) -> None:
        if self._router.is_draining:
            return  # Frigate times out, and finds the next gateway.
        tensor = messages.read_tensor(
            header, messages.only_payload(frames), self._limits.max_pixels
        )
        detector = self._detectors.get(connection)
        served = detector.served if detector and detector.identity == identity else None
        if not (detector and served and served.model.package.is_open):
            # Zeros would leave the cameras blind for good. After a timeout, Frigate starts over.
            _log.info("a detector has no model, so its frame is left to time out")
            self._metrics.count_refusal(_ROUTE, HTTPStatus.NOT_FOUND)
            return
        if self._pending >= self._limits.max_pending:
            raise too_many_waiting(self._pending)
        if len(detector.requests) >= max(self._limits.max_pending // 4, 1):
            raise busy("this connection has a quarter of the waiting requests (--max-pending)")
        tracker = self._metrics.start(served.name, _ROUTE)
        try:
            values, place = served.model.prepare(self._picture(detector, served, tensor))
            request = served.model.start(values, self._limits.max_run_seconds)
        except Exception as error:
            self._fail(detector, served, tracker, error)
            return
        self._pending += 1
        detector.requests.add(request)
        answer = partial(self._answer_frame, detector, served, tracker, place)
        request.add_done_callback(lambda done: self._router.call_soon(partial(answer, done)))

    @staticmethod
    def _picture(detector: _Detector, served: ServedModel, tensor: Array) -> Picture:
        if tensor.dtype.kind == "f":
            detector.white = 255 if tensor.max() >= 2 else detector.white
            tensor = messages.to_pixels(tensor, detector.white)
        # Frigate has put the channels in the order that its configuration gives for the model.
        return open_picture(tensor, "bgr" if served.model.takes_bgr else "rgb")

    def _answer_frame(
        self,
        detector: _Detector,
        served: ServedModel,
        tracker: Tracker,
        place: Placement,
        request: Request,
    ) -> None:
        self._pending -= 1
        detector.requests.remove(request)
        try:
            rows = messages.detection_rows(served.model.finish(request, place, None))
        except CancelledError as error:
            tracker.end(error)
        except Exception as error:
            self._fail(detector, served, tracker, error)
        else:
            self._router.reply(detector.identity, rows)
            tracker.end(None if detector.is_connected else CancelledError())

    def _fail(
        self, detector: _Detector, served: ServedModel, tracker: Tracker, error: Exception
    ) -> None:
        _log.warning("a frame for %r got no detections: %s", served.name, describe(error))
        tracker.end(error)
        self._router.reply(detector.identity, messages.NO_DETECTIONS)
