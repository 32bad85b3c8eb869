/* Checks of the element-wise kernels.
 *
 * Each check makes one call of a kernel, of a given size, which can then be run at any level. */
#include "harness.h"

enum { CASES = 120, SLACK = 64, TIMED_SIZE = 4096 };

/* The arguments of one call. Inputs and scratch have slack; the output has none. */
typedef struct call {
    void (*run)(const elk_elementwise_kernels *kernels, const struct call *c);
    void *a, *b, *scratch, *output;
    size_t count, length, output_bytes, elements;
    bool is_approximate;
    float absolute_error; /* that is then allowed, besides a relative one */
    uint8_t flip;
    int variant;
    union {
        elk_byte_coding coding;
        elk_float_map map;
        elk_float_combination floats;
        elk_quantized_combination bytes;
        elk_rescaling rescaling;
        elk_sigmoid_curve sigmoid;
        elk_word_softmax curves;
        elk_area area;
        elk_unpooling_tap tap;
        elk_byte_softmax softmax;
        struct {
            elk_interpolation shape;
            elk_sample row;
        };
    };
} call;

static int pick(harness *h, int low, int high)
{
    return (int)random_between(&h->random, low, high);
}

/* The size that is timed, or else a random one up to `most`. */
static size_t pick_size(harness *h, const call *c, size_t timed, int most)
{
    return c->count == TIMED_SIZE ? timed : (size_t)pick(h, 1, most);
}

static float pick_scale(harness *h, int lowest_exponent, int highest_exponent)
{
    const float fraction = pick(h, 0, 3) ? 1 + (float)pick(h, 0, 9999) / 10000 : 1;
    return ldexpf(fraction, pick(h, lowest_exponent, highest_exponent));
}

/* Sometimes from a narrow range, so that there are ties. */
static uint8_t *some_bytes(harness *h, size_t count)
{
    uint8_t *bytes = harness_random_bytes(h, count + SLACK);
    const uint8_t mask = pick(h, 0, 2) ? UINT8_MAX : (uint8_t)pick(h, 0, UINT8_MAX);
    for (size_t i = 0; i < count; i++) bytes[i] &= mask;
    return bytes;
}

static float *some_floats(harness *h, size_t count, float limit)
{
    return harness_random_floats(h, count + SLACK / sizeof(float), -limit, limit);
}

/* The same, with a few values that comparisons and conversions get wrong. */
static float *awkward_floats(harness *h, const call *c, float limit)
{
    static const float awkward[] = {NAN, INFINITY, -INFINITY, -0.0f, FLT_MAX, 1e-40f, 0.49999997f};
    float *values = some_floats(h, c->count, limit);
    for (size_t i = 0; c->count != TIMED_SIZE && i < ELK_COUNT_OF(awkward); i++)
        values[pick(h, 0, (int)c->count - 1)] = awkward[i];
    return values;
}

static void run_lookup(const elk_elementwise_kernels *kernels, const call *c)
{
    kernels->lookup(c->a, c->output, c->count, c->b);
}

static void make_lookup(harness *h, call *c)
{
    c->run = run_lookup;
    c->a = harness_random_bytes(h, c->count);
    c->b = harness_random_bytes(h, 256);
    c->output_bytes = c->count;
}

static void run_coding(const elk_elementwise_kernels *kernels, const call *c)
{
    if (c->variant)
        kernels->dequantize(&c->coding, c->a, c->output, c->count);
    else
        kernels->quantize(&c->coding, c->a, c->output, c->count);
}

static void make_coding(harness *h, call *c)
{
    c->run = run_coding;
    c->coding = (elk_byte_coding){pick_scale(h, -8, 2), pick(h, 0, UINT8_MAX), c->flip};
    c->output_bytes = c->count * (c->variant ? sizeof(float) : 1);
    if (c->variant) {
        c->a = some_bytes(h, c->count);
        return;
    }
    float *values = c->a = awkward_floats(h, c, 300 * c->coding.scale);
    for (size_t i = 0; i < c->count; i += 3)
        values[i] = ((float)pick(h, -200, 200) + 0.5f) * c->coding.scale;
}

static void run_map(const elk_elementwise_kernels *kernels, const call *c)
{
    kernels->map_floats(&c->map, c->a, c->output, c->count);
}

