/* The functions of one float that have a kernel, as the C library computes them. */
#ifndef ELK_KERNELS_FLOAT_FUNCTIONS_H
#define ELK_KERNELS_FLOAT_FUNCTIONS_H

#include "kernels/elementwise/combination.h"

typedef enum elk_float_function {
    ELK_FLOAT_CLAMP,
    ELK_FLOAT_LEAKY_RELU,
    ELK_FLOAT_HARD_SWISH,
    ELK_FLOAT_ABS,
    ELK_FLOAT_NEGATE,
    ELK_FLOAT_SQUARE,
    ELK_FLOAT_SQRT,
    ELK_FLOAT_RSQRT,
    ELK_FLOAT_FLOOR,
    ELK_FLOAT_CEIL,
    ELK_FLOAT_ROUND, /* with ties to even */
    ELK_FLOAT_LOG,
    ELK_FLOAT_EXP,
    ELK_FLOAT_LOGISTIC,
    ELK_FLOAT_TANH,
    ELK_FLOAT_ELU,
    ELK_FLOAT_GELU,
    ELK_FLOAT_GELU_BY_TANH,
} elk_float_function;

typedef struct elk_float_map {
    elk_float_function function;
    float low, high; /* for ELK_FLOAT_CLAMP */
    float slope;     /* for ELK_FLOAT_LEAKY_RELU */
} elk_float_map;

/* The argument of tanh in ELK_FLOAT_GELU_BY_TANH, for a float or a vector of them. */
#define ELK_GELU_ARGUMENT(x) ((float)(M_2_SQRTPI * M_SQRT1_2) * ((x) + 0.044715f * (x) * (x) * (x)))

static inline float elk_map_float(const elk_float_map *map, float x)
{
    switch (map->function) {
    case ELK_FLOAT_CLAMP: return elk_clamp_float(x, map->low, map->high);
    case ELK_FLOAT_LEAKY_RELU: return x > 0 ? x : x * map->slope;
    case ELK_FLOAT_HARD_SWISH: return x * elk_clamp_float(x + 3, 0, 6) / 6;
    case ELK_FLOAT_ABS: return fabsf(x);
    case ELK_FLOAT_NEGATE: return -x;
    case ELK_FLOAT_SQUARE: return x * x;
    case ELK_FLOAT_SQRT: return sqrtf(x);
    case ELK_FLOAT_RSQRT: return 1 / sqrtf(x);
    case ELK_FLOAT_FLOOR: return floorf(x);
    case ELK_FLOAT_CEIL: return ceilf(x);
    case ELK_FLOAT_ROUND: return rintf(x);
    case ELK_FLOAT_LOG: return logf(x);
    case ELK_FLOAT_EXP: return expf(x);
    case ELK_FLOAT_LOGISTIC: return 1 / (1 + expf(-x));
    case ELK_FLOAT_TANH: return tanhf(x);
    case ELK_FLOAT_ELU: return x < 0 ? expm1f(x) : x;
    case ELK_FLOAT_GELU: return 0.5f * x * erfcf(x * (float)-M_SQRT1_2);
    default: return 0.5f * x * (1 + tanhf(ELK_GELU_ARGUMENT(x)));
    }
}

#endif
