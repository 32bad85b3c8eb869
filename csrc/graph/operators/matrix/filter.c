/* Checks the weights and biases of a convolution or a matrix product, and packs them. */
#include "graph/operators/matrix/filter.h"

#include "base/memory.h"
#include "graph/operators/numbers.h"

static const elk_tensor *biases_of(const elk_step *step, const elk_linear_kind *kind)
{
    return kind->biases == ELK_LINEAR_NONE ? NULL : step->inputs[kind->biases];
}

static bool has_values(const elk_step *step, const elk_linear_kind *kind)
{
    const elk_tensor *biases = biases_of(step, kind);
    return step->inputs[ELK_LINEAR_WEIGHTS]->data && (!biases || biases->data);
}

static void mark_as_packed(elk_step *step, const elk_linear_kind *kind)
{
    step->packed_inputs |= ELK_INPUT(ELK_LINEAR_WEIGHTS);
    if (biases_of(step, kind)) step->packed_inputs |= ELK_INPUT(kind->biases);
}

static elk_status describe_output(const elk_step *step, const elk_linear_kind *kind,
                                  elk_output_stage *out)
{
    const elk_tensor *output = step->outputs[0];
    const int activation =
        kind->activation_field == ELK_LINEAR_NONE
            ? ELK_ACTIVATION_NONE
            : elk_table_int8(step->options, kind->activation_field, ELK_ACTIVATION_NONE);
    elk_real_range reals;
    ELK_TRY(elk_activation_reals(activation, &reals));
    *out = (elk_output_stage){.real_low = reals.low, .real_high = reals.high};
    if (output->dtype == ELK_FLOAT32) return ELK_OK;
    const elk_integer_range range = elk_range_in(output, reals);
    out->zero_point = output->zero_point;
    out->low = (int32_t)range.low;
    out->high = (int32_t)range.high;
    return ELK_OK;
}

static elk_status check_weight_scales(const elk_tensor *weights, int channel_axis)
{
    ELK_REQUIRE(weights->scale_count > 0, "the weights '%s' have no scale", weights->name);
    ELK_SUPPORT(weights->scale_count == 1 ||
                    (weights->dtype == ELK_INT8 && weights->quantized_dimension == channel_axis),
                "the weights '%s' are %s with %zu scales along axis %d; only int8 weights may have "
                "several, one for each output channel",
                weights->name, elk_dtype_name(weights->dtype), weights->scale_count,
                weights->quantized_dimension);
    for (size_t i = 0; i < weights->scale_count; i++)
        ELK_REQUIRE(isfinite(weights->scales[i]) && weights->scales[i] >= 0,
                    "the weights '%s' have the scale %g", weights->name, weights->scales[i]);
    return ELK_OK;
}

elk_status elk_filter_check(const elk_step *step, const elk_linear_kind *kind, bool *out_can_pack)
{
    const elk_tensor *input = step->inputs[kind->input], *biases = biases_of(step, kind);
    const elk_tensor *weights = step->inputs[ELK_LINEAR_WEIGHTS];
    const bool is_real = input->dtype == ELK_FLOAT32;
    ELK_TRY(elk_expect_type_kept(step, (size_t)kind->input));
    ELK_TRY(elk_expect_type(weights, ELK_TYPE(input->dtype) | (is_real ? ELK_TYPE(ELK_INT8) : 0)));
    if (biases) ELK_TRY(elk_expect_type(biases, ELK_TYPE(is_real ? ELK_FLOAT32 : ELK_INT32)));
    if (!is_real) {
        ELK_TRY(elk_expect_one_scale(input));
        ELK_TRY(elk_expect_one_scale(step->outputs[0]));
    }
    if (weights->dtype != ELK_FLOAT32)
        ELK_TRY(check_weight_scales(weights,
                                    is_real ? weights->quantized_dimension : kind->channel_axis));
    elk_output_stage stage;
    *out_can_pack = has_values(step, kind) && weights->count > 0;
    return describe_output(step, kind, &stage);
}

/* The reference's per-channel kernels ignore the weights' zero point, and multiply the scales in
 * double. Its others do so in float. */