static void make_map(harness *h, call *c)
{
    c->run = run_map;
    c->map = (elk_float_map){(elk_float_function)c->variant, -1, 6, 0.3f};
    c->a = awkward_floats(h, c, c->count == TIMED_SIZE ? 8 : pick_scale(h, -4, 7));
    c->output_bytes = c->count * sizeof(float);
    c->is_approximate = true;
    c->absolute_error = c->variant >= ELK_FLOAT_ELU ? 1e-6f : FLT_MIN;
}

static void run_floats(const elk_elementwise_kernels *kernels, const call *c)
{
    kernels->combine_floats(&c->floats, c->a, c->b, c->output, c->count);
}

static void make_floats(harness *h, call *c)
{
    c->run = run_floats;
    c->floats = (elk_float_combination){(elk_operation)c->variant, c->flip ? -INFINITY : 0,
                                        c->flip ? INFINITY : 6};
    c->a = awkward_floats(h, c, 8);
    c->b = some_floats(h, c->count, 8);
    c->output_bytes = c->count * sizeof(float);
}

static void run_bytes(const elk_elementwise_kernels *kernels, const call *c)
{
    kernels->combine_bytes(&c->bytes, c->flip, c->a, c->b, c->output, c->count);
}

static void make_bytes(harness *h, call *c)
{
    const elk_operation operation = (elk_operation)c->variant;
    const bool is_sum = operation == ELK_ADD || operation == ELK_SUBTRACT;
    const int usual = is_sum ? -19 : operation == ELK_SQUARED_DIFFERENCE ? -20 : -7;
    const int spread = c->count != TIMED_SIZE && pick(h, 0, 3) == 0 ? 40 : 1;
    const int larger = pick(h, 0, 1), low = -c->flip;
    c->run = run_bytes;
    c->bytes = (elk_quantized_combination){
        .operation = operation,
        .zero_points = {pick(h, low, low + UINT8_MAX), pick(h, low, low + UINT8_MAX)},
        .headroom = is_sum ? 20 : 7,
        .output_factor = elk_multiplier_from_real(pick_scale(h, usual - spread, usual + spread)),
        .positive_factor = elk_multiplier_from_real(pick_scale(h, -spread, spread)),
        .output_zero_point = pick(h, low, low + UINT8_MAX),
        .low = low + pick(h, 0, 20),
        .high = low + UINT8_MAX - pick(h, 0, 20)};
    c->bytes.factors[larger] = elk_multiplier_from_real(0.5);
    c->bytes.factors[!larger] = elk_multiplier_from_real(pick_scale(h, -2 - spread, -2));
    c->bytes.estimate = elk_estimate_sum(&c->bytes);
    c->a = some_bytes(h, c->count);
    c->b = some_bytes(h, c->count);
    c->output_bytes = c->count;
}

/* With both ends of the type among them. */
static int16_t *some_words(harness *h, size_t count)
{
    int16_t *words = (int16_t *)(void *)some_bytes(h, count * sizeof *words);
    words[pick(h, 0, (int)count - 1)] = INT16_MIN;
    words[pick(h, 0, (int)count - 1)] = INT16_MAX;
    return words;
}

enum { QUANTIZE_WORDS, NARROW_TO_HALVES, DEQUANTIZE_WORDS, WIDEN_HALVES };

static void run_word_coding(const elk_elementwise_kernels *kernels, const call *c)
{
    const float scale = c->coding.scale;
    const int32_t zero = c->coding.zero_point;
    switch (c->variant) {
    case QUANTIZE_WORDS: kernels->quantize_words(scale, zero, c->a, c->output, c->count); break;
    case DEQUANTIZE_WORDS: kernels->dequantize_words(scale, zero, c->a, c->output, c->count); break;
    case NARROW_TO_HALVES: kernels->narrow_to_halves(c->a, c->output, c->count); break;
    default: kernels->widen_halves(c->a, c->output, c->count);
    }
}

