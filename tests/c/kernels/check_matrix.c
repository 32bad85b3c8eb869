/* Checks of the matrix kernels. Each level packs weights its own way, so whole layers are compared:
 * with the portable kernels, and with the definition of a convolution. */
#include <float.h>

#include "base/memory.h"
#include "harness.h"
#include "kernels/matrix/convolution_chain.h"

enum { CASES = 300, CHAINS = 60, INPUT_SLACK = 64 };

typedef struct problem {
    elk_convolution_layer layer;
    elk_filter filter;
    uint8_t *input, *table;
    elk_dtype weight_dtype;
    size_t result_bytes, output_stride, output_bytes, width_hint;
} problem;

typedef struct prepared {
    elk_convolution plan;
    elk_convolution_call call;
    uint32_t *offsets;
    uint8_t *packed, *scratch;
} prepared;

static size_t random_size(harness *h, int low, int high)
{
    return (size_t)random_between(&h->random, low, high);
}

static bool one_in(harness *h, int cases)
{
    return random_between(&h->random, 1, cases) == 1;
}

/* Floats are small integers, whose sums are exact in any order and with or without fusing. */
static void *random_values(harness *h, elk_dtype dtype, size_t count, size_t slack)
{
    if (dtype == ELK_INT16) return harness_random_bytes(h, count * sizeof(int16_t) + slack);
    if (dtype != ELK_FLOAT32) return harness_random_bytes(h, count + slack);
    float *values = harness_random_floats(h, count + slack / sizeof(float), -8, 8);
    for (size_t i = 0; i < count; i++) values[i] = roundf(values[i]);
    return values;
}

static int32_t random_zero_point(harness *h, elk_dtype dtype)
{
    if (dtype == ELK_FLOAT32 || dtype == ELK_INT16) return 0;
    static const int32_t notable[] = {0, 128, 255};
    const int32_t value =
        one_in(h, 2) ? notable[random_size(h, 0, 2)] : (int32_t)random_size(h, 0, 255);
    return dtype == ELK_INT8 ? value - 128 : value;
}

/* Mostly multipliers that leave the results in range; if `wild`, any at all, with any bias. */
static void randomize_rescaling(harness *h, problem *p, size_t depth, bool wild)
{
    const size_t channels = p->layer.output_channels;
    int64_t *long_biases = harness_random_bytes(h, channels * sizeof *long_biases);
    int32_t *biases = (int32_t *)long_biases;
    p->filter.has_long_biases = p->layer.rule == ELK_RESCALE_64 && !one_in(h, 4);
    elk_multiplier *multipliers = harness_random_bytes(h, channels * sizeof *multipliers);
    const int usual = (p->weight_dtype == ELK_INT16 ? -15 : -7) - (int)log2((double)depth) / 2;
    for (size_t i = 0; i < channels; i++) {
        if (p->filter.has_long_biases)
            long_biases[i] >>= wild ? random_size(h, 0, 63) : (size_t)(50 + usual);
        else
            biases[i] >>= wild ? random_size(h, 0, 31) : 18;
        multipliers[i].mantissa =
            one_in(h, 4) ? 1 << 30 : random_between(&h->random, 1 << 30, INT32_MAX);
        multipliers[i].exponent = wild ? random_between(&h->random, -31, 31) : usual - one_in(h, 2);
        if (wild && one_in(h, 8)) multipliers[i] = (elk_multiplier){0, 0};
    }
    p->filter.biases = biases;
    p->filter.multipliers = multipliers;
}

static elk_dtype weight_dtype(const elk_convolution_layer *layer)
{
    if (elk_is_hybrid(layer)) return ELK_INT8;
    return layer->arithmetic == ELK_WIDE ? layer->weight_dtype : layer->dtype;
}

static size_t result_bytes(const elk_convolution_layer *layer)
{
    if (layer->dtype == ELK_FLOAT32 || layer->rule == ELK_KEEP_SUMS) return 4;
    return layer->arithmetic == ELK_WIDE ? 2 : 1;
}

