"""Takes labels from a file, a list or a dict, and tells a file's format by its content."""

import os
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from typing import TypeAlias

from ..._arguments import INT32_MAX, PathLike, integer
from ..._errors import InvalidArgumentError, warn
from ..._files import read_file
from ._documents import is_document, read_document
from ._label_map import is_label_map, read_label_map
from ._lines import read_lines
from ._names import Ids, Labels, LabelWarning

LabelSource: TypeAlias = PathLike | Sequence[str] | Mapping[int, str]

MAX_LABEL_BYTES = 16 << 20
# The parsers of YAML and protobuf's text take far more time and memory for each byte.
_MAX_STRUCTURED_BYTES = 2 << 20
_MAX_LINES = 1_000_000


def _text(data: bytes, source: str) -> str:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidArgumentError(
            f"{source} is not UTF-8 text (see byte {error.start}): save it as UTF-8"
        ) from None
    if "\0" in text:
        raise InvalidArgumentError(f"{source} is not UTF-8 text (it has NULs): save it as UTF-8")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def parse_labels(data: bytes, source: str) -> Labels:
    text = _text(data, source)
    read = read_label_map if is_label_map(text) else read_document if is_document(text) else None
    if read and len(data) > _MAX_STRUCTURED_BYTES:
        raise InvalidArgumentError(
            f"{source} has {len(data)} bytes, and the limit for YAML, JSON and label maps is "
            f"{_MAX_STRUCTURED_BYTES}: save it with one label on each line"
        )
    if text.count("\n") > _MAX_LINES:
        raise InvalidArgumentError(f"{source} has more than {_MAX_LINES} lines")
    labels = (read or read_lines)(text, source)
    if not labels.names:
        raise InvalidArgumentError(f"{source} holds no labels")
    return labels


def given_labels(labels: LabelSource) -> Labels:
    if isinstance(labels, str | os.PathLike):
        data = read_file("labels", labels, MAX_LABEL_BYTES)
        return parse_labels(data, os.fspath(labels))
    if not isinstance(labels, bytes | bytearray | Set):
        with suppress(TypeError, ValueError):
            pairs = labels.items() if isinstance(labels, Mapping) else enumerate(labels)
            names = {int(id): str(name) for id, name in pairs}
            ids = Ids.CHOSEN if isinstance(labels, Mapping) else Ids.POSITIONS
            return Labels(names, "the list of labels", ids=ids)
    raise InvalidArgumentError(
        f"labels is {labels!r:.60}, and must be a path, a list of names or a dict by class id"
    )


def checked_offset(offset: int) -> int:
    return integer("the label offset", offset, -INT32_MAX)


def read_labels(path: PathLike, *, offset: int = 0) -> dict[int, str]:
    """Names by class id, from a UTF-8 list, table, `data.yaml`, JSON file or `.pbtxt` label map.

    The ids are the file's own, plus `offset`.
    """
    labels = given_labels(path).shifted(checked_offset(offset))
    if labels.doubt:
        warn(labels.doubt, LabelWarning)
    return labels.names
