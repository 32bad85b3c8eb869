/* What an operator implements, and what it may rely on.
 *
 * `create` is called once for each use of the operator in a model. It checks all that does not
 * depend on shapes (types, scales, options), packs constant weights, and leaves the result in
 * `created`. A constant input has its data and shape. Every other tensor has the shape that the
 * file states, which is only a hint for tuning: it may be stale, empty or a placeholder.
 *
 * `reshape` is called for each set of input shapes, perhaps on several threads at once. It checks
 * the shapes, gives the outputs theirs, and leaves a `run` function and read-only parameters. An
 * operator whose inputs are all constant is run at once, and its outputs become constants.
 *
 * Before `create`, the graph has checked what the definition declares. Before `reshape`, also that:
 * - every input has its final shape, within ELK_MAX_TENSOR_BYTES, and no output is also an input;
 * - a tensor with several scales has one for each index along a valid `quantized_dimension`, and
 * one with `blocks` has their shape.
 *
 * In `run`:
 * - every tensor is dense and aligned for its type, but no more than that;
 * - ELK_TENSOR_SLACK bytes may be read after an input, while another thread may be writing them;
 * - nothing may be read or written outside an output, and it starts with arbitrary contents;
 * - no output overlaps another tensor, unless the step allows it;
 * - at least one output has elements.
 *
 * The elements of a string tensor refer to bytes that last at least as long as the request, so an
 * operator moves them as it moves numbers. An element of all zeros is the empty string. */
#ifndef ELK_GRAPH_OPERATOR_H
#define ELK_GRAPH_OPERATOR_H

#include "base/thread_pool.h"
#include "format/tflite/model.h"

struct elk_dynamic_step; /* graph/dynamic_step.h */
struct elk_kernels;      /* kernels/kernels.h */
struct elk_packed_layer; /* kernels/matrix/convolution_chain.h */

/* Everything that the operators of one graph allocate at load; and, each apart, one frame's memory,
 * the inputs and the outputs. */
#define ELK_MAX_GRAPH_BYTES ((size_t)INT32_MAX)

/* In one run, with its steps' other work. */
#define ELK_MAX_MULTIPLY_ADDS (UINT64_C(1) << 42)

enum { ELK_TABLE_ENTRIES = 256 };

/* In one operator's list of subgraphs. */
enum { ELK_MAX_BRANCHES = 256 };

typedef struct elk_run {
    const void *parameters;
    const void *const *inputs; /* NULL for one that is left out or packed */
    void *const *outputs;
    const struct elk_kernels *kernels;
    elk_thread_pool *pool; /* may be NULL; never wider than the step's `threads` */

    /* Aligned to ELK_ALIGNMENT, followed by slack, and with arbitrary contents. */
    void *shared_scratch;
    uint8_t *worker_scratch; /* see elk_run_scratch() */
    size_t worker_scratch_stride;

    /* Only for a step that accepts them. */
    const uint8_t *output_table; /* NULL, or store output_table[(uint8_t)value] for each value */
    size_t output_stride;        /* bytes from one row of output 0's last dimension to the next */
} elk_run;

/* Fails only for bad values in the inputs, such as an index, with ELK_INVALID_ARGUMENT. */
typedef elk_status (*elk_run_function)(const elk_run *run);

/* Rows and columns of real zeros around an NHWC image. */
typedef struct elk_image_padding {
    int32_t top, bottom, left, right;
} elk_image_padding;

/* One use of an operator during `create` or `reshape`. The struct and its tensors end with that
 * call. Constant data that is not marked as packed lasts as long as what the call allocates. */
