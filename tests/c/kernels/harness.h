/* What the kernel harness gives to each family of checks. */
#ifndef ELK_TESTS_KERNELS_HARNESS_H
#define ELK_TESTS_KERNELS_HARNESS_H

#include "check.h"
#include "kernels/kernels.h"

typedef struct harness {
    elk_kernels reference; /* portable C */
    elk_kernels tested;
    uint64_t random; /* for random_next() and random_between() */
    bool timing;     /* whether harness_time() measures */
} harness;

/* Random bytes, exactly `bytes` of them so that a sanitizer sees an overrun. Release with free().
 */
void *harness_random_bytes(harness *h, size_t bytes);

/* The same, as floats from `low` to `high`. */
float *harness_random_floats(harness *h, size_t count, float low, float high);

/* Ends the program unless the bytes are equal. The format describes the case. */
void harness_compare(const harness *h, const void *got, const void *wanted, size_t bytes,
                     const char *format, ...) ELK_PRINTF(5);

/* Under --time, prints the best time of `call`, which does `operations` units of work. */
void harness_time(const harness *h, const char *name, double operations,
                  void (*call)(const elk_kernels *kernels, void *context), void *context);

/* The families. Each is called once for each level. */
void check_elementwise(harness *h);
void check_image(harness *h);
void check_matrix(harness *h);
void check_recurrent(harness *h);
void check_narrow(harness *h);
void check_signal(harness *h);

#endif
