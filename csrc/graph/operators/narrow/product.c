/* FULLY_CONNECTED and BATCH_MATMUL, where the weights stay packed or have block-wise scales. */
#include "graph/operators/narrow/product.h"

#include "format/flat/flexbuffer.h"
#include "graph/operators/narrow/staging.h"
#include "graph/operators/numbers.h"
#include "graph/operators/operands.h"
#include "graph/operators/parallel.h"
#include "kernels/kernels.h"

enum { INPUT, WEIGHTS, BIASES };

/* Of FULLY_CONNECTED. */
enum { FIELD_ACTIVATION = 0, FIELD_ASYMMETRIC = 3, FIELD_QUANT_SPEC = 5 };

enum {
    /* The rows that meet every panel in turn, and meanwhile stay in the cache. */
    BAND_ROWS = 8 * ELK_NARROW_ROW_MULTIPLE,

    /* The multiply-adds that take as long as an element of a vector kernel. */
    PRODUCTS_FOR_AN_ELEMENT = 32,
};

struct elk_narrow_plan {
    elk_staging staging;
    elk_real_range reals;
    elk_dtype bias_type;

    /* Only for int8. The biases have a scale each if the step is 1. */
    float input_scale, output_scale;
    int32_t input_zero_point, output_zero_point;
    elk_integer_range range;
    const float *bias_scales;
    size_t bias_scale_step;

    /* Set in `reshape`. The shared scratch memory starts with the weights, unless they are packed
     * already, and has the staged rows at these offsets. */
    size_t rows, panels, values_offset, block_terms_offset, row_terms_offset;
    bool has_biases;
};

/* The parameters of the parallel loops. */
typedef struct call {
    const elk_narrow_plan *plan;
    const uint8_t *packed, *input;
    uint8_t *output;
} call;

static elk_staged_row staged_row(const elk_run *run, const elk_narrow_plan *plan, size_t row)
{
    const elk_narrow_format *format = &plan->staging.weights->format;
    uint8_t *scratch = run->shared_scratch;
    return (elk_staged_row){
        (int8_t *)scratch + plan->values_offset + row * elk_staged_length(format),
        (elk_block_terms *)(scratch + plan->block_terms_offset) + row * format->blocks,
        (elk_row_terms *)(scratch + plan->row_terms_offset) + row,
    };
}

static const char *stage_rows(const elk_run *run, size_t first, size_t end, int worker)
{
    const call *c = run->parameters;
    const elk_staging *staging = &c->plan->staging;
    const size_t row_bytes = staging->weights->depth * elk_dtype_size(staging->dtype);
    for (size_t row = first; row < end; row++) {
        const elk_staged_row staged = staged_row(run, c->plan, row);
        elk_stage_row(staging, run->kernels, c->input + row * row_bytes,
                      elk_run_scratch(run, worker), &staged);
    }
    return NULL;
}

/* In double, so that a result is rounded as LiteRT's is. */
static void store_bytes(const elk_run *run, elk_narrow_product *product, size_t column,
                        int8_t *output)
{
    const elk_narrow_plan *plan = ((const call *)run->parameters)->plan;
    double biases[ELK_MAX_PANEL_COLUMNS] = {0}, totals[ELK_MAX_PANEL_COLUMNS];
    for (size_t i = 0; plan->has_biases && i < product->columns; i++)
        biases[i] = (double)elk_integer_at(run->inputs[BIASES], plan->bias_type, column + i) *
                    plan->bias_scales[(column + i) * plan->bias_scale_step];
    const float *sums = (const float *)product->panel;
    const float *remainders = sums + plan->staging.weights->panel_columns;
    const elk_integer_range steps = {plan->range.low - plan->output_zero_point,
                                     plan->range.high - plan->output_zero_point};
    for (size_t row = 0; row < product->rows; row++, output += product->output_stride) {
        run->kernels->narrow.precise_totals(product, totals);
        for (size_t i = 0; i < product->columns; i++) {
            const double total =
                totals[i] - plan->input_zero_point * ((double)sums[i] + remainders[i]);
            const double real = (plan->input_scale * total + biases[i]) / plan->output_scale;
            output[i] = (int8_t)(elk_truncate(round(real), steps) + plan->output_zero_point);
        }
        product->input += elk_staged_length(product->format);
        product->block_terms += product->format->blocks;
    }
}

