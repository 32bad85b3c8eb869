/* The loops that combine values, for each type, and reading a combination from a subgraph. */
#include "graph/operators/indexing/combiner.h"

#include "graph/dynamic_step.h"

enum { COMBINATION_COUNT = ELK_COMBINE_ANY + 1, ARITHMETIC_ACTIVATION = 0 };

/* `result` is an expression of the target `a` and the source `b`. The first loop keeps a reduction
 * in a register, and the compiler makes vectors of the second. */
#define COMBINER(name, type, result)                                                               \
    static void name(const void *restrict from, void *restrict to, const elk_copy_axis *row)       \
    {                                                                                              \
        typedef type element;                                                                      \
        const element *source = from;                                                              \
        element *target = to;                                                                      \
        const ptrdiff_t count = (ptrdiff_t)row->count, size = sizeof(element);                     \
        const ptrdiff_t from_step = row->from_stride / size, to_step = row->to_stride / size;      \
        if (to_step == 0 || count == 1) {                                                          \
            element a = *target;                                                                   \
            for (ptrdiff_t i = 0; i < count; i++) {                                                \
                const element b = source[i * from_step];                                           \
                a = (element)(result);                                                             \
            }                                                                                      \
            *target = a;                                                                           \
            return;                                                                                \
        }                                                                                          \
        if (from_step == 1 && to_step == 1) {                                                      \
            for (ptrdiff_t i = 0; i < count; i++) {                                                \
                const element a = target[i], b = source[i];                                        \
                target[i] = (element)((void)a, (result));                                          \
            }                                                                                      \
            return;                                                                                \
        }                                                                                          \
        for (ptrdiff_t i = 0; i < count; i++) {                                                    \
            const element a = target[i * to_step], b = source[i * from_step];                      \
            target[i * to_step] = (element)((void)a, (result));                                    \
        }                                                                                          \
    }

