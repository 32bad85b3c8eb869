"""Runs several packages in order, and waits for all of them."""

from collections.abc import Iterable
from concurrent.futures import CancelledError
from typing import Any

from ._arguments import iterate
from ._arrays import Inputs
from ._call import Call, Flags
from ._errors import InvalidArgumentError
from ._package import Package
from ._request import Request


def _submit(job: Any) -> Request | Exception:
    match job:
        case (Package() as package, inputs):
            call = Call(package.info, copy=True, flags=Flags.WAIT_FOR_ROOM | Flags.IN_TURN)
            try:
                return package._submit(call, inputs)
            except Exception as error:
                return error.with_traceback(None)
    return InvalidArgumentError(f"a job is a package and its inputs, not {job!r:.80}")


def _outcome(submitted: Request | Exception) -> Any:
    if isinstance(submitted, Exception):
        return submitted
    try:
        return submitted.exception() or submitted.result()
    except CancelledError as error:
        return error.with_traceback(None)


def _outcomes(jobs: Iterable[tuple[Package, Inputs]]) -> list[Any]:
    """Each job's outputs, or its error without the traceback, which would hold the device."""
    submitted = []
    try:
        for job in iterate("jobs", jobs):
            submitted.append(_submit(job))
        return [_outcome(each) for each in submitted]
    finally:
        # After Ctrl-C, nobody is left to want the rest.
        for each in reversed(submitted):
            if isinstance(each, Request):
                each._native.abort()


def run_all(jobs: Iterable[tuple[Package, Inputs]], return_exceptions: bool) -> list[Any]:
    outcomes = _outcomes(jobs)
    errors = [outcome for outcome in outcomes if isinstance(outcome, BaseException)]
    if return_exceptions or not errors:
        return outcomes
    try:
        raise errors[0]
    finally:
        del outcomes, errors  # the error's traceback holds this frame