static void make_word_coding(harness *h, call *c)
{
    c->run = run_word_coding;
    c->coding = (elk_byte_coding){pick_scale(h, -26, 2), pick(h, INT16_MIN, INT16_MAX), 0};
    const bool widens = c->variant >= DEQUANTIZE_WORDS;
    c->output_bytes = c->count * (widens ? sizeof(float) : sizeof(int16_t));
    if (widens) {
        uint16_t *words = c->a = some_words(h, c->count);
        words[0] = ELK_HALF_INFINITY;
        return;
    }
    float *values = c->a = awkward_floats(h, c, 70000 * c->coding.scale);
    memcpy(values + c->count / 2, &(int32_t){INT32_MAX}, sizeof *values); /* the largest NaN */
    for (size_t i = 0; i < c->count; i += 3)
        values[i] = ((float)pick(h, -2000, 2000) + 0.5f) * c->coding.scale;
}

static void run_words(const elk_elementwise_kernels *kernels, const call *c)
{
    kernels->combine_words(&c->bytes, c->a, c->b, c->output, c->count);
}

static void make_words(harness *h, call *c)
{
    const int spread = pick(h, 0, 3) ? 1 : 40;
    c->run = run_words;
    c->bytes = (elk_quantized_combination){
        .operation = (elk_operation)c->variant,
        .headroom = 15,
        .factors = {elk_multiplier_from_real(0.5), elk_multiplier_from_real(0.5)},
        .output_factor = elk_multiplier_from_real(pick_scale(h, -15 - spread, -15 + spread)),
        .positive_factor = elk_multiplier_from_real(pick_scale(h, -spread, spread)),
        .low = INT16_MIN + pick(h, 0, 20),
        .high = INT16_MAX - pick(h, 0, 20)};
    c->bytes.factors[pick(h, 0, 1)] = elk_multiplier_from_real(pick_scale(h, -2 - spread, -2));
    c->a = some_words(h, c->count);
    c->b = some_words(h, c->count);
    c->output_bytes = c->count * sizeof(int16_t);
}

enum { RESCALE, FOLLOW_CURVE, FOLLOW_SIGMOID, WORD_SOFTMAX };

static void run_word_function(const elk_elementwise_kernels *kernels, const call *c)
{
    switch (c->variant) {
    case RESCALE: kernels->rescale_words(&c->rescaling, c->a, c->output, c->count); break;
    case FOLLOW_SIGMOID: kernels->follow_sigmoid(&c->sigmoid, c->a, c->output, c->count); break;
    case FOLLOW_CURVE:
        kernels->follow_curve(&c->curves.exponential, c->a, c->output, c->count);
        break;
    default: kernels->softmax_words(&c->curves, c->a, c->output, c->count, c->scratch);
    }
}

static void pick_segments(harness *h, int32_t *segments, size_t count, int low, int high)
{
    for (size_t i = 0; i < count; i++)
        segments[i] = elk_curve_segment(pick(h, low, high), pick(h, low, high));
}

static void make_word_function(harness *h, call *c)
{
    const int spread = pick(h, 0, 3) ? 2 : 40;
    const elk_multiplier factor = elk_multiplier_from_real(pick_scale(h, -spread, spread));
    c->run = run_word_function;
    if (c->variant == RESCALE) {
        c->rescaling = (elk_rescaling){
            .input_zero_point = pick(h, INT16_MIN, INT16_MAX),
            .output_zero_point = pick(h, INT16_MIN, INT16_MAX),
            .low = pick(h, INT16_MIN, 0),
            .high = pick(h, 0, INT16_MAX),
            .factor = factor,
            .negative_factor = c->flip ? factor : elk_multiplier_from_real(pick_scale(h, -4, 0)),
            .is_absolute = pick(h, 0, 3) == 0};
    } else if (c->variant == FOLLOW_SIGMOID) {
        c->sigmoid = (elk_sigmoid_curve){.function = (elk_squash)pick(h, 0, 1),
                                         .multiplier = pick(h, 0, INT16_MAX),
                                         .shift = pick(h, 0, 1) ? 13 : pick(h, 0, 31),
                                         .reach = c->flip ? -INT16_MIN : pick(h, 1, INT16_MAX)};
        pick_segments(h, c->sigmoid.segments, ELK_SIGMOID_SEGMENTS, 1 << 15, UINT16_MAX);
    } else {
        const int low = c->variant == WORD_SOFTMAX ? 0 : INT16_MIN;
        pick_segments(h, c->curves.exponential.segments, ELK_CURVE_SEGMENTS, low, INT16_MAX);
        pick_segments(h, c->curves.reciprocal.segments, ELK_CURVE_SEGMENTS, low, INT16_MAX);
        c->curves.factor = factor;
        c->scratch = harness_random_bytes(h, elk_softmax_scratch_bytes(c->count) + SLACK);
    }
    c->a = some_words(h, c->count);
    c->output_bytes = c->count * sizeof(int16_t);
}

