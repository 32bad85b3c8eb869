/* Seeding an operator's generator, and keeping its position from one run to the next. */
#include "graph/operators/random/generator.h"

#include <string.h>

#include "base/os/entropy.h"
#include "kernels/kernels.h"

enum { FIELD_SEED = 0, FIELD_SECOND_SEED = 1 };

typedef struct generator {
    elk_draw first;
    elk_dtype output_type;
    bool is_seeded;
    int32_t position; /* the variable that counts blocks, if it is seeded */
} generator;

/* LiteRT keeps the low 32 bits of a seed, and extends their sign. */
static uint64_t read_seed(const elk_step *step, int field)
{
    return (uint64_t)(int32_t)elk_table_int64(step->options, field, 0);
}

elk_status elk_generator_create(elk_step *step, uint32_t types)
{
    ELK_REQUIRE(step->output_count == 1, "it has no output");
    ELK_TRY(elk_expect_type(step->outputs[0], types));
    generator *own = elk_step_allocate(step, 1, sizeof *own);
    if (!own) return elk_out_of_memory();
    step->created = own;
    own->output_type = step->outputs[0]->dtype;
    own->first = (elk_draw){
        step->kernels->signal.philox,
        {.key = read_seed(step, FIELD_SEED), .upper_counter = read_seed(step, FIELD_SECOND_SEED)}};
    own->is_seeded = own->first.stream.key || own->first.stream.upper_counter;
    if (!own->is_seeded) return ELK_OK;

    /* Operators with the same seeds still move apart, so the name is this one's address. */
    const uintptr_t address = (uintptr_t)own;
    uint8_t name[1 + sizeof address] = {ELK_VARIABLE_GENERATOR};
    memcpy(name + 1, &address, sizeof address);
    return elk_step_variable(step, (elk_bytes){name, sizeof name}, &own->position);
}

elk_status elk_generator_output(elk_dynamic_step *step, const elk_shape *shape)
{
    elk_tensor output = {.dtype = ((const generator *)step->created)->output_type};
    if (!elk_tensor_set_shape(&output, shape))
        return elk_fail(ELK_INVALID_ARGUMENT,
                        "its output would have the shape %s, which is negative or over %d bytes",
                        elk_shape_text(shape).text, ELK_MAX_TENSOR_BYTES);
    return elk_array_allocate(step->store, &step->outputs[0], output.dtype, shape);
}

elk_status elk_generator_draw(elk_dynamic_step *step, uint64_t blocks, elk_draw *out_draw)
{
    const generator *own = step->created;
    *out_draw = own->first;
    if (!own->is_seeded) return elk_entropy(&out_draw->stream, sizeof out_draw->stream);

    const elk_array *position = elk_variables_read(step->variables, own->position);
    if (position) out_draw->stream.counter = *(const uint64_t *)position->data;
    const uint64_t next = out_draw->stream.counter + blocks;
    const elk_array value = elk_array_borrow(ELK_UINT64, &(elk_shape){0}, &next);
    return elk_variables_assign(step->variables, own->position, &value);
}