/* Float16 results pass through `scratch`. */
static void store_reals(const elk_run *run, elk_narrow_product *product, size_t column,
                        void *output, float *scratch)
{
    const elk_narrow_plan *plan = ((const call *)run->parameters)->plan;
    const elk_kernels *kernels = run->kernels;
    float widened[ELK_MAX_PANEL_COLUMNS + ELK_TENSOR_SLACK / sizeof(float)];
    if (plan->has_biases && plan->bias_type == ELK_FLOAT16) {
        memset(widened, 0, sizeof widened);
        kernels->elementwise.widen_halves((const uint16_t *)run->inputs[BIASES] + column, widened,
                                          product->columns);
        product->biases = widened;
    } else if (plan->has_biases) {
        product->biases = (const float *)run->inputs[BIASES] + column;
    }
    const size_t stride = product->output_stride;
    const bool is_half = plan->staging.dtype == ELK_FLOAT16;
    product->output = is_half ? scratch : output;
    if (is_half) product->output_stride = product->columns;
    kernels->narrow.product(product);
    for (size_t row = 0; is_half && row < product->rows; row++)
        kernels->elementwise.narrow_to_halves(scratch + row * product->columns,
                                              (uint16_t *)output + row * stride, product->columns);
}

/* An item is a band of rows times a panel. */
static const char *multiply(const elk_run *run, size_t first, size_t end, int worker)
{
    const call *c = run->parameters;
    const elk_narrow_plan *plan = c->plan;
    const elk_narrow_weights *w = plan->staging.weights;
    const size_t element_bytes = elk_dtype_size(plan->staging.dtype);
    for (size_t item = first; item < end; item++) {
        const size_t row = item / plan->panels * BAND_ROWS, panel = item % plan->panels;
        const size_t column = panel * w->panel_columns;
        const elk_staged_row staged = staged_row(run, plan, row);
        elk_narrow_product product = {
            .format = &w->format,
            .panel = c->packed + panel * w->panel_bytes,
            .rows = elk_min_size(plan->rows - row, BAND_ROWS),
            .columns = elk_min_size(w->columns - column, w->panel_columns),
            .input = staged.values,
            .block_terms = staged.block_terms,
            .has_factors = plan->staging.rounding == ELK_ROWS_4_BIT,
            .row_terms = staged.row_terms,
            .low = plan->reals.low,
            .high = plan->reals.high,
            .output_stride = w->columns,
        };
        void *output = c->output + (row * w->columns + column) * element_bytes;
        if (plan->staging.dtype == ELK_INT8)
            store_bytes(run, &product, column, output);
        else
            store_reals(run, &product, column, output, elk_run_scratch(run, worker));
    }
    return NULL;
}

void elk_narrow_run(const elk_run *run, const elk_narrow_plan *plan, size_t matrix,
                    const void *input, void *output)
{
    const elk_narrow_weights *w = plan->staging.weights;
    if (!w->packed)
        elk_narrow_pack(w, run->inputs[WEIGHTS], matrix,
                        memset(run->shared_scratch, 0, w->matrix_bytes));
    const call c = {plan, w->packed ? w->packed + matrix * w->matrix_bytes : run->shared_scratch,
                    input, output};
    elk_run loop = *run;
    loop.parameters = &c;
    const size_t length = elk_staged_length(&w->format);
    const size_t band_products = elk_min_size(plan->rows, BAND_ROWS) * w->panel_columns * length;
    /* Neither loop can fail. */
    (void)elk_parallel_for(&loop, plan->rows, length, stage_rows);
    (void)elk_parallel_for(&loop, elk_divide_up(plan->rows, BAND_ROWS) * plan->panels,
                           band_products / PRODUCTS_FOR_AN_ELEMENT, multiply);
}

static bool is_fully_connected(const elk_step *step)
{
    return step->op->code == ELK_OP_FULLY_CONNECTED;
}

static const elk_tensor *biases_of(const elk_step *step)
{
    return is_fully_connected(step) ? step->inputs[BIASES] : NULL;
}

static elk_bytes quant_spec_of(const elk_step *step)
{
    return is_fully_connected(step) ? elk_table_bytes(step->options, FIELD_QUANT_SPEC)
                                    : (elk_bytes){0};
}

/* Whether they are a packed constant with one scale, or one for each column. */
static bool is_packed_by_column(const elk_tensor *weights)
{
    return weights->narrow_data && weights->shape.rank == 2 && weights->scale_count > 0 &&
           (weights->scale_count == 1 || weights->quantized_dimension == 0);
}

bool elk_is_narrow_product(const elk_step *step)
{
    const elk_tensor *weights = step->inputs[WEIGHTS];
    if (weights->blocks || quant_spec_of(step).size) return true;
    const elk_dtype dtype = step->inputs[INPUT]->dtype;
    return is_fully_connected(step) && (dtype == ELK_FLOAT32 || dtype == ELK_FLOAT16) &&
           is_packed_by_column(weights) && weights->shape.dims[1] <= ELK_MAX_BLOCK_WEIGHTS;
}