static void run_squash(const elk_elementwise_kernels *kernels, const call *c)
{
    kernels->squash_words((elk_squash)c->variant, (int)c->length, c->a, c->output, c->count);
}

static void make_squash(harness *h, call *c)
{
    c->run = run_squash;
    c->length = (size_t)pick(h, 0, 6);
    c->output_bytes = c->count * sizeof(int16_t);
    int16_t *words = c->a = harness_random_bytes(h, c->output_bytes + SLACK);
    words[0] = INT16_MIN;
    words[c->count / 2] = (int16_t)pick(h, -1, 1);
}

enum {
    SUM_BYTES = ELK_REDUCE_MIN + 1,
    AVERAGE_BYTES,
    LARGEST_BYTES,
    SUM_WORDS,
    AVERAGE_WORDS,
    LARGEST_WORDS
};

static void run_area(const elk_elementwise_kernels *kernels, const call *c)
{
    switch (c->variant) {
    case SUM_BYTES: kernels->sum_bytes(&c->area, c->flip, c->a, c->output); break;
    case AVERAGE_BYTES: kernels->average_bytes(&c->area, c->flip, c->a, c->output); break;
    case LARGEST_BYTES: kernels->largest_bytes(&c->area, c->flip, c->a, c->output); break;
    case SUM_WORDS: kernels->sum_words(&c->area, c->a, c->output); break;
    case AVERAGE_WORDS: kernels->average_words(&c->area, c->a, c->output); break;
    case LARGEST_WORDS: kernels->largest_words(&c->area, c->flip ? -1 : 0, c->a, c->output); break;
    default: kernels->reduce_floats(&c->area, (elk_float_reduction)c->variant, c->a, c->output);
    }
}

static void make_area(harness *h, call *c)
{
    elk_area *area = &c->area;
    c->run = run_area;
    area->rows = pick_size(h, c, 7, 4);
    area->columns = pick_size(h, c, 7, 4);
    area->channels = pick_size(h, c, 128, 150);
    area->column_stride = area->channels + pick_size(h, c, 1, 3) - 1;
    area->row_stride = area->column_stride * (area->columns + pick_size(h, c, 1, 2) - 1);
    c->elements = area->rows * area->columns * area->channels;
    const size_t span = (area->rows - 1) * area->row_stride +
                        (area->columns - 1) * area->column_stride + area->channels;
    const size_t width = c->variant >= SUM_WORDS ? sizeof(int16_t) : 1;
    const bool is_wide = c->variant <= SUM_BYTES || c->variant == SUM_WORDS;
    c->a = c->variant < SUM_BYTES ? (void *)some_floats(h, span, 8) : some_bytes(h, span * width);
    c->output_bytes = area->channels * (is_wide ? sizeof(int32_t) : width);
}

static void run_find_floats(const elk_elementwise_kernels *kernels, const call *c)
{
    kernels->find_largest_floats(&c->area, c->a, c->output,
                                 (int32_t *)c->output + c->area.channels);
}

static void make_find_floats(harness *h, call *c)
{
    make_area(h, c);
    c->run = run_find_floats;
    c->output_bytes *= 2;
    float *values = c->a;
    for (size_t i = 0; i < c->elements; i++) values[i] = pick(h, 0, 40) ? roundf(values[i]) : NAN;
}

static void run_unpool(const elk_elementwise_kernels *kernels, const call *c)
{
    kernels->unpool(&c->tap, c->a, c->b, c->output);
}

