/* Prints how many multiply-adds one core can issue in a nanosecond at each kernel level that it
 * has, as lines of "LEVEL INTEGER FLOAT". The loops touch no memory. */
#include <stdio.h>
#include <time.h>

#if defined(__aarch64__)
#include <sys/auxv.h>
#endif

enum { TRIALS = 40, LOOPS = 50000, CHAINS = 12 };

static double now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

/* Defines a function that repeats `code` on CHAINS independent registers, numbered \r. */
#define LOOP(name, code)                                                                           \
    __attribute__((noinline)) static void name(void)                                               \
    {                                                                                              \
        for (int i = 0; i < LOOPS; i++)                                                            \
            __asm__ volatile(".irp r," REGISTERS "\n" code "\n.endr" ::);                          \
    }

static double rate(void (*loop)(void), int multiply_adds)
{
    double best_ns = 1e18;
    for (int trial = 0; trial < TRIALS; trial++) {
        const double start_ns = now_ns();
        loop();
        const double ns = now_ns() - start_ns;
        if (ns < best_ns) best_ns = ns;
    }
    return (double)multiply_adds * CHAINS * LOOPS / best_ns;
}

#if defined(__x86_64__)

/* The calling convention lets a function overwrite all of these. */
#define REGISTERS "0,1,2,3,4,5,6,7,8,9,10,11"
LOOP(clear, "vpxor %%xmm\\r, %%xmm\\r, %%xmm\\r; vpxor %%xmm15, %%xmm15, %%xmm15")
LOOP(avx2, "vpmaddwd %%ymm15, %%ymm15, %%ymm14; vpaddd %%ymm14, %%ymm\\r, %%ymm\\r")
LOOP(avx2_float, "vfmadd231ps %%ymm15, %%ymm15, %%ymm\\r")
LOOP(avx512, "vpmaddwd %%zmm15, %%zmm15, %%zmm14; vpaddd %%zmm14, %%zmm\\r, %%zmm\\r")
LOOP(avx512_float, "vfmadd231ps %%zmm15, %%zmm15, %%zmm\\r")
LOOP(vnni, "vpdpbusd %%zmm15, %%zmm15, %%zmm\\r")

static void report(const char *level, void (*integer)(void), int integer_width, void (*real)(void),
                   int real_width)
{
    clear(); /* zeros are never denormal */
    const double integer_rate = rate(integer, integer_width);
    printf("%s %.0f %.0f\n", level, integer_rate, rate(real, real_width));
}

int main(void)
{
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 0;
    report("avx2", avx2, 16, avx2_float, 8);
    if (!__builtin_cpu_supports("avx512bw")) return 0;
    report("avx512", avx512, 32, avx512_float, 16);
    if (__builtin_cpu_supports("avx512vnni")) report("avx512vnni", vnni, 64, avx512_float, 16);
    return 0;
}

#elif defined(__aarch64__)

#define REGISTERS "16,17,18,19,20,21,22,23,24,25,26,27"
LOOP(neon, "smlal v\\r\\().4s, v31.4h, v31.4h")
LOOP(neon_float, "fmla v\\r\\().4s, v31.4s, v31.4s")
LOOP(dot, ".arch armv8.2-a+dotprod\nsdot v\\r\\().4s, v31.16b, v31.16b")

int main(void)
{
    const double real_rate = rate(neon_float, 4);
    printf("neon %.0f %.0f\n", rate(neon, 4), real_rate);
    if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP)
        printf("neondot %.0f %.0f\n", rate(dot, 16), real_rate);
    return 0;
}

#endif
