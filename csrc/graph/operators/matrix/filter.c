/* Checks the weights and biases of a convolution or a matrix product, and packs them. */
#include "graph/operators/matrix/filter.h"

#include "graph/operators/matrix/arithmetic.h"
#include "graph/operators/numbers.h"

enum { MOST_WIDE_COPIED_BYTES = 256 << 10 };

static bool has_values(const elk_step *step, const elk_linear_kind *kind)
{
    const elk_tensor *biases = elk_linear_biases(step, kind);
    return step->inputs[ELK_LINEAR_WEIGHTS]->data && (!biases || biases->data);
}

/* LiteRT reads a 16-bit layer's weights from the file, so large ones get no lasting copy here. */
static bool is_packed_once(const elk_step *step, const elk_linear_kind *kind)
{
    const elk_tensor *weights = step->inputs[ELK_LINEAR_WEIGHTS];
    const bool is_repacked = step->inputs[kind->input]->dtype == ELK_INT16 &&
                             weights->bytes > MOST_WIDE_COPIED_BYTES && !weights->narrow_bits &&
                             weights->constant_id < ELK_FILE_CONSTANT_IDS;
    return has_values(step, kind) && !is_repacked;
}

static void mark_as_packed(elk_step *step, const elk_linear_filter *filter)
{
    const elk_linear_kind *kind = filter->request.kind;
    if (!filter->request.layer.borrows_weights)
        step->packed_inputs |= ELK_INPUT(ELK_LINEAR_WEIGHTS);
    if (elk_linear_biases(step, kind)) step->packed_inputs |= ELK_INPUT(kind->biases);
}