static void make_unpool(harness *h, call *c)
{
    elk_unpooling_tap *tap = &c->tap;
    c->run = run_unpool;
    *tap = (elk_unpooling_tap){.code = pick(h, 0, 2), .low = pick(h, 3, 4), .high = pick(h, 5, 6)};
    tap->pixels = pick_size(h, c, 64, 5);
    tap->channels = pick_size(h, c, 64, 70);
    tap->output_stride = tap->channels * pick_size(h, c, 2, 3);
    c->elements = tap->pixels * tap->channels;
    c->a = some_floats(h, c->elements, 8);
    int32_t *indices = c->b = some_floats(h, c->elements, 8);
    for (size_t i = 0; i < c->elements; i++) indices[i] = pick(h, -1, 7);
    c->output_bytes = ((tap->pixels - 1) * tap->output_stride + tap->channels) * sizeof(float);
}

static void run_find(const elk_elementwise_kernels *kernels, const call *c)
{
    if (c->variant)
        kernels->find_in_columns(c->a, c->count, c->length, c->count + 1, c->flip, c->output);
    else
        kernels->find_in_rows(c->a, c->count, c->length, c->flip, c->output);
}

static void make_find(harness *h, call *c)
{
    c->run = run_find;
    c->length = pick_size(h, c, 21, pick(h, 0, 1) ? 40 : 700);
    c->count = pick_size(h, c, 256, 40);
    c->flip ^= pick(h, 0, 1) ? UINT8_MAX : 0;
    c->elements = c->count * c->length;
    c->a = some_bytes(h, c->elements + (c->variant ? c->length - 1 : 0));
    c->output_bytes = c->count * sizeof(int32_t);
}

enum { OF_UINT8, OF_INT8, OF_INT16, OF_FLOATS };

static void run_interpolate(const elk_elementwise_kernels *kernels, const call *c)
{
    const elk_interpolate by_type[] = {kernels->interpolate_uint8, kernels->interpolate_int8,
                                       kernels->interpolate_int16, kernels->interpolate_floats};
    by_type[c->variant](&c->shape, c->a, &c->row, c->scratch, c->output);
}

static elk_sample pick_sample(harness *h, const call *c, size_t size)
{
    const int one = 1 << ELK_SAMPLE_BITS, steps = pick(h, 1, 12), step = pick(h, 0, steps);
    elk_sample sample = {.indices = {pick(h, 0, (int)size - 1), pick(h, 0, (int)size - 1)}};
    if (c->variant == OF_INT8 || c->variant == OF_INT16) {
        sample.fixed_weights[1] = one * step / steps;
        sample.fixed_weights[0] = one - sample.fixed_weights[1];
    } else {
        sample.weights[1] = (float)step / (float)steps;
        sample.weights[0] = 1 - sample.weights[1];
    }
    return sample;
}

static void make_interpolate(harness *h, call *c)
{
    elk_interpolation *shape = &c->shape;
    const size_t width = c->variant == OF_FLOATS  ? sizeof(float)
                         : c->variant == OF_INT16 ? sizeof(int16_t)
                                                  : 1;
    c->run = run_interpolate;
    shape->input_width = pick_size(h, c, 33, 6);
    shape->width = pick_size(h, c, 513, 12);
    shape->channels = pick_size(h, c, 21, 40);
    shape->output_stride = (shape->channels + pick_size(h, c, 1, 3) - 1) * width;
    elk_sample *columns = c->b = harness_random_bytes(h, shape->width * sizeof *columns);
    const size_t run = pick_size(h, c, 16, 3);
    for (size_t x = 0; x < shape->width; x++) {
        columns[x] = pick_sample(h, c, shape->input_width);
        if (x % run) memcpy(columns[x].indices, columns[x - 1].indices, sizeof columns->indices);
    }
    shape->columns = columns;
    c->row = pick_sample(h, c, 2);
    const size_t count = 2 * shape->input_width * shape->channels;
    c->a =
        c->variant == OF_FLOATS ? (void *)some_floats(h, count, 8) : some_bytes(h, count * width);
    c->scratch = some_floats(h, count, 1);
    c->elements = shape->width * shape->channels;
    c->output_bytes = (shape->width - 1) * shape->output_stride + shape->channels * width;
}

static void run_softmax(const elk_elementwise_kernels *kernels, const call *c)
{
    if (c->variant)
        kernels->softmax_floats(0.75f, c->a, c->output, c->count);
    else
        kernels->softmax_bytes(&c->softmax, c->a, c->output, c->count, c->scratch);
}

