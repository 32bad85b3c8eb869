/* The vector types and primitives that the element-wise kernels use, at every level.
 *
 * A level's file defines VECTOR_BYTES, includes table.h, and then defines the functions that
 * are declared here. Operators on these types are the compiler's, lane by lane, and a
 * comparison gives -1 or 0 in each lane. */
#ifndef ELK_KERNELS_ELEMENTWISE_SIMD_VECTORS_H
#define ELK_KERNELS_ELEMENTWISE_SIMD_VECTORS_H

#include <stdbool.h>
#include <string.h>

#include "kernels/elementwise/elementwise.h"

typedef uint8_t bytes __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t words __attribute__((vector_size(VECTOR_BYTES)));
typedef int16_t shorts __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t ints __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t uints __attribute__((vector_size(VECTOR_BYTES)));
typedef float floats __attribute__((vector_size(VECTOR_BYTES)));

enum { LANES = VECTOR_BYTES / 4, WORD_LANES = VECTOR_BYTES / 2 };

/* For a function whose callers pass constants that its loop should not test. */
#define SPECIALIZED static inline __attribute__((always_inline))

/* Each level defines these. A store writes `count` elements, or a whole vector if that is less. */

static inline ints widen_to_ints(const uint8_t *from);
static inline words widen_to_words(const uint8_t *from);
static inline ints widen_shorts(const void *from); /* of int16 */
static inline void store_bytes(void *to, bytes value, size_t count);
static inline void store_low_bytes(uint8_t *to, ints value, size_t count);

/* elk_high_multiply(), where `b` is the same in every lane and not negative. */
static inline ints high_multiply(ints a, ints b);

/* elk_fixed_multiply() of 15 bits. */
static inline shorts multiply_shorts(shorts a, shorts b);
static inline shorts add_saturating(shorts a, shorts b);

static inline bytes max_bytes(bytes a, bytes b);
static inline words min_words(words a, words b);
static inline ints min_ints(ints a, ints b);
static inline ints max_ints(ints a, ints b);

/* These give `b` if either is NaN. */
static inline floats min_floats(floats a, floats b);
static inline floats max_floats(floats a, floats b);

static inline floats square_roots(floats value);

/* a * b + c, rounded once: only for results that may differ from level to level. */
static inline floats multiply_add(floats a, floats b, floats c);

/* Whether some lane of `value` has none of these `bits`. */
static inline bool any_lacks(ints value, ints bits);

static inline unsigned smallest_word(words value);
static inline int32_t sum_of_lanes(ints value);

/* table[index], where the table has 256 entries and every index is one of them. */
static inline ints look_up_ints(const int32_t *table, ints index);

/* The `lookup` kernel itself, which each level writes in its own way. */
static void lookup(const uint8_t *input, uint8_t *output, size_t count, const uint8_t *table);

/* The rest is the same for all. */

static inline bytes load_bytes(const void *from)
{
    bytes value;
    memcpy(&value, from, sizeof value);
    return value;
}

static inline floats load_floats(const float *from)
{
    return (floats)load_bytes(from);
}

static inline void store_floats(float *to, floats value, size_t count)
{
    store_bytes(to, (bytes)value, count * sizeof *to);
}

static inline void store_ints(int32_t *to, ints value, size_t count)
{
    store_bytes(to, (bytes)value, count * sizeof *to);
}

/* For a level without masked stores: copies the lesser of `count` and `whole` bytes, where `whole`
 * is a constant power of two, in a few moves and with no call. */
SPECIALIZED void copy_at_most(void *to, const void *from, size_t count, size_t whole)
{
    if (count >= whole) {
        memcpy(to, from, whole);
        return;
    }
    size_t done = 0;
#pragma GCC unroll 8
    for (size_t piece = whole / 2; piece > 0; piece /= 2)
        if (count & piece) {
            memcpy((uint8_t *)to + done, (const uint8_t *)from + done, piece);
            done += piece;
        }
}

static inline void store_low_shorts(void *to, ints value, size_t count)
{
    typedef int16_t low_shorts __attribute__((vector_size(VECTOR_BYTES / 2)));
    const low_shorts low = __builtin_convertvector(value, low_shorts);
    copy_at_most(to, &low, count * sizeof(int16_t), sizeof low);
}

static inline ints all_ints(int32_t value)
{
    return value - (ints){0};
}

static inline floats all_floats(float value)
{
    return value - (floats){0};
}

/* -1 in the first `count` lanes. */
static inline ints first_lanes(size_t count)
{
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (ints)load_bytes(numbers) < (int32_t)count;
}

/* `yes` where `mask` has its bits set, and `no` elsewhere, for any vector type. */
#define CHOOSE(mask, yes, no)                                                                      \
    ((__typeof__(yes))(((ints)(mask) & (ints)(yes)) | (~(ints)(mask) & (ints)(no))))

static inline floats to_floats(ints value)
{
    return __builtin_convertvector(value, floats);
}

/* Rounds toward zero. */
static inline ints to_ints(floats value)
{
    return __builtin_convertvector(value, ints);
}

/* Leaves NaN as it is. */
static inline floats clamp_floats(floats value, float low, float high)
{
    return min_floats(all_floats(high), max_floats(all_floats(low), value));
}

/* An elk_multiplier, ready for vectors. */
typedef struct lane_multiplier {
    ints mantissa, left, right;
    ints half, tie; /* of the last step that the right shift drops; and -1 if it drops any */
} lane_multiplier;

static inline lane_multiplier spread_multiplier(elk_multiplier multiplier)
{
    const int right = elk_multiplier_right_shift(multiplier);
    return (lane_multiplier){.mantissa = all_ints(multiplier.mantissa),
                             .left = all_ints(elk_multiplier_left_shift(multiplier)),
                             .right = all_ints(right),
                             .half = all_ints((int32_t)((1U << right) / 2)),
                             .tie = all_ints(right ? -1 : 0)};
}

/* elk_rescale(), for values of less than 2^30 in size. */
static inline ints rescale(ints value, const lane_multiplier *by)
{
    const ints high = high_multiply((ints)((uints)value << (uints)by->left), by->mantissa);
    return (high + by->half + (high >> 31 & by->tie)) >> by->right;
}

#endif
