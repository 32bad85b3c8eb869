"""Descriptions of a model: its tensors, its steps and its entry points."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, Literal, SupportsIndex, TypeAlias, TypeVar, overload

import numpy as np

from . import _core, _dtypes
from ._arguments import ModelSource, to_name
from ._errors import InvalidModelError, UnsupportedError
from ._files import model_bytes
from ._record import FrozenMapping, Record

_Item = TypeVar("_Item")

Shape: TypeAlias = tuple[int, ...]


class Named(tuple[_Item, ...]):
    """A tuple with one item for each tensor, which can also be indexed by the tensor's name."""

    # As with namedtuple, each list of names has a subclass, so an instance costs no more to make
    # than a tuple does.
    names: tuple[str, ...]

    @staticmethod
    def _of(items: Iterable[Any], names: tuple[str, ...]) -> Named[Any]:
        return named_type(names)(items)

    def __reduce__(self) -> tuple[Any, ...]:
        return Named._of, (tuple(self), self.names)

    @overload
    def __getitem__(self, key: SupportsIndex | str) -> _Item: ...
    @overload
    def __getitem__(self, key: slice) -> tuple[_Item, ...]: ...
    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            if key not in self.names:
                raise KeyError(f"no tensor is named {key!r}: there are {list(self.names)}")
            key = self.names.index(key)
        return tuple.__getitem__(self, key)

    def __contains__(self, key: object) -> bool:
        return key in self.names if isinstance(key, str) else tuple.__contains__(self, key)

    def _repr_html_(self) -> str | None:
        from . import _views

        described = [item for item in self if isinstance(item, TensorInfo)]
        return _views.tensors(described) if described else None


@lru_cache(256)
def named_type(names: tuple[str, ...]) -> type[Named[Any]]:
    return type("Named", (Named,), {"names": names})


class TensorInfo(
    Record,
    hidden=(
        "role",
        "size",
        "nbytes",
        "tensor_index",
        "device_shape",
        "padded_nbytes",
        "device_layout",
        "shape_signature",
        "tensor_name",
        "last_operator",
        "class_count",
    ),
):
    """An input or an output. Its real values are `scale * (value - zero_point)`."""

    name: str
    index: int
    """Among the inputs, or among the outputs."""
    shape: tuple[int, ...]
    """The file's default, or what `shapes=` made it. A result has its real shape."""
    dtype: np.dtype[Any]
    """For strings it is `object`, and each element is `bytes`."""
    scale: float
    """0 if the tensor is not quantized."""
    zero_point: int
    role: str
    """For a detector's output: "boxes", "classes", "scores" or "count". Otherwise empty."""
    size: int
    nbytes: int
    tensor_index: int
    """In the file's list of tensors."""
    device_shape: tuple[int, ...]
    """This and the next two describe it as the device holds it, for `bind(raw=True)`."""
    padded_nbytes: int
    device_layout: Literal["dense", "tiled", "sliced"]
    shape_signature: tuple[int, ...]
    """`shape`, with -1 for each open dimension. An input may have any size there."""
    tensor_name: str
    """In the file. An entry point's `name` is its signature's own."""
    last_operator: str
    """What computes an output, such as "SOFTMAX", before any reshaping or conversion."""
    class_count: int
    """For an output of class ids, by ARG_MAX or an SSD: how many there are. Otherwise 0."""

    @property
    def _shown_shape(self) -> Shape:
        """For messages: the signature, but a leading 1 stays, since any batch could replace it."""
        is_one_item = len(self.shape) > 1 and self.shape == (1, *self.shape_signature[1:])
        return self.shape if is_one_item else self.shape_signature

    @property
    def _type_name(self) -> str:
        return _dtypes.name_of(self.dtype)

    def _repr_html_(self) -> str:
        from . import _views

        return _views.tensors([self])


class PlanEntry(Record):
    """A step of a model. An accelerator step is followed by its instructions and transfers."""

    kind: Literal["host", "accelerator", "instructions", "transfer"]
    name: str
    detail: str
    nbytes: int
    multiply_adds: int