typedef struct elk_step {
    /* Given. */
    const elk_operator *op;
    elk_table options;                /* builtin options; the graph checks for damage afterwards */
    const elk_tensor *const *inputs;  /* NULL if left out, as are those up to `max_inputs` */
    const elk_tensor *const *outputs; /* with no shape until elk_step_output() */
    const elk_tensor *const *intermediates;
    size_t input_count, output_count, intermediate_count;
    const struct elk_kernels *kernels; /* the same at run time */
    int threads;                       /* the most that will run it */
    elk_image_padding padding;         /* see `absorbs_padding` */

    /* Set by `create`, and given to each `reshape`. */
    const void *created;

    /* Bit i: `reshape` needs the values of input i, and finds them in its `data`. If the model
     * computes them, the graph runs up to here and plans for each set of values that it meets. It
     * starts as the definition's; `create` may clear the bits of what `run` can read instead. */
    uint32_t shape_operands;

    /* Bit i: `run` does not read input i. If `create` sets it, neither does `reshape`, whose input
     * then has no `data`, and a computed constant is freed. `reshape` may set more. */
    uint32_t packed_inputs;

    /* Set by `reshape`; all start as zero. */
    elk_run_function run;
    const void *parameters;
    size_t shared_scratch_bytes, worker_scratch_bytes;
    uint64_t multiply_adds;
    uint64_t other_work; /* values read or written beyond those and one pass over the operands */

    /* Optional offers, which the graph takes up where they help. */
    uint32_t in_place_inputs;   /* bit i: output 0 may be the very bytes of input i, if as long */
    uint32_t exact_inputs;      /* bit i: `run` reads nothing after input i, so it needs no slack */
    bool accepts_output_table;  /* for an 8-bit output 0 */
    bool accepts_output_stride; /* the bytes between its rows belong to others */

    /* Instead of `run`: output 0 has the same bytes as input 0. */
    bool is_alias;

    /* Instead of `run`: 8-bit output 0 is table[(uint8_t)value] of 8-bit input 0, element by
     * element. ELK_TABLE_ENTRIES bytes from elk_step_allocate(). */
    const uint8_t *table;

    /* Output 0 is its inputs' unchanged bytes, joined: this many rows, each with a row of every
     * input. `run` must skip an input whose pointer is NULL, which is in place already. */
    size_t joined_rows;

    /* Output 0 is the image of input 0 with these real zeros around it, if any is not 0. */
    elk_image_padding adds_padding;

    /* `run` only computes this layer from input 0, so the graph may chain it to its neighbours. */
    const struct elk_packed_layer *layer;

    struct elk_step_builder *builder; /* the graph's own */
} elk_step;

/* Sets of element types. */
#define ELK_TYPE(dtype) (1U << (dtype))
#define ELK_TYPES_8_BIT (ELK_TYPE(ELK_UINT8) | ELK_TYPE(ELK_INT8))
#define ELK_TYPES_INDEX (ELK_TYPE(ELK_INT32) | ELK_TYPE(ELK_INT64))
#define ELK_TYPES_NUMBER                                                                           \
    (ELK_TYPES_8_BIT | ELK_TYPES_INDEX | ELK_TYPE(ELK_INT16) | ELK_TYPE(ELK_FLOAT32))
#define ELK_TYPES_COMPLEX (ELK_TYPE(ELK_COMPLEX64) | ELK_TYPE(ELK_COMPLEX128))
#define ELK_TYPES_ALL (ELK_TYPE(ELK_FLOAT8_E5M2 + 1) - 1)