static bool is_per_channel(const elk_step *step, const elk_linear_kind *kind)
{
    return step->inputs[ELK_LINEAR_WEIGHTS]->scale_count > 1 ||
           (kind->is_convolution && step->inputs[kind->input]->dtype == ELK_INT8);
}

static void compute_multipliers(const elk_step *step, const elk_linear_request *request,
                                elk_multiplier *multipliers)
{
    const elk_tensor *input = step->inputs[request->kind->input], *output = step->outputs[0];
    const elk_tensor *weights = step->inputs[ELK_LINEAR_WEIGHTS];
    const bool per_channel = is_per_channel(step, request->kind);
    for (size_t i = 0; i < weights->scale_count; i++) {
        const float scale = weights->scales[i];
        const double product = per_channel ? (double)input->scale * scale : input->scale * scale;
        multipliers[i] = elk_multiplier_from_real(product / output->scale);
    }
    for (size_t i = weights->scale_count; i < request->layer.output_channels; i++)
        multipliers[i] = multipliers[i - weights->scale_count];
}

static bool is_blocked(const elk_linear_filter *filter)
{
    return filter->request.blocking.y_stride > 0;
}

/* The weights of one matrix, after any rearranging. */
static size_t matrix_weights(const elk_convolution_layer *layer)
{
    return layer->output_channels * layer->y.taps * layer->x.taps *
           (layer->input_channels / layer->groups);
}

static elk_status size_workspace(const elk_tensor *weights, elk_linear_filter *filter)
{
    const elk_convolution_layer *layer = &filter->request.layer;
    const size_t count = matrix_weights(layer);
    if (weights->dtype != layer->dtype) filter->widening = elk_widening_of(weights);
    if (filter->widening.count && is_blocked(filter)) {
        ELK_TRY(check_weight_scales(weights, filter->request.kind->channel_axis));
        filter->widening.run_length = filter->request.filter.output_stride;
        filter->widening.count = count;
    }
    ELK_SUPPORT(filter->widening.count <= ELK_MAX_GRAPH_BYTES / sizeof(float),
                "its weights would take more than the limit of %zu bytes as float32",
                ELK_MAX_GRAPH_BYTES);
    filter->workspace_bytes = filter->rearranged_offset = filter->widening.count * sizeof(float);
    if (!is_blocked(filter)) return ELK_OK;
    filter->biases_offset = filter->rearranged_offset + count * filter->weight_bytes;
    filter->workspace_bytes = filter->biases_offset + layer->output_channels * sizeof(int32_t);
    return ELK_OK;
}

/* Fills in all but the packed weights and the multipliers. */
static elk_status describe(const elk_step *step, const elk_linear_request *request,
                           elk_linear_filter *out)
{
    const elk_linear_kind *kind = request->kind;
    const elk_tensor *input = step->inputs[kind->input], *biases = biases_of(step, kind);
    const elk_tensor *weights = step->inputs[ELK_LINEAR_WEIGHTS];
    *out = (elk_linear_filter){
        .request = *request,
        .channels = kind->channel_axis == ELK_LINEAR_NONE
                        ? request->layer.output_channels
                        : (size_t)weights->shape.dims[kind->channel_axis],
        .weight_bytes = elk_dtype_size(weights->dtype),
        .zero_weight = weights->dtype == ELK_UINT8 ? (uint8_t)weights->zero_point : 0,
    };
    ELK_REQUIRE(!biases || biases->count == out->channels,
                "it has %zu biases for %zu output channels", biases->count, out->channels);
    elk_convolution_layer *layer = &out->request.layer;
    layer->dtype = input->dtype;
    if (layer->dtype != ELK_FLOAT32) {
        layer->input_zero_point = input->zero_point;
        layer->weight_zero_point = is_per_channel(step, kind) ? 0 : weights->zero_points[0];
    }
    ELK_TRY(describe_output(step, kind, &layer->stage));
    ELK_TRY(elk_convolution_lay_out(layer, step->kernels, request->width_hint, &out->layout));
    ELK_SUPPORT((uint64_t)request->matrix_count * out->layout.packed_bytes <= ELK_MAX_GRAPH_BYTES ||
                    !has_values(step, kind),
                "its packed weights would take more than the limit of %zu bytes",
                ELK_MAX_GRAPH_BYTES);
    return size_workspace(weights, out);
}

