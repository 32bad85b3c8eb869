"""Reads label files as people save them, and fits them to a model's classes."""

from ._fitting import ClassCount, fitted_labels, stated_count
from ._names import Labels, LabelWarning
from ._reading import MAX_LABEL_BYTES, LabelSource, given_labels, parse_labels, read_labels

__all__ = [
    "MAX_LABEL_BYTES",
    "ClassCount",
    "LabelSource",
    "LabelWarning",
    "Labels",
    "fitted_labels",
    "given_labels",
    "parse_labels",
    "read_labels",
    "stated_count",
]