static problem make_problem(harness *h, const elk_convolution_layer *layer, size_t gap, bool wild)
{
    const size_t inputs = layer->input_channels / layer->groups, outputs = layer->output_channels;
    const size_t depth = layer->y.taps * layer->x.taps * inputs;
    const size_t count = layer->batches * layer->y.input * layer->x.input * layer->input_channels;
    problem p = {
        .layer = *layer,
        .filter = {random_values(h, weight_dtype(layer), outputs * depth,
                                 layer->borrows_weights ? INPUT_SLACK : 0),
                   depth, inputs, .input_stride = 1},
        .input = elk_is_hybrid(layer)
                     ? harness_random_floats(h, count + INPUT_SLACK / sizeof(float),
                                             (float)random_between(&h->random, -9, 1), 3)
                     : random_values(h, layer->dtype, count, INPUT_SLACK),
        .weight_dtype = weight_dtype(layer),
        .result_bytes = result_bytes(layer),
        .width_hint = layer->x.output,
    };
    p.output_stride = (outputs + gap) * p.result_bytes;
    p.output_bytes = layer->batches * layer->y.output * layer->x.output * p.output_stride;
    if (elk_is_hybrid(layer)) p.filter.scales = harness_random_floats(h, outputs, 0, 0.01f);
    if (layer->dtype == ELK_FLOAT32)
        p.filter.biases = random_values(h, ELK_FLOAT32, outputs, 0);
    else
        randomize_rescaling(h, &p, depth, wild);
    return p;
}

static void free_problem(problem *p)
{
    free((void *)p->filter.scales);
    free((void *)p->filter.multipliers);
    free((void *)p->filter.biases);
    free((void *)p->filter.weights);
    free(p->table);
    free(p->input);
}

static void prepare(const problem *p, const elk_kernels *kernels, int threads, prepared *out)
{
    elk_weight_layout layout;
    CHECK_OK(elk_convolution_lay_out(&p->layer, kernels, p->width_hint, &layout));
    CHECK_OK(elk_convolution_plan(&p->layer, &layout, threads, &out->plan));
    out->offsets = malloc(out->plan.offset_count * sizeof *out->offsets);
    out->packed = elk_allocate_aligned(layout.packed_bytes);
    out->scratch = elk_allocate_aligned(out->plan.scratch_bytes);
    uint8_t *output = calloc(p->output_bytes, 1);
    elk_extremes *extremes = calloc(out->plan.measure_count + 1, sizeof *extremes);
    CHECK(extremes && out->offsets && out->packed && out->scratch && output);
    memset(out->scratch, 0xa5, out->plan.scratch_bytes);
    elk_convolution_set_offsets(&out->plan, out->offsets);
    elk_convolution_pack(&p->layer, &layout, &p->filter, out->packed);
    out->call =
        (elk_convolution_call){&out->plan,       kernels,  out->packed, p->input,         output,
                               p->output_stride, p->table, extremes,    p->filter.weights};
}

static void free_prepared(prepared *p)
{
    free(p->call.extremes);
    free(p->call.output);
    elk_free_aligned(p->scratch);
    elk_free_aligned(p->packed);
    free(p->offsets);
}

/* Backwards, so that a task that writes beyond its own outputs spoils finished ones. */
static void run(const elk_kernels *kernels, void *context)
{
    (void)kernels;
    const prepared *p = context;
    for (size_t task = 0; task < p->plan.measure_count; task++)
        elk_convolution_measure(&p->call, task);
    for (size_t task = p->plan.task_count; task-- > 0;)
        elk_convolution_run(&p->call, task, p->scratch);
}

static int32_t value_at(elk_dtype dtype, const void *values, size_t index)
{
    if (dtype == ELK_FLOAT32) return (int32_t)((const float *)values)[index];
    if (dtype == ELK_INT16) return ((const int16_t *)values)[index];
    return dtype == ELK_INT8 ? ((const int8_t *)values)[index] : ((const uint8_t *)values)[index];
}

static bool quantizes_input(const elk_convolution_layer *layer)
{
    return elk_is_hybrid(layer) || layer->arithmetic == ELK_ROUNDED_BY_IMAGE;
}

/* The steps in one unit, and the zero point, that spread the inputs of a pixel over 0 to 255. */
typedef struct spread {
    float steps, zero;
} spread;

static spread defined_spread(const problem *p, size_t pixel)
{
    const elk_convolution_layer *l = &p->layer;
    if (!quantizes_input(l)) return (spread){0, 0};
    const size_t line = pixel / l->x.output, image = line / l->y.output;
    size_t first = image * l->y.input * l->x.input, pixels = l->y.input * l->x.input;
    if (l->arithmetic == ELK_HYBRID_BY_PIXEL) {
        const size_t y = line % l->y.output - l->y.padding, x = pixel % l->x.output - l->x.padding;
        first += y * l->x.input + x;
        pixels = y < l->y.input && x < l->x.input;
    }
    float low = 0, high = 0;
    for (size_t i = 0; i < pixels * l->input_channels; i++) {
        const float real = ((const float *)p->input)[first * l->input_channels + i];
        low = real < low ? real : low;
        high = real > high ? real : high;
    }
    const float steps = high > low ? 255 / (high - low) : 1;
    return (spread){steps, rintf(-low * steps)};
}

