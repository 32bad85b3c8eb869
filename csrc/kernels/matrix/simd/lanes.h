/* The compiler's vector types, for arithmetic that is the same at every level. */
#ifndef ELK_KERNELS_MATRIX_SIMD_LANES_H
#define ELK_KERNELS_MATRIX_SIMD_LANES_H

typedef int16_t shorts __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t ints __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t uints __attribute__((vector_size(VECTOR_BYTES)));
typedef int64_t longs __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t ulongs __attribute__((vector_size(VECTOR_BYTES)));
typedef float floats __attribute__((vector_size(VECTOR_BYTES)));

INLINE const uint8_t *panel_vector(const uint8_t *panel, int vectors, size_t part, int v)
{
    return panel + (part * (size_t)vectors + (size_t)v) * VECTOR_BYTES;
}

/* `value` with zeros after its first `count` bytes. */
INLINE vector first_bytes(vector value, size_t count)
{
    static const uint64_t ones_then_zeros[16] = {UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX,
                                                 UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX};
    return value & load((const uint8_t *)ones_then_zeros + sizeof ones_then_zeros / 2 - count);
}

INLINE vector clamp_32(vector values, int32_t low, int32_t high)
{
    return min_32(max_32(values, splat_32(low)), splat_32(high));
}

#endif
