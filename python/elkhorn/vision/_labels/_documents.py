"""Reads class names from YAML and JSON, such as the `data.yaml` of Ultralytics and Roboflow."""

import json
import re
from typing import Any

from ..._errors import InvalidArgumentError
from ._names import Ids, Labels, tidy
from ._numbers import Entry, class_ids, is_number, names_by_id

_MAX_DEPTH = 32
_MAX_NAME_CHARACTERS = 16 << 20  # In all. With aliases, names can be far longer than their file.
_KEYS = ("names", "id2label", "labels", "classes")

_KEY = re.compile(r"""^ *(?:names *:|nc: |train: )|["'](?:names|id2label)["'] *:""", re.MULTILINE)
_START = re.compile(
    r"""\s*(?: \{ | \[\ *["'\n\[{] | \[[^,\n]*,.*\]\s*\Z  # in brackets
        | ---\s | -\ .*\n-\  | \w+:\ *(?:\n\ *-\ |\[) )  # a list in YAML""",
    re.VERBOSE,
)

# In a parsed document, every scalar is the text that the file has, so that `no` and `007` stay
# names. A sequence is a list. A mapping is a tuple of pairs, so that a repeated key shows.


def is_document(text: str) -> bool:
    return bool(_START.match(first_statement(text)) or _KEY.search(text))


def first_statement(text: str) -> str:
    """The start of `text`, without the comments above it."""
    found = re.search(r"^[ \t]*+(?!//|```)[^#\s]", text, re.MULTILINE)
    return text[found.start() :][:4096] if found else ""


def _parse_yaml(text: str, source: str) -> Any:
    import yaml

    class Loader(getattr(yaml, "CBaseLoader", yaml.BaseLoader)):  # type: ignore[misc]
        def construct_mapping(self, node: yaml.Node, deep: bool = False) -> tuple[Any, ...]:
            return tuple(self.construct_pairs(node))

    try:
        # The parser recurses when it builds a document, but not when it lists its events.
        depth = 0
        for event in yaml.parse(text, Loader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > _MAX_DEPTH:
                raise InvalidArgumentError(f"{source} is nested more than {_MAX_DEPTH} deep")
        return yaml.load(text, Loader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f", line {mark.line + 1}," if mark else ""
        problem = tidy(str(getattr(error, "problem", error)))
        raise InvalidArgumentError(f"{source}{place} is not YAML or JSON: {problem:.200}") from None


def _parse(text: str, source: str) -> Any:
    """JSON comes first, since YAML takes neither its tabs nor its escapes for emoji."""
    try:
        return json.loads(text, object_pairs_hook=tuple, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        return _parse_yaml(text, source)


def _field(document: Any, key: str, source: str) -> Any:
    found = [value for each, value in document if each == key] if type(document) is tuple else []
    if len(found) > 1:
        raise InvalidArgumentError(f"{source} has {key!r} {len(found)} times: keep one")
    return found[0] if found else None


def _entries(listed: Any, source: str) -> list[Entry]:
    pairs = [(str(id), name) for id, name in enumerate(listed)] if type(listed) is list else listed
    if type(pairs) is str or not pairs or not all(type(a) is type(b) is str for a, b in pairs):
        raise InvalidArgumentError(
            f"{source} is YAML or JSON, but has no 'names' with a list of names, or names by id"
        )
    if sum(len(key) + len(value) for key, value in pairs) > _MAX_NAME_CHARACTERS:
        raise InvalidArgumentError(f"{source} has over {_MAX_NAME_CHARACTERS} characters of names")
    if not all(is_number(key) for key, _ in pairs) and all(is_number(id) for _, id in pairs):
        pairs = [(id, name) for name, id in pairs]  # As Keras' `class_indices` are.
    return [Entry(f"entry {at}", id, tidy(name)) for at, (id, name) in enumerate(pairs, 1)]


def read_document(text: str, source: str) -> Labels:
    document = _parse(text, source)
    fields = (_field(document, key, source) for key in _KEYS)
    listed = next((field for field in fields if isinstance(field, list | tuple)), None)
    if listed is None:
        is_description = any(_field(document, key, source) for key in ("names", "nc", "train"))
        listed = document if isinstance(document, list | tuple) and not is_description else ()
    entries = _entries(listed, source)
    count = _field(document, "nc", source)
    if isinstance(count, str) and count and class_ids([count]) != [len(entries)]:
        raise InvalidArgumentError(
            f"{source} says that nc is {count!r:.20}, but has {len(entries)} names: correct one"
        )
    ids = Ids.POSITIONS if isinstance(listed, list) else Ids.WRITTEN
    return Labels(names_by_id(entries, source), source, ids=ids)