static int64_t centered_input(const problem *p, spread s, size_t index)
{
    if (!quantizes_input(&p->layer))
        return value_at(p->layer.dtype, p->input, index) - p->layer.input_zero_point;
    const float value = rintf(((const float *)p->input)[index] * s.steps);
    return (int64_t)fminf(fmaxf(value, -s.zero), 255 - s.zero);
}

static int64_t defined_sum(const problem *p, spread s, size_t pixel, size_t channel)
{
    const elk_convolution_layer *l = &p->layer;
    const size_t inputs = p->filter.tap_stride, group = channel / (l->output_channels / l->groups);
    const size_t line = pixel / l->x.output, image = line / l->y.output;
    int64_t sum = 0;
    for (size_t tap = 0; tap < l->y.taps * l->x.taps; tap++) {
        const size_t y =
            line % l->y.output * l->y.stride + tap / l->x.taps * l->y.dilation - l->y.padding;
        const size_t x =
            pixel % l->x.output * l->x.stride + tap % l->x.taps * l->x.dilation - l->x.padding;
        if (y >= l->y.input || x >= l->x.input) continue;
        const size_t input =
            ((image * l->y.input + y) * l->x.input + x) * l->input_channels + group * inputs;
        const size_t weight = channel * p->filter.output_stride + tap * inputs;
        for (size_t i = 0; i < inputs; i++)
            sum +=
                centered_input(p, s, input + i) *
                (value_at(p->weight_dtype, p->filter.weights, weight + i) - l->weight_zero_point);
    }
    return sum;
}

/* The multiplier keeps 15 bits, and the product wraps at 64 bits and then at 32. */
static int32_t defined_rescale_64(uint64_t sum, elk_multiplier multiplier)
{
    const uint64_t mantissa = (uint64_t)fmin(floor(multiplier.mantissa / 65536.0 + 0.5), INT16_MAX);
    const int shift = 15 - (multiplier.exponent < 16 ? multiplier.exponent : 16);
    if (shift <= 0) return (int32_t)(sum * mantissa << -shift);
    const int64_t product = (int64_t)(sum * mantissa);
    return (int32_t)((product >> shift) + (product >> (shift - 1) & 1));
}

static void store_defined(const problem *p, spread s, int64_t sum, size_t c, uint8_t *output)
{
    const elk_output_stage *stage = &p->layer.stage;
    if (p->layer.dtype == ELK_FLOAT32) {
        float real = (float)sum;
        if (elk_is_hybrid(&p->layer)) real = real * (1 / s.steps) * p->filter.scales[c];
        real += ((const float *)p->filter.biases)[c];
        ((float *)output)[c] = fminf(fmaxf(real, stage->real_low), stage->real_high);
        return;
    }
    const uint64_t biased =
        (uint64_t)sum + (uint64_t)(p->filter.has_long_biases
                                       ? ((const int64_t *)p->filter.biases)[c]
                                       : ((const int32_t *)p->filter.biases)[c]);
    const int64_t value = p->layer.rule == ELK_RESCALE_64
                              ? defined_rescale_64(biased, p->filter.multipliers[c])
                              : elk_rescale((int32_t)biased, p->filter.multipliers[c]);
    const int32_t result = elk_clamp(value + stage->zero_point, stage->low, stage->high);
    if (p->result_bytes == 4)
        ((int32_t *)output)[c] = (int32_t)biased;
    else if (p->result_bytes == 2)
        ((int16_t *)output)[c] = (int16_t)result;
    else
        output[c] = p->table ? p->table[(uint8_t)result] : (uint8_t)result;
}

static void run_definition(const problem *p, uint8_t *output)
{
    for (size_t pixel = 0; pixel < p->output_bytes / p->output_stride; pixel++) {
        const spread s = defined_spread(p, pixel);
        for (size_t c = 0; c < p->layer.output_channels; c++)
            store_defined(p, s, defined_sum(p, s, pixel, c), c, output + pixel * p->output_stride);
    }
}

