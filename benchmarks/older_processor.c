/* Makes this thread's CPUID answer as a processor without VNNI would, or without AVX-512 either,
 * so that LiteRT can be timed with the instructions of a lower kernel level. For x86-64 Linux. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

enum { FEATURES_LEAF = 7, CPUID_OPCODE = 0xa20f, CPUID_BYTES = 2 };

static bool keeps_avx512;

static bool allow_cpuid(bool allowed)
{
    return syscall(SYS_arch_prctl, ARCH_SET_CPUID, allowed) == 0;
}

static void answer_cpuid(int number, siginfo_t *info, void *context)
{
    (void)info;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (*(const unsigned short *)registers[REG_RIP] != CPUID_OPCODE) {
        signal(number, SIG_DFL);
        return;
    }
    const unsigned leaf = (unsigned)registers[REG_RAX], subleaf = (unsigned)registers[REG_RCX];
    unsigned a, b, c, d;
    allow_cpuid(true);
    __cpuid_count(leaf, subleaf, a, b, c, d);
    allow_cpuid(false);
    if (leaf == FEATURES_LEAF) {
        /* All that is in the other registers came with VNNI or later. */
        a = c = d = 0;
        if (!keeps_avx512) b &= ~(bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL);
    }
    registers[REG_RAX] = a;
    registers[REG_RBX] = b;
    registers[REG_RCX] = c;
    registers[REG_RDX] = d;
    registers[REG_RIP] += CPUID_BYTES;
}

/* False if the kernel or the processor cannot trap the instruction. */
bool hide_instructions(bool keep_avx512);

bool hide_instructions(bool keep_avx512)
{
    keeps_avx512 = keep_avx512;
    const struct sigaction action = {.sa_sigaction = answer_cpuid, .sa_flags = SA_SIGINFO};
    return sigaction(SIGSEGV, &action, NULL) == 0 && allow_cpuid(false);
}
