/* Resizes a camera's frame into a model's input, and copies it, in one pass over its memory. */
#include "kernels/image/resize.h"

#include <string.h>

#include "kernels/image/filter.h"
#include "kernels/image/store.h"

enum { CHANNELS = ELK_IMAGE_CHANNELS, LINE = ELK_IMAGE_LINE, GROUP = ELK_IMAGE_GROUP };

typedef struct resizer {
    elk_filter down;
    elk_column_blend columns;
    uint16_t *weights; /* of one new pixel */
    int16_t *sums;     /* of old rows, for one new row */
    uint8_t *pixels;   /* of that row */
    elk_region memory; /* holds all of these */
} resizer;

/* Free `self->memory` even after a failure. */
static bool resizer_init(resizer *self, const elk_image *source, const elk_image *target,
                         bool swap_red_blue)
{
    const elk_filter across = elk_filter_of(source->width, target->width, ELK_COLUMN_WEIGHT_BITS);
    const size_t groups = elk_divide_up(target->width, GROUP), pairs = (across.taps + 1) / 2;
    elk_region *memory = &self->memory;
    self->down = elk_filter_of(source->height, target->height, ELK_ROW_WEIGHT_BITS);
    self->weights =
        elk_region_allocate(memory, elk_max_size(self->down.taps, across.taps), sizeof(uint16_t));
    self->sums =
        elk_region_allocate(memory, source->width * CHANNELS + ELK_IMAGE_SLACK, sizeof(int16_t));
    self->pixels = elk_region_allocate(memory, groups * GROUP * CHANNELS + ELK_IMAGE_SLACK, 1);
    size_t *starts = elk_region_allocate(memory, groups * GROUP, sizeof *starts);
    int16_t *weights = elk_region_allocate(memory, groups * GROUP, pairs * 2 * sizeof *weights);
    if (!self->weights || !self->sums || !self->pixels || !starts || !weights) return false;

    for (size_t x = 0; x < target->width; x++) {
        starts[x] = elk_filter_weigh(&across, x, self->weights) * CHANNELS;
        int16_t *first_pair = weights + (x / GROUP * pairs * GROUP + x % GROUP) * 2;
        for (size_t tap = 0; tap < across.taps; tap++)
            first_pair[tap / 2 * GROUP * 2 + tap % 2] = (int16_t)self->weights[tap];
    }
    self->columns = (elk_column_blend){groups, pairs, starts, weights, swap_red_blue};
    return true;
}

/* The old rows that have some weight in new row `y`. */
static elk_row_blend rows_under(const resizer *self, const elk_image *source, size_t y)
{
    size_t first = elk_filter_weigh(&self->down, y, self->weights), taps = self->down.taps;
    const uint16_t *weights = self->weights;
    for (; weights[0] == 0; weights++, taps--) first++;
    while (weights[taps - 1] == 0) taps--;
    return (elk_row_blend){source->pixels + first * source->row_bytes, source->row_bytes,
                           source->width * CHANNELS, taps, weights};
}

/* The kernels copy whole blocks, so this copies the bytes before the first and after the last. */
static elk_read_ahead start_copy(const uint8_t *frame, uint8_t *copy, size_t bytes)
{
    const size_t start = elk_min_size(-(uintptr_t)copy % ELK_IMAGE_BLOCK, bytes);
    const size_t end = bytes - (bytes - start) % ELK_IMAGE_BLOCK;
    memcpy(copy, frame, start);
    memcpy(copy + end, frame + end, bytes - end);
    return (elk_read_ahead){.frame = frame, .copy = copy, .bytes = end, .at = start};
}

static void finish_copy(const elk_kernels *kernels, elk_read_ahead *ahead)
{
    ahead->limit = ahead->bytes;
    kernels->image.catch_up(ahead);
}

static elk_read_ahead start_reading(const elk_image *source, const elk_image_options *options)
{
    if (options->frame_copy)
        return start_copy(options->frame, options->frame_copy, options->frame_bytes);
    const size_t used = source->width * CHANNELS;
    /* Of a narrow window on a frame, most of what a walk fetched would not be needed. */
    const bool is_narrow = source->row_bytes > 2 * used;
    const size_t bytes = is_narrow ? 0 : (source->height - 1) * source->row_bytes + used;
    return (elk_read_ahead){.frame = source->pixels, .bytes = bytes};
}