static bool spells(elk_bytes text, const char *word)
{
    return text.size == strlen(word) && !memcmp(text.data, word, text.size);
}

static elk_status read_quant_spec(const elk_step *step, elk_bytes spec, elk_staging *staging)
{
    enum { HIGHEST_STEP = 7 };
    elk_reader reader = {.data = spec.data, .size = spec.size};
    const elk_flex map = elk_flex_root(&reader);
    const elk_bytes name = elk_flex_bytes(elk_flex_lookup(map, "spec"));
    const double dilation = elk_flex_real(elk_flex_lookup(map, "act_dilation"), NAN);
    ELK_REQUIRE(!reader.damage, "its option 'quant_spec' is damaged");
    staging->is_centered = spells(name, "cint2_fp32_int4_e8m0_drq");
    ELK_SUPPORT(staging->is_centered || spells(name, "int2_fp32_int4_e8m0_drq"),
                "its option 'quant_spec' names neither int2_fp32_int4_e8m0_drq nor "
                "cint2_fp32_int4_e8m0_drq");
    ELK_REQUIRE(dilation >= 0 && dilation <= INT32_MAX,
                "its option 'quant_spec' has the act_dilation %g", dilation);
    const elk_tensor *weights = step->inputs[WEIGHTS];
    ELK_SUPPORT(
        staging->dtype != ELK_INT8 && is_packed_by_column(weights) && weights->narrow_bits == 2 &&
            weights->shape.dims[1] % ELK_INPUT_BLOCK == 0,
        "its option 'quant_spec' needs a real input, and constant int2 weights with a scale "
        "for each output and a multiple of %d inputs",
        ELK_INPUT_BLOCK);
    staging->rounding = ELK_ROWS_4_BIT;
    staging->reach = HIGHEST_STEP + (float)dilation;
    return ELK_OK;
}

/* XNNPACK is asymmetric whatever the option says. LiteRT's own kernels follow the option, and get
 * the weights that XNNPACK does not take. */
static bool follows_option(const elk_tensor *weights)
{
    if (weights->blocks) return weights->blocks->has_block_shape;
    const bool has_whole_bytes = weights->shape.dims[1] % (8 / weights->narrow_bits) == 0;
    const bool is_by_channel = weights->scale_count == (size_t)weights->shape.dims[0];
    return !has_whole_bytes || (weights->narrow_bits == 2 && !is_by_channel);
}

static elk_status choose_rounding(const elk_step *step, elk_staging *staging)
{
    const elk_bytes spec = quant_spec_of(step);
    if (spec.size) return read_quant_spec(step, spec, staging);
    const bool is_symmetric = is_fully_connected(step) && follows_option(step->inputs[WEIGHTS]) &&
                              !elk_table_bool(step->options, FIELD_ASYMMETRIC, false);
    staging->rounding = is_symmetric ? ELK_ROWS_SYMMETRIC : ELK_ROWS_ASYMMETRIC;
    return ELK_OK;
}

static elk_status describe_bytes(const elk_step *step, elk_narrow_plan *plan)
{
    const elk_tensor *input = step->inputs[INPUT], *output = step->outputs[0];
    ELK_TRY(elk_expect_one_scale(input));
    ELK_TRY(elk_expect_one_scale(output));
    plan->input_scale = input->scale;
    plan->input_zero_point = input->zero_point;
    plan->output_scale = output->scale;
    plan->output_zero_point = output->zero_point;
    plan->range = elk_range_in(output, plan->reals);
    const elk_tensor *biases = biases_of(step);
    if (!biases) return ELK_OK;
    ELK_TRY(elk_expect_type(biases, ELK_TYPES_INDEX));
    ELK_TRY(elk_expect_scale(biases));
    for (size_t i = 0; i < biases->scale_count; i++)
        ELK_REQUIRE(biases->zero_points[i] == 0, "the biases '%s' have the zero point %d",
                    biases->name, biases->zero_points[i]);
    plan->bias_scales = biases->scales;
    plan->bias_scale_step = biases->scale_count > 1;
    return ELK_OK;
}