/* Tap k of the file adds to place k % stride of a block, from the input k / stride blocks back. */
static void rearrange_weights(const elk_linear_filter *filter, const uint8_t *tap,
                              uint8_t *rearranged)
{
    const elk_convolution_layer *layer = &filter->request.layer;
    const elk_blocking *b = &filter->request.blocking;
    const size_t tap_bytes = layer->input_channels * filter->weight_bytes;
    memset(rearranged, filter->zero_weight, matrix_weights(layer) * filter->weight_bytes);
    for (size_t channel = 0; channel < filter->channels; channel++) {
        for (size_t y = 0; y < b->y_taps; y++) {
            for (size_t x = 0; x < b->x_taps; x++, tap += tap_bytes) {
                const size_t place = y % b->y_stride * b->x_stride + x % b->x_stride;
                const size_t line =
                    (place * filter->channels + channel + 1) * layer->y.taps - 1 - y / b->y_stride;
                memcpy(rearranged + ((line + 1) * layer->x.taps - 1 - x / b->x_stride) * tap_bytes,
                       tap, tap_bytes);
            }
        }
    }
}

/* The tensors' values in the type and order that packing takes. */
static elk_filter convert(const elk_linear_filter *filter, const void *weights, const void *biases,
                          uint8_t *workspace)
{
    elk_filter converted = filter->request.filter;
    if (is_blocked(filter)) {
        rearrange_weights(filter, weights, workspace + filter->rearranged_offset);
        weights = workspace + filter->rearranged_offset;
    }
    if (is_blocked(filter) && biases) {
        const size_t bytes = filter->channels * sizeof(int32_t);
        for (size_t at = filter->biases_offset; at < filter->workspace_bytes; at += bytes)
            memcpy(workspace + at, biases, bytes);
        biases = workspace + filter->biases_offset;
    }
    if (filter->widening.count) {
        elk_widen_weights(&filter->widening, weights, (float *)workspace);
        weights = workspace;
    }
    converted.weights = weights;
    converted.biases = biases;
    return converted;
}

static void pack_matrix(const elk_linear_filter *filter, elk_filter converted, size_t index,
                        uint8_t *packed)
{
    const elk_convolution_layer *layer = &filter->request.layer;
    converted.weights = (const uint8_t *)converted.weights +
                        index * matrix_weights(layer) * filter->layout.element_bytes;
    elk_convolution_pack(layer, &filter->layout, &converted, packed);
}

static elk_status pack_all(const elk_step *step, const elk_linear_filter *filter, uint8_t *packed)
{
    const elk_linear_request *request = &filter->request;
    const elk_tensor *biases = biases_of(step, request->kind);
    const size_t offset = elk_round_up(filter->workspace_bytes, sizeof(elk_multiplier));
    uint8_t *workspace = malloc(offset + request->layer.output_channels * sizeof(elk_multiplier));
    if (!workspace) return elk_out_of_memory();
    elk_filter converted = convert(filter, step->inputs[ELK_LINEAR_WEIGHTS]->data,
                                   biases ? biases->data : NULL, workspace);
    if (request->layer.dtype != ELK_FLOAT32) {
        elk_multiplier *multipliers = (elk_multiplier *)(workspace + offset);
        compute_multipliers(step, request, multipliers);
        converted.multipliers = multipliers;
    }
    for (size_t i = 0; i < request->matrix_count; i++)
        pack_matrix(filter, converted, i, packed + i * filter->layout.packed_bytes);
    free(workspace);
    return ELK_OK;
}

static uint64_t pair(uint64_t high, uint64_t low)
{
    return high << 32 | (uint32_t)low;
}

/* The key holds everything that the packed bytes depend on. They do not depend on the activation.
 */
