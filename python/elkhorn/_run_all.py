"""Runs several packages in order, and waits for all of them."""

from collections.abc import Iterable
from concurrent.futures import CancelledError
from typing import Any

from ._arguments import iterate
from ._arrays import Inputs
from ._call import Call, Flags
from ._errors import InvalidArgumentError
from ._request import Request
from ._runnable import Runnable

_FLAGS = Flags.WAIT_FOR_ROOM | Flags.IN_TURN | Flags.UNDOABLE


def _submit(job: Any, requests: list[Request]) -> Request | Exception:
    """The request is added to `requests` first, so that Ctrl-C cannot leave it out."""
    match job:
        case (Runnable() as package, inputs):
            request = None
            try:
                request = package._prepare(Call(package.info, copy=True, flags=_FLAGS), inputs)
                requests.append(request)
                request._submit()
                return request
            except Exception as error:
                if request:  # a signal handler may have raised, with the request under way
                    request._native.retract()
                return error.with_traceback(None)
    return InvalidArgumentError(f"a job is a package and its inputs, not {job!r:.80}")


def _outcome(submitted: Request | Exception) -> Any:
    """The outputs, or the error without its traceback, which would hold the device."""
    if isinstance(submitted, Exception):
        return submitted
    try:
        return submitted.exception() or submitted.result()
    except CancelledError as error:
        return error.with_traceback(None)


def run_all(jobs: Iterable[tuple[Runnable, Inputs]], return_exceptions: bool) -> list[Any]:
    requests: list[Request] = []
    try:
        submitted = [_submit(job, requests) for job in iterate("jobs", jobs)]
        outcomes = [_outcome(each) for each in submitted]
        errors = [outcome for outcome in outcomes if isinstance(outcome, BaseException)]
        if errors and not return_exceptions:
            raise errors[0]
        return outcomes
    except BaseException:
        # The caller gets none of the results, so no state may keep them.
        while requests:
            requests.pop()._native.retract()
        submitted, outcomes, errors = [], [], []  # the error's traceback holds this frame
        raise
