/* Checks the weights of recurrent operators, and multiplies vectors by them. */
#include "graph/operators/recurrent/products.h"

#include "base/memory.h"

elk_arithmetic elk_choose_arithmetic(const elk_step *step, const elk_tensor *weights,
                                     int asymmetric_field)
{
    if (step->inputs[0]->dtype != ELK_FLOAT32) return ELK_ARITHMETIC_INTEGER;
    if (!weights || !elk_is_8_bit(weights->dtype)) return ELK_ARITHMETIC_FLOAT;
    return elk_table_bool(step->options, asymmetric_field, false) ? ELK_ARITHMETIC_ASYMMETRIC
                                                                  : ELK_ARITHMETIC_SYMMETRIC;
}

uint32_t elk_matrix_types(elk_arithmetic arithmetic)
{
    return arithmetic == ELK_ARITHMETIC_FLOAT     ? ELK_TYPE(ELK_FLOAT32)
           : arithmetic == ELK_ARITHMETIC_INTEGER ? ELK_TYPE(ELK_INT8)
                                                  : ELK_TYPES_8_BIT;
}

elk_status elk_check_weights(const elk_step *step, uint32_t types, elk_weights *weights)
{
    const elk_tensor *tensor = step->inputs[weights->input];
    ELK_REQUIRE(tensor, "input %d is left out, and is needed", weights->input);
    ELK_TRY(elk_expect_type(tensor, types));
    if (tensor->dtype == ELK_FLOAT32) return ELK_OK;
    ELK_TRY(elk_expect_one_scale(tensor));
    weights->scale = tensor->scale;
    return ELK_OK;
}

elk_status elk_check_matrix(const elk_step *step, uint32_t types, elk_weights *weights)
{
    const elk_tensor *tensor = step->inputs[weights->input];
    if (!tensor || step->inputs[0]->dtype != ELK_FLOAT32 || tensor->dtype != ELK_INT8 ||
        tensor->scale_count <= 1 || tensor->quantized_dimension != 0)
        return elk_check_weights(step, types, weights);
    weights->row_scales = tensor->scales;
    ELK_TRY(elk_expect_type(tensor, types));
    return elk_expect_scale(tensor);
}

elk_status elk_measure_matrix(const elk_tensor *tensor, size_t *out_rows, size_t *out_depth)
{
    ELK_TRY(elk_expect_rank(tensor, 2, 2));
    ELK_REQUIRE(tensor->count > 0, "its weights have no elements");
    *out_rows = (size_t)tensor->shape.dims[0];
    *out_depth = (size_t)tensor->shape.dims[1];
    return ELK_OK;
}

elk_status elk_expect_sizes(const elk_tensor *tensor, size_t rows, size_t depth)
{
    const elk_shape shape = {depth ? 2 : 1, {(int32_t)rows, (int32_t)depth}};
    ELK_REQUIRE(elk_shape_equal(&tensor->shape, &shape),
                "tensor '%s' has the shape %s, and must have %s", tensor->name,
                elk_shape_text(&tensor->shape).text, elk_shape_text(&shape).text);
    return ELK_OK;
}

static uint64_t padded(uint64_t bytes)
{
    return (bytes + ELK_DOT_PADDING - 1) / ELK_DOT_PADDING * ELK_DOT_PADDING;
}

static size_t value_bytes(elk_arithmetic arithmetic)
{
    return arithmetic == ELK_ARITHMETIC_FLOAT ? sizeof(float) : sizeof(int16_t);
}

static uint64_t values_bytes(const elk_product_limits *limits)
{
    return limits->vectors * padded((uint64_t)limits->depth * value_bytes(limits->arithmetic));
}

static uint64_t sums_bytes(const elk_product_limits *limits)
{
    if (limits->arithmetic == ELK_ARITHMETIC_FLOAT) return 0;
    return padded((uint64_t)limits->vectors * limits->rows * sizeof(int32_t));
}

