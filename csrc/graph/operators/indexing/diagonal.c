/* MATRIX_DIAG and MATRIX_SET_DIAG, which write the diagonals of matrices. */
#include "graph/operators/indexing/indexing.h"
#include "graph/operators/moves.h"

/* Copies an input to the diagonals of the output's last two axes. */
static void add_diagonals(const elk_step *step, elk_moves *moves, int source)
{
    const elk_tensor *diagonals = step->inputs[source];
    elk_copy copy = elk_box_copy(diagonals, step->outputs[0], &diagonals->shape);
    copy.axes[copy.rank - 1].to_stride += (ptrdiff_t)copy.unit;
    elk_moves_add(moves, source, 0, copy);
}

static elk_status reshape_diag(elk_step *step)
{
    const elk_tensor *diagonals = step->inputs[0];
    ELK_TRY(elk_expect_rank(diagonals, 1, ELK_MAX_RANK));
    elk_shape shape = diagonals->shape;
    ELK_TRY(elk_insert_dimension(&shape, shape.rank, shape.dims[shape.rank - 1]));
    ELK_TRY(elk_step_output(step, 0, diagonals->dtype, &shape));
    elk_moves *moves;
    ELK_TRY(elk_moves_begin(step, 2, &moves));
    /* The reference leaves 0 there, and not the zero point. */
    elk_moves_set_element(moves, 0);
    elk_moves_add(moves, ELK_FROM_ZERO, 0, elk_box_fill(step->outputs[0], &shape));
    add_diagonals(step, moves, 0);
    elk_moves_finish(step, moves);
    return ELK_OK;
}

static elk_status create_set_diag(elk_step *step)
{
    return elk_expect_one_type(step, 0, 1);
}

static elk_status reshape_set_diag(elk_step *step)
{
    const elk_tensor *input = step->inputs[0], *diagonals = step->inputs[1];
    ELK_TRY(elk_expect_rank(input, 2, ELK_MAX_RANK));
    elk_shape wanted = input->shape;
    const int32_t columns = wanted.dims[--wanted.rank];
    if (columns < wanted.dims[wanted.rank - 1]) wanted.dims[wanted.rank - 1] = columns;
    ELK_REQUIRE(elk_shape_equal(&diagonals->shape, &wanted),
                "its diagonals have the shape %s, and must have %s",
                elk_shape_text(&diagonals->shape).text, elk_shape_text(&wanted).text);
    ELK_TRY(elk_step_output(step, 0, input->dtype, &input->shape));
    elk_moves *moves;
    ELK_TRY(elk_moves_begin(step, 2, &moves));
    elk_moves_add(moves, 0, 0, (elk_copy){.unit = input->bytes});
    add_diagonals(step, moves, 1);
    elk_moves_finish(step, moves);
    return ELK_OK;
}

const elk_operator_definition elk_matrix_diag_operator = {
    .code = ELK_OP_MATRIX_DIAG,
    .create = elk_create_type_kept,
    .reshape = reshape_diag,
    .min_inputs = 1,
    .types = ELK_TYPES_ALL,
    .note = "ignores scales",
    .accepts_empty = true,
};

const elk_operator_definition elk_matrix_set_diag_operator = {
    .code = ELK_OP_MATRIX_SET_DIAG,
    .create = create_set_diag,
    .reshape = reshape_set_diag,
    .min_inputs = 2,
    .types = ELK_TYPES_ALL,
    .accepts_empty = true,
};
