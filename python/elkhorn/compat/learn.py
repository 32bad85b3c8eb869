"""Says that pycoral's on-device training is left out."""

__all__: list[str] = []

raise ImportError(
    "pycoral.learn (imprinting and backpropagation) is left out of elkhorn.compat. Train with "
    "pycoral itself: elkhorn runs the models that it saves.",
    name=__name__,
)