typedef struct elk_operator_definition {
    int32_t code;
    const char *custom_name;              /* if `code` is ELK_OP_CUSTOM */
    elk_status (*create)(elk_step *step); /* NULL if the definition says all there is to check */
    elk_status (*reshape)(elk_step *step);
    uint32_t shape_operands; /* see elk_step */

    /* `reshape` reads only the shapes of the inputs, as SHAPE does, so the result is a constant. */
    bool reads_only_shapes;

    /* Instead of `reshape`, for a dynamic operator: see dynamic_step.h. It may have no outputs. */
    elk_status (*perform)(struct elk_dynamic_step *step);
    uint8_t subgraph_options; /* bit i: option i is the index of a subgraph that it calls */
    bool lists_subgraphs;     /* option 0 is a list of them */

    /* It does nothing but read or assign the resource variable that input 0 names, so the graph may
     * move it past other operators. */
    bool accesses_variable;

    /* Output i usually has the shape of input i. Descriptions assume that, and otherwise the
     * file's. */
    bool keeps_shapes;

    /* The first `min_inputs` are present. A maximum of 0 means the same as the minimum. */
    uint16_t min_inputs, max_inputs;
    uint16_t max_outputs; /* there is at least one; 0 means exactly one */

    /* The types that input number `typed_input` may have. The manual lists them. */
    uint32_t types;
    uint8_t typed_input;
    const char *note; /* for the manual: limits and other inputs' types; may be NULL */

    /* Bit i: input i may be a constant that has only its `narrow_data`. The graph gives any other
     * operator such a constant with a byte for each value. `run` does not get packed values as an
     * input: keep the pointer and set `packed_inputs`, or call elk_step_expand(). */
    uint32_t narrow_inputs;

    /* Bit i: input i may have `blocks`. The graph refuses any other operand that has them. */
    uint32_t blockwise_inputs;

    /* Otherwise an input with no elements is refused before `reshape`. */
    bool accepts_empty;

    /* Each element of the one output depends only on the inputs' elements at its (broadcast)
     * position, and not on the shapes. Where such operators compute 8-bit values from one 8-bit
     * tensor and scalar constants, the graph runs them at load on all 256 values and keeps only the
     * table: so LOGISTIC and MUL become one look-up. */
    bool is_elementwise;

    /* The graph may replace input 0, a padded image, by the image before padding. `reshape` must
     * then act as if the step's `padding` were still around it, inside any padding of its own. */
    bool absorbs_padding;
} elk_operator_definition;

/* For `create` and `reshape`. The graph puts the operator's name and number before any message. */

/* Zeroed, aligned to ELK_ALIGNMENT and followed by slack. It is freed with the module if `create`
 * asks for it, and with the plan if `reshape` does. On NULL, return
 * elk_out_of_memory(): the graph says so if the cause was ELK_MAX_GRAPH_BYTES. */
void *elk_step_allocate(elk_step *step, size_t count, size_t size);

/* For `create`: as elk_step_allocate(), but every call in a module with the same key gets the same
 * memory, so that weights which several operators use are packed once. The key's bytes, padding
 * included, must decide the contents. The caller fills the memory if `*out_is_new`. */
void *elk_step_share(elk_step *step, const void *key, size_t key_bytes, size_t bytes,
                     bool *out_is_new);

/* For `create`: makes sure that one of the `narrow_inputs`, if it is a constant, has `data`. */
elk_status elk_step_expand(elk_step *step, size_t input);

/* Sets `created` to a copy of these bytes. */
elk_status elk_step_keep(elk_step *step, const void *created, size_t size);

/* Sets `run`, and `parameters` to a copy of these bytes. */
elk_status elk_step_finish(elk_step *step, elk_run_function run, const void *parameters,
                           size_t size);

/* Gives an output its shape, as `reshape` must for each. Fails if the file gives it another type,
 * or if the shape is negative or too large. */
elk_status elk_step_output(elk_step *step, size_t output, elk_dtype dtype, const elk_shape *shape);

/* Each fails, naming the tensor, unless it is as wanted. A scale must be finite and positive. */
elk_status elk_expect_type(const elk_tensor *tensor, uint32_t types);
elk_status elk_expect_rank(const elk_tensor *tensor, int lowest, int highest);
elk_status elk_expect_constant(const elk_tensor *tensor);
elk_status elk_expect_scale(const elk_tensor *tensor);
elk_status elk_expect_scale_for_each_channel(const elk_tensor *tensor); /* if it has several */

/* The values of a constant int32 or int64 tensor with at most `capacity` elements. Those of int64
 * saturate. */
elk_status elk_constant_integers(const elk_tensor *tensor, size_t capacity, int32_t *out_values);

/* Checks `axis`, which counts from the end if negative, and gives it from 0 to `rank` - 1. */
elk_status elk_resolve_axis(int32_t axis, int rank, int *out_axis);

/* The shape that NumPy's rules give to a result of these two. */
elk_status elk_broadcast_shapes(const elk_shape *a, const elk_shape *b, elk_shape *out_shape);

static inline void *elk_run_scratch(const elk_run *run, int worker)
{
    return run->worker_scratch + (size_t)worker * run->worker_scratch_stride;
}

/* An input that `reshape` found to be a variable, which `run` may rewrite. */
static inline void *elk_run_variable(const elk_run *run, size_t input)
{
    return (void *)run->inputs[input];
}

#endif
