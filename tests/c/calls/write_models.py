"""Writes the models for the test of this folder into the working directory."""

from pathlib import Path

from support import open_models, typed_models

for name in (
    "accumulator",
    "calculator",
    "counter",
    "doubler",
    "incrementer",
    "mirror",
    "pair_sums",
):
    Path(f"{name}.tflite").write_bytes(getattr(open_models, name)())
for name in ("delay_line", "echo"):
    Path(f"{name}.tflite").write_bytes(getattr(typed_models, name)())
