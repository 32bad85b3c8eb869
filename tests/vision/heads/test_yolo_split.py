"""YOLO cut off before its decoding."""

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from pytest import approx

import elkhorn
from elkhorn import vision
from support.data import shared_file
from support.vision_models import answering
from support.yolo_outputs import (
    BOX,
    as_centers,
    blank,
    cells,
    class_scores,
    corner_boxes,
    quantized,
    row_of,
    summary,
    takes,
)

pytestmark = pytest.mark.filterwarnings("error")

FOUND = [(1, 0.9, BOX)]


def pieces(size, classes):
    """The bins and the logits of the usual object, which is 2, 1, 2 and 1 cells from its cell."""
    grid = cells(size)
    bins = np.random.default_rng(0).normal(0, 1, (len(grid), 4, 16))
    bins[row_of(grid)] = -9
    bins[row_of(grid), range(4), (2, 1, 2, 1)] = 9
    scores = class_scores(grid, classes, min(1, classes - 1)) + 1e-5
    return bins.reshape(-1, 64), np.log(scores / (1 - scores))


def by_level(rows, size):
    shapes = [(1, size[1] // stride, size[0] // stride, -1) for stride in (8, 16, 32)]
    ends = np.cumsum([height * width for _, height, width, _ in shapes])
    return [
        part.reshape(shape) for part, shape in zip(np.split(rows, ends[:2]), shapes, strict=True)
    ]


def flattened(levels):
    return [level.reshape(1, -1, level.shape[-1]) for level in levels]


LAYOUTS = {
    "two": lambda bins, logits, _: [logits[None], bins[None]],
    "frigate": lambda bins, logits, _: [logits.max(1)[None, :, None], bins[None], logits[None]],
    "scrypted": lambda *rows: flattened(by_level(rows[1], rows[2]) + by_level(rows[0], rows[2]))[
        ::-1
    ],
    "maps": lambda bins, logits, size: by_level(logits, size) + by_level(bins, size),
    "joined maps": lambda bins, logits, size: by_level(np.hstack((bins, logits)), size),
    "joined": lambda bins, logits, _: [np.hstack((bins, logits))[None]],
}


def detect(outputs, size, **options):
    arrays = (each if isinstance(each, tuple) else each.astype(np.float32) for each in outputs)
    return summary(vision.detect(answering(*arrays, takes=takes(size)), blank(size), **options))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("size", [(96, 96), (256, 256), (160, 96)])
@pytest.mark.parametrize("classes", [1, 4, 64, 80])
@pytest.mark.parametrize("channels_first", [False, True])
def test_any_layout_size_and_class_count(layout, size, classes, channels_first):
    outputs = LAYOUTS[layout](*pieces(size, classes), size)
    outputs = [np.moveaxis(each, -1, 1) if channels_first else each for each in outputs]
    assert detect(outputs, size) == [(min(1, classes - 1), 0.9, BOX)]


def test_frigates_clamped_8_bit_logits():
    bins, logits = pieces((96, 96), 17)
    outputs = LAYOUTS["frigate"](bins, logits.clip(-4, 4), None)
    assert detect(map(quantized, outputs), (96, 96)) == FOUND


@pytest.mark.parametrize("form", ["distances", "corners", "centers"])
def test_four_fields_in_place_of_bins(form):
    grid = cells((96, 96))
    boxes = corner_boxes(grid)
    distances = (boxes - grid[:, (0, 1, 0, 1)]) * (-1, -1, 1, 1) / grid[:, 2:]
    outputs = {
        "distances": (distances, pieces((96, 96), 3)[1]),
        "corners": (boxes, class_scores(grid, 3, 1)),
        "centers": (as_centers(boxes) / 96, class_scores(grid, 4, 1)),
    }[form]
    assert detect([each[None] for each in outputs], (96, 96)) == FOUND


@pytest.mark.parametrize("classes", [20, 80])
def test_raw_levels_with_anchors_are_refused(classes):
    fields = np.tile([0, 0, 0, 0, -7, *[-4] * classes], (189, 3))
    with pytest.raises(elkhorn.UnsupportedError, match="raw grid with anchors"):
        detect(by_level(fields, (96, 96)), (96, 96))


def cut(name, choose):
    """A trained YOLOv8 with no metadata, whose outputs `choose` picks from its operators."""
    model = schema.ModelT.InitFromPackedBuf(shared_file(name).read_bytes(), 0)
    graph = model.subgraphs[0]
    joins = {tuple(graph.tensors[each.outputs[0]].shape): each for each in graph.operators}
    graph.outputs, model.signatureDefs = [int(each) for each in choose(joins, graph)], None
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def levels(joins):
    return [joins[1, side, side, 144] for side in (20, 40, 80)]


def corners(joins, graph):
    """As Scrypted's YOLOv10: the last operator joins two corners, not a center and a size."""
    last = joins[1, 84, 8400]
    size = next(each for each in graph.operators if last.inputs[1] in each.outputs)
    last.inputs = [size.inputs[1], size.inputs[0], last.inputs[2]]
    return last.outputs


@pytest.mark.parametrize(
    ("name", "choose"),
    [
        *(
            ("models/yolov8n_full_integer_quant.tflite", choose)
            for choose in (
                lambda joins, _: [index for level in levels(joins) for index in level.inputs],
                lambda joins, _: [level.outputs[0] for level in levels(joins)],
                lambda joins, _: joins[1, 144, 8400].outputs,
                lambda joins, _: [*joins[1, 64, 8400].outputs, *joins[1, 80, 8400].outputs],
            )
        ),
        ("zoo/models/yolov8n_dynamic_range.tflite", corners),
    ],
)
def test_a_trained_model_answers_the_same_wherever_it_is_cut(name, choose):
    picture = shared_file("models/test_image.bmp")
    whole, parts = (
        vision.detect(model, picture) for model in (shared_file(name), cut(name, choose))
    )
    assert len(whole) == len(parts) == 2
    for wanted, found in zip(
        *(sorted(each, key=lambda d: d.box) for each in (whole, parts)), strict=True
    ):
        assert (found.id, found.score) == (wanted.id, approx(wanted.score, abs=0.01))
        assert found.box == approx(wanted.box, abs=6)


@pytest.mark.parametrize("classes", [4, 64])
def test_probabilities_as_wide_as_boxes_are_not_taken_for_them(classes):
    bins, logits = pieces((96, 96), classes)
    assert detect([1 / (1 + np.exp(-logits[None])), bins[None] - 20], (96, 96)) == FOUND
