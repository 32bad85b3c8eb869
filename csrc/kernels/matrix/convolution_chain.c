/* Plans and runs a chain of convolutions. */
#include "kernels/matrix/convolution_chain.h"

#include <string.h>

#include "kernels/matrix/convolution_parts.h"

enum {
    /* With fewer rows for each thread, it is faster to split each layer by panels. */
    MIN_STRIP_ROWS = 3,

    /* With strips this tall, a second one for each thread costs little and evens out their work. */
    TALL_STRIP_ROWS = 32,
};

static size_t shared_lines(const elk_axis *y)
{
    return elk_axis_extent(y) > y->stride ? elk_axis_extent(y) - y->stride : 0;
}

/* A pointwise layer counts each pixel as a row. */
static size_t rows_per_line(const elk_convolution *plan, size_t width)
{
    return plan->is_pointwise ? width : 1;
}

/* Whether a layer gives the type that it takes, and needs nothing but a band of its input. */
static bool can_link(const elk_convolution *plan)
{
    return plan->layout.output_bytes == plan->layout.element_bytes && plan->measure_count == 0 &&
           !plan->layer.borrows_weights;
}

/* Whether every pixel of the first layer has a place in the staged input, in a form it can write.
 */
static bool can_precede(const elk_convolution *first, const elk_convolution *depthwise)
{
    const elk_convolution_layer *a = &first->layer, *b = &depthwise->layer;
    const size_t width = first->is_pointwise ? 1 : b->x.input;
    return can_link(first) && !first->layout.is_depthwise && a->dtype == b->dtype &&
           a->batches == 1 && a->output_channels == b->input_channels && a->x.output == width &&
           a->y.output * width == b->y.input * b->x.input && depthwise->layout.weight_sign == 1 &&
           depthwise->phases == b->x.stride &&
           b->x.padding + b->x.input <= depthwise->phases * depthwise->phase_pixels;
}

static bool can_follow(const elk_convolution *last, const elk_convolution *depthwise)
{
    const elk_convolution_layer *a = &depthwise->layer, *b = &last->layer;
    return can_link(last) && last->is_pointwise && a->dtype == b->dtype &&
           a->output_channels == b->input_channels && a->y.output * a->x.output == b->y.input;
}

/* Flipping the top bit of a byte adds 128 to it, so a layer can do that for the one after it. */
static void flip_results(elk_output_stage *stage, uint8_t flip)
{
    stage->zero_point += flip;
    stage->low += flip;
    stage->high += flip;
}

static size_t count_strips(const elk_chain *chain, size_t threads)
{
    double work = 0;
    for (int i = 0; i < ELK_CHAIN_LINKS; i++)
        if (chain->links[i].packed) work += elk_convolution_work(&chain->links[i].plan);
    const size_t strips = (size_t)fmax(1, fmin(work, (double)threads));
    const size_t height = chain->links[ELK_CHAIN_DEPTHWISE].plan.layer.y.output;
    return strips > 1 && height >= 2 * strips * TALL_STRIP_ROWS ? 2 * strips : strips;
}

static size_t band_rows(const elk_convolution *depthwise, size_t strip_rows)
{
    return elk_divide_up(strip_rows,
                         elk_divide_up(strip_rows, elk_convolution_cached_rows(depthwise)));
}

static size_t staged_pixels(const elk_convolution *depthwise)
{
    const elk_convolution_layer *layer = &depthwise->layer;
    return elk_min_size(elk_axis_span(&layer->y, depthwise->band_rows), layer->y.input) *
           layer->x.input;
}

