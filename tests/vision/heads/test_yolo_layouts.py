"""What a detector's one output means, told from its values and its metadata."""

import numpy as np
import pytest
from pytest import approx

import elkhorn
from elkhorn import vision
from support.tflite_writer import Model
from support.vision_inputs import fed
from support.vision_models import answering, flat
from support.yolo_outputs import (
    BOX,
    as_centers,
    blank,
    cells,
    class_scores,
    corner_boxes,
    described,
    quantized,
    ranked,
    row_of,
    summary,
    table,
    takes,
)

pytestmark = pytest.mark.filterwarnings("error")

SQUARE = (96, 96)
FOUND = [(1, 0.9, BOX)]


def detect(output, size=SQUARE, files=None, **options):
    return summary(
        vision.detect(answering(output, takes=takes(size), files=files), blank(size), **options)
    )


@pytest.mark.parametrize("size", [SQUARE, (320, 192), (100, 140)])
@pytest.mark.parametrize("strides", [(8, 16, 32), (4, 8, 16, 32), (8, 16, 32, 64), (16, 32)])
@pytest.mark.parametrize("form", [as_centers, np.asarray])
@pytest.mark.parametrize("in_pixels", [False, True])
def test_centers_are_told_from_corners_by_the_grid(size, strides, form, in_pixels):
    grid = cells(size, strides)
    boxes = form(corner_boxes(grid)) / (1 if in_pixels else size * 2)
    assert detect(table(boxes, class_scores(grid, 3, 1)), size) == FOUND


@pytest.mark.parametrize("form", [as_centers, np.asarray])
def test_the_grid_outweighs_the_models_name(form):
    grid = cells(SQUARE)
    output = table(form(corner_boxes(grid)) / 96, class_scores(grid, 3, 1))
    for name in ("YOLOv8n", "YOLOv10n"):
        assert detect(output, files=described(3, task="detect", description=name)) == FOUND


def test_the_user_outweighs_the_grid():
    grid = cells(SQUARE)
    output = table(corner_boxes(grid), class_scores(grid, 3, 1))
    assert detect(output, boxes="centers") == [(1, 0.9, (0, 4, 68, 76))]


@pytest.mark.parametrize("form", [as_centers, np.asarray])
def test_a_quantized_grid(form):
    grid = cells(SQUARE)
    output = quantized(table(form(corner_boxes(grid)) / 96, class_scores(grid, 3, 1)))
    ((id, score, box),) = detect(output)
    assert (id, score, box) == (1, approx(0.9, abs=0.015), approx(BOX, abs=1))


def test_scores_that_share_eight_bits_with_pixels_are_refused():
    grid = cells(SQUARE)
    with pytest.raises(elkhorn.UnsupportedError, match=r"steps of 0.7.*boxes in fractions"):
        detect(quantized(table(as_centers(corner_boxes(grid)), class_scores(grid, 3, 1))))


def test_scores_with_no_sigmoid():
    grid = cells(SQUARE)
    scores = class_scores(grid, 3, 1)
    assert detect(table(as_centers(corner_boxes(grid)), np.log(scores / (1 - scores)))) == FOUND


# 300 rows are as many as the cells of the first, and the anchors of the second.
COINCIDENCES = [((320, 192), (16, 32), 1), ((160, 128), (16, 32), 3)]


@pytest.mark.parametrize("size", [size for size, _, _ in COINCIDENCES])
@pytest.mark.parametrize("files", [None, described(3, task="detect")])
@pytest.mark.parametrize("id", [0, 1, 2])
def test_ranked_rows_that_are_as_many_as_a_grids_stay_ranked(size, files, id):
    assert detect(ranked((*BOX, 0.9, id)), size, files) == [(id, 0.9, BOX)]


def test_a_grid_of_300_rows_and_6_fields_stays_a_grid():
    (first, first_strides, _), (second, second_strides, anchors) = COINCIDENCES
    grid = cells(first, first_strides)
    output = table(as_centers(corner_boxes(grid)), class_scores(grid, 2, 1), transposed=False)
    assert detect(output, first, described(2, task="detect")) == FOUND
    grid = cells(second, second_strides, anchors)
    fields = as_centers(corner_boxes(grid)), class_scores(grid, 1, 0), np.ones(300)
    assert detect(table(*fields, transposed=False), second) == [(0, 0.9, BOX)]


@pytest.mark.parametrize("transposed", [False, True])
def test_as_many_fields_as_cells(transposed):
    grid = cells(SQUARE)
    output = table(
        as_centers(corner_boxes(grid)), class_scores(grid, 185, 1), transposed=transposed
    )
    assert output.shape == (1, 189, 189)
    assert detect(output, files=described(185, task="detect")) == FOUND