elk_status elk_reserve_products(const elk_product_limits *limits, uint64_t more, size_t *bytes)
{
    const uint64_t needed = values_bytes(limits) + sums_bytes(limits) + more;
    ELK_SUPPORT(needed <= ELK_MAX_GRAPH_BYTES,
                "it needs more than the limit of %zu bytes to work in", ELK_MAX_GRAPH_BYTES);
    *bytes = elk_max_size(*bytes, (size_t)needed);
    return ELK_OK;
}

void *elk_vectors_open(elk_vectors *vectors, const elk_run *run, const elk_product_limits *limits,
                       void *scratch)
{
    vectors->run = run;
    vectors->arithmetic = limits->arithmetic;
    vectors->values = scratch;
    vectors->sums = (int32_t *)(vectors->values + values_bytes(limits));
    return (uint8_t *)vectors->sums + sums_bytes(limits);
}

void elk_vectors_restart(elk_vectors *vectors, size_t depth)
{
    vectors->count = 0;
    vectors->depth = depth;
    vectors->bytes = (size_t)padded(depth * value_bytes(vectors->arithmetic));
}

static void *append_padding(elk_vectors *vectors)
{
    uint8_t *values = vectors->values + vectors->count++ * vectors->bytes;
    memset(values + vectors->bytes - ELK_DOT_PADDING, 0, ELK_DOT_PADDING);
    return values;
}

int16_t *elk_vectors_append_words(elk_vectors *vectors)
{
    return append_padding(vectors);
}

void elk_vectors_append(elk_vectors *vectors, const void *values, int32_t zero_point)
{
    const size_t depth = vectors->depth;
    if (vectors->arithmetic == ELK_ARITHMETIC_FLOAT) {
        memcpy(append_padding(vectors), values, depth * sizeof(float));
        return;
    }
    int16_t *words = append_padding(vectors);
    if (vectors->arithmetic == ELK_ARITHMETIC_INTEGER)
        for (size_t i = 0; i < depth; i++)
            words[i] = (int16_t)(((const int8_t *)values)[i] - zero_point);
    else
        vectors->scales[vectors->count - 1] = vectors->run->kernels->recurrent.quantize_to_range(
            values, depth, vectors->arithmetic == ELK_ARITHMETIC_ASYMMETRIC, words);
}

elk_dot_products elk_vectors_against(const elk_vectors *vectors, int input, size_t rows)
{
    return (elk_dot_products){.weights = vectors->run->inputs[input],
                              .rows = rows,
                              .depth = vectors->depth,
                              .vectors = vectors->values,
                              .vector_count = vectors->count,
                              .vector_bytes = vectors->bytes};
}

static void add_scaled(const int32_t *sums, float scale, float *results, size_t count)
{
    for (size_t i = 0; i < count; i++) results[i] += (float)sums[i] * scale;
}

void elk_add_products(const elk_vectors *vectors, const elk_weights *weights, const int32_t *biases,
                      size_t rows, void *results, size_t stride)
{
    const elk_recurrent_kernels *kernels = &vectors->run->kernels->recurrent;
    elk_dot_products products = elk_vectors_against(vectors, weights->input, rows);
    if (vectors->arithmetic == ELK_ARITHMETIC_FLOAT) {
        products.sums = results;
        products.sum_stride = stride;
        kernels->dot_floats(&products);
        return;
    }
    products.sums = vectors->sums;
    products.sum_stride = rows;
    for (size_t v = 0; v < vectors->count; v++)
        elk_start_sums(vectors->sums + v * rows, biases, rows);
    kernels->dot_int8(&products);
    for (size_t v = 0; v < vectors->count; v++) {
        const int32_t *sums = vectors->sums + v * rows;
        if (vectors->arithmetic == ELK_ARITHMETIC_INTEGER)
            kernels->add_rescaled(weights->factor, sums, (int16_t *)results + v * stride, rows);
        else if (weights->row_scales)
            for (size_t row = 0; row < rows; row++)
                add_scaled(sums + row, weights->row_scales[row] * vectors->scales[v],
                           (float *)results + v * stride + row, 1);
        else
            add_scaled(sums, weights->scale * vectors->scales[v], (float *)results + v * stride,
                       rows);
    }
}
