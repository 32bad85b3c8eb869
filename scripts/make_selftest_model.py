"""Writes the CPU device's known-answer model, with the answer of LiteRT's reference kernels.

PYTHONPATH=tests python scripts/make_selftest_model.py && make format
"""

from pathlib import Path

import numpy as np

from support.oracle import random_array, run_reference
from support.tflite_writer import Model

TARGET = Path(__file__).resolve().parents[1] / "csrc" / "backends" / "cpu" / "selftest_model.h"
SHAPE, WIDE = (1, 4, 5, 6), 12


def residual_block(rng: np.random.Generator) -> bytes:
    """One of each of the kernels that most models spend their time in."""
    model = Model()
    window = {"padding": "SAME", "stride_w": 1, "stride_h": 1}

    def layer(name: str, x: int, weight_shape: tuple[int, ...], channels: int) -> int:
        weights = model.constant(np.maximum(random_array(rng, weight_shape, "int8"), -127), 0.004)
        bias = model.constant(rng.integers(-999, 999, channels, np.int32), 0.0004)
        y = model.tensor((*SHAPE[:3], channels), "int8", 0.1, 3)
        model.operator(name, [x, weights, bias], [y], **window)
        return y

    x = model.input(SHAPE, "int8", 0.1, -5)
    y = layer("CONV_2D", x, (WIDE, 1, 1, SHAPE[3]), WIDE)
    window["depth_multiplier"] = 1
    y = layer("DEPTHWISE_CONV_2D", y, (1, 3, 3, WIDE), WIDE)
    del window["depth_multiplier"]
    y = layer("CONV_2D", y, (SHAPE[3], 1, 1, WIDE), SHAPE[3])
    total = model.tensor(SHAPE, "int8", 0.15, 1)
    model.operator("ADD", [x, y], [total], fused_activation_function="NONE")
    return model.build([total])


def c_array(name: str, content: bytes) -> str:
    return f"static const uint8_t {name}[] = {{{', '.join(map(str, content))}}};\n\n"


def main() -> None:
    rng = np.random.default_rng(0)
    model, question = residual_block(rng), random_array(rng, SHAPE, "int8")
    [answer] = run_reference(model, [question])
    TARGET.write_text(
        "/* A model, an input and the reference's output. From scripts/make_selftest_model.py. */\n"
        "#include <stdint.h>\n\n"
        + c_array("selftest_model", model)
        + c_array("selftest_input", question.tobytes())
        + c_array("selftest_output", answer.tobytes()).rstrip()
        + "\n"
    )


if __name__ == "__main__":
    main()
