/* The recurrent kernels for NEON. */
#define WEIGHT_BYTES 2
#include "kernels/arm/matrix_primitives.h"

INLINE vector add_pairs(vector a, vector b, bool is_real)
{
    return is_real ? vreinterpretq_s32_f32(vpaddq_f32(AS_FLOATS(a), AS_FLOATS(b)))
                   : vpaddq_s32(a, b);
}

INLINE void add_totals(uint8_t *sums, const vector four[4], bool is_real)
{
    const vector totals = add_pairs(add_pairs(four[0], four[1], is_real),
                                    add_pairs(four[2], four[3], is_real), is_real);
    store(sums, is_real ? vreinterpretq_s32_f32(vaddq_f32(AS_FLOATS(load(sums)), AS_FLOATS(totals)))
                        : add_32(load(sums), totals));
}

#include "kernels/recurrent/dot_products.h"

void elk_recurrent_init_neon(elk_recurrent_kernels *kernels)
{
    *kernels = (elk_recurrent_kernels)ELK_RECURRENT_KERNELS;
}
