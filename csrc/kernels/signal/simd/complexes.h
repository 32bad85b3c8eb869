/* Vectors of complex doubles, with the real parts apart from the imaginary ones. */
#ifndef ELK_KERNELS_SIGNAL_SIMD_COMPLEXES_H
#define ELK_KERNELS_SIGNAL_SIMD_COMPLEXES_H

#include <string.h>

#include "kernels/signal/signal.h"

typedef double doubles __attribute__((vector_size(VECTOR_BYTES)));
typedef float narrow_floats __attribute__((vector_size(VECTOR_BYTES / 2)));
typedef int64_t lane_numbers __attribute__((vector_size(VECTOR_BYTES)));

typedef struct complexes {
    doubles real, imaginary;
} complexes;

enum { LANES = VECTOR_BYTES / sizeof(double), PARTS = 2 * LANES };

/* Orders of the lanes of two vectors. MIRRORED takes the first lane of one, and then the other
 * backwards. */
#if VECTOR_BYTES == 16
#define EACH_LANE(from) (from)[0], (from)[1]
#define EVENS 0, 2
#define ODDS 1, 3
#define LOW_HALVES 0, 2
#define HIGH_HALVES 1, 3
#define REVERSED 1, 0
#define MIRRORED 0, 3
#else
#define EACH_LANE(from) (from)[0], (from)[1], (from)[2], (from)[3]
#define EVENS 0, 2, 4, 6
#define ODDS 1, 3, 5, 7
#define LOW_HALVES 0, 4, 1, 5
#define HIGH_HALVES 2, 6, 3, 7
#define REVERSED 3, 2, 1, 0
#define MIRRORED 0, 7, 6, 5
#endif

#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (lane_numbers){__VA_ARGS__})
#endif

#define SHUFFLE_COMPLEXES(a, b, order)                                                             \
    ((complexes){SHUFFLE((a).real, (b).real, order), SHUFFLE((a).imaginary, (b).imaginary, order)})

#define ALWAYS_INLINE static inline __attribute__((always_inline))

ALWAYS_INLINE complexes add(complexes a, complexes b)
{
    return (complexes){a.real + b.real, a.imaginary + b.imaginary};
}

ALWAYS_INLINE complexes subtract(complexes a, complexes b)
{
    return (complexes){a.real - b.real, a.imaginary - b.imaginary};
}

ALWAYS_INLINE complexes multiply(complexes a, complexes b)
{
    return (complexes){a.real * b.real - a.imaginary * b.imaginary,
                       a.real * b.imaginary + a.imaginary * b.real};
}

ALWAYS_INLINE complexes conjugate(complexes a)
{
    return (complexes){a.real, -a.imaginary};
}

/* -i * (a - b) */
ALWAYS_INLINE complexes turned_difference(complexes a, complexes b)
{
    return (complexes){a.imaginary - b.imaginary, b.real - a.real};
}

/* For floats or doubles. GCC 12 makes one instruction of this, but not of a vector conversion. */
#define LOAD_DOUBLES(from) ((doubles){EACH_LANE(from)})

/* PARTS floats, as pairs. `factors` is NULL, or has one for each. */
ALWAYS_INLINE complexes load_pairs(const float *from, const double *factors)
{
    doubles low = LOAD_DOUBLES(from), high = LOAD_DOUBLES(from + LANES);
    if (factors) {
        low *= LOAD_DOUBLES(factors);
        high *= LOAD_DOUBLES(factors + LANES);
    }
    return (complexes){SHUFFLE(low, high, EVENS), SHUFFLE(low, high, ODDS)};
}

/* The same for `count` floats, fewer than PARTS, and then zeros. */
static inline complexes load_some_pairs(const float *from, const double *factors, size_t count)
{
    complexes value = {0};
    for (size_t i = 0; i < count; i++) {
        const double part = factors ? from[i] * factors[i] : from[i];
        if (i % 2)
            value.imaginary[i / 2] = part;
        else
            value.real[i / 2] = part;
    }
    return value;
}

ALWAYS_INLINE void store_pairs(float *to, complexes value)
{
    const doubles low = SHUFFLE(value.real, value.imaginary, LOW_HALVES);
    const doubles high = SHUFFLE(value.real, value.imaginary, HIGH_HALVES);
    const narrow_floats first = __builtin_convertvector(low, narrow_floats);
    const narrow_floats second = __builtin_convertvector(high, narrow_floats);
    memcpy(to, &first, sizeof first);
    memcpy(to + LANES, &second, sizeof second);
}

#endif