static elk_axis random_axis(harness *h, size_t taps, int most_outputs)
{
    elk_axis axis = {
        .output = random_size(h, 1, most_outputs),
        .taps = taps,
        .stride = one_in(h, 2) ? 1 : random_size(h, 2, one_in(h, 4) ? 4 : 2),
        .dilation = one_in(h, 4) ? random_size(h, 2, 3) : 1,
    };
    const size_t span = elk_axis_span(&axis, axis.output);
    axis.padding = random_size(h, 0, (int)elk_min_size(taps, span) - 1);
    axis.input =
        span - axis.padding - random_size(h, 0, (int)elk_min_size(taps, span - axis.padding) - 1);
    return axis;
}

static elk_output_stage random_stage(harness *h, elk_dtype dtype)
{
    const int32_t zero = random_zero_point(h, dtype), lowest = dtype == ELK_INT8 ? INT8_MIN : 0;
    const bool rectified = one_in(h, 2);
    return (elk_output_stage){
        .zero_point = zero,
        .low = rectified      ? zero
               : one_in(h, 2) ? lowest
                              : random_between(&h->random, lowest, zero),
        .high = one_in(h, 2) ? lowest + 255 : random_between(&h->random, zero, lowest + 255),
        .real_low = rectified ? -20 : -FLT_MAX,
        .real_high = one_in(h, 2) ? 60 : FLT_MAX,
    };
}

static elk_convolution_layer random_layer(harness *h)
{
    static const elk_dtype dtypes[] = {ELK_UINT8, ELK_UINT8, ELK_INT8, ELK_INT8, ELK_FLOAT32};
    elk_convolution_layer layer = {
        .dtype = dtypes[random_size(h, 0, 4)], .batches = 1 + one_in(h, 6), .groups = 1};
    const int kind = random_between(&h->random, 0, 4);
    const size_t square = one_in(h, 3) ? 0 : one_in(h, 3) ? 5 : 3;
    const int side = kind < 2 ? 11 : 6;
    layer.y = random_axis(h, square ? square : random_size(h, 1, 5), side);
    layer.x = random_axis(h, square ? square : random_size(h, 1, 5), side);
    if (kind < 2) {
        layer.groups = one_in(h, 2) ? 8 * random_size(h, 1, 18) : random_size(h, 1, 70);
        layer.input_channels = layer.output_channels = layer.groups;
    } else if (kind == 2) {
        layer.y = layer.x = (elk_axis){1, 1, 1, 1, 1, 0};
        layer.batches = random_size(h, 1, one_in(h, 6) ? 200 : 20);
        layer.input_channels = random_size(h, 1, 150);
        layer.output_channels = random_size(h, 1, 150);
    } else {
        layer.groups = one_in(h, 3) ? random_size(h, 2, 3) : 1;
        layer.input_channels = layer.groups * random_size(h, 1, 18);
        layer.output_channels = layer.groups * random_size(h, 1, 80 / (int)layer.groups);
    }
    layer.input_zero_point = random_zero_point(h, layer.dtype);
    layer.weight_zero_point =
        layer.dtype == ELK_INT8 && !one_in(h, 4) ? 0 : random_zero_point(h, layer.dtype);
    layer.stage = random_stage(h, layer.dtype);
    return layer;
}

static void make_hybrid(harness *h, elk_convolution_layer *layer)
{
    const bool is_product = layer->y.taps * layer->x.taps * layer->y.stride * layer->x.stride == 1;
    layer->dtype = ELK_FLOAT32;
    layer->input_zero_point = layer->weight_zero_point = 0;
    layer->arithmetic = is_product && !one_in(h, 6) ? ELK_HYBRID_BY_PIXEL : ELK_HYBRID_BY_IMAGE;
}

static void make_wide(harness *h, elk_convolution_layer *layer)
{
    const bool has_bytes = layer->dtype != ELK_FLOAT32 && one_in(h, 4);
    layer->arithmetic = ELK_WIDE;
    layer->rule = has_bytes && one_in(h, 2) ? ELK_KEEP_SUMS
                  : one_in(h, 3)            ? ELK_RESCALE_32
                                            : ELK_RESCALE_64;
    layer->weight_dtype = has_bytes ? layer->dtype : one_in(h, 4) ? ELK_INT16 : ELK_INT8;
    if (!has_bytes) {
        const int most = layer->weight_dtype == ELK_INT16 ? INT16_MAX : INT8_MAX;
        layer->dtype = ELK_INT16;
        layer->input_zero_point = 0;
        layer->weight_zero_point = one_in(h, 4) ? random_between(&h->random, -most - 1, most) : 0;
    }
    const int32_t zero = one_in(h, 4) ? random_between(&h->random, -999, 999) : 0;
    layer->stage = (elk_output_stage){zero, one_in(h, 2) ? zero : INT16_MIN,
                                      .high = one_in(h, 2) ? 9999 : INT16_MAX};
}

