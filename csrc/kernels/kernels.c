/* Picks a kernel level, and lets each level up to it override the table. */
#include "kernels/kernels.h"

#include <stdlib.h>
#include <string.h>

#include "base/os/processor.h"

static const struct {
    const char *name;
    void (*init_matrix)(elk_matrix_kernels *);
    void (*init_narrow)(elk_narrow_kernels *);
    void (*init_elementwise)(elk_elementwise_kernels *); /* NULL if the level adds nothing */
    void (*init_signal)(elk_signal_kernels *);           /* the same */
    void (*init_recurrent)(elk_recurrent_kernels *);     /* the same */
    void (*init_image)(elk_image_kernels *);             /* the same */
} levels[ELK_LEVEL_COUNT] = {
    {"c", elk_matrix_init_c, elk_narrow_init_c, elk_elementwise_init_c, elk_signal_init_c,
     elk_recurrent_init_c, elk_image_init_c},
#if defined(__x86_64__)
    {"avx2", elk_matrix_init_avx2, elk_narrow_init_avx2, elk_elementwise_init_avx2,
     elk_signal_init_avx2, elk_recurrent_init_avx2, elk_image_init_avx2},
    {"avx512", elk_matrix_init_avx512, elk_narrow_init_avx512, elk_elementwise_init_avx512, NULL,
     elk_recurrent_init_avx512, NULL},
    {"avx512vnni", elk_matrix_init_avx512vnni, elk_narrow_init_avx512vnni,
     elk_elementwise_init_avx512vnni, NULL, NULL, NULL},
#elif defined(__aarch64__)
    {"neon", elk_matrix_init_neon, elk_narrow_init_neon, elk_elementwise_init_neon, NULL,
     elk_recurrent_init_neon, elk_image_init_neon},
    {"neondot", elk_matrix_init_neondot, elk_narrow_init_neondot, NULL, NULL, NULL, NULL},
#endif
};

elk_kernel_level elk_kernels_processor_level(void)
{
#if defined(__x86_64__)
    /* These also check that the operating system saves the registers. */
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return ELK_LEVEL_C;
    if (!__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512dq") ||
        !__builtin_cpu_supports("avx512vl"))
        return ELK_LEVEL_AVX2;
    return __builtin_cpu_supports("avx512vnni") ? ELK_LEVEL_AVX512_VNNI : ELK_LEVEL_AVX512;
#elif defined(__aarch64__)
    return elk_arm_has_dot_product() ? ELK_LEVEL_NEON_DOT : ELK_LEVEL_NEON;
#else
    return ELK_LEVEL_C;
#endif
}

const char *elk_kernels_level_name(elk_kernel_level level)
{
    return levels[level].name;
}

void elk_kernels_init_level(elk_kernels *kernels, elk_kernel_level level)
{
    *kernels = (elk_kernels){.level = level};
    for (size_t i = 0; i <= level; i++) {
        levels[i].init_matrix(&kernels->matrix);
        levels[i].init_narrow(&kernels->narrow);
        if (levels[i].init_elementwise) levels[i].init_elementwise(&kernels->elementwise);
        if (levels[i].init_recurrent) levels[i].init_recurrent(&kernels->recurrent);
        if (levels[i].init_signal) levels[i].init_signal(&kernels->signal);
        if (levels[i].init_image) levels[i].init_image(&kernels->image);
    }
}

static elk_status find_level(const char *name, elk_kernel_level *out_level)
{
    for (elk_kernel_level level = ELK_LEVEL_C; level < ELK_LEVEL_COUNT; level++) {
        if (strcmp(name, levels[level].name) != 0) continue;
        *out_level = level;
        return ELK_OK;
    }
    elk_set_error(
        "ELKHORN_KERNELS is '%s', which is not a kernel level. Unset it, or use one of: c", name);
    for (size_t i = 1; i < ELK_LEVEL_COUNT; i++)
        elk_set_error("%s, %s", elk_last_error(), levels[i].name);
    return ELK_INVALID_ARGUMENT;
}

elk_status elk_kernels_init(elk_kernels *kernels)
{
    const elk_kernel_level highest = elk_kernels_processor_level();
    elk_kernel_level cap = highest;
    const char *name = getenv("ELKHORN_KERNELS");
    if (name && *name) ELK_TRY(find_level(name, &cap));
    elk_kernels_init_level(kernels, cap < highest ? cap : highest);
    return ELK_OK;
}
