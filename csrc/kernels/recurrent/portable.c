/* The recurrent kernels in portable C. Integer sums are unsigned, so that they wrap around. */
#include "kernels/recurrent/loops.h"

/* Several partial sums, so that the compiler may use vectors. */
static float dot(const float *a, const float *b, size_t count)
{
    enum { PARTS = 8 };
    float parts[PARTS] = {0}, sum = 0;
    size_t i = 0;
    for (; i + PARTS <= count; i += PARTS)
        for (size_t part = 0; part < PARTS; part++) parts[part] += a[i + part] * b[i + part];
    for (size_t part = 0; part < PARTS; part++) sum += parts[part];
    for (; i < count; i++) sum += a[i] * b[i];
    return sum;
}

static void dot_floats(const elk_dot_products *p)
{
    for (size_t row = 0; row < p->rows; row++)
        for (size_t v = 0; v < p->vector_count; v++)
            ((float *)p->sums)[v * p->sum_stride + row] +=
                dot((const float *)p->weights + row * p->depth,
                    (const float *)(p->vectors + v * p->vector_bytes), p->depth);
}

static inline void dot_bytes(const elk_dot_products *p, uint8_t flip, uint8_t zero)
{
    for (size_t row = 0; row < p->rows; row++) {
        const uint8_t *weights = (const uint8_t *)p->weights + row * p->depth;
        for (size_t v = 0; v < p->vector_count; v++) {
            const int16_t *values = (const int16_t *)(p->vectors + v * p->vector_bytes);
            uint32_t sum = 0;
            for (size_t i = 0; i < p->depth; i++)
                sum += (uint32_t)((int16_t)((weights[i] ^ flip) - zero) * values[i]);
            ((uint32_t *)p->sums)[v * p->sum_stride + row] += sum;
        }
    }
}

static void dot_int8(const elk_dot_products *products)
{
    dot_bytes(products, 0x80, 0x80);
}

static void dot_uint8(const elk_dot_products *products, uint8_t weight_zero_point)
{
    dot_bytes(products, 0, weight_zero_point);
}

void elk_recurrent_init_c(elk_recurrent_kernels *kernels)
{
    *kernels = (elk_recurrent_kernels)ELK_RECURRENT_KERNELS;
}