/* The sign of a float's zero depends on the order of its sum. */
static void normalize_zeros(const problem *p, uint8_t *output)
{
    if (p->layer.dtype != ELK_FLOAT32) return;
    for (size_t i = 0; i < p->output_bytes / sizeof(float); i++) ((float *)output)[i] += 0.0f;
}

/* Runs and frees the problem. */
static void check_problem(harness *h, problem p, const char *kind, int number)
{
    const elk_convolution_layer l = p.layer;
    prepared tested, wanted;
    prepare(&p, &h->tested, random_between(&h->random, 1, 4), &tested);
    prepare(&p, &h->reference, 1, &wanted);
    run(NULL, &tested);
    if (h->tested.level == ELK_LEVEL_C)
        run_definition(&p, wanted.call.output);
    else
        run(NULL, &wanted);
    normalize_zeros(&p, tested.call.output);
    normalize_zeros(&p, wanted.call.output);
    harness_compare(h, tested.call.output, wanted.call.output, p.output_bytes,
                    "%s %d: type %d, %zux%zux%zu to %zux%zux%zu, %zux%zu taps, %zu groups", kind,
                    number, l.dtype, l.y.input, l.x.input, l.input_channels, l.y.output, l.x.output,
                    l.output_channels, l.y.taps, l.x.taps, l.groups);
    free_prepared(&wanted);
    free_prepared(&tested);
    free_problem(&p);
}

static void check_layer(harness *h, const elk_convolution_layer *layer, int number)
{
    const size_t gap = layer->groups != layer->output_channels && one_in(h, 3) ? 5 : 0;
    problem p = make_problem(h, layer, gap, one_in(h, 5));
    if (p.result_bytes == 1 && one_in(h, 4)) p.table = harness_random_bytes(h, 256);
    if (one_in(h, 2)) p.width_hint = random_size(h, 0, 20);
    check_problem(h, p, "layer", number);
}

/* Each image spans 255, so a step is 1 and the sums are exact. Both ends round outwards, so the
 * top one must be clamped. */
static void check_rounded_layer(harness *h, elk_convolution_layer layer, int number)
{
    const size_t image = layer.y.input * layer.x.input * layer.input_channels;
    if (layer.dtype != ELK_FLOAT32 || image < 2) return;
    layer.arithmetic = ELK_ROUNDED_BY_IMAGE;
    const problem p = make_problem(h, &layer, 0, false);
    float *input = (float *)p.input;
    for (size_t i = 0; i < layer.batches * image; i++)
        input[i] = i % image == 0   ? -101.5f
                   : i % image == 1 ? 153.5f
                                    : (float)random_between(&h->random, -400, 600) / 4;
    check_problem(h, p, "rounded layer", number);
}

static void check_layers(harness *h, int number)
{
    elk_convolution_layer layer = random_layer(h);
    check_layer(h, &layer, number);
    check_rounded_layer(h, layer, number);
    if (number % 2) {
        make_wide(h, &layer);
    } else {
        make_hybrid(h, &layer);
        const bool is_product = layer.arithmetic == ELK_HYBRID_BY_PIXEL && layer.groups == 1;
        layer.borrows_weights = is_product && one_in(h, 2);
        if (is_product && !layer.borrows_weights && one_in(h, 3)) {
            layer.y.padding = layer.x.padding = 1;
            layer.y.output += 2;
            layer.x.output += 3;
        }
    }
    check_layer(h, &layer, number);
}