static void make_softmax(harness *h, call *c)
{
    c->run = run_softmax;
    if (c->variant) {
        c->a = some_floats(h, c->count, 20);
        c->output_bytes = c->count * sizeof(float);
        c->is_approximate = true;
        return;
    }
    const size_t length = pick(h, 0, 7) ? pick_size(h, c, 16, pick(h, 0, 7) ? 70 : 9000) : 16;
    const double step = pick_scale(h, -9, 0);
    c->count = pick_size(h, c, 256, length > 70 ? 2 : 40);
    c->softmax =
        (elk_byte_softmax){.length = length, .input_flip = c->flip, .output_flip = c->flip};
    for (int i = 0; i <= UINT8_MAX; i++)
        c->softmax.exponentials[i] = (int32_t)(INT32_MAX * exp(-i * step));
    c->elements = c->output_bytes = c->count * length;
    c->a = some_bytes(h, c->elements);
    c->scratch = harness_random_bytes(h, elk_softmax_scratch_bytes(length) + SLACK);
}

static const struct check {
    const char *name;
    void (*make)(harness *h, call *c);
    int variant;
} checks[] = {
    {"lookup", make_lookup, 0},
    {"quantize", make_coding, 0},
    {"dequantize", make_coding, 1},
    {"quantize to words", make_word_coding, QUANTIZE_WORDS},
    {"dequantize words", make_word_coding, DEQUANTIZE_WORDS},
    {"narrow to halves", make_word_coding, NARROW_TO_HALVES},
    {"widen halves", make_word_coding, WIDEN_HALVES},
    {"clamp floats", make_map, ELK_FLOAT_CLAMP},
    {"leaky RELU of floats", make_map, ELK_FLOAT_LEAKY_RELU},
    {"hard swish of floats", make_map, ELK_FLOAT_HARD_SWISH},
    {"exp of floats", make_map, ELK_FLOAT_EXP},
    {"logistic of floats", make_map, ELK_FLOAT_LOGISTIC},
    {"tanh of floats", make_map, ELK_FLOAT_TANH},
    {"abs of floats", make_map, ELK_FLOAT_ABS},
    {"negative of floats", make_map, ELK_FLOAT_NEGATE},
    {"square of floats", make_map, ELK_FLOAT_SQUARE},
    {"sqrt of floats", make_map, ELK_FLOAT_SQRT},
    {"rsqrt of floats", make_map, ELK_FLOAT_RSQRT},
    {"floor of floats", make_map, ELK_FLOAT_FLOOR},
    {"ceiling of floats", make_map, ELK_FLOAT_CEIL},
    {"rounded floats", make_map, ELK_FLOAT_ROUND},
    {"log of floats", make_map, ELK_FLOAT_LOG},
    {"ELU of floats", make_map, ELK_FLOAT_ELU},
    {"GELU of floats", make_map, ELK_FLOAT_GELU},
    {"GELU by tanh of floats", make_map, ELK_FLOAT_GELU_BY_TANH},
    {"add floats", make_floats, ELK_ADD},
    {"subtract floats", make_floats, ELK_SUBTRACT},
    {"multiply floats", make_floats, ELK_MULTIPLY},
    {"divide floats", make_floats, ELK_DIVIDE},
    {"squared difference of floats", make_floats, ELK_SQUARED_DIFFERENCE},
    {"PRELU of floats", make_floats, ELK_PRELU},
    {"maximum of floats", make_floats, ELK_MAXIMUM},
    {"minimum of floats", make_floats, ELK_MINIMUM},
    {"add bytes", make_bytes, ELK_ADD},
    {"subtract bytes", make_bytes, ELK_SUBTRACT},
    {"multiply bytes", make_bytes, ELK_MULTIPLY},
    {"squared difference of bytes", make_bytes, ELK_SQUARED_DIFFERENCE},
    {"PRELU of bytes", make_bytes, ELK_PRELU},
    {"maximum of bytes", make_bytes, ELK_MAXIMUM},
    {"minimum of bytes", make_bytes, ELK_MINIMUM},
    {"add words", make_words, ELK_ADD},
    {"subtract words", make_words, ELK_SUBTRACT},
    {"multiply words", make_words, ELK_MULTIPLY},
    {"PRELU of words", make_words, ELK_PRELU},
    {"maximum of words", make_words, ELK_MAXIMUM},
    {"minimum of words", make_words, ELK_MINIMUM},
    {"rescale words", make_word_function, RESCALE},
    {"follow a curve", make_word_function, FOLLOW_CURVE},
    {"follow a sigmoid", make_word_function, FOLLOW_SIGMOID},
    {"softmax of words", make_word_function, WORD_SOFTMAX},
    {"logistic of words", make_squash, ELK_SQUASH_LOGISTIC},
    {"tanh of words", make_squash, ELK_SQUASH_TANH},
    {"sum of an area of floats", make_area, ELK_REDUCE_SUM},
    {"mean of an area of floats", make_area, ELK_REDUCE_MEAN},
    {"largest of an area of floats", make_area, ELK_REDUCE_MAX},
    {"smallest of an area of floats", make_area, ELK_REDUCE_MIN},
    {"argmax of an area of floats", make_find_floats, ELK_REDUCE_MAX},
    {"unpool floats", make_unpool, 0},
    {"sum of an area of bytes", make_area, SUM_BYTES},
    {"average of an area of bytes", make_area, AVERAGE_BYTES},
    {"largest of an area of bytes", make_area, LARGEST_BYTES},
    {"sum of an area of words", make_area, SUM_WORDS},
    {"average of an area of words", make_area, AVERAGE_WORDS},
    {"largest of an area of words", make_area, LARGEST_WORDS},
    {"find in rows", make_find, 0},
    {"find in columns", make_find, 1},
    {"interpolate uint8", make_interpolate, OF_UINT8},
    {"interpolate int8", make_interpolate, OF_INT8},
    {"interpolate int16", make_interpolate, OF_INT16},
    {"interpolate floats", make_interpolate, OF_FLOATS},
    {"softmax of bytes", make_softmax, 0},
    {"softmax of floats", make_softmax, 1},
};