elk_status elk_narrow_create(elk_step *step, bool is_transposed, bool clamps)
{
    const elk_tensor *input = step->inputs[INPUT], *weights = step->inputs[WEIGHTS];
    const elk_tensor *biases = biases_of(step);
    ELK_TRY(
        elk_expect_type(input, ELK_TYPE(ELK_INT8) | ELK_TYPE(ELK_FLOAT16) | ELK_TYPE(ELK_FLOAT32)));
    ELK_TRY(elk_expect_output(step, 0, input->dtype));
    ELK_TRY(elk_expect_type(weights, ELK_TYPES_QUANTIZED));
    elk_narrow_plan plan = {.staging.dtype = input->dtype,
                            .has_biases = biases,
                            .bias_type = biases ? biases->dtype : ELK_FLOAT32};
    const int activation =
        clamps ? elk_table_int8(step->options, FIELD_ACTIVATION, ELK_ACTIVATION_NONE)
               : ELK_ACTIVATION_NONE;
    ELK_TRY(elk_activation_reals(activation, &plan.reals));
    ELK_TRY(choose_rounding(step, &plan.staging));
    if (input->dtype == ELK_INT8)
        ELK_TRY(describe_bytes(step, &plan));
    else if (biases)
        ELK_TRY(elk_expect_type(biases, ELK_TYPE(ELK_FLOAT32) | ELK_TYPE(input->dtype)));

    /* A computed tensor has the shape of its blocks by the time that it is used. */
    elk_tensor stated = *weights;
    if (weights->blocks) elk_tensor_set_shape(&stated, &weights->blocks->shape);
    ELK_TRY(elk_expect_rank(&stated, 2, is_fully_connected(step) ? 2 : ELK_MAX_RANK));
    const int depth_axis = stated.shape.rank - (is_transposed ? 1 : 2);
    ELK_SUPPORT(stated.shape.dims[depth_axis] > 0, "its weights have the shape %s, with no inputs",
                elk_shape_text(&stated.shape).text);
    if (stated.count > 0)
        ELK_TRY(elk_narrow_weights_create(
            step, &stated, depth_axis,
            plan.staging.rounding == ELK_ROWS_4_BIT ? ELK_INPUT_BLOCK : 0, &plan.staging.weights));
    if (weights->constant_id) step->packed_inputs = ELK_INPUT(WEIGHTS);
    return elk_step_keep(step, &plan, sizeof plan);
}

/* Adds an array to the shared scratch memory, and gives its offset. */
static size_t reserve(uint64_t *total, uint64_t bytes)
{
    const uint64_t offset = *total;
    *total += (bytes + ELK_ALIGNMENT - 1) / ELK_ALIGNMENT * ELK_ALIGNMENT;
    return (size_t)offset;
}

elk_status elk_narrow_reshape(elk_step *step, size_t rows, const elk_narrow_plan **out_plan)
{
    elk_narrow_plan *plan = elk_step_allocate(step, 1, sizeof *plan);
    if (!plan) return elk_out_of_memory();
    *plan = *(const elk_narrow_plan *)step->created;
    const elk_narrow_weights *w = plan->staging.weights;
    const elk_tensor *biases = biases_of(step);
    ELK_REQUIRE(!biases || biases->count == w->columns, "it has %zu biases for %zu output channels",
                biases->count, w->columns);
    ELK_REQUIRE(!plan->bias_scale_step || (biases && biases->scale_count == w->columns),
                "its biases have neither one scale, nor one for each output channel");
    plan->rows = rows;
    plan->panels = elk_divide_up(w->columns, w->panel_columns);

    const uint64_t length = elk_staged_length(&w->format);
    uint64_t bytes = 0;
    reserve(&bytes, w->packed ? 0 : w->matrix_bytes);
    plan->values_offset = reserve(&bytes, rows * length);
    plan->block_terms_offset =
        reserve(&bytes, (uint64_t)rows * w->format.blocks * sizeof(elk_block_terms));
    plan->row_terms_offset = reserve(&bytes, (uint64_t)rows * sizeof(elk_row_terms));
    ELK_SUPPORT(bytes <= ELK_MAX_GRAPH_BYTES,
                "it needs more than the limit of %zu bytes to work in", ELK_MAX_GRAPH_BYTES);
    step->shared_scratch_bytes = (size_t)bytes;
    const size_t results = plan->staging.dtype == ELK_FLOAT16 ? BAND_ROWS * w->panel_columns : 0;
    step->worker_scratch_bytes =
        elk_max_size(elk_staging_scratch_bytes(&plan->staging), results * sizeof(float));
    step->multiply_adds = rows * length * plan->panels * w->panel_columns;
    ELK_SUPPORT(step->multiply_adds <= ELK_MAX_MULTIPLY_ADDS,
                "it takes %.0f multiply-adds, and the limit is %.0f", (double)step->multiply_adds,
                (double)ELK_MAX_MULTIPLY_ADDS);
    step->other_work = bytes;
    *out_plan = plan;
    return ELK_OK;
}