/* Values as far from zero as they can be, in rows long enough for their sums to pass 32 bits. */
static void check_deep_sums(harness *h, int number)
{
    const bool has_words = number % 2, is_depthwise = number % 4 == 2;
    const size_t taps = is_depthwise ? random_size(h, ELK_MOST_WIDE_TAPS, ELK_MOST_WIDE_TAPS + 1)
                                     : random_size(h, 1, 3);
    const size_t inputs = is_depthwise ? 1 : random_size(h, 600, 900),
                 groups = is_depthwise ? 3 : 1;
    const elk_convolution_layer layer = {ELK_INT16,
                                         random_size(h, 1, 8),
                                         {taps, 1, taps, 1, 1, 0},
                                         {1, 1, 1, 1, 1, 0},
                                         groups * inputs,
                                         3,
                                         groups,
                                         .weight_zero_point =
                                             has_words && one_in(h, 2) ? INT16_MAX : 0,
                                         .stage = {0, INT16_MIN, .high = INT16_MAX},
                                         .arithmetic = ELK_WIDE,
                                         .weight_dtype = has_words ? ELK_INT16 : ELK_INT8,
                                         .rule = ELK_RESCALE_64};
    problem p = make_problem(h, &layer, 0, false);
    for (size_t i = 0; i < layer.batches * taps * layer.input_channels; i++)
        ((int16_t *)p.input)[i] = INT16_MIN;
    for (size_t c = 0; c < layer.output_channels; c++) {
        ((elk_multiplier *)p.filter.multipliers)[c].exponent = has_words ? -28 : -19;
        for (size_t i = c * taps * inputs; i < (c + 1) * taps * inputs; i++) {
            if (has_words)
                ((int16_t *)p.filter.weights)[i] = c ? INT16_MIN : INT16_MAX;
            else
                ((int8_t *)p.filter.weights)[i] = c ? INT8_MIN : INT8_MAX;
        }
    }
    check_problem(h, p, "deep sums", number);
}

/* Stands in for a thread that writes the bytes after the input while a layer runs. */
static struct {
    void (*sum_rows)(const elk_product *product, int32_t factor, int32_t *out_terms);
    uint8_t *slack;
} neighbour;

static void sum_rows_and_change_slack(const elk_product *product, int32_t factor,
                                      int32_t *out_terms)
{
    neighbour.sum_rows(product, factor, out_terms);
    for (size_t i = 0; i < INPUT_SLACK; i++) neighbour.slack[i] += 101;
}

/* A row that ends within a step is read twice beyond its end: for its sum, and for its products. */
static void check_changing_slack(harness *h, elk_dtype dtype, int number)
{
    enum { ROWS = 3, DEPTH = 5, COLUMNS = 8 };
    const elk_axis point = {1, 1, 1, 1, 1, 0};
    const int32_t lowest = dtype == ELK_INT8 ? INT8_MIN : 0;
    const elk_convolution_layer layer = {
        dtype,       ROWS,
        point,       point,
        DEPTH,       COLUMNS,
        1,           lowest + 128,
        lowest + 90, .stage = {lowest + 128, lowest, lowest + 255, 0, 0}};
    const problem p = make_problem(h, &layer, 0, false);
    neighbour.slack = p.input + (size_t)ROWS * DEPTH;
    neighbour.sum_rows = h->tested.matrix.sum_rows;
    h->tested.matrix.sum_rows = sum_rows_and_change_slack;
    check_problem(h, p, "changing slack", number);
    h->tested.matrix.sum_rows = neighbour.sum_rows;
}

/* Random sums almost never land on the edge between two results. Here each channel has a sum that
 * is as near to one as any mantissa can bring it, and the sums on either side. */
static void check_rounding(harness *h, int number)
{
    enum { CHANNELS = 256, SUMS = 3 };
    const elk_axis point = {1, 1, 1, 1, 1, 0};
    const int32_t zero = one_in(h, 2) ? INT8_MAX : INT8_MIN + one_in(h, 2);
    const elk_convolution_layer layer = {
        ELK_INT8, SUMS, point, point, 1, CHANNELS, 1, .stage = {zero, INT8_MIN, INT8_MAX, 0, 0}};
    problem p = make_problem(h, &layer, 0, false);
    memset((void *)p.filter.weights, 1, CHANNELS);
    for (int i = 0; i < SUMS; i++) p.input[i] = (uint8_t)(i - 1);
    const int shift = number % 20, sign = zero < 0 ? 1 : -1;
    for (size_t i = 0; i < CHANNELS; i++) {
        const double edge =
            sign * (random_between(&h->random, 1, 255) - 0.5 - (shift ? ldexp(0.5, -shift) : 0));
        const double sum =
            round(ldexp(edge, shift + 31) / random_between(&h->random, 1 << 30, INT32_MAX));
        const double mantissa = sum == 0 ? 0 : floor(ldexp(edge, shift + 31) / sum) + one_in(h, 2);
        ((int32_t *)p.filter.biases)[i] = (int32_t)sum;
        ((elk_multiplier *)p.filter.multipliers)[i] =
            (elk_multiplier){elk_clamp((int64_t)mantissa, 1 << 30, INT32_MAX), -shift};
    }
    check_problem(h, p, "rounding", number);
}