static elk_status size_links(elk_chain *chain, size_t strip_rows)
{
    elk_packed_layer *before = &chain->links[ELK_CHAIN_BEFORE],
                     *after = &chain->links[ELK_CHAIN_AFTER];
    elk_convolution *depthwise = &chain->links[ELK_CHAIN_DEPTHWISE].plan;
    const elk_axis *x = &depthwise->layer.x;
    ELK_TRY(elk_convolution_set_band(depthwise, band_rows(depthwise, strip_rows)));
    if (before->packed) {
        chain->offset_count = staged_pixels(depthwise);
        flip_results(&before->plan.layer.stage, depthwise->layout.flip);
        ELK_TRY(elk_convolution_set_band(&before->plan,
                                         chain->offset_count / before->plan.layer.x.output));
    }
    if (!after->packed) return ELK_OK;
    if (!after->plan.layout.is_widened && !elk_is_hybrid(&after->plan.layer)) {
        flip_results(&depthwise->layer.stage, after->plan.layout.flip);
        after->plan.is_staged = false;
    }
    const size_t pixels = depthwise->band_rows * x->output;
    chain->scratch_bytes =
        elk_round_up(pixels * depthwise->pixel_bytes + ELK_STAGING_SLACK, ELK_ALIGNMENT);
    return elk_convolution_set_band(&after->plan, pixels);
}

bool elk_chain_plan(const elk_packed_layer *const layers[ELK_CHAIN_LINKS], int threads,
                    elk_chain *out_chain)
{
    const elk_packed_layer *before = layers[ELK_CHAIN_BEFORE], *after = layers[ELK_CHAIN_AFTER];
    const elk_convolution *depthwise = &layers[ELK_CHAIN_DEPTHWISE]->plan;
    const elk_axis *y = &depthwise->layer.y;
    if (!depthwise->layout.is_depthwise || depthwise->layer.batches != 1 || !can_link(depthwise))
        return false;
    *out_chain = (elk_chain){0};
    elk_packed_layer *links = out_chain->links;
    links[ELK_CHAIN_DEPTHWISE] = *layers[ELK_CHAIN_DEPTHWISE];
    if (before && can_precede(&before->plan, depthwise)) links[ELK_CHAIN_BEFORE] = *before;
    if (after && can_follow(&after->plan, depthwise)) links[ELK_CHAIN_AFTER] = *after;

    const size_t strips = out_chain->task_count = count_strips(out_chain, (size_t)threads);
    if (strips > 1 && y->output < MIN_STRIP_ROWS * strips) return false;
    if (strips > 1 && y->output * y->stride < strips * shared_lines(y))
        links[ELK_CHAIN_BEFORE].packed = NULL;
    if (!links[ELK_CHAIN_BEFORE].packed && !links[ELK_CHAIN_AFTER].packed) return false;
    if (size_links(out_chain, elk_divide_up(y->output, strips)) != ELK_OK) return false;
    for (int i = 0; i < ELK_CHAIN_LINKS; i++) {
        if (!links[i].packed) continue;
        out_chain->offset_count += links[i].plan.offset_count;
        out_chain->scratch_offsets[i] = out_chain->scratch_bytes;
        out_chain->scratch_bytes += elk_round_up(links[i].plan.scratch_bytes, ELK_ALIGNMENT);
    }
    return true;
}

void elk_chain_set_offsets(elk_chain *chain, uint32_t *offsets)
{
    for (int i = 0; i < ELK_CHAIN_LINKS; i++) {
        if (!chain->links[i].packed) continue;
        elk_convolution_set_offsets(&chain->links[i].plan, offsets);
        offsets += chain->links[i].plan.offset_count;
    }
    if (!chain->links[ELK_CHAIN_BEFORE].packed) return;
    const elk_convolution *depthwise = &chain->links[ELK_CHAIN_DEPTHWISE].plan;
    const elk_axis *x = &depthwise->layer.x;
    for (size_t i = 0; i < x->input; i++)
        offsets[i] = (uint32_t)elk_staged_offset(depthwise, x->padding + i);
    for (size_t i = x->input; i < staged_pixels(depthwise); i++)
        offsets[i] = offsets[i - x->input] + (uint32_t)depthwise->line_bytes;
    chain->staged_offsets = offsets;
}

