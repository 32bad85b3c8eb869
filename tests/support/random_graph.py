"""Builds 8-bit networks, by hand or at random, that invite every fusion. Needs no elkhorn."""

import numpy as np

from support.tflite_writer import Model


class Network:
    """Each method adds an operator on NHWC images and returns its output."""

    def __init__(self, seed, dtype="int8"):
        self.rng, self.dtype, self.model = np.random.default_rng(seed), dtype, Model()
        self.lowest = np.iinfo(dtype).min
        self.inputs, self.shapes, self.quantization = [], {}, {}

    def _values(self, shape):
        return self.rng.integers(self.lowest, self.lowest + 256, shape).astype(self.dtype)

    def _tensor(self, shape, quantization=None):
        if quantization is None:
            quantization = self.rng.uniform(0.02, 0.06), self.lowest + self.rng.integers(96, 160)
        index = self.model.tensor(shape, self.dtype, *quantization)
        self.shapes[index], self.quantization[index] = tuple(map(int, shape)), quantization
        return index

    def _apply(self, name, inputs, shape, quantization=None, **options):
        output = self._tensor(shape, quantization)
        self.model.operator(name, inputs, [output], **options)
        return output

    def input(self, shape):
        self.inputs.append(self._values(shape))
        self.model.inputs.append(self._tensor(shape))
        return self.model.inputs[-1]

    def convolve(self, x, channels=None, size=1, padding="SAME", like=None):
        """Depthwise without `channels`. `like` is a tensor whose quantization the output takes."""
        n, h, w, depth = self.shapes[x]
        shape = (channels, size, size, depth) if channels else (1, size, size, depth)
        scale = np.float32(0.012 / np.sqrt(np.prod(shape[1:]) if channels else size * size))
        weights = np.maximum(self._values(shape), self.lowest + 1)
        bias = self.rng.integers(-500, 500, channels or depth).astype(np.int32)
        inputs = [
            x,
            self.model.constant(weights, scale, self.lowest + 128),
            self.model.constant(bias, scale * np.float32(self.quantization[x][0])),
        ]
        lost = size - 1 if padding == "VALID" else 0
        return self._apply(
            "CONV_2D" if channels else "DEPTHWISE_CONV_2D",
            inputs,
            (n, h - lost, w - lost, channels or depth),
            self.quantization.get(like),
            padding=padding,
            stride_w=1,
            stride_h=1,
            **({} if channels else {"depth_multiplier": 1}),
        )

    def pad(self, x, rows=(1, 1), columns=(1, 1), value=None):
        widths = [(0, 0), rows, columns, (0, 0)]
        inputs = [x, self.model.constant(widths)]
        if value is not None:
            inputs.append(self.model.constant(np.array(value, self.dtype), *self.quantization[x]))
        shape = self.shapes[x] + np.sum(widths, 1)
        return self._apply("PAD" if value is None else "PADV2", inputs, shape, self.quantization[x])

    def logistic(self, x):
        return self._apply("LOGISTIC", [x], self.shapes[x], (1 / 256, self.lowest))

    def binary(self, name, a, b, like=None):
        quantization = self.quantization.get(like)
        return self._apply(name, [a, b], self.shapes[a], quantization, fused_activation_function=0)

    def swish(self, x, like=None):
        return self.binary("MUL", x, self.logistic(x), like)

    def scalar(self):
        return self.model.constant(self._values(()), 0.01, self.lowest + 100)

    def requantize(self, x, like=None):
        return self._apply("QUANTIZE", [x], self.shapes[x], self.quantization.get(like))

    def reshape(self, x, shape):
        return self._apply("RESHAPE", [x, self.model.constant(shape)], shape, self.quantization[x])

    def pool(self, name, x):
        window = {"filter_width": 3, "filter_height": 2, "stride_w": 1, "stride_h": 1}
        return self._apply(name, [x], self.shapes[x], self.quantization[x], **window)

    def resize(self, name, x, height, width):
        n, _, _, c = self.shapes[x]
        inputs = [x, self.model.constant([height, width])]
        return self._apply(name, inputs, (n, height, width, c), self.quantization[x])

    def last_channels(self, x, count):
        *others, c = self.shapes[x]
        inputs = [x, self.model.constant([0, 0, 0, c - count]), self.model.constant([-1] * 4)]
        return self._apply("SLICE", inputs, (*others, count), self.quantization[x])

    def concatenate(self, parts, axis):
        first = parts[0]
        parts = [
            x if self.quantization[x] == self.quantization[first] else self.requantize(x, first)
            for x in parts
        ]
        shape = list(self.shapes[first])
        shape[axis] = sum(self.shapes[x][axis] for x in parts)
        return self._apply("CONCATENATION", parts, shape, self.quantization[first], axis=axis)

    def _pick(self, choices):
        """One of the last few, so that chains grow long."""
        return choices[-1 - min(int(self.rng.geometric(0.5)) - 1, len(choices) - 1)]

    def grow(self):
        """Adds a random operator or two."""
        rng = self.rng
        x = self._pick([t for t, shape in self.shapes.items() if np.prod(shape) < 4000])
        n, h, w, c = self.shapes[x]

        def partner(free_axis=None):
            fixed = [axis for axis in range(4) if axis != free_axis]
            alike = [
                t for t, s in self.shapes.items() if all(s[a] == (n, h, w, c)[a] for a in fixed)
            ]
            return self._pick(alike)

        axis, channels = int(rng.integers(4)), int(rng.choice([c, 3, 8, 20]))
        binary = str(rng.choice(["ADD", "SUB", "MUL"]))
        pool = str(rng.choice(["MAX_POOL_2D", "AVERAGE_POOL_2D"]))
        resize = str(rng.choice(["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"]))
        choices = [
            lambda: self.pool(pool, x),
            lambda: self.resize(resize, x, *self.shapes[self._pick(list(self.shapes))][1:3]),
            lambda: self.last_channels(x, min(c, channels)),
            lambda: self.convolve(x, channels, int(rng.choice([1, 3]))),
            lambda: self.convolve(self.pad(x), rng.choice([channels, None]), 3, "VALID"),
            lambda: self.convolve(self.pad(x, (0, 2), (1, 0)), rng.choice([channels, None]), 3),
            lambda: self.swish(x),
            lambda: self.requantize(x),
            lambda: self.binary(binary, x, partner()),
            lambda: self.binary(binary, x, self.scalar()),
            lambda: self.reshape(x, [n, w, h, c] if axis else [n, h, c, w]),
            lambda: self.concatenate([x, partner(axis), partner(axis)][: 2 + axis % 2], axis),
            lambda: self.concatenate([x, self.swish(self.convolve(x, channels), x)], 3),
        ]
        return choices[rng.integers(len(choices))]()


def random_graph(seed):
    """The bytes of a model, and inputs for it."""
    network = Network(seed, ["int8", "uint8"][seed % 2])
    shape = [1, *network.rng.integers(1, 7, 3).tolist()]
    for _ in range(network.rng.integers(1, 3)):
        network.input(shape)
    results = [network.grow() for _ in range(network.rng.integers(2, 16))]
    others = network.rng.choice(list(network.shapes), network.rng.integers(0, 4)).tolist()
    return network.model.build([results[-1], *others]), network.inputs
