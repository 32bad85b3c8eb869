"""Why a request is not served."""

from http import HTTPStatus

from .. import _errors

REASONS: dict[int, str] = {
    HTTPStatus.BAD_REQUEST: "invalid",
    HTTPStatus.UNAUTHORIZED: "wrong_key",
    HTTPStatus.FORBIDDEN: "forbidden",
    HTTPStatus.NOT_FOUND: "not_found",
    HTTPStatus.METHOD_NOT_ALLOWED: "not_found",
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: "too_large",
    HTTPStatus.SERVICE_UNAVAILABLE: "busy",
}
"""What the metrics call each status."""


class Refusal(Exception):
    """The gateway's own decision, as opposed to a failure. ZeroMQ's route uses it too."""

    def __init__(self, status: HTTPStatus, why: str) -> None:
        super().__init__(why)
        self.status = status


def invalid(why: str) -> Refusal:
    return Refusal(HTTPStatus.BAD_REQUEST, why)


def forbidden(why: str) -> Refusal:
    return Refusal(HTTPStatus.FORBIDDEN, why)


def too_large(why: str) -> Refusal:
    return Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, why)


def busy(why: str) -> Refusal:
    return Refusal(HTTPStatus.SERVICE_UNAVAILABLE, why)


def too_many_waiting(count: int) -> Refusal:
    return busy(f"{count} requests are waiting already, which is the limit (--max-pending)")


def describe(error: BaseException) -> str:
    """For a client and for the log."""
    is_expected = isinstance(error, Refusal | _errors.Error)
    return str(error) if is_expected else repr(error)