def test_ranked_rows_of_centers():
    rows = ranked((*as_centers(BOX), 0.9, 1), (80, 80, 10, 10, 0.1, 0))
    assert detect(rows) == FOUND
    assert detect(ranked((20, 20, 30, 30, 0.9, 1)), boxes="centers") == [(1, 0.9, (5, 5, 35, 35))]


def test_centers_that_only_a_real_picture_shows_are_refused():
    model = Model()
    pixels = model.input((1, 1, 1, 3), "float32")
    red, rows = model.tensor((1, 1, 1), "float32"), model.tensor((1, 10, 6), "float32")
    model.operator("REDUCE_MAX", [pixels, model.constant([3])], [red], keep_dims=False)
    lit = model.tensor((1, 1, 1), "float32")
    model.operator("FLOOR", [red], [lit])
    found = model.constant(ranked((0.6, 0.6, 0.2, 0.2, 0.9, 1), count=10))
    model.operator("MUL", [lit, found], [rows])
    with pytest.raises(elkhorn.UnsupportedError, match="boxes='centers' or boxes='corners'"):
        vision.detect(model.build([rows]), flat((255, 255, 255)))


@pytest.mark.parametrize("squashed", [False, True])
def test_yolov5_with_no_decoding_is_refused(squashed):
    logits = np.random.default_rng(0).normal(0, 0.3, (1, 567, 8)).astype(np.float32)
    logits[..., 4:] -= 6
    with pytest.raises(elkhorn.UnsupportedError, match="do not follow the grid"):
        detect(1 / (1 + np.exp(-logits)) if squashed else logits)


def test_yolov5_follows_the_grid_with_a_cells_anchors_next_to_each_other():
    boxes = as_centers(corner_boxes(cells(SQUARE, (8, 16, 32)))).repeat(3, axis=0) / 96
    rows = np.hstack((boxes, np.full((len(boxes), 4), 0.01))).astype(np.float32)
    model = vision.Model(answering(rows[None], takes=takes(SQUARE)), device="cpu")
    assert model._head.evidence.name == "VALUES"


def queries(classes):
    random = np.random.default_rng(3)
    boxes = np.hstack((random.uniform(0.1, 0.9, (300, 2)), random.uniform(0.02, 0.3, (300, 2))))
    scores = random.uniform(0.001, 0.05, (300, classes))
    boxes[:2], scores[:2, 1] = as_centers(BOX) / 96, (0.9, 0.8)
    return boxes, scores


@pytest.mark.parametrize("classes", [2, 80])
@pytest.mark.parametrize("is_ranked", [False, True])
@pytest.mark.parametrize("fields", [None, {"head": "RTDETRDecoder"}, {"description": "RT-DETR-l"}])
def test_rt_detr_is_stretched_and_has_no_nms(classes, is_ranked, fields):
    boxes, scores = queries(classes)
    columns = (scores.max(axis=1), scores.argmax(axis=1)) if is_ranked else (scores,)
    files = fields and described(classes, task="detect", **fields)
    model = answering(table(boxes, *columns, transposed=False), takes=takes(SQUARE), files=files)
    stretched = (48, 40, 176, 72)
    found = vision.detect(model, blank((192, 96)))
    assert summary(found) == [(1, 0.9, stretched), (1, 0.8, stretched)]


@pytest.mark.parametrize("size", [SQUARE, (320, 192)])
def test_rt_detr_with_boxes_and_logits_apart(size):
    boxes, scores = queries(5)
    outputs = (np.log(scores / (1 - scores)), boxes)
    model = answering(*(table(each, transposed=False) for each in outputs), takes=takes(size))
    assert summary(vision.detect(model, blank(SQUARE))) == [(1, 0.9, BOX), (1, 0.8, BOX)]


def yolox(is_decoded, classes=3, objectness=None):
    grid = cells(SQUARE)
    boxes = as_centers(corner_boxes(grid))
    if not is_decoded:
        offsets = (boxes[:, :2] - grid[:, :2]) / grid[:, 2:] + 0.5
        boxes = np.hstack((offsets, np.log(boxes[:, 2:] / grid[:, 2:])))
    if objectness is not None:
        return table(boxes, np.ones(189), class_scores(grid, classes, 1), transposed=False)
    by_class = np.full((189, classes), 0.3)
    by_class[:, 1] = 1
    return table(boxes, class_scores(grid, 1, 0), by_class, transposed=False)


