"""One module for each family of outputs, and the choice among them."""

import importlib
import pkgutil
from functools import cache

import numpy as np

from ..._arguments import choice
from ..._errors import InvalidArgumentError, UnsupportedError
from .._head import Evidence, Head
from .._signature import Signature


@cache
def families() -> dict[str, type[Head]]:
    names = (f"{__name__}.{module.name}" for module in pkgutil.iter_modules(__path__))
    return {kind.name: kind for kind in (importlib.import_module(name).HEAD for name in names)}


def _refusal(model: Signature, reason: str) -> UnsupportedError:
    return UnsupportedError(
        f"elkhorn.vision cannot decode {reason}\nThe outputs are {model}. "
        "Package.run returns them as they are."
    )


def _unsettled(model: Signature, heads: list[Head]) -> UnsupportedError:
    if not heads:
        task = model.metadata.task
        what = f"this head of Ultralytics' {task!r:.40} task" if task else "this model's head"
        count = model.metadata.class_count
        classes = f" Its metadata has a class count of {count}." if count else ""
        return _refusal(model, f"{what}: it is of no family that elkhorn knows.{classes}")
    doubts = "".join(dict.fromkeys(f" {head.doubt}" for head in heads if head.doubt))
    doubts = doubts or " They fit more than one family equally well."
    arguments = " or ".join(f"head={head.name!r}" for head in heads)
    return _refusal(
        model,
        f"this model, whose file does not say what its outputs mean.{doubts} If you know its "
        f"family, give {arguments} (in a shell, --head).",
    )


def _wrong_task(model: Signature, head: Head) -> InvalidArgumentError:
    return InvalidArgumentError(f"this model's task is {head.tasks[0]!r}, not {model.asked.task!r}")


def _named(model: Signature, name: str) -> Head:
    choice("head", name, families())
    if not (head := families()[name].match(model)):
        raise InvalidArgumentError(f"head {name!r} does not fit this model's outputs, {model}")
    if model.asked.task not in (None, *head.tasks):
        raise _wrong_task(model, head)
    return head


def _likeliest(model: Signature) -> Head:
    matches = (kind.match(model) for kind in families().values())
    fitting = [head for head in matches if head and (head.evidence or head.doubt)]
    fitting.sort(key=lambda head: -head.evidence)
    suited = [head for head in fitting if model.asked.task in (None, *head.tasks)]
    strongest = [head for head in suited if head.evidence == suited[0].evidence]
    if len(strongest) == 1 and strongest[0].evidence:
        return strongest[0]
    if fitting and fitting[0].evidence > (
        max(Evidence.SHAPES, suited[0].evidence) if suited else 0
    ):
        raise _wrong_task(model, fitting[0])
    raise _unsettled(model, strongest or fitting)


def find_head(model: Signature) -> Head:
    """The one that is asked for, or of those that suit the task the one with most evidence."""
    if any(tensor.dtype.kind in "Oc" for tensor in model.outputs):
        raise _refusal(model, "strings or complex numbers.")
    if not all(tensor.size for tensor in model.outputs):
        raise _refusal(model, "an empty output.")
    with np.errstate(all="ignore"):
        head = _likeliest(model) if model.asked.head is None else _named(model, model.asked.head)
    head.check()
    return head