static uint8_t *share(elk_step *step, const elk_linear_filter *filter, bool *out_is_new)
{
    const elk_linear_request *request = &filter->request;
    const elk_convolution_layer *layer = &request->layer;
    const elk_blocking *blocking = &request->blocking;
    const elk_tensor *weights = step->inputs[ELK_LINEAR_WEIGHTS],
                     *biases = biases_of(step, request->kind);
    const elk_tensor *input = step->inputs[request->kind->input];
    const uint64_t key[] = {
        ELK_SHARED_FILTER,
        pair(weights->constant_id, biases ? biases->constant_id : 0),
        pair(weights->dtype, layer->dtype),
        pair((uint32_t)step->op->code, (uint32_t)layer->input_zero_point),
        pair(elk_float_bits(input->scale), elk_float_bits(step->outputs[0]->scale)),
        pair(layer->input_channels, layer->output_channels),
        pair(layer->groups, request->matrix_count),
        pair(layer->y.taps, layer->x.taps),
        pair(request->filter.output_stride, request->filter.input_stride),
        pair(blocking->y_taps, blocking->x_taps),
        pair(blocking->y_stride, blocking->x_stride),
        pair(filter->layout.run_taps, filter->layout.group_columns),
        filter->widening.run_length,
    };
    return elk_share_weights(step, weights, key, ELK_COUNT_OF(key),
                             request->matrix_count * filter->layout.packed_bytes, out_is_new);
}

elk_status elk_filter_create(elk_step *step, const elk_linear_request *request)
{
    elk_linear_filter filter;
    ELK_TRY(describe(step, request, &filter));
    bool is_new;
    uint8_t *packed = share(step, &filter, &is_new);
    if (!packed) return elk_out_of_memory();
    if (is_new) ELK_TRY(pack_all(step, &filter, packed));
    filter.packed = packed;
    mark_as_packed(step, request->kind);
    return elk_step_keep(step, &filter, sizeof filter);
}

static elk_status pack_for_plan(elk_step *step, elk_linear_filter *filter)
{
    uint8_t *packed =
        elk_step_allocate(step, filter->request.matrix_count, filter->layout.packed_bytes);
    if (!packed) return elk_out_of_memory();
    filter->packed = packed;
    mark_as_packed(step, filter->request.kind);
    return pack_all(step, filter, packed);
}

/* The shared scratch memory holds one packed matrix, and then the workspace. */
static elk_status leave_packing_to_run(elk_step *step, elk_linear_filter *filter)
{
    elk_linear_request *request = &filter->request;
    const uint64_t bytes = (uint64_t)filter->layout.packed_bytes + filter->workspace_bytes;
    ELK_SUPPORT(bytes <= ELK_MAX_GRAPH_BYTES,
                "it needs more than the limit of %zu bytes to pack its weights",
                ELK_MAX_GRAPH_BYTES);
    step->shared_scratch_bytes = (size_t)bytes;
    if (request->layer.dtype == ELK_FLOAT32) return ELK_OK;
    elk_multiplier *multipliers =
        elk_step_allocate(step, request->layer.output_channels, sizeof *multipliers);
    if (!multipliers) return elk_out_of_memory();
    compute_multipliers(step, request, multipliers);
    request->filter.multipliers = multipliers;
    return ELK_OK;
}

elk_status elk_filter_reshape(elk_step *step, const elk_linear_request *request,
                              const elk_linear_filter **out_filter)
{
    const elk_linear_filter *created = *out_filter = step->created;
    if (created && created->request.layer.input_channels == request->layer.input_channels) {
        mark_as_packed(step, request->kind);
        return ELK_OK;
    }
    ELK_REQUIRE(!created || has_values(step, request->kind),
                "its input has %zu channels, but the file gives it %zu",
                request->layer.input_channels, created->request.layer.input_channels);
    elk_linear_filter *filter = elk_step_allocate(step, 1, sizeof *filter);
    if (!filter) return elk_out_of_memory();
    *out_filter = filter;
    ELK_TRY(describe(step, request, filter));
    return has_values(step, request->kind) ? pack_for_plan(step, filter)
                                           : leave_packing_to_run(step, filter);
}

const uint8_t *elk_filter_for_run(const elk_run *run, const elk_linear_filter *filter, size_t index)
{
    if (filter->packed) return filter->packed + index * filter->layout.packed_bytes;
    const int biases = filter->request.kind->biases;
    uint8_t *packed = run->shared_scratch;
    const elk_filter converted = convert(filter, run->inputs[ELK_LINEAR_WEIGHTS],
                                         biases == ELK_LINEAR_NONE ? NULL : run->inputs[biases],
                                         packed + filter->layout.packed_bytes);
    pack_matrix(filter, converted, index, packed);
    return packed;
}