static void resize(const elk_kernels *kernels, const resizer *self, const elk_image *source,
                   const elk_image *target, const elk_image_options *options)
{
    const elk_pixel_store store = elk_pixel_store_of(kernels, options);
    elk_read_ahead ahead = start_reading(source, options);
    const size_t lead = self->down.taps * source->row_bytes;
    /* Each kernel walks about half of the way from one new row's old rows to the next one's. */
    const size_t lines = (size_t)(self->down.step * (double)source->row_bytes) / LINE + 1;
    const size_t row_steps = source->width * CHANNELS / LINE + 1;
    const size_t row_pace = elk_max_size(lines / 2 / row_steps, 1);
    const size_t column_pace =
        (lines - elk_min_size(lines, row_pace * row_steps)) / self->columns.groups + 1;
    /* Stores to memory overlap with the blending if it writes them itself. What it writes past the
     * end of a row must then fall in the next one. */
    const bool is_direct = store.is_uniform && !store.plane_bytes &&
                           target->width >= 2 * (size_t)GROUP &&
                           target->row_bytes == target->width * CHANNELS;
    for (size_t y = 0; y < target->height; y++) {
        uint8_t *row = target->pixels + y * target->row_bytes;
        uint8_t *pixels = is_direct && y + 1 < target->height ? row : self->pixels;
        const elk_row_blend rows = rows_under(self, source, y);
        const size_t needed = (size_t)(rows.first - ahead.frame) + rows.taps * source->row_bytes;
        if (y == 0) {
            ahead.limit = elk_min_size(needed, ahead.bytes);
            kernels->image.catch_up(&ahead);
        }
        ahead.limit = elk_min_size(needed + lead, ahead.bytes);
        ahead.pace = row_pace;
        kernels->image.blend_rows(&rows, self->sums, &ahead);
        ahead.pace = column_pace;
        kernels->image.blend_columns(&self->columns, self->sums, pixels, &ahead);
        elk_store_pixels(&store, pixels, target->width, row);
    }
    if (ahead.copy) finish_copy(kernels, &ahead);
}

static elk_status resize_at_once(const elk_kernels *kernels, const elk_image *source,
                                 const elk_image *target, const elk_image_options *options)
{
    resizer self = {0};
    const bool has_memory = resizer_init(&self, source, target, options->swap_red_blue);
    if (has_memory) resize(kernels, &self, source, target, options);
    elk_region_free(&self.memory);
    return has_memory ? ELK_OK : elk_out_of_memory();
}

/* Blending rows first would go over a wide, low picture many times, so it is narrowed first. */
static elk_status resize_sliver(const elk_kernels *kernels, const elk_image *source,
                                const elk_image *target, const elk_image_options *options)
{
    uint8_t unchanged[CHANNELS * ELK_IMAGE_LEVELS];
    for (size_t i = 0; i < sizeof unchanged; i++) unchanged[i] = (uint8_t)i;
    const elk_image_options first = {.table = unchanged,
                                     .frame = options->frame,
                                     .frame_copy = options->frame_copy,
                                     .frame_bytes = options->frame_bytes};
    elk_image_options second = *options;
    second.frame_copy = NULL;
    const size_t row_bytes = target->width * CHANNELS;
    const elk_image narrow = {calloc(source->height, row_bytes), source->height, target->width,
                              row_bytes};
    if (!narrow.pixels) return elk_out_of_memory();
    elk_status status = resize_at_once(kernels, source, &narrow, &first);
    if (status == ELK_OK) status = resize_at_once(kernels, &narrow, target, &second);
    free(narrow.pixels);
    return status;
}

static void store_unblended(const elk_kernels *kernels, const elk_image *source,
                            const elk_image *target, const elk_image_options *options)
{
    const elk_pixel_store store = elk_pixel_store_of(kernels, options);
    for (size_t y = 0; y < target->height; y++)
        elk_store_pixels(&store, source->pixels + y * source->row_bytes, target->width,
                         target->pixels + y * target->row_bytes);
    if (options->frame_copy)
        elk_copy_with(kernels, options->frame, options->frame_copy, options->frame_bytes);
}

elk_status elk_resize_with(const elk_kernels *kernels, const elk_image *source,
                           const elk_image *target, const elk_image_options *options)
{
    if (source->width == target->width && source->height == target->height &&
        !options->swap_red_blue) {
        store_unblended(kernels, source, target, options);
        return ELK_OK;
    }
    const bool is_sliver = source->width / 2 > target->width && source->height < target->height / 2;
    return (is_sliver ? resize_sliver : resize_at_once)(kernels, source, target, options);
}

void elk_copy_with(const elk_kernels *kernels, const void *frame, void *copy, size_t bytes)
{
    elk_read_ahead ahead = start_copy(frame, copy, bytes);
    finish_copy(kernels, &ahead);
}
