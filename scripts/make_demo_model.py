"""Trains the digit recogniser of `elkhorn demo`, and writes it with a few held-out samples.

pip install --group test --group demo-model && PYTHONPATH=tests python scripts/make_demo_model.py
"""

from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.datasets import load_digits

from support.tflite_writer import Model

DATA = Path(__file__).resolve().parents[1] / "python" / "elkhorn" / "data"
HELD_OUT, SAMPLES, EPOCHS, BATCH = 360, 8, 40, 32
WEIGHT_SHAPES = [(16, 3, 3, 1), (24, 3, 3, 16), (10, 4 * 4 * 24)]


def patches(images: np.ndarray) -> np.ndarray:
    """Every 3 by 3 window, as (item, row, column, 3, 3, channel)."""
    return np.moveaxis(sliding_window_view(images, (3, 3), axis=(1, 2)), 3, -1)


def forward(parameters: list[np.ndarray], images: np.ndarray) -> list[np.ndarray]:
    """The input, the two rectified convolutions and the logits."""
    w1, b1, w2, b2, w3, b3 = parameters
    first = np.maximum(np.tensordot(patches(images), w1, ((3, 4, 5), (1, 2, 3))) + b1, 0)
    second = np.maximum(np.tensordot(patches(first), w2, ((3, 4, 5), (1, 2, 3))) + b2, 0)
    return [images, first, second, second.reshape(len(images), -1) @ w3.T + b3]


def gradients(
    parameters: list[np.ndarray], images: np.ndarray, labels: np.ndarray
) -> list[np.ndarray]:
    """Of the mean cross-entropy."""
    _, first, second, logits = forward(parameters, images)
    odds = np.exp(logits - logits.max(1, keepdims=True))
    d3 = (odds / odds.sum(1, keepdims=True) - np.eye(10)[labels]) / len(labels)
    d2 = (d3 @ parameters[4]).reshape(second.shape) * (second > 0)
    padded = np.pad(d2, ((0, 0), (2, 2), (2, 2), (0, 0)))
    flipped = parameters[2][:, ::-1, ::-1]
    d1 = np.tensordot(patches(padded), flipped, ((3, 4, 5), (1, 2, 0))) * (first > 0)
    pixels = (0, 1, 2)
    return [
        *(np.tensordot(d1, patches(images), (pixels, pixels)), d1.sum(pixels)),
        *(np.tensordot(d2, patches(first), (pixels, pixels)), d2.sum(pixels)),
        *(d3.T @ second.reshape(len(labels), -1), d3.sum(0)),
    ]


def train(rng: np.random.Generator, images: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    """RMSprop, with a falling rate."""
    parameters = []
    for shape in WEIGHT_SHAPES:
        parameters += [rng.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape), np.zeros(shape[0])]
    squares = [np.zeros_like(parameter) for parameter in parameters]
    for epoch in range(EPOCHS):
        rate = 0.003 * (1 - epoch / EPOCHS)
        for batch in np.array_split(rng.permutation(len(labels)), len(labels) // BATCH):
            noisy = images[batch] + rng.normal(0, 0.1, images[batch].shape)
            slopes = gradients(parameters, noisy, labels[batch])
            for parameter, square, slope in zip(parameters, squares, slopes, strict=True):
                square += 0.1 * (slope**2 - square)
                parameter -= rate * slope / (np.sqrt(square) + 1e-7)
    return parameters


def int8_range(values: np.ndarray) -> tuple[float, int]:
    low, high = min(values.min(), 0), values.max()
    scale = (high - low) / 255
    return scale, round(-128 - low / scale)


def to_tflite(parameters: list[np.ndarray], images: np.ndarray) -> bytes:
    """Activations take their ranges from `images`."""
    activations = forward(parameters, images)
    model = Model()
    scale, zero_point = int8_range(images)
    x = model.input((1, 8, 8, 1), "int8", scale, zero_point, name="image")
    for weights, bias, result in zip(
        parameters[::2], parameters[1::2], activations[1:], strict=True
    ):
        is_convolution = weights.ndim == 4
        peak = np.abs(weights).max(axis=(1, 2, 3) if is_convolution else None, keepdims=True)
        steps = peak.ravel() / 127
        operands = [
            x,
            model.constant(np.round(weights / peak * 127).astype(np.int8), steps),
            model.constant(np.round(bias / (steps * scale)).astype(np.int32), steps * scale),
        ]
        scale, zero_point = int8_range(result)
        x = model.tensor((1, *result.shape[1:]), "int8", scale, zero_point)
        if is_convolution:
            options = {"padding": "VALID", "stride_w": 1, "stride_h": 1}
            model.operator("CONV_2D", operands, [x], fused_activation_function="RELU", **options)
        else:
            model.operator("FULLY_CONNECTED", operands, [x], fused_activation_function="NONE")
    scores = model.tensor((1, 10), "int8", 1 / 256, -128, name="scores")
    model.operator("SOFTMAX", [x], [scores], beta=1.0)
    return model.build([scores])


def main() -> None:
    rng = np.random.default_rng(0)
    digits = load_digits()
    images = digits.images[..., None] / 16
    held_out, training = np.split(rng.permutation(len(images)), [HELD_OUT])
    parameters = train(rng, images[training], digits.target[training])
    answers = forward(parameters, images[held_out])[-1].argmax(1)
    print(f"{np.mean(answers == digits.target[held_out]):.1%} of {HELD_OUT} held-out digits")

    (DATA / "digits.tflite").write_bytes(to_tflite(parameters, images[training]))
    # The first held-out sample of each of several digits, whether or not the model gets it right.
    _, firsts = np.unique(digits.target[held_out], return_index=True)
    shown = held_out[np.sort(firsts)[:SAMPLES]]
    rows = np.column_stack([digits.target[shown], digits.data[shown]])
    credit = (
        "Each row is a digit and its 8 by 8 pixels, from 0 to 16. None was used in training.\n"
        "From Optical Recognition of Handwritten Digits, by E. Alpaydin and C. Kaynak (1998),\n"
        "UCI Machine Learning Repository, CC BY 4.0, as distributed with scikit-learn."
    )
    np.savetxt(DATA / "digits.csv", rows, fmt="%d", delimiter=",", header=credit)


if __name__ == "__main__":
    main()
