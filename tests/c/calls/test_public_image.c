/* Resizing and copying frames through the public C API. */
#include "check.h"
#include "elkhorn/elkhorn.h"

enum { CHANNELS = ELK_IMAGE_CHANNELS, LEVELS = ELK_IMAGE_LEVELS };

/* Two rows of two pixels, whose means are 10, 20 and 30, after a row that is left out. */
static uint8_t frame[] = {9, 9, 9, 9, 9, 9, 4, 20, 0, 8, 20, 0, 12, 20, 60, 16, 20, 60};
static const elk_image source = {frame + 6, 2, 2, 6};

static void test_resizing_averages_swaps_and_looks_up(void)
{
    uint8_t table[CHANNELS * LEVELS], pixel[CHANNELS];
    for (size_t i = 0; i < sizeof table; i++) table[i] = (uint8_t)(i + i / LEVELS);
    CHECK_OK(elk_image_resize(&source, &(elk_image){pixel, 1, 1, sizeof pixel}, table, true));
    CHECK(pixel[0] == 30 && pixel[1] == 21 && pixel[2] == 12);
}

static void test_converting_writes_planes_of_floats_and_copies_the_whole_frame(void)
{
    float table[CHANNELS * LEVELS], planes[CHANNELS][2] = {{0}};
    for (size_t i = 0; i < (size_t)CHANNELS * LEVELS; i++) table[i] = (float)(i % LEVELS) / 2;
    uint8_t copy[sizeof frame] = {0};
    elk_image_options options = {.size = sizeof options,
                                 .table = table,
                                 .value_bytes = sizeof(float),
                                 .plane_bytes = sizeof planes[0],
                                 .frame = frame,
                                 .frame_copy = copy,
                                 .frame_bytes = sizeof frame};
    const elk_image target = {(uint8_t *)planes, 1, 1, sizeof(float)};
    CHECK_OK(elk_image_convert(&source, &target, &options));
    CHECK(planes[0][0] == 5 && planes[1][0] == 10 && planes[2][0] == 15 && planes[0][1] == 0);
    CHECK(memcmp(copy, frame, sizeof frame) == 0);

    options.frame_bytes--;
    CHECK(elk_image_convert(&source, &target, &options) == ELK_INVALID_ARGUMENT);
    options.frame_bytes++;
    options.value_bytes = 3;
    CHECK(elk_image_convert(&source, &target, &options) == ELK_INVALID_ARGUMENT);
    CHECK(elk_image_convert(&source, &target, NULL) == ELK_INVALID_ARGUMENT);
}

static void test_copying_needs_both_buffers(void)
{
    uint8_t copy[sizeof frame] = {0};
    CHECK(elk_image_copy(NULL, copy, sizeof frame) == ELK_INVALID_ARGUMENT);
    CHECK_OK(elk_image_copy(frame, copy, sizeof frame));
    CHECK(memcmp(copy, frame, sizeof frame) == 0);
}

int main(void)
{
    RUN(test_resizing_averages_swaps_and_looks_up);
    RUN(test_converting_writes_planes_of_floats_and_copies_the_whole_frame);
    RUN(test_copying_needs_both_buffers);
    return 0;
}