@pytest.mark.parametrize("is_decoded", [False, True])
@pytest.mark.parametrize("classes", [2, 3, 80])
def test_yolox_is_padded_below_and_takes_bgr_bytes(is_decoded, classes):
    output = yolox(is_decoded, classes)
    model = answering(output, takes=takes(SQUARE))
    assert summary(vision.detect(model, blank((96, 80)))) == FOUND
    values = fed(flat((10, 20, 30), 48, 96), output, takes=takes(SQUARE), dtype="float32")
    assert (values[:48] == (30, 20, 10)).all()
    assert (values[48:] == 114).all()


def test_an_objectness_of_one_everywhere_is_yolov6s():
    output = yolox(True, objectness=1)
    assert detect(output) == FOUND
    values = fed(flat((51, 0, 255), 48, 96), output, takes=takes(SQUARE), dtype="float32")
    assert np.allclose(values[24:72], (0.2, 0, 1))


def test_rows_that_may_have_an_objectness_are_settled_by_labels_or_by_name():
    grid = cells(SQUARE)
    output = table(as_centers(corner_boxes(grid)), class_scores(grid, 3, 1), transposed=False)
    with pytest.raises(elkhorn.UnsupportedError, match="head='yolo' or head='yolox'"):
        detect(output)
    assert detect(output, head="yolo") == detect(output, labels=list("abc")) == FOUND


def test_the_first_row_counts_once_however_often_the_padding_repeats_it():
    best, other = (*BOX, 0.9, 1), (0, 0, 9, 9, 0.5, 0)
    rows = ranked(best, other, (5, 5, 9, 9, 0, 2), best, best, count=5)
    assert detect(rows) == [*FOUND, (0, 0.5, (0, 0, 9, 9))]


@pytest.mark.parametrize("form", [as_centers, np.asarray])
def test_the_one_row_that_is_not_empty_tells_centers_from_corners(form):
    grid = cells(SQUARE)
    output = table(form(corner_boxes(grid)) / 96, class_scores(grid, 3, 1))
    assert detect(output * (np.arange(189) == row_of(grid)).astype(np.float32)) == FOUND


@pytest.mark.parametrize("classes", [2, 8, 20])
def test_far_too_many_labels_are_only_a_warning(classes):
    grid = cells(SQUARE)
    output = table(as_centers(corner_boxes(grid)), class_scores(grid, classes, 1))
    with pytest.warns(vision.LabelWarning, match="has 80 labels"):
        assert detect(output, labels=[f"n{id}" for id in range(80)]) == FOUND


def test_yolov5s_four_outputs_are_not_an_ssds():
    outputs = [np.divide([[BOX, BOX]], 96).tolist(), [[0.9, 0.8]], [[1, 0]]]
    for count, files in ((np.int32([1]), None), ([1], described(2))):
        model = answering(*outputs, count, takes=takes(SQUARE), files=files)
        assert summary(vision.detect(model, blank(SQUARE))) == FOUND
    with pytest.raises(elkhorn.UnsupportedError, match="head='yolo-nms'"):
        vision.detect(answering(*outputs, [1]), blank(SQUARE))


@pytest.mark.parametrize("index", [0, np.s_[:]])
def test_yolov7s_rows_start_with_a_batch_index(index):
    assert detect(ranked((0, *BOX, 1, 0.9), count=100)[index]) == FOUND


@pytest.mark.parametrize("rows", [[(0, *BOX, 1, 0.9)], [[(*BOX, 0.9, 1)]]])
def test_a_model_that_gives_only_as_many_rows_as_it_finds(rows):
    model, rows = Model(), np.float32(rows)
    pixels, axis = model.input((1, 96, 96, 3), "float32"), rows.ndim - 2
    top, lit = model.tensor((1,), "float32"), model.tensor((1,), "bool")
    model.operator("REDUCE_MAX", [pixels, model.constant([1, 2, 3])], [top], keep_dims=False)
    model.operator("GREATER", [top, model.constant([0.9])], [lit])
    where, indices = model.tensor((-1, 1), "int64"), model.tensor((-1,), "int64")
    model.operator("WHERE", [lit], [where])
    model.operator("RESHAPE", [where, model.constant([-1])], [indices])
    shape = (*rows.shape[:axis], -1, rows.shape[-1])
    taken, output = (model.tensor(shape, "float32") for _ in range(2))
    model.operator("GATHER", [model.constant(rows), indices], [taken], axis=axis)
    model.operator("CONCATENATION", [taken], [output], axis=axis)
    with vision.Model(model.build([output])) as loaded:
        assert summary(loaded(blank(SQUARE) + 255)) == FOUND
        assert not loaded(blank(SQUARE))
