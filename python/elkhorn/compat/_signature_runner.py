"""Calls a model by the names in one of its signatures."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from elkhorn._arrays import Array, Outputs

from ._model_file import Signature

if TYPE_CHECKING:
    from ._interpreter import Interpreter


class SignatureRunner:
    """From `Interpreter.get_signature_runner`."""

    def __init__(self, interpreter: Interpreter, signature: Signature) -> None:
        self._interpreter = interpreter
        self._inputs, self._outputs = signature.inputs, signature.outputs

    def __call__(self, /, **inputs: ArrayLike) -> dict[str, Array]:
        """Resizes the inputs to the arrays given, runs, and returns copies of the outputs."""
        if inputs.keys() != self._inputs.keys():
            raise ValueError(
                f"Invalid inputs for SignatureDef: it takes {list(self._inputs)}, "
                f"and got {list(inputs)}"
            )
        for name, value in inputs.items():
            self._interpreter.resize_tensor_input(self._inputs[name], np.shape(value))
        self._interpreter.allocate_tensors()
        for name, value in inputs.items():
            self._interpreter.set_tensor(self._inputs[name], value)
        return dict(self._interpreter._run(self._collect))

    def _collect(self, outputs: Outputs) -> dict[str, Array]:
        self._interpreter._store(outputs)
        return {name: self._interpreter.get_tensor(index) for name, index in self._outputs.items()}

    def _details(self, indices: dict[str, int]) -> dict[str, dict[str, Any]]:
        return dict(zip(indices, self._interpreter._details(list(indices.values())), strict=True))

    def get_input_details(self) -> dict[str, dict[str, Any]]:
        return self._details(self._inputs)

    def get_output_details(self) -> dict[str, dict[str, Any]]:
        return self._details(self._outputs)
