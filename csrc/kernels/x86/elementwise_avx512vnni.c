/* The element-wise kernels for AVX-512 VNNI: a quicker table, where the processor has VBMI too. */
#include <string.h>

#include "kernels/elementwise/elementwise.h"
#include "kernels/x86/byte_table.h"

enum { VECTOR_BYTES = 64 };

static void lookup(const uint8_t *input, uint8_t *output, size_t count, const uint8_t *table)
{
    uint8_t entries[256]; /* a copy that the stores cannot alias, so it stays in registers */
    memcpy(entries, table, sizeof entries);
    for (; count >= VECTOR_BYTES;
         count -= VECTOR_BYTES, input += VECTOR_BYTES, output += VECTOR_BYTES)
        _mm512_storeu_si512(output, elk_look_up_bytes(_mm512_loadu_si512(input), entries));
    if (count == 0) return;
    const uint64_t rest = (UINT64_C(1) << count) - 1;
    _mm512_mask_storeu_epi8(output, rest,
                            elk_look_up_bytes(_mm512_maskz_loadu_epi8(rest, input), entries));
}

void elk_elementwise_init_avx512vnni(elk_elementwise_kernels *kernels)
{
    if (elk_has_byte_tables()) kernels->lookup = lookup;
}
