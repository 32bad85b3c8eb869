"""Shows what elkhorn.vision feeds a model."""

import elkhorn
from elkhorn import vision
from support.vision_models import answering

_TWO_SCORES = [[0.2, 0.8]]


def fed(picture, output=_TWO_SCORES, *, color="rgb", options=None, **tensor):
    """The input that a model gets for `picture`, without its leading 1."""
    package = elkhorn.load(answering(output, **tensor), "cpu")
    run, seen = package.run, []
    package.run = lambda inputs: seen.append(inputs[0]) or run(inputs)
    vision.Model(package, **options or {})(picture, color=color)
    return seen[0][0]
