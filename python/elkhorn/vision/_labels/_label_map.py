"""Reads the `.pbtxt` label maps of TensorFlow's Object Detection API."""

import functools
import re
from typing import Any

from ..._errors import InvalidArgumentError
from ._documents import first_statement
from ._names import Ids, Labels, tidy
from ._numbers import Entry, names_by_id

_START = re.compile(r"\s*(?:item\s*:?\s*[{<\[]|\w+ *\{\s*\w+ *:)")

# The fields of string_int_label_map.proto that name a class. The parser skips the others.
_SCHEMA = """
name: "elkhorn/label_map.proto"
package: "elkhorn.label_map"
message_type {
  name: "Item"
  field { name: "name" number: 1 label: LABEL_OPTIONAL type: TYPE_STRING }
  field { name: "id" number: 2 label: LABEL_OPTIONAL type: TYPE_INT32 }
  field { name: "display_name" number: 3 label: LABEL_OPTIONAL type: TYPE_STRING }
}
message_type {
  name: "LabelMap"
  field {
    name: "item" number: 1 label: LABEL_REPEATED type: TYPE_MESSAGE
    type_name: ".elkhorn.label_map.Item"
  }
}
"""


def is_label_map(text: str) -> bool:
    return bool(_START.match(first_statement(text)))


@functools.cache
def _message_class() -> Any:
    """Generated code would tie elkhorn to one range of protobuf's versions."""
    from google.protobuf import descriptor_pb2, message_factory, text_format

    schema = text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto())
    return message_factory.GetMessages([schema])["elkhorn.label_map.LabelMap"]


def read_label_map(text: str, source: str) -> Labels:
    from google.protobuf import text_format

    try:
        items = text_format.Parse(text, _message_class()(), allow_unknown_field=True).item
    except RecursionError:
        raise InvalidArgumentError(f"{source} is nested too deeply for a label map") from None
    except (text_format.ParseError, ValueError) as error:
        raise InvalidArgumentError(f"{source} is not a label map: {str(error)!r:.200}") from None
    entries = []
    for at, item in enumerate(items, 1):
        id = str(item.id) if item.HasField("id") else ""
        if not (name := tidy(item.display_name or item.name)):
            raise InvalidArgumentError(f"{source}, item {at}, has no name or display_name")
        entries.append(Entry(f"item {at}", id, name))
    if not entries:
        raise InvalidArgumentError(f"{source} is protobuf text, but has no 'item' of a label map")
    return Labels(names_by_id(entries, source), source, ids=Ids.LABEL_MAP)
