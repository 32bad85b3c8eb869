"""Matches labels to a model's class ids where evidence settles how, and warns where it does not."""

from dataclasses import dataclass, replace

from ..._errors import warn
from . import _coco
from ._names import Ids, Labels, LabelWarning, is_background, is_filler
from ._reading import LabelSource, checked_offset, given_labels

# TensorFlow's ImageNet models put a background before the 1000 classes.
_IMAGENET_WITH_BACKGROUND = 1001


@dataclass(frozen=True)
class ClassCount:
    """What is known of the ids that a model reports."""

    count: int | None
    """They run from 0 to `count` - 1."""
    background: bool | None = None
    """Whether id 0 is a background class, if that is known."""
    has_one_score: bool = False
    """Whether there are two classes, and the model scores only the second."""


def _ending_at(labels: Labels, offset: int, count: int) -> dict[int, str] | None:
    """The shifted names, if they end at the model's last class, spare placeholders aside."""
    names = labels.shifted(offset).names
    if count - 1 in names and all(id < count or is_filler(name) for id, name in names.items()):
        return {id: name for id, name in names.items() if id < count}
    return None


def _counts_from_one(labels: Labels) -> bool:
    if labels.first == 0:
        return labels.starts_with_background
    return labels.first == 1 or labels.ids is Ids.LABEL_MAP


def _lacks_background(labels: Labels, count: int, background: bool | None) -> bool:
    if labels.first != 0 or labels.starts_with_background:
        return False
    if background is not None:
        return background
    return count == _IMAGENET_WITH_BACKGROUND


def _exact_fit(labels: Labels, count: int, background: bool | None) -> dict[int, str] | None:
    if labels.last != count - 1 or _coco.is_misnumbered(labels.names, count):
        return None
    # COCO's lists of 91 have their spare row at either end, so that their length proves nothing.
    if count == 91 and background is not None and _coco.is_coco(labels.names):
        return None
    if labels.first == 0:
        return labels.names
    # With no background to be class 0, labels from 1 are one too few.
    return None if background is False and _counts_from_one(labels) else labels.names


def _adjusted_fit(labels: Labels, count: int, background: bool | None) -> dict[int, str] | None:
    if names := _coco.renumbered(labels.names, count, background):
        return names
    if labels.first == 0 and labels.last == count - 1:
        return None
    offsets = [0] if labels.first == 0 else []
    if labels.first == 1 and labels.starts_with_background and background is False:
        offsets.append(-2)
    if _counts_from_one(labels):
        if not background or (labels.first == 1 and labels.starts_with_background):
            offsets.append(-1)
        if background is False and labels.first == 0:
            offsets.reverse()
        elif background is not False and labels.first > 0:
            offsets.append(0)
    elif _lacks_background(labels, count, background):
        offsets.append(1)
    return next(filter(None, (_ending_at(labels, offset, count) for offset in offsets)), None)


def _is_selection(labels: Labels, count: int, background: bool | None) -> bool:
    """Whether the labels name some of the classes, by ids that nothing contradicts."""
    if labels.last >= count or labels.ids in (Ids.POSITIONS, Ids.LABEL_MAP):
        return False
    if labels.first > 1:
        return True
    if background is False and labels.first == 0 and labels.starts_with_background:
        return False
    if background and labels.first == 0 and not labels.starts_with_background:
        return False
    if labels.ids is Ids.WRITTEN:
        return labels.has_gaps and labels.first == 0
    if labels.has_gaps or len(labels.names) == 1:
        return not _coco.is_coco(labels.names)
    # A dict with no gaps may be a whole file, from `read_labels`.
    if labels.first == 1:
        return background is not False
    return not _coco.is_coco(labels.names) and (background is False or labels.last != count - 2)


def _misfit(labels: Labels, count: int, background: bool | None) -> str:
    offset = count - 1 - labels.last
    if offset == 0 and _coco.is_misnumbered(labels.names, count):
        advice = (
            "They are COCO's names, but not at COCO's ids: is a row missing? If they are right, "
            "give a label offset of 0."
        )
    elif background is False and _counts_from_one(labels) and offset >= 0:
        advice = "If they count from 1, give a label offset of -1; if from 0, of 0."
    elif abs(offset) == 1:
        advice = (
            f"If only {'the model starts' if offset > 0 else 'the labels start'} with a background "
            f"class, give a label offset of {offset}; if the two start alike, of 0."
        )
    elif len(labels.names) == count:
        advice = f"If the first is class 0, give a label offset of {-labels.first}."
    else:
        advice = "If they are this model's, give a label offset of 0 to use them as they are."
    return (
        f"{labels.source} has {len(labels.names)} labels, for classes {labels.first} to "
        f"{labels.last}, and the model has {count} classes, 0 to {count - 1}. {advice} "
        "Without label_offset= or --label-offset, classes are reported by number."
    )


