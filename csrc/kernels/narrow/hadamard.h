/* The fast Walsh-Hadamard transform, for every level. Its rounds go from near pairs to far ones, so
 * every level adds in the same order. */
#ifndef ELK_KERNELS_NARROW_HADAMARD_H
#define ELK_KERNELS_NARROW_HADAMARD_H

#include "kernels/narrow/vectors.h"

#define FOUR_LANES(of, first, distance)                                                            \
    of(first, distance), of((first) + 1, distance), of((first) + 2, distance),                     \
        of((first) + 3, distance)
#if VECTOR_BYTES == 16
#define EACH_LANE(of, distance) FOUR_LANES(of, 0, distance)
#elif VECTOR_BYTES == 32
#define EACH_LANE(of, distance) FOUR_LANES(of, 0, distance), FOUR_LANES(of, 4, distance)
#else
#define EACH_LANE(of, distance)                                                                    \
    FOUR_LANES(of, 0, distance), FOUR_LANES(of, 4, distance), FOUR_LANES(of, 8, distance),         \
        FOUR_LANES(of, 12, distance)
#endif
#define PARTNER(lane, distance) x[((lane) ^ (distance)) % LANES]
#define SIGN(lane, distance) ((lane) & (distance) ? -1.0F : 1.0F)

/* The rounds whose pairs lie in one vector. Compilers make a shuffle of the list of partners. */
INLINE floats transform_lanes(floats x, size_t size)
{
    UNROLLED (round, 4) {
        const int distance = 1 << round;
        if (distance < LANES && (size_t)distance < size)
            x = (floats){EACH_LANE(PARTNER, distance)} + x * (floats){EACH_LANE(SIGN, distance)};
    }
    return x;
}

static void transform_short(const float *input, float *output, size_t count, size_t size,
                            float factor)
{
    for (size_t i = 0; i < count; i += LANES) {
        floats x = {0};
        if (count - i >= LANES)
            x = (floats)load(input + i);
        else
            memcpy(&x, input + i, (count - i) * sizeof *input);
        store_some(output + i, transform_lanes(x, size) * factor, count - i);
    }
}

/* One round on `size` values. The first also does those within vectors, and the last scales. */
INLINE void add_pairs(const float *input, float *output, size_t size, size_t distance, float factor)
{
    for (size_t group = 0; group < size; group += 2 * distance) {
        for (size_t i = group; i < group + distance; i += LANES) {
            floats a = (floats)load(input + i), b = (floats)load(input + i + distance);
            if (distance == LANES) {
                a = transform_lanes(a, LANES);
                b = transform_lanes(b, LANES);
            }
            const bool is_last = 2 * distance == size;
            store_some(output + i, is_last ? (a + b) * factor : a + b, LANES);
            store_some(output + i + distance, is_last ? (a - b) * factor : a - b, LANES);
        }
    }
}

static void hadamard(const float *input, float *output, size_t count, size_t size, float factor)
{
    if (size <= LANES) {
        transform_short(input, output, count, size, factor);
        return;
    }
    for (size_t first = 0; first < count; first += size) {
        add_pairs(input + first, output + first, size, LANES, factor);
        for (size_t distance = (size_t)2 * LANES; distance < size; distance *= 2)
            add_pairs(output + first, output + first, size, distance, factor);
    }
}

#endif