elk_status elk_filter_check(const elk_step *step, const elk_linear_kind *kind, bool *out_can_pack)
{
    *out_can_pack = is_packed_once(step, kind) && step->inputs[ELK_LINEAR_WEIGHTS]->count > 0;
    return elk_linear_check(step, kind);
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

/* Of a bias as packing takes it. */
static size_t bias_bytes(const elk_linear_filter *filter)
{
    return filter->bias_dtype == ELK_INT64 ? sizeof(int64_t) : sizeof(int32_t);
}

static bool converts_biases(const elk_linear_filter *filter)
{
    return is_blocked(filter) || filter->bias_dtype == ELK_FLOAT16;
}

static elk_status size_workspace(const elk_tensor *weights, elk_linear_filter *filter)
{
    const elk_convolution_layer *layer = &filter->request.layer;
    const size_t count = matrix_weights(layer);
    if (filter->layout.weight_dtype == ELK_FLOAT32 && weights->dtype != ELK_FLOAT32)
        filter->widening = elk_widening_of(weights);
    if (filter->widening.count && is_blocked(filter)) {
        filter->widening.run_length = filter->request.filter.output_stride;
        filter->widening.count = count;
    }
    ELK_SUPPORT(filter->widening.count <= ELK_MAX_GRAPH_BYTES / sizeof(float),
                "its weights would take more than the limit of %zu bytes as float32",
                ELK_MAX_GRAPH_BYTES);
    size_t bytes = filter->rearranged_offset = filter->widening.count * sizeof(float);
    if (is_blocked(filter) || filter->request.is_shuffled)
        bytes += count * elk_dtype_size(weights->dtype) + ELK_TENSOR_SLACK;
    bytes = filter->biases_offset = elk_round_up(bytes, sizeof(int64_t));
    if (converts_biases(filter)) bytes += layer->output_channels * bias_bytes(filter);
    filter->workspace_bytes = bytes;
    return ELK_OK;
}

/* Fills in all but the packed weights and the scales or multipliers. */
static elk_status describe(const elk_step *step, const elk_linear_request *request,
                           elk_linear_filter *out)
{
    const elk_linear_kind *kind = request->kind;
    const elk_tensor *weights = step->inputs[ELK_LINEAR_WEIGHTS],
                     *biases = elk_linear_biases(step, kind);
    *out = (elk_linear_filter){
        .request = *request,
        .channels = (size_t)weights->shape.dims[elk_linear_channel_axis(step, kind)],
        .weight_dtype = weights->dtype,
        .bias_dtype = biases ? biases->dtype : ELK_INT32,
    };
    ELK_REQUIRE(!biases || biases->count == out->channels,
                "it has %zu biases for %zu output channels", biases->count, out->channels);
    out->request.filter.has_long_biases = out->bias_dtype == ELK_INT64;
    ELK_TRY(elk_linear_choose_arithmetic(step, &out->request));
    ELK_TRY(elk_convolution_lay_out(&out->request.layer, step->kernels, request->width_hint,
                                    &out->layout));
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
    const size_t weight_bytes = elk_dtype_size(filter->weight_dtype);
    const size_t tap_bytes = layer->input_channels * weight_bytes;
    const size_t row_bytes = filter->request.filter.output_stride * weight_bytes;
    const elk_widening *w = &filter->widening;
    for (size_t row = 0; row < layer->output_channels; row++)
        memset(rearranged + row * row_bytes,
               w->scale_count && weight_bytes == 1 ? w->zero_points[row % w->scale_count]
                                                   : layer->weight_zero_point,
               row_bytes);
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

static void unshuffle_weights(const elk_convolution_layer *layer, const uint8_t *block,
                              uint8_t *rows)
{
    const size_t depth = layer->input_channels;
    for (size_t top = 0; top < layer->output_channels; top += ELK_SHUFFLED_ROWS)
        for (size_t left = 0; left < depth; left += ELK_SHUFFLED_DEPTH)
            for (size_t row = top; row < top + ELK_SHUFFLED_ROWS; row++)
                for (size_t i = left; i < left + ELK_SHUFFLED_DEPTH; i++)
                    rows[row * depth + i] = *block++ ^ ELK_SIGN_FLIP;
}

static const void *convert_weights(const elk_linear_filter *filter, const elk_kernels *kernels,
                                   const void *weights, uint8_t *workspace)
{
    uint8_t *rearranged = workspace + filter->rearranged_offset;
    if (is_blocked(filter)) {
        rearrange_weights(filter, weights, rearranged);
        weights = rearranged;
    } else if (filter->request.is_shuffled) {
        unshuffle_weights(&filter->request.layer, weights, rearranged);
        weights = rearranged;
    }
    if (filter->widening.count == 0) return weights;
    if (filter->weight_dtype == ELK_FLOAT16)
        kernels->elementwise.widen_halves(weights, (float *)workspace, filter->widening.count);
    else
        elk_widen_weights(&filter->widening, weights, (float *)workspace);
    return workspace;
}

/* The tensors' values in the type and order that packing takes. */
static elk_filter convert(const elk_linear_filter *filter, const elk_kernels *kernels,
                          const void *weights, const void *biases, uint8_t *workspace)
{
    elk_filter converted = filter->request.filter;
    converted.weights = convert_weights(filter, kernels, weights, workspace);
    converted.biases = biases;
    if (!biases || !converts_biases(filter)) return converted;
    uint8_t *copy = workspace + filter->biases_offset;
    const size_t bytes = filter->channels * bias_bytes(filter);
    if (filter->bias_dtype == ELK_FLOAT16)
        kernels->elementwise.widen_halves(biases, (float *)copy, filter->channels);
    else
        memcpy(copy, biases, bytes);
    elk_repeat_bytes(copy, bytes, filter->workspace_bytes - filter->biases_offset);
    converted.biases = copy;
    return converted;
}

static void pack_matrix(const elk_linear_filter *filter, elk_filter converted, size_t index,
                        uint8_t *packed)
{
    const elk_convolution_layer *layer = &filter->request.layer;
    converted.weights = (const uint8_t *)converted.weights +
                        index * matrix_weights(layer) * elk_dtype_size(filter->layout.weight_dtype);
    elk_convolution_pack(layer, &filter->layout, &converted, packed);
}

static elk_status pack_all(const elk_step *step, const elk_linear_filter *filter, uint8_t *packed)
{
    const elk_linear_request *request = &filter->request;
    const elk_tensor *biases = elk_linear_biases(step, request->kind);
    const size_t offset = filter->workspace_bytes;
    uint8_t *workspace = malloc(offset + elk_linear_factor_bytes(request) + ELK_TENSOR_SLACK);
    if (!workspace) return elk_out_of_memory();
    elk_filter converted = convert(filter, step->kernels, step->inputs[ELK_LINEAR_WEIGHTS]->data,
                                   biases ? biases->data : NULL, workspace);
    elk_linear_set_factors(step, request, workspace + offset, &converted);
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
                     *biases = elk_linear_biases(step, request->kind);
    const elk_tensor *input = step->inputs[request->kind->input];
    const uint64_t key[] = {
        ELK_SHARED_FILTER,
        pair(weights->constant_id, biases ? biases->constant_id : 0),
        pair(weights->dtype, layer->dtype),
        pair(filter->bias_dtype, layer->arithmetic),
        pair(layer->rule, request->is_shuffled),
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
    mark_as_packed(step, &filter);
    return elk_step_keep(step, &filter, sizeof filter);
}

static elk_status pack_for_plan(elk_step *step, elk_linear_filter *filter)
{
    uint8_t *packed =
        elk_step_allocate(step, filter->request.matrix_count, filter->layout.packed_bytes);
    if (!packed) return elk_out_of_memory();
    filter->packed = packed;
    mark_as_packed(step, filter);
    return pack_all(step, filter, packed);
}

/* The shared scratch memory holds one packed matrix, and then the workspace. */
static size_t workspace_offset(const elk_linear_filter *filter)
{
    return elk_round_up(filter->layout.packed_bytes, ELK_ALIGNMENT);
}

static elk_status leave_packing_to_run(elk_step *step, elk_linear_filter *filter)
{
    elk_linear_request *request = &filter->request;
    const uint64_t bytes = (uint64_t)workspace_offset(filter) + filter->workspace_bytes;
    ELK_SUPPORT(bytes <= ELK_MAX_GRAPH_BYTES,
                "it needs more than the limit of %zu bytes to pack its weights",
                ELK_MAX_GRAPH_BYTES);
    step->shared_scratch_bytes = (size_t)bytes;
    void *factors = elk_step_allocate(step, elk_linear_factor_bytes(request), 1);
    if (!factors) return elk_out_of_memory();
    elk_linear_set_factors(step, request, factors, &request->filter);
    return ELK_OK;
}

elk_status elk_filter_reshape(elk_step *step, const elk_linear_request *request,
                              const elk_linear_filter **out_filter)
{
    const elk_linear_filter *created = *out_filter = step->created;
    if (created && created->request.layer.input_channels == request->layer.input_channels) {
        mark_as_packed(step, created);
        return ELK_OK;
    }
    ELK_REQUIRE(!created || has_values(step, request->kind),
                "its input has %zu channels, but the file gives it %zu",
                request->layer.input_channels, created->request.layer.input_channels);
    elk_linear_filter *filter = elk_step_allocate(step, 1, sizeof *filter);
    if (!filter) return elk_out_of_memory();
    *out_filter = filter;
    ELK_TRY(describe(step, request, filter));
    return is_packed_once(step, request->kind) ? pack_for_plan(step, filter)
                                               : leave_packing_to_run(step, filter);
}

const uint8_t *elk_filter_for_run(const elk_run *run, const elk_linear_filter *filter, size_t index)
{
    if (filter->packed) return filter->packed + index * filter->layout.packed_bytes;
    const int biases = filter->request.kind->biases;
    uint8_t *packed = run->shared_scratch;
    const elk_filter converted = convert(filter, run->kernels, run->inputs[ELK_LINEAR_WEIGHTS],
                                         biases == ELK_LINEAR_NONE ? NULL : run->inputs[biases],
                                         packed + workspace_offset(filter));
    pack_matrix(filter, converted, index, packed);
    return packed;
}