def _to_count(labels: Labels, count: int, background: bool | None) -> Labels:
    for fit in (_exact_fit, _adjusted_fit):
        for reading in (labels, *labels.other_readings):
            if names := fit(reading, count, background):
                return Labels(names, labels.source)
    if _is_selection(labels, count, background):
        return Labels(labels.names, labels.source)
    warn(_misfit(labels, count, background), LabelWarning)
    return Labels({}, labels.source)


def _to_unknown_count(labels: Labels, background: bool | None) -> Labels:
    is_partial = labels.ids is Ids.CHOSEN and (labels.has_gaps or len(labels.names) == 1)
    if is_partial and not _coco.is_coco(labels.names):
        return labels
    if background is False and _counts_from_one(labels):
        labels = labels.shifted(-1)
    elif background and labels.first == 0 and not labels.starts_with_background:
        labels = labels.shifted(1)
    if labels.doubt:
        sure = {id: name for id, name in labels.names.items() if id < labels.doubtful_from}
        return replace(labels, names=sure)
    doubt = (
        f"{labels.source} ends at class {labels.last}, but the model has more classes, so its "
        "other names may be wrong too"
    )
    return replace(labels, doubt=doubt, doubtful_from=labels.last + 1)


def _by_offset(labels: Labels, offset: int, count: int | None) -> Labels:
    readings = [each.shifted(offset) for each in (labels, *labels.other_readings)]
    if exact := next((each for each in readings if each.last + 1 == count), None):
        return Labels(exact.names, labels.source)
    if offset > 0 and count and readings[0].last >= count:
        warn(
            f"with a label offset of {offset}, {labels.source} ends at class {readings[0].last}, "
            f"but the model has {count} classes, 0 to {count - 1}",
            LabelWarning,
        )
    return readings[0]


def _is_short_list(embedded: Labels, count: int) -> bool:
    """People retrain an SSD on a few classes, and leave its count at COCO's."""
    return 2 * len(embedded.names) <= count


def _with_evidence_of(embedded: Labels, classes: ClassCount) -> ClassCount:
    """Adds what the labels inside a model say about its classes."""
    count, background = classes.count, classes.background
    if count is None:
        count = embedded.last + 1
    if background is None and embedded.last + 1 == count and 0 in embedded.names:
        background = is_background(embedded.names[0]) or None
    return ClassCount(count, background)


def fitted_labels(
    given: LabelSource | None,
    embedded: Labels | None,
    classes: ClassCount | None,
    offset: int | None,
) -> Labels:
    """The given labels, or else the embedded ones, by the ids that the model reports.

    Names that may be wrong are left out, with a `LabelWarning`. An `offset`, even of 0, is the
    user's word on how the ids match, and nothing else is adjusted.
    """
    offset = None if offset is None else checked_offset(offset)
    classes = classes or ClassCount(None)
    labels = embedded if given is None else given_labels(given)
    if labels is None or not labels.names:
        return Labels({}, "")
    if classes.has_one_score and labels.last == 0 and offset is None:
        return labels.shifted(1)  # The one name is that of the class that the model looks for.
    if given is not None and embedded and embedded.names:
        classes = _with_evidence_of(embedded, classes)
    if offset is not None:
        return _by_offset(labels, offset, classes.count)
    if classes.count is None:
        # A model's own labels go by its own ids, even if it calls a class "background".
        return _to_unknown_count(labels, None if given is None else classes.background)
    if given is None and classes.background is False and _is_short_list(labels, classes.count):
        return _to_unknown_count(labels, classes.background)
    return _to_count(labels, classes.count, classes.background)


def stated_count(given: LabelSource | None) -> int | None:
    """How many classes the labels are for, with any background row. None if they leave it open."""
    if given is None:
        return None
    labels = given_labels(given)
    if not labels.names or labels.doubt or labels.first > 1:
        return None
    if labels.ids is Ids.CHOSEN and labels.has_gaps:
        return None
    return labels.last - labels.first + 1