static elk_axis same_size_axis(size_t size, size_t taps)
{
    return (elk_axis){size, size, taps, 1, 1, taps / 2};
}

static void random_chain(harness *h, elk_convolution_layer layers[ELK_CHAIN_LINKS])
{
    const elk_dtype dtype = random_layer(h).dtype;
    const size_t taps = one_in(h, 4) ? random_size(h, 1, 5) : 3, first_taps = one_in(h, 3) ? 3 : 1;
    const elk_axis y = random_axis(h, taps, 40), x = random_axis(h, taps, 14);
    const size_t channels = random_size(h, 2, one_in(h, 4) ? 200 : 40);
    layers[ELK_CHAIN_BEFORE] = (elk_convolution_layer){dtype,
                                                       1,
                                                       same_size_axis(y.input, first_taps),
                                                       same_size_axis(x.input, first_taps),
                                                       random_size(h, 1, 6),
                                                       channels,
                                                       .groups = 1};
    layers[ELK_CHAIN_DEPTHWISE] =
        (elk_convolution_layer){dtype, 1, y, x, channels, channels, .groups = channels};
    layers[ELK_CHAIN_AFTER] = (elk_convolution_layer){dtype,
                                                      1,
                                                      same_size_axis(y.output, 1),
                                                      same_size_axis(x.output, 1),
                                                      channels,
                                                      random_size(h, 1, 20),
                                                      .groups = 1};
    for (int i = 0; i < ELK_CHAIN_LINKS; i++) {
        layers[i].input_zero_point = random_zero_point(h, dtype);
        layers[i].weight_zero_point = dtype == ELK_UINT8 ? random_between(&h->random, 110, 140) : 0;
        layers[i].stage = random_stage(h, dtype);
        if (dtype == ELK_FLOAT32 && i != ELK_CHAIN_DEPTHWISE && one_in(h, 2))
            make_hybrid(h, &layers[i]);
    }
    if (!one_in(h, 5)) return;
    for (int i = 0; i < ELK_CHAIN_LINKS; i++) {
        layers[i].dtype = ELK_FLOAT32;
        make_wide(h, &layers[i]);
    }
}

/* Returns whether the layers made a chain. Its results are those of the layers one by one. */
static bool check_chain(harness *h, int number)
{
    elk_convolution_layer layers[ELK_CHAIN_LINKS];
    random_chain(h, layers);
    problem problems[ELK_CHAIN_LINKS];
    prepared links[ELK_CHAIN_LINKS];
    elk_packed_layer packed[ELK_CHAIN_LINKS];
    const elk_packed_layer *offered[ELK_CHAIN_LINKS];
    for (int i = 0; i < ELK_CHAIN_LINKS; i++) {
        problems[i] = make_problem(h, &layers[i], 0, false);
        if (i > 0)
            memcpy(problems[i].input, links[i - 1].call.output, problems[i - 1].output_bytes);
        prepare(&problems[i], &h->tested, 1, &links[i]);
        run(NULL, &links[i]);
        packed[i] = (elk_packed_layer){links[i].plan, links[i].packed};
        offered[i] = i != ELK_CHAIN_DEPTHWISE && one_in(h, 4) ? NULL : &packed[i];
    }
    elk_chain chain;
    const bool is_chained = elk_chain_plan(offered, random_between(&h->random, 1, 3), &chain);
    if (is_chained) {
        const int first =
            chain.links[ELK_CHAIN_BEFORE].packed ? ELK_CHAIN_BEFORE : ELK_CHAIN_DEPTHWISE;
        const int last =
            chain.links[ELK_CHAIN_AFTER].packed ? ELK_CHAIN_AFTER : ELK_CHAIN_DEPTHWISE;
        uint32_t *offsets = harness_random_bytes(h, chain.offset_count * sizeof *offsets);
        uint8_t *scratch = elk_allocate_aligned(chain.scratch_bytes);
        CHECK(scratch);
        elk_convolution_call call = links[last].call;
        call.input = problems[first].input;
        call.output = harness_random_bytes(h, problems[last].output_bytes);
        elk_chain_set_offsets(&chain, offsets);
        for (size_t task = chain.task_count; task-- > 0;)
            elk_chain_run(&chain, &call, task, scratch);
        harness_compare(h, call.output, links[last].call.output, problems[last].output_bytes,
                        "chain %d", number);
        free(call.output);
        elk_free_aligned(scratch);
        free(offsets);
    }
    for (int i = 0; i < ELK_CHAIN_LINKS; i++) {
        free_prepared(&links[i]);
        free_problem(&problems[i]);
    }
    return is_chained;
}

