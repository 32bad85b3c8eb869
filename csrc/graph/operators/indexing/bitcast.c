/* BITCAST, which reads a tensor's bytes as another type. */
#include "graph/operators/indexing/indexing.h"

/* A string refers to memory, so it must never be made from numbers, or be shown as them. */
#define BITCAST_TYPES (ELK_TYPES_ALL & ~ELK_TYPE(ELK_STRING))

/* It is no alias, since the two types may need different alignment. */
static elk_status run_bitcast(const elk_run *run)
{
    if (run->outputs[0] != run->inputs[0])
        memmove(run->outputs[0], run->inputs[0], *(const size_t *)run->parameters);
    return ELK_OK;
}

static elk_status create_bitcast(elk_step *step)
{
    ELK_SUPPORT(!step->inputs[0]->narrow_bits && !step->outputs[0]->narrow_bits,
                "it has values of under a byte");
    return elk_expect_type(step->outputs[0], BITCAST_TYPES);
}

/* The narrower type has a last dimension more, which makes up one element of the wider. */
static elk_status reshape_bitcast(elk_step *step)
{
    const elk_tensor *input = step->inputs[0];
    const elk_dtype dtype = step->outputs[0]->dtype;
    const int32_t from = (int32_t)elk_dtype_size(input->dtype), to = (int32_t)elk_dtype_size(dtype);
    elk_shape shape = input->shape;
    if (from > to) ELK_TRY(elk_insert_dimension(&shape, shape.rank, from / to));
    if (from < to) {
        ELK_REQUIRE(shape.rank > 0 && shape.dims[shape.rank - 1] == to / from,
                    "the shape %s must end with %d for %s to become %s",
                    elk_shape_text(&shape).text, to / from, elk_dtype_name(input->dtype),
                    elk_dtype_name(dtype));
        shape.dims[--shape.rank] = 0;
    }
    ELK_TRY(elk_step_output(step, 0, dtype, &shape));
    step->in_place_inputs = step->exact_inputs = ELK_INPUT(0);
    return elk_step_finish(step, run_bitcast, &input->bytes, sizeof input->bytes);
}

const elk_operator_definition elk_bitcast_operator = {
    .code = ELK_OP_BITCAST,
    .create = create_bitcast,
    .reshape = reshape_bitcast,
    .min_inputs = 1,
    .types = BITCAST_TYPES,
    .note = "to any of these types",
    .accepts_empty = true,
};
