"""Describe a model, plain or compiled, with no device.

It shows the tensors and their open dimensions, the entry points, what runs on
the Edge TPU and what on the host, where the parameters are kept, and any
operator that elkhorn lacks.
"""

import argparse
from collections import Counter
from typing import Any

import elkhorn

from . import _conventions
from ._terminal import plain, say, say_json, table


def configure(parser: argparse.ArgumentParser) -> None:
    _conventions.add_model(parser)
    parser.add_argument("--plan", action="store_true", help="also list every step and transfer")
    _conventions.finish(
        parser,
        ["ssd_edgetpu.tflite"],
        {
            _conventions.OK: "described, even if elkhorn cannot run it",
            _conventions.FAILED: "MODEL cannot be read, or is no model",
        },
    )


def _steps(model: elkhorn.ModelInfo, kind: str) -> dict[str, int]:
    return dict(Counter(entry.name for entry in model.plan if entry.kind == kind).most_common())


def _tensor_record(tensor: elkhorn.TensorInfo) -> dict[str, Any]:
    return {**vars(tensor), "dtype": tensor._type_name}


def _record(model: elkhorn.ModelInfo) -> dict[str, Any]:
    return {
        **{name: value for name, value in vars(model).items() if not isinstance(value, bytes)},
        "inputs": [_tensor_record(tensor) for tensor in model.inputs],
        "outputs": [_tensor_record(tensor) for tensor in model.outputs],
        "entry_points": {name: _record(entry) for name, entry in model.entry_points.items()},
        "plan": [vars(entry) for entry in model.plan],
        "accelerator_steps": _steps(model, "accelerator"),
        "host_steps": _steps(model, "host"),
    }


def _tensor_row(tensor: elkhorn.TensorInfo) -> tuple[object, ...]:
    notes = [f"scale {tensor.scale:.6g}, zero point {tensor.zero_point}"] if tensor.scale else []
    notes += [f"signature {tensor.shape_signature}"] if -1 in tensor.shape_signature else []
    notes += [tensor.role] if tensor.role else []
    return tensor.index, tensor.name, tensor._type_name, tensor.shape, ", ".join(notes)


def _counted(steps: dict[str, int]) -> str:
    total = sum(steps.values())
    listed = ", ".join(f"{count} {name}" for name, count in steps.items())
    return f"{total} step{'s' * (total > 1)}: {listed}" if total else "nothing"


def _facts(model: elkhorn.ModelInfo) -> list[tuple[str, object]]:
    facts: list[tuple[str, object]] = [
        ("On the Edge TPU", _counted(_steps(model, "accelerator"))),
        ("On the host", _counted(_steps(model, "host"))),
    ]
    if multiply_adds := sum(entry.multiply_adds for entry in model.plan if entry.kind == "host"):
        facts.append(("Host multiply-adds", f"{multiply_adds:,}"))
    if model.compiled:
        facts += [
            ("Cached parameters", f"{model.cached_parameter_bytes:,} bytes, uploaded once"),
            ("Streamed parameters", f"{model.streamed_parameter_bytes:,} bytes, with every run"),
            ("Compiler version", model.compiler_version or "not recorded"),
        ]
    if model.native_batch > 1:
        facts.append(("Native batch", model.native_batch))
    if model.stateful:
        facts.append(("State", "kept from one run to the next"))
    if model.needs_shapes:
        facts.append(("Input shapes", "placeholders: give a real size for each -1"))
    if model.has_dynamic_outputs:
        facts.append(("Output shapes", "known only after each run"))
    return [*facts, ("Unsupported operators", ", ".join(model.unsupported) or "none")]


def execute(arguments: argparse.Namespace) -> int:
    model = elkhorn.inspect(arguments.model)
    if arguments.json:
        say_json({"model": arguments.model, **_record(model)})
        return _conventions.OK
    say(f"{plain(arguments.model)}: {'' if model.compiled else 'not '}compiled for the Edge TPU")
    for title, tensors in (("Inputs", model.inputs), ("Outputs", model.outputs)):
        say(f"\n{title}\n{table(map(_tensor_row, tensors), right=[0], indent='  ') or '  none'}")
    for name, entry in model.entry_points.items():
        sides = (("input", entry.inputs), ("output", entry.outputs))
        tensor_rows = [(side, *_tensor_row(t)[1:]) for side, tensors in sides for t in tensors]
        say(f"\nEntry point {plain(name)}\n{table(tensor_rows, indent='  ')}")
    say(f"\n{table(_facts(model))}")
    if model.refusal:
        say(f"\nIt cannot run: {plain(model.refusal)}")
    for name, entry in model.entry_points.items():
        if entry.refusal not in ("", model.refusal):
            say(f"\nEntry point {plain(name)} cannot run: {plain(entry.refusal)}")
    if arguments.plan:
        rows = [(e.kind, e.name, f"{e.nbytes:,}", e.detail) for e in model.plan]
        say(f"\n{table([('KIND', 'NAME', 'BYTES', 'DETAIL'), *rows], right=[2])}")
    return _conventions.OK
