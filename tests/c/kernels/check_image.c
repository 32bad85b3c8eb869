/* Checks of the image kernels, through the resizing that uses them. No buffer has any slack. */
#include "harness.h"
#include "kernels/image/resize.h"

enum { CASES = 300, CHANNELS = ELK_IMAGE_CHANNELS, LEVELS = ELK_IMAGE_LEVELS };

typedef struct resizing {
    elk_image source, target;
    elk_image_options options;
} resizing;

static size_t pick(harness *h, int least, int most)
{
    return (size_t)random_between(&h->random, least, most);
}

static void resize(const elk_kernels *kernels, void *context)
{
    const resizing *r = context;
    CHECK(elk_resize_with(kernels, &r->source, &r->target, &r->options) == ELK_OK);
}

/* The images have only their sizes. Times it too, if it has a name. */
static void check_resizing(harness *h, elk_image source, elk_image target, const char *name)
{
    const size_t factor = name ? 1 : pick(h, 1, 2);
    uint8_t table[CHANNELS * LEVELS];
    for (size_t i = 0; i < sizeof table; i++) table[i] = (uint8_t)(i * factor);
    const size_t before = name ? 0 : pick(h, 0, 200), misalignment = pick(h, 0, 4095);
    source.row_bytes = source.width * CHANNELS + (name ? 0 : pick(h, 0, 9));
    target.row_bytes = target.width * CHANNELS;
    const size_t bytes = before + (source.height - 1) * source.row_bytes + source.width * CHANNELS;
    const size_t target_bytes = target.height * target.row_bytes;
    uint8_t *frame = harness_random_bytes(h, bytes);
    uint8_t *copy = harness_random_bytes(h, misalignment + bytes);
    uint8_t *wanted = harness_random_bytes(h, target_bytes);
    uint8_t *got = harness_random_bytes(h, target_bytes);
    /* Black and white give the largest sums of each sign. */
    const bool is_flat = !name && pick(h, 0, 4) == 0;
    if (is_flat) memset(frame, pick(h, 0, 1) ? UINT8_MAX : 0, bytes);

    resizing r = {source, target, {.table = table, .swap_red_blue = pick(h, 0, 1)}};
    if (!name && pick(h, 0, 1)) {
        r.target.row_bytes = target.width;
        r.options.plane_bytes = target.width * target.height;
    }
    r.source.pixels = frame + before;
    r.target.pixels = wanted;
    resize(&h->reference, &r);
    if (is_flat) memset(wanted, table[frame[0]], target_bytes);
    r.target.pixels = got;
    r.options.frame = frame;
    r.options.frame_bytes = bytes;
    r.options.frame_copy = name || pick(h, 0, 1) ? copy + misalignment : NULL;
    resize(&h->tested, &r);
    harness_compare(h, got, wanted, target_bytes, "resizing %zu x %zu to %zu x %zu", source.width,
                    source.height, target.width, target.height);
    if (!r.options.frame_copy) elk_copy_with(&h->tested, frame, copy + misalignment, bytes);
    harness_compare(h, copy + misalignment, frame, bytes, "a copy of %zu bytes", bytes);
    if (name) harness_time(h, name, (double)bytes, resize, &r);
    free(got);
    free(wanted);
    free(copy);
    free(frame);
}

static elk_image sized(size_t width, size_t height)
{
    return (elk_image){.height = height, .width = width};
}

void check_image(harness *h)
{
    for (int i = 0; i < CASES; i++) {
        const size_t width = pick(h, 1, 70), height = pick(h, 1, 12);
        const size_t old_width = i % 4 ? pick(h, 1, 400) : width * pick(h, 1, 4);
        const size_t old_height = i % 5 ? pick(h, 1, 40) : height * pick(h, 1, 4);
        check_resizing(h, sized(old_width, old_height), sized(width, height), NULL);
    }
    for (size_t width = 1; width < 70; width++)
        check_resizing(h, sized(width, 3), sized(width, 3), NULL);
    /* More old pixels than there are steps of weight. */
    check_resizing(h, sized(30, 700), sized(3, 2), NULL);
    check_resizing(h, sized(40000, 2), sized(2, 2), NULL);
    if (!h->timing) return;
    check_resizing(h, sized(1920, 1080), sized(640, 360), "copy, and resize 1080p to 640 x 360");
    check_resizing(h, sized(1920, 1080), sized(300, 300), "copy, and resize 1080p to 300 x 300");
}
