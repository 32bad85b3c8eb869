"""Times models with open shapes, loops and variables beside LiteRT's default, on one thread."""

import itertools
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from cpu import Bench, elkhorn_call, litert_call, load, print_table, random_inputs
from cpu_models import MODELS

ZOO = MODELS.parent / "zoo" / "models"

WITH_CONTROL_FLOW = [
    "micro_wake_word_okay_nabu",
    "micro_wake_word_alexa_v1",
    "lyra_soundstream_encoder",
    "two_stage_wake_word",
    "precise_hey_mycroft",
]

# Each takes one input of shape (1, length).
LENGTHS = {
    "open_wake_word_melspectrogram": range(1280, 1280 + 160 * 16, 160),
    "minilm_l6_dynamic_range": range(8, 24),
}

Run = Callable[[np.ndarray], object]


def microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:,.1f}" if seconds < 1e-4 else f"{seconds * 1e6:,.0f}"


def litert_resizing(path: Path) -> Run:
    model = Interpreter(str(path), num_threads=1)
    source, result = model.get_input_details()[0]["index"], model.get_output_details()[0]["index"]

    def run(array: np.ndarray) -> object:
        model.resize_tensor_input(source, array.shape)
        model.allocate_tensors()
        model.set_tensor(source, array)
        model.invoke()
        return model.get_tensor(result)

    return run


def seconds_of(run: Run, array: np.ndarray) -> float:
    start = time.thread_time()
    run(array)
    return time.thread_time() - start


def changing_shapes(name: str) -> list[list[str]]:
    """Every call has another length than the one before. The first round meets each anew."""
    package = load(ZOO / f"{name}.tflite")
    runs = [package.run, litert_resizing(ZOO / f"{name}.tflite")]
    arrays = [np.ones((1, length), package.inputs[0].dtype) for length in LENGTHS[name]]
    first, *later = ([[seconds_of(run, x) for run in runs] for x in arrays] for _ in range(6))
    return [
        [name, label, *(microseconds(statistics.median(each)) for each in zip(*times, strict=True))]
        for label, times in (("New", first), ("Seen before", itertools.chain(*later)))
    ]


def control_flow(bench: Bench, name: str) -> list[str]:
    path = ZOO / f"{name}.tflite"
    package = load(path)
    ours, theirs = bench.race(elkhorn_call(package), litert_call(path, random_inputs(package)))
    return [name, microseconds(ours), microseconds(theirs), f"{theirs / ours:.2f}"]


def main() -> None:
    bench = Bench([], ZOO, round_seconds=0.02, peaks={})
    print_table(
        ["Model with control flow or variables", "elkhorn, µs", "LiteRT, µs", "Ratio"],
        (control_flow(bench, name) for name in WITH_CONTROL_FLOW),
    )
    print_table(
        ["Model with an open length", "Length", "elkhorn, µs", "LiteRT, µs"],
        (row for name in LENGTHS for row in changing_shapes(name)),
    )


if __name__ == "__main__":
    main()