/* One task's view of one link. */
typedef struct link_run {
    elk_convolution_call call;
    elk_band band;
    uint8_t *scratch;
} link_run;

static link_run begin_link(const elk_chain *chain, int number, const elk_convolution_call *call,
                           uint8_t *scratch)
{
    const elk_packed_layer *link = &chain->links[number];
    const size_t dense = link->plan.layer.output_channels * link->plan.layout.element_bytes;
    const bool is_last = number == ELK_CHAIN_LINKS - 1 || !chain->links[number + 1].packed;
    return (link_run){
        .call = {.plan = &link->plan,
                 .kernels = call->kernels,
                 .packed = link->packed,
                 .output_stride = is_last ? call->output_stride : dense,
                 .output_table = is_last ? call->output_table : NULL},
        .band = {.image = call->input, .end_panel = link->plan.panel_count},
        .scratch = scratch + chain->scratch_offsets[number],
    };
}

static void run_link(const link_run *link)
{
    const uint8_t *staged = elk_stage_band(&link->call, &link->band, link->scratch);
    elk_compute_band(&link->call, &link->band, staged, link->scratch);
}

/* Has the first layer make the depthwise band's staged input, but for the `kept` lines at its top.
 */
static void make_lines(link_run *before, const link_run *depthwise, size_t kept)
{
    const elk_convolution *plan = depthwise->call.plan;
    const elk_axis *y = &plan->layer.y;
    const size_t top = depthwise->band.first_row * y->stride;
    const size_t bottom = top + elk_axis_span(y, depthwise->band.rows);
    for (size_t line = top + kept; line < bottom; line++)
        elk_stage_line(&depthwise->call, NULL, line,
                       depthwise->scratch + (line - top) * plan->line_bytes);

    const size_t first = elk_max_size(top + kept, y->padding),
                 end = elk_min_size(bottom, y->padding + y->input);
    if (first >= end) return;
    const size_t rows = rows_per_line(before->call.plan, plan->layer.x.input);
    before->band.first_row = (first - y->padding) * rows;
    before->band.rows = (end - first) * rows;
    before->band.output = depthwise->scratch + (first - top) * plan->line_bytes;
    run_link(before);
}

void elk_chain_run(const elk_chain *chain, const elk_convolution_call *call, size_t task,
                   uint8_t *scratch)
{
    link_run before = begin_link(chain, ELK_CHAIN_BEFORE, call, scratch);
    link_run depthwise = begin_link(chain, ELK_CHAIN_DEPTHWISE, call, scratch);
    link_run after = begin_link(chain, ELK_CHAIN_AFTER, call, scratch);
    before.band.output_offsets = chain->staged_offsets;
    after.band.image = scratch;

    const elk_convolution *plan = depthwise.call.plan;
    const elk_axis *y = &plan->layer.y;
    const size_t width = plan->layer.x.output;
    const size_t first = y->output * task / chain->task_count,
                 end = y->output * (task + 1) / chain->task_count;
    for (size_t row = first; row < end; row += plan->band_rows) {
        uint8_t *output = call->output + row * width * call->output_stride;
        depthwise.band.first_row = row;
        depthwise.band.rows = elk_min_size(plan->band_rows, end - row);
        depthwise.band.output = after.call.packed ? scratch : output;
        if (before.call.packed) {
            const size_t kept = row > first ? shared_lines(y) : 0;
            if (kept)
                memmove(depthwise.scratch,
                        depthwise.scratch + plan->band_rows * y->stride * plan->line_bytes,
                        kept * plan->line_bytes);
            make_lines(&before, &depthwise, kept);
            elk_compute_band(&depthwise.call, &depthwise.band, depthwise.scratch,
                             depthwise.scratch);
        } else {
            run_link(&depthwise);
        }
        if (!after.call.packed) continue;
        after.band.rows = depthwise.band.rows * width;
        after.band.output = output;
        run_link(&after);
    }
}
