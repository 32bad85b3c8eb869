"""Converts between COCO's two numberings: its 80 classes in a row, and its 90 ids with gaps."""

from collections import Counter

from ._names import is_filler

# Counted from 0, the ids that the data set's authors defined and then left unused.
_GAPS = (11, 25, 28, 29, 44, 65, 67, 68, 70, 82)
_IN_A_ROW = tuple(range(80))
_WITH_GAPS = tuple(id for id in range(90) if id not in _GAPS)

# Positions among the 80 of a few classes that every edition of the list spells alike.
_LANDMARKS = {"person": 0, "cat": 15, "umbrella": 25, "pizza": 53, "laptop": 63, "toothbrush": 79}


def _own_ids(names: dict[int, str]) -> list[int] | None:
    """The ids that `names` gives to the 80 classes, or None if it is not COCO's list."""
    if not 80 <= len(names) <= 92:
        return None
    # Gaps in the right places identify the list in any language.
    filled = sorted(id for id, name in names.items() if not is_filler(name))
    if tuple(id - filled[0] for id in filled) == _WITH_GAPS:
        return filled
    ids = {name.casefold(): id for id, name in names.items()}
    for numbering in (_IN_A_ROW, _WITH_GAPS):
        starts = Counter(
            ids[name] - numbering[at] for name, at in _LANDMARKS.items() if name in ids
        )
        for start in (0, 1):
            if starts[start] >= len(_LANDMARKS) - 1:  # People rename a class or two.
                return [start + id for id in numbering]
    return None


def is_coco(names: dict[int, str]) -> bool:
    return _own_ids(names) is not None


def is_misnumbered(names: dict[int, str], count: int) -> bool:
    """Whether this is COCO's list with a row lost or added, against a model with COCO's 90 ids."""
    ids = {name.casefold(): id for id, name in names.items()}
    if count != 90 or not ids.keys() >= _LANDMARKS.keys():
        return False
    found = [ids[name] for name in _LANDMARKS]
    right = [[each[at] for at in _LANDMARKS.values()] for each in (_IN_A_ROW, _WITH_GAPS)]
    return found == sorted(found) and found not in right


def renumbered(names: dict[int, str], count: int, background: bool | None) -> dict[int, str] | None:
    """COCO's names by the ids of a model, or None unless both the list and `count` are COCO's."""
    start = int((count, background) in ((81, True), (91, True), (91, None)))
    if count - start not in (80, 90, 91) or (background and not start):
        return None
    if (own := _own_ids(names)) is None:
        return None
    wanted = _IN_A_ROW if count - start == 80 else _WITH_GAPS
    if own[-1] - own[0] == wanted[-1]:  # The same numbering, so the other rows have places too.
        moved = {id - own[0] + start: name for id, name in names.items()}
        return {id: name for id, name in moved.items() if 0 <= id < count}
    return {start + to: names[id] for id, to in zip(own, wanted, strict=True) if id in names}