static call make_call(harness *h, const struct check *check, size_t count)
{
    call c = {.count = count,
              .elements = count,
              .variant = check->variant,
              .flip = pick(h, 0, 1) ? ELK_SIGN_FLIP : 0};
    check->make(h, &c);
    c.output = harness_random_bytes(h, c.output_bytes);
    return c;
}

static void free_call(call *c)
{
    free(c->output);
    free(c->scratch);
    free(c->b);
    free(c->a);
}

/* Makes each of `got` that is close enough to `wanted` equal to it. */
static void forgive_rounding(float *got, const float *wanted, size_t count, float absolute_error)
{
    for (size_t i = 0; i < count; i++)
        if ((isfinite(wanted[i]) &&
             fabsf(got[i] - wanted[i]) <= 4e-6f * fabsf(wanted[i]) + absolute_error) ||
            (isnan(got[i]) && isnan(wanted[i])))
            got[i] = wanted[i];
}

static void compare_levels(harness *h, const struct check *check)
{
    call c = make_call(h, check, (size_t)pick(h, 1, 300)), reference = c;
    reference.output = harness_random_bytes(h, c.output_bytes);
    memcpy(reference.output, c.output, c.output_bytes);
    c.run(&h->tested.elementwise, &c);
    c.run(&h->reference.elementwise, &reference);
    if (c.is_approximate) forgive_rounding(c.output, reference.output, c.count, c.absolute_error);
    harness_compare(h, c.output, reference.output, c.output_bytes, "%s, of %zu elements",
                    check->name, c.elements);
    free(reference.output);
    free_call(&c);
}

static void run_timed(const elk_kernels *kernels, void *context)
{
    const call *c = context;
    c->run(&kernels->elementwise, c);
}

void check_elementwise(harness *h)
{
    for (size_t i = 0; i < ELK_COUNT_OF(checks); i++) {
        for (int n = 0; n < CASES; n++) compare_levels(h, &checks[i]);
        call timed = make_call(h, &checks[i], TIMED_SIZE);
        harness_time(h, checks[i].name, (double)timed.elements, run_timed, &timed);
        free_call(&timed);
    }
}