#define COMPARING(name, type)                                                                      \
    COMBINER(minimum_##name, type, b < a ? b : a)                                                  \
    COMBINER(maximum_##name, type, a < b ? b : a)

/* `one` has the type to compute in, which for integers is unsigned so that they wrap around. */
#define ARITHMETIC(name, type, one)                                                                \
    COMBINER(add_##name, type, (one) * a + b)                                                      \
    COMBINER(multiply_##name, type, (one) * a * b)                                                 \
    COMBINER(all_##name, type, (a != 0) & (b != 0))                                                \
    COMBINER(any_##name, type, (a != 0) | (b != 0))                                                \
    COMPARING(name, type)

/* Only comparison depends on an integer's sign, and replacement depends only on the size. */
#define INTEGERS(bits)                                                                             \
    COMBINER(replace_##bits, uint##bits##_t, b)                                                    \
    ARITHMETIC(u##bits, uint##bits##_t, 1U)                                                        \
    COMPARING(i##bits, int##bits##_t)

INTEGERS(8)
INTEGERS(16)
INTEGERS(32)
INTEGERS(64)
ARITHMETIC(f32, float, 1)
ARITHMETIC(f64, double, 1)

#define REAL(half) elk_half_to_float(half)
COMBINER(add_f16, uint16_t, elk_float_to_half(REAL(a) + REAL(b)))
COMBINER(multiply_f16, uint16_t, elk_float_to_half(REAL(a) * REAL(b)))
COMBINER(minimum_f16, uint16_t, REAL(b) < REAL(a) ? b : a)
COMBINER(maximum_f16, uint16_t, REAL(a) < REAL(b) ? b : a)
COMBINER(all_f16, uint16_t, elk_float_to_half(REAL(a) != 0 && REAL(b) != 0))
COMBINER(any_f16, uint16_t, elk_float_to_half(REAL(a) != 0 || REAL(b) != 0))

#define ROW(bits, arithmetic, comparing)                                                           \
    {replace_##bits,      add_##arithmetic, multiply_##arithmetic, minimum_##comparing,            \
     maximum_##comparing, all_##arithmetic, any_##arithmetic}

static const elk_combine_function functions[][COMBINATION_COUNT] = {
    [ELK_BOOL] = {replace_8, any_u8, all_u8, all_u8, any_u8, all_u8, any_u8},
    [ELK_UINT8] = ROW(8, u8, u8),
    [ELK_INT8] = ROW(8, u8, i8),
    [ELK_UINT16] = ROW(16, u16, u16),
    [ELK_INT16] = ROW(16, u16, i16),
    [ELK_UINT32] = ROW(32, u32, u32),
    [ELK_INT32] = ROW(32, u32, i32),
    [ELK_UINT64] = ROW(64, u64, u64),
    [ELK_INT64] = ROW(64, u64, i64),
    [ELK_FLOAT16] = ROW(16, f16, f16),
    [ELK_FLOAT32] = ROW(32, f32, f32),
    [ELK_FLOAT64] = ROW(64, f64, f64),
};

elk_combiner elk_combiner_for(elk_dtype dtype, elk_combination combination)
{
    return (elk_combiner){functions[dtype][combination], elk_dtype_size(dtype)};
}

static void run_loops(const elk_combiner *combiner, const uint8_t *from, uint8_t *to,
                      const elk_copy_axis *axes, int outer_rank, const elk_copy_axis *row)
{
    if (outer_rank == 0) {
        combiner->function(from, to, row);
        return;
    }
    for (ptrdiff_t i = 0; i < (ptrdiff_t)axes->count; i++)
        run_loops(combiner, from + i * axes->from_stride, to + i * axes->to_stride, axes + 1,
                  outer_rank - 1, row);
}

void elk_combine_run(const elk_combiner *combiner, const elk_copy *loops, const void *from,
                     void *to)
{
    const size_t size = combiner->element_bytes;
    int outer_rank = loops->rank;
    const elk_copy_axis row =
        loops->unit == size && outer_rank > 0
            ? loops->axes[--outer_rank]
            : (elk_copy_axis){loops->unit / size, (ptrdiff_t)size, (ptrdiff_t)size};
    run_loops(combiner, (const uint8_t *)from + loops->from_offset,
              (uint8_t *)to + loops->to_offset, loops->axes, outer_rank, &row);
}

static bool find_combination(int32_t code, elk_dtype dtype, elk_combination *out_combination)
{
    static const int32_t codes[COMBINATION_COUNT][2] = {
        [ELK_COMBINE_ADD] = {ELK_OP_ADD, ELK_OP_STABLEHLO_ADD},
        [ELK_COMBINE_MULTIPLY] = {ELK_OP_MUL, ELK_OP_STABLEHLO_MULTIPLY},
        [ELK_COMBINE_MINIMUM] = {ELK_OP_MINIMUM, ELK_OP_STABLEHLO_MINIMUM},
        [ELK_COMBINE_MAXIMUM] = {ELK_OP_MAXIMUM, ELK_OP_STABLEHLO_MAXIMUM},
        [ELK_COMBINE_ALL] = {ELK_OP_LOGICAL_AND, ELK_OP_STABLEHLO_AND},
        [ELK_COMBINE_ANY] = {ELK_OP_LOGICAL_OR, ELK_OP_STABLEHLO_OR},
    };
    /* On integers, STABLEHLO_AND and STABLEHLO_OR mean something else: they work bit by bit. */
    const elk_combination last = dtype == ELK_BOOL ? ELK_COMBINE_ANY : ELK_COMBINE_MAXIMUM;
    for (elk_combination i = ELK_COMBINE_ADD; i <= last; i++) {
        *out_combination = i;
        if (code == codes[i][0] || code == codes[i][1]) return true;
    }
    return false;
}

/* Whether the subgraph's result is that of `op` on its two inputs, in either order. */
static bool applies_to_inputs(const elk_subgraph *graph, const elk_operator *op)
{
    return op->input_count == 2 && op->output_count == 1 && op->outputs[0] == graph->outputs[0] &&
           elk_lists_tensor(op->inputs, 2, graph->inputs[0]) &&
           elk_lists_tensor(op->inputs, 2, graph->inputs[1]);
}

static bool has_activation(const elk_step *step, const elk_operator *op)
{
    if (op->code != ELK_OP_ADD && op->code != ELK_OP_MUL) return false;
    const elk_table options = elk_flatbuffer_table_at(step->options.reader, op->options_position);
    return elk_table_int8(options, ARITHMETIC_ACTIVATION, 0) != ELK_ACTIVATION_NONE;
}

elk_status elk_subgraph_combiner(elk_step *step, int option, elk_combiner *out_combiner)
{
    const elk_dtype dtype = step->inputs[0]->dtype;
    int32_t index;
    const elk_subgraph *graph;
    ELK_REQUIRE(step->options.reader, "it has no options");
    ELK_TRY(elk_step_callee(step, option, &index, &graph));
    ELK_SUPPORT(graph->input_count == 2 && graph->output_count == 1 && graph->operator_count <= 1,
                "subgraph %d must combine two values into one, with at most one operator", index);
    elk_combination combination = ELK_COMBINE_REPLACE;
    if (graph->operator_count == 0) {
        ELK_SUPPORT(graph->outputs[0] == graph->inputs[1],
                    "subgraph %d has no operator, and must then give its second input", index);
    } else {
        const elk_operator *op = graph->operators;
        ELK_SUPPORT(find_combination(op->code, dtype, &combination),
                    "it combines %s values with %s, where only a sum, a product, a minimum, a "
                    "maximum, and for bool AND and OR are supported",
                    elk_dtype_name(dtype), op->name);
        ELK_SUPPORT(applies_to_inputs(graph, op) && !has_activation(step, op),
                    "subgraph %d must give the plain %s of its two inputs", index, op->name);
    }
    *out_combiner = elk_combiner_for(dtype, combination);
    return ELK_OK;
}
