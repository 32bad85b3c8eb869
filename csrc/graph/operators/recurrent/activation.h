/* The activations of recurrent operators in float32, which are more than others may fuse. */
#ifndef ELK_GRAPH_OPERATORS_RECURRENT_ACTIVATION_H
#define ELK_GRAPH_OPERATORS_RECURRENT_ACTIVATION_H

#include "graph/operators/numbers.h"
#include "kernels/kernels.h"

typedef struct elk_activation {
    elk_float_map map;
    bool is_sign_bit; /* instead of the map */
} elk_activation;

static const elk_activation elk_logistic = {.map.function = ELK_FLOAT_LOGISTIC};
static const elk_activation elk_tanh = {.map.function = ELK_FLOAT_TANH};

/* For an ELK_ACTIVATION_... */
static inline elk_status elk_choose_activation(int number, elk_activation *out)
{
    *out = elk_tanh;
    out->is_sign_bit = number == ELK_ACTIVATION_SIGN_BIT;
    if (number == ELK_ACTIVATION_TANH || out->is_sign_bit) return ELK_OK;
    ELK_SUPPORT(number >= 0 && number < ELK_ACTIVATION_TANH,
                "the activation is number %d, which is unknown", number);
    elk_real_range range;
    ELK_TRY(elk_activation_reals(number, &range));
    out->map = (elk_float_map){ELK_FLOAT_CLAMP, .low = range.low, .high = range.high};
    return ELK_OK;
}

/* Works in place. */
static inline void elk_activate(const elk_run *run, const elk_activation *activation,
                                const float *input, float *output, size_t count)
{
    if (activation->is_sign_bit)
        for (size_t i = 0; i < count; i++) output[i] = signbit(input[i]) ? 1 : 0;
    else
        run->kernels->elementwise.map_floats(&activation->map, input, output, count);
}

#endif
