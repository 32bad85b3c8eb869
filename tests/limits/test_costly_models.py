"""A small file cannot ask for endless work at load, or for work or memory beyond the limits."""

import numpy as np
import pytest

import elkhorn
from support.tflite_writer import Model

DETECTION = {"num_classes": 1, "nms_iou_threshold": 0.5, **{f"{x}_scale": 1.0 for x in "yxhw"}}


def count_steps(model):
    return len(elkhorn.open("cpu", threads=1).load(model).plan)


def filled(model, shape):
    """A constant that takes no room in the file."""
    tensor = model.tensor((), "float32")
    model.operator("FILL", [model.constant(shape), model.constant(1.0)], [tensor])
    return tensor


def apply(model, name, inputs, **options):
    output = model.tensor((), "float32")
    model.operator(name, inputs, [output], **options)
    return output


def decode(model, name, inputs, **options):
    outputs = [model.tensor((), "float32") for _ in range(4)]
    model.custom(name, inputs, outputs, options)
    return outputs[-1]


def pool(model, make):
    """Reads about 2^40 values."""
    window = {"filter_height": 1024, "filter_width": 1024, "stride_h": 1, "stride_w": 1}
    return apply(model, "MAX_POOL_2D", [make([1, 1024, 1024, 1])], **window)


def dilated_convolution(model, make):
    """Pads each of 1,024 images of one pixel to 16 MiB."""
    weights = model.constant(np.ones((2, 2, 2, 1), np.float32))
    steps = {"dilation_h_factor": 2047, "dilation_w_factor": 2047, "stride_h": 1, "stride_w": 1}
    return apply(model, "CONV_2D", [make([1024, 1, 1, 1]), weights], **steps)


def tiny_products(model, make):
    return apply(model, "BATCH_MATMUL", [make([4096, 1, 1, 1]), make([1, 4096, 1, 1])])


def detection(model, make):
    """May compare 2^32 pairs of boxes."""
    inputs = [make([1, 2**16, 4]), make([1, 2**16, 1]), make([2**16, 4])]
    return decode(model, "TFLite_Detection_PostProcess", inputs, max_detections=2**16, **DETECTION)


def posenet(model, make):
    """May grow a pose from each of 3 million roots."""
    inputs = [make([1, 420, 420, channels]) for channels in (17, 34, 64)]
    options = {"max_detections": 2, "score_threshold": 0.5, "stride": 1, "nms_radius": 1.0}
    return decode(model, "PosenetDecoderOp", inputs, **options)


@pytest.mark.parametrize("add", [pool, dilated_convolution, tiny_products, detection, posenet])
def test_long_work_on_constants_is_left_to_the_run(capped, add):
    model = Model()
    output = add(model, lambda shape: filled(model, shape))
    assert capped(count_steps, model.build([output])) == 1


@pytest.mark.parametrize(("add", "count"), [(pool, 5), (dilated_convolution, 257)])
def test_the_work_of_all_operators_counts_together(capped, add, count):
    model = Model()
    outputs = [add(model, lambda shape: model.input(shape, "float32")) for _ in range(count)]
    with pytest.raises(elkhorn.UnsupportedError, match="too much work"):
        capped(count_steps, model.build(outputs))


def run_on_zeros(model):
    package = elkhorn.open("cpu", threads=1).load(model)
    package.run([np.zeros(tensor.shape, tensor.dtype) for tensor in package.inputs])


def test_work_counts_across_operators_that_cut_the_plan(capped):
    """Each decoder counts for the worst case, and is quick because no score is high enough."""
    model, outputs = Model(), []
    inputs = [model.input(shape, "float32") for shape in ([1, 2**16, 4], [1, 2**16, 1], [2**16, 4])]
    options = {"max_detections": 2**16, "nms_score_threshold": 1.0, **DETECTION}
    for _ in range(1025):
        count = decode(model, "TFLite_Detection_PostProcess", inputs, **options)
        outputs.append(model.tensor((), "int64"))
        model.operator("WHERE", [count], outputs[-1:])
    with pytest.raises(elkhorn.UnsupportedError, match="limit of 4398046511104 multiply-adds"):
        capped(run_on_zeros, model.build(outputs))


def test_outputs_are_bounded_together(capped):
    model = Model()
    x = model.input((), "float32")
    outputs = [apply(model, "FILL", [model.constant([2**28]), x]) for _ in range(2)]
    with pytest.raises(elkhorn.UnsupportedError, match="outputs take 2147483648 bytes"):
        capped(count_steps, model.build(outputs))


def test_inputs_are_bounded_together(capped):
    model = Model()
    inputs = [model.input((2**30,), "uint8") for _ in range(2)]
    with pytest.raises(elkhorn.UnsupportedError, match="inputs take 2147483648 bytes"):
        capped(count_steps, model.build(inputs[:1]))


def test_many_operands_cannot_share_a_long_list_of_scales(capped):
    model, count = Model(), 2**16
    x = model.input((count,), "int8", np.ones(count))
    y = model.tensor((), "int8", 2.0)
    model.operator("CONCATENATION", [x] * 4096, [y])
    with pytest.raises(elkhorn.InvalidModelError, match="too many times"):
        capped(count_steps, model.build([y]))


def test_many_operators_cannot_share_long_options(capped):
    model, options = Model(), bytes(2**16)
    x = model.input((1,), "float32")
    for _ in range(32):
        model.custom("PosenetDecoderOp", [x] * 3, [model.tensor((), "float32")])
        operator = model.operators[-1]
        operator.largeCustomOptionsOffset, operator.largeCustomOptionsSize = 2, len(options)
    with pytest.raises(elkhorn.InvalidModelError, match="too many times"):
        capped(count_steps, model.build([1]) + options)
