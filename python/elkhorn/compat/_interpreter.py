"""TensorFlow Lite's `Interpreter`, as a package and an array for each input and output."""

from __future__ import annotations

import enum
import operator
import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike

import elkhorn
from elkhorn._arguments import INT32_MAX, PathLike
from elkhorn._arrays import Array, Outputs
from elkhorn._call import Flags
from elkhorn._files import model_bytes
from elkhorn._runnable import run_undoably

from ._delegate import Delegate
from ._model_file import ModelFile
from ._signature_runner import SignatureRunner

Details = dict[str, Any]

NOT_READY = "Invoke called on model that is not ready. Call allocate_tensors() first."

by_handle: WeakValueDictionary[int, Interpreter] = WeakValueDictionary()


class OpResolverType(enum.Enum):
    """All mean the same here: the results are always those of the reference kernels."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


def _read(path: PathLike | None, content: bytes | bytearray | memoryview | None) -> bytes:
    if path is not None and content is not None:
        raise ValueError("Can't both provide `model_path` and `model_content`")
    if content is not None:
        if not isinstance(content, bytes | bytearray | memoryview):
            raise TypeError(f"model_content must be bytes, not {type(content).__name__}")
        return bytes(content)
    if path is None:
        raise ValueError("`model_path` or `model_content` must be specified.")
    try:
        return model_bytes(os.fspath(path))
    except OSError as error:
        raise ValueError(f"Could not open '{path}'. {error}") from None


def _choose_device(data: bytes, delegates: list[Delegate], threads: int | None) -> elkhorn.Device:
    if threads is not None and (not isinstance(threads, int) or threads < 1):
        raise ValueError(f"num_threads should be an int >= 1, or None, and is {threads!r}")
    for delegate in delegates:
        if not isinstance(delegate, Delegate):
            raise ValueError(f"{delegate!r} is not from elkhorn.compat.load_delegate")
        device = delegate.device
        if "compiled_models" not in device.capabilities or elkhorn.inspect(data).compiled:
            return device
        warnings.warn(
            f"the model is not compiled for the Edge TPU, so it runs on the CPU and not on "
            f"{device.uri}. Use the *_edgetpu.tflite file",
            stacklevel=3,
        )
    return elkhorn.open("cpu", threads=threads or 1)


def _mismatch(value: Array, target: Array) -> str:
    if value.dtype != target.dtype:
        got, wanted = (str(array.dtype).upper() for array in (value, target))
        return f"Got value of type {got} but expected type {wanted}"
    return f"Dimension mismatch. Got {value.shape} but expected {target.shape}"


class Interpreter:
    """Runs a model on its delegate's device, or else on the CPU. One thread at a time."""

    def __init__(
        self,
        model_path: PathLike | None = None,
        model_content: bytes | bytearray | memoryview | None = None,
        experimental_delegates: Iterable[Delegate] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: OpResolverType = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        experimental_disable_delegate_clustering: bool = False,
        experimental_default_delegate_latest_features: bool = False,
    ) -> None:
        if not isinstance(experimental_op_resolver_type, OpResolverType):
            raise ValueError(f"Unrecognized op_resolver_type: {experimental_op_resolver_type!r}")
        data = _read(model_path, model_content)
        self._delegates = list(experimental_delegates or ())
        self._device = _choose_device(data, self._delegates, num_threads)
        self._expose_all = experimental_preserve_all_tensors
        self._resized: dict[int, tuple[int, ...]] = {}

        # These three are empty until the tensors are allocated.
        self._arrays: dict[int, Array] = {}  # by tensor index
        self._inputs: list[Array] = []
        self._output_indices: list[int] = []
        self._pinned: set[int] = set()  # tensors whose arrays must not be replaced

        # Loaded now, because the file may be gone by the time of `allocate_tensors`.
        self._package: elkhorn.Package | None = None
        try:
            self._package = self._device.load(data if model_path is None else model_path)
        except elkhorn.UnsupportedError:
            elkhorn.inspect(data)  # A sound file still has details, and fails at allocation.
        self._file = ModelFile(data)
        if self._expose_all:
            self._package = None

    def _load(self) -> elkhorn.Package:
        data = self._file.edited(self._resized, self._expose_all)
        try:
            return self._device.load(data)
        except elkhorn.UnsupportedError as error:
            model = elkhorn.inspect(data)
            lacking = list(model.unsupported)
            if model.compiled and "compiled_models" not in self._device.capabilities:
                lacking.insert(0, "edgetpu-custom-op")
            if not lacking:
                raise
            raise elkhorn.UnsupportedError(
                f"Encountered unresolved custom op: {lacking[0]}.\n{error}"
            ) from None

    def allocate_tensors(self) -> None:
        """Needed before any data is set or read, and again after `resize_tensor_input`."""
        if self._arrays:
            return
        package = self._package = self._package or self._load()
        tensors = (*package.outputs, *package.inputs)
        self._arrays = {t.tensor_index: np.zeros(t.shape, t.dtype) for t in tensors}
        self._inputs = [self._arrays[tensor.tensor_index] for tensor in package.inputs]
        self._output_indices = [tensor.tensor_index for tensor in package.outputs]
        self._pinned = set(self._file.inputs)

    def _ready_package(self) -> elkhorn.Package:
        if not self._arrays or not self._package:
            raise RuntimeError(NOT_READY)
        return self._package

    def invoke(self) -> None:
        """Runs the model. Other threads run meanwhile, and views from `tensor` may be alive."""
        self._run(self._store)

    def _run(self, use: Callable[[Any], Any]) -> Any:
        native = self._ready_package()._native
        return run_undoably(native.prepare(tuple(self._inputs), None, Flags.UNDOABLE), use)

    def _store(self, outputs: Outputs) -> None:
        for index, output in zip(self._output_indices, outputs, strict=True):
            if index in self._pinned:
                self._arrays[index][...] = output
            else:
                self._arrays[index] = output

    def _checked(self, tensor_index: int) -> int:
        if not 0 <= operator.index(tensor_index) < self._file.tensor_count:
            raise ValueError(
                f"Invalid tensor index {tensor_index}: the model has {self._file.tensor_count}"
            )
        return operator.index(tensor_index)

    def _check_subgraph(self, subgraph_index: int) -> None:
        if not 0 <= subgraph_index < self._file.subgraph_count:
            raise ValueError(f"subgraph_index is out of range: {subgraph_index}")

    def _why_absent(self, index: int) -> str:
        if not self._arrays:
            return "Tensor is unallocated. Try calling allocate_tensors() first"
        return (
            f"Tensor {index} is neither an input nor an output. To read the results of inner "
            "operators, pass experimental_preserve_all_tensors=True"
        )

    def _array(self, tensor_index: int, subgraph_index: int) -> Array:
        if subgraph_index == 0 and tensor_index in self._arrays:
            return self._arrays[tensor_index]
        self._check_subgraph(subgraph_index)
        index = tensor_index if subgraph_index else self._checked(tensor_index)
        constant = self._file.constant(index, subgraph_index)
        if constant is None:
            raise ValueError(f"Tensor data is null. {self._why_absent(index)}")
        return constant

    def set_tensor(self, tensor_index: int, value: ArrayLike) -> None:
        """Copies `value`, whose type and shape must be exactly the tensor's."""
        target = self._arrays.get(tensor_index)
        if target is None:
            raise ValueError(f"Cannot set tensor: {self._why_absent(self._checked(tensor_index))}")
        array = np.asarray(value)
        if array.shape != target.shape or array.dtype != target.dtype:
            [detail] = self._details([tensor_index])
            raise ValueError(
                f"Cannot set tensor: {_mismatch(array, target)} for input {tensor_index}, "
                f"name: {detail['name']}"
            )
        target[...] = array

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> Array:
        """A copy of an input, an output or a constant."""
        return self._array(tensor_index, subgraph_index).copy()

    def tensor(self, tensor_index: int) -> Callable[[], Array]:
        """A function that gives a view of the tensor. Writing to an input's view sets it."""

        def view() -> Array:
            array = self._array(tensor_index, 0)
            self._pinned.add(tensor_index)
            return array.view()

        return view

    def _details(self, indices: Sequence[int] | None, subgraph_index: int = 0) -> list[Details]:
        tensors = self._file.tensors(indices, subgraph_index)
        if subgraph_index:
            return [tensor.details() for tensor in tensors]
        shapes = self._resized | {index: array.shape for index, array in self._arrays.items()}
        return [tensor.details(shapes.get(tensor.number)) for tensor in tensors]

    def get_input_details(self) -> list[Details]:
        return self._details(self._file.inputs)

    def get_output_details(self) -> list[Details]:
        return self._details(self._file.outputs)

    def get_tensor_details(self, subgraph_index: int = 0) -> list[Details]:
        self._check_subgraph(subgraph_index)
        return self._details(None, subgraph_index)

    def resize_tensor_input(
        self, input_index: int, tensor_size: ArrayLike, strict: bool = False
    ) -> None:
        """Gives an input another shape. With `strict`, only its free dimensions may change."""
        index, sizes = self._checked(input_index), np.array(tensor_size, np.int64)
        if index not in self._file.inputs:
            raise ValueError(f"tensor {index} is no input: those are {self._file.inputs}")
        if sizes.ndim != 1 or not all(0 <= size <= INT32_MAX for size in sizes):
            raise ValueError(f"Shape should be a list of sizes, and is {tensor_size!r}")
        [detail] = self._details([index])
        allowed = detail["shape_signature"]
        if strict and (len(sizes) != len(allowed) or np.any((allowed != -1) & (allowed != sizes))):
            raise RuntimeError(
                f"Attempting to resize tensor {index} from {allowed.tolist()} to {sizes.tolist()}. "
                "ResizeInputTensorStrict only allows mutating unknown dimensions identified by -1."
            )
        if not np.array_equal(sizes, detail["shape"]):
            self._resized[index] = tuple(sizes.tolist())
            self._package, self._arrays, self._inputs, self._output_indices = None, {}, [], []

    def reset_all_variables(self) -> None:
        """Returns a recurrent model to its initial state."""
        if self._package and self._package.stateful:
            self._package.reset_state()

    def _get_full_signature_list(self) -> dict[str, dict[str, dict[str, int]]]:
        return {
            key: {"inputs": dict(signature.inputs), "outputs": dict(signature.outputs)}
            for key, signature in self._file.signatures.items()
        }

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        return {
            key: {side: list(names) for side, names in sides.items()}
            for key, sides in self._get_full_signature_list().items()
        }

    def get_signature_runner(self, signature_key: str | None = None) -> SignatureRunner:
        """The key may be left out if the model has just one signature."""
        keys = list(self._file.signatures)
        if signature_key is None and len(keys) != 1:
            raise ValueError(f"SignatureDef signature_key is None and model has {len(keys)}")
        if signature_key is not None and signature_key not in keys:
            raise ValueError(f"Invalid signature_key provided. The model has {keys}")
        signature = self._file.signatures[keys[0] if signature_key is None else signature_key]
        if signature.subgraph == 0:
            return SignatureRunner(self, signature)
        content = self._file.starting_at(signature.subgraph)
        return SignatureRunner(Interpreter(None, content, self._delegates), signature)

    def _native_handle(self) -> int:
        """What `utils.edgetpu.invoke_with_bytes` and its kin take."""
        by_handle[id(self)] = self
        return id(self)

    def __repr__(self) -> str:
        return f"<elkhorn.compat.Interpreter on {self._device.uri}>"