typedef struct timed_layer {
    size_t side, taps, stride, inputs, outputs; /* no outputs: depthwise */
} timed_layer;

static void time_layer(harness *h, const timed_layer *t, elk_dtype dtype, bool is_hybrid,
                       const char *type_name)
{
    const elk_axis axis = {t->side * t->stride, t->side, t->taps,
                           t->stride,           1,       (t->taps - t->stride) / 2};
    const int32_t lowest = dtype == ELK_INT8 ? INT8_MIN : 0;
    elk_convolution_layer layer = {
        .dtype = dtype,
        .batches = 1,
        .y = axis,
        .x = axis,
        .input_channels = t->inputs,
        .output_channels = t->outputs ? t->outputs : t->inputs,
        .groups = t->outputs ? 1 : t->inputs,
        .weight_zero_point = dtype == ELK_UINT8 ? 120 : 0,
        .stage = {lowest, lowest, lowest + 255, 0, 6},
    };
    if (is_hybrid) layer.arithmetic = t->taps == 1 ? ELK_HYBRID_BY_PIXEL : ELK_HYBRID_BY_IMAGE;
    if (dtype == ELK_INT16) {
        layer.arithmetic = ELK_WIDE;
        layer.weight_dtype = ELK_INT8;
        layer.rule = ELK_RESCALE_64;
    }
    problem p = make_problem(h, &layer, 0, false);
    prepared timed;
    prepare(&p, &h->tested, 1, &timed);
    char name[80];
    snprintf(name, sizeof name, "%s %s %zux%zu/%zu, %zu to %zux%zux%zu", type_name,
             t->outputs ? "dense" : "depthwise", t->taps, t->taps, t->stride, t->inputs, t->side,
             t->side, layer.output_channels);
    const size_t multiply_adds = t->side * t->side * layer.output_channels * p.filter.output_stride;
    harness_time(h, name, (double)multiply_adds, run, &timed);
    free_prepared(&timed);
    free_problem(&p);
}

void check_matrix(harness *h)
{
    for (int i = 0; i < CASES; i++) check_layers(h, i);
    for (int i = 0; i < 16; i++) check_deep_sums(h, i);
    for (int i = 0; i < CASES; i++) check_rounding(h, i);
    for (int i = 0; i < 8; i++) check_changing_slack(h, i % 2 ? ELK_INT8 : ELK_UINT8, i);
    int chained = 0;
    for (int i = 0; i < CHAINS; i++) chained += check_chain(h, i);
    CHECK(chained > CHAINS / 2);
    if (!h->timing) return;
    static const timed_layer layers[] = {
        {112, 3, 2, 3, 32},  {112, 1, 1, 32, 16}, {112, 1, 1, 16, 96},   {56, 1, 1, 144, 24},
        {14, 1, 1, 64, 384}, {7, 1, 1, 960, 160}, {1, 1, 1, 1280, 1000}, {80, 3, 1, 16, 16},
        {40, 3, 1, 64, 64},  {112, 3, 1, 32, 0},  {56, 3, 2, 96, 0},     {56, 3, 1, 144, 0},
        {14, 3, 1, 384, 0},  {7, 3, 1, 960, 0},   {28, 5, 1, 240, 0},    {14, 5, 2, 240, 0},
    };
    for (size_t i = 0; i < ELK_COUNT_OF(layers); i++) {
        time_layer(h, &layers[i], ELK_UINT8, false, "uint8");
        time_layer(h, &layers[i], ELK_INT8, false, "int8");
        time_layer(h, &layers[i], ELK_FLOAT32, false, "float32");
        time_layer(h, &layers[i], ELK_INT16, false, "int16");
        if (layers[i].outputs) time_layer(h, &layers[i], ELK_FLOAT32, true, "hybrid");
    }
}