class ModelInfo(
    Record,
    hidden=(
        "plan",
        "attachment",
        "entry_points",
        "has_dynamic_outputs",
        "needs_shapes",
        "refusal",
        "metadata",
    ),
):
    """A model, as `inspect` finds it."""

    inputs: Named[TensorInfo]
    outputs: Named[TensorInfo]
    plan: tuple[PlanEntry, ...]
    compiled: bool
    stateful: bool
    """Whether a run leaves a state for the next."""
    native_batch: int
    """The items that one hardware request takes."""
    identifier: str
    """The compiler's name for the model, if it gave one."""
    compiler_version: str
    cached_parameter_bytes: int
    """Uploaded once, and kept on the chip."""
    streamed_parameter_bytes: int
    """Sent again in every run."""
    unsupported: tuple[str, ...]
    """The operators that elkhorn lacks or refuses here, or "model" if the cause is no operator."""
    attachment: bytes
    """The zip archive at the end of the file, which holds embedded labels; or nothing."""
    entry_points: Mapping[str, ModelInfo]
    """The file's TFLite signatures, by name. Their tensors have the signature's names and order."""
    has_dynamic_outputs: bool
    """Whether control flow or the inputs' values, and not their shapes alone, size the outputs."""
    needs_shapes: bool
    """Whether the inputs' `shape` is a placeholder that the model cannot run on."""
    refusal: str
    """Why it cannot run, in the words of the error; or nothing."""
    metadata: bytes
    """The file's `TFLITE_METADATA`, which is a FlatBuffer; or nothing."""

    def _repr_html_(self) -> str:
        from . import _views

        return _views.model(self)


def _tensors(listed: list[dict[str, Any]]) -> Named[TensorInfo]:
    for index, fields in enumerate(listed):
        fields.update(
            index=index,
            dtype=_dtypes.for_description(fields["dtype"]),
            device_layout=to_name(fields["device_layout"], _core.layouts),
        )
    names = tuple(fields["name"] for fields in listed)
    return Named._of((TensorInfo(**fields) for fields in listed), names)


def expect_installed_types(fields: dict[str, Any]) -> None:
    """Raises unless NumPy has the types of all inputs and outputs, entry points included."""
    for graph in (fields, *fields["entry_points"]):
        for tensor in (*graph["inputs"], *graph["outputs"]):
            _dtypes.from_name(tensor["dtype"])


def model_info(fields: dict[str, Any], plans: dict[Any, Any] | None = None) -> ModelInfo:
    """`plans` holds those made so far, since an entry point often has the main graph's."""
    plans = {} if plans is None else plans
    if (steps := tuple(fields["plan"])) not in plans:
        entries: list[Any] = [(to_name(kind, _core.plan_kinds), *rest) for kind, *rest in steps]
        plans[steps] = tuple(PlanEntry(*entry) for entry in entries)
    named = {each["entry_point"]: model_info(each, plans) for each in fields["entry_points"]}
    del fields["entry_point"]
    fields.update(
        inputs=_tensors(fields["inputs"]),
        outputs=_tensors(fields["outputs"]),
        plan=plans[steps],
        unsupported=tuple(filter(None, fields["unsupported"].split(", "))),
        entry_points=FrozenMapping(named),
    )
    return ModelInfo(**fields)


def inspect(model: ModelSource) -> ModelInfo:
    """Describes a plain or compiled model, given its path or its bytes. Needs no device."""
    try:
        fields = _core.inspect(model_bytes(model))
    except InvalidModelError as error:
        if isinstance(model, str | os.PathLike):
            raise InvalidModelError(f"{os.fspath(model)}: {error}") from None
        raise
    try:
        expect_installed_types(fields)
    except UnsupportedError as error:
        for graph in (fields, *fields["entry_points"]):
            if not graph["refusal"]:
                graph.update(refusal=str(error), unsupported="model")
    return model_info(fields)
