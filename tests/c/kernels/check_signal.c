/* The signal kernels: against their definitions, and each level against the portable one. */
#include <complex.h>
#include <math.h>

#include "harness.h"

typedef struct transform {
    elk_fft fft;
    double *table;
    void *scratch;
    float *input, *output;
} transform;

static transform begin_transform(size_t length, size_t scratch_bytes)
{
    transform t = {.table = malloc(elk_fft_padded_length(length) * sizeof(double)),
                   .scratch = elk_allocate_aligned(scratch_bytes)};
    CHECK(t.table && t.scratch);
    t.fft = elk_fft_init(length, t.table);
    return t;
}

static void end_transform(transform *t)
{
    free(t->table);
    elk_free_aligned(t->scratch);
    free(t->input);
    free(t->output);
}

static double complex root_of_unity(size_t power, size_t length)
{
    return cexp(-2 * M_PI * I * (double)(power % length) / (double)length);
}

/* Only the last rounding, to float, may show. */
static void check_bin(const float *bin, double complex wanted)
{
    CHECK(cabs(bin[0] + bin[1] * I - wanted) <= 0x1p-24 * cabs(wanted) + 1e-11);
}

static void check_real_fft(harness *h, size_t length, size_t count, bool has_window)
{
    transform t = begin_transform(length, elk_real_fft_scratch_bytes(length));
    const size_t bins = length / 2 + 1, bytes = 2 * bins * sizeof(float);
    t.input = harness_random_floats(h, count, -1, 1);
    t.output = harness_random_bytes(h, bytes);
    float *wanted = harness_random_bytes(h, bytes);
    double *window = has_window ? harness_random_bytes(h, count * sizeof *window) : NULL;
    for (size_t i = 0; window && i < count; i++) window[i] = sin((double)i);
    h->tested.signal.real_fft(&t.fft, t.input, window, count, t.output, t.scratch);
    h->reference.signal.real_fft(&t.fft, t.input, window, count, wanted, t.scratch);
    harness_compare(h, t.output, wanted, bytes, "real_fft of %zu in %zu", count, length);
    for (size_t k = 0; k < bins; k += 1 + length / 256 * 2) {
        double complex sum = 0;
        for (size_t i = 0; i < count; i++)
            sum += t.input[i] * (window ? window[i] : 1) * root_of_unity(k * i, length);
        check_bin(t.output + 2 * k, sum);
    }
    free(window);
    free(wanted);
    end_transform(&t);
}

static void check_column_fft(harness *h, size_t length, size_t columns)
{
    transform t = begin_transform(length, elk_column_fft_scratch_bytes(length));
    const size_t stride = 2 * columns + 2, floats = length * stride - 2;
    t.input = harness_random_floats(h, floats, -1, 1);
    t.output = memcpy(harness_random_floats(h, floats, 0, 0), t.input, floats * sizeof(float));
    h->tested.signal.column_fft(&t.fft, t.output, columns, stride, t.scratch);
    for (size_t at = 0; at < floats; at += 2) {
        const bool is_between_rows = at % stride == 2 * columns;
        double complex sum = is_between_rows ? t.input[at] + t.input[at + 1] * I : 0;
        for (size_t i = 0; !is_between_rows && i < length; i++) {
            const float *value = t.input + i * stride + at % stride;
            sum += (value[0] + value[1] * I) * root_of_unity(at / stride * i, length);
        }
        check_bin(t.output + at, sum);
    }
    h->reference.signal.column_fft(&t.fft, t.input, columns, stride, t.scratch);
    harness_compare(h, t.output, t.input, floats * sizeof(float), "%zu columns of %zu", columns,
                    length);
    end_transform(&t);
}

static void check_parts(harness *h, size_t count)
{
    float *input = harness_random_floats(h, 2 * count, -9, 9);
    float *output = harness_random_floats(h, count, 0, 0);
    for (elk_complex_part part = ELK_PART_REAL; part <= ELK_PART_SQUARED_MAGNITUDE; part++) {
        h->tested.signal.take_part(part, input, output, count);
        for (size_t i = 0; i < count; i++) {
            const double real = input[2 * i], imaginary = input[2 * i + 1];
            const double size = hypot(real, imaginary);
            const double wanted[] = {real, imaginary, size, size * size};
            CHECK(fabs(output[i] - wanted[part]) <= 0x1.01p-24 * fabs(wanted[part]));
        }
    }
    free(input);
    free(output);
}

/* The first blocks for a key and a counter of all ones, which Random123 lists among its answers. */
static void check_known_bits(const harness *h)
{
    static const uint32_t philox[] = {0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd};
    static const uint32_t threefry[] = {0x1cb996fc, 0xbb002be7};
    const elk_random_stream ones = {UINT64_MAX, UINT64_MAX, UINT64_MAX};
    uint32_t words[ELK_PHILOX_WORDS];
    h->tested.signal.philox(ones, words, ELK_PHILOX_WORDS);
    harness_compare(h, words, philox, sizeof philox, "philox");
    h->tested.signal.threefry(ones, words, ELK_THREEFRY_WORDS);
    harness_compare(h, words, threefry, sizeof threefry, "threefry");
}

/* Against one block at a time, with a counter that carries into its high word. */
static void check_bits(harness *h, elk_random_bits tested, elk_random_bits reference, size_t block)
{
    const size_t count = (size_t)random_between(&h->random, 1, 1200);
    elk_random_stream stream = {random_next(&h->random), UINT32_MAX - 9, random_next(&h->random)};
    uint32_t *got = harness_random_bytes(h, count * sizeof *got);
    uint32_t *wanted = harness_random_bytes(h, count * sizeof *got);
    tested(stream, got, count);
    for (size_t done = 0; done < count; done += block, stream.counter++)
        reference(stream, wanted + done, elk_min_size(block, count - done));
    harness_compare(h, got, wanted, count * sizeof *got, "%zu words in blocks of %zu", count,
                    block);
    free(got);
    free(wanted);
}

static void call_real_fft(const elk_kernels *kernels, void *context)
{
    const transform *t = context;
    kernels->signal.real_fft(&t->fft, t->input, NULL, t->fft.length, t->output, t->scratch);
}

static void time_real_fft(harness *h, const char *name, size_t length)
{
    transform t = begin_transform(length, elk_real_fft_scratch_bytes(length));
    t.input = harness_random_floats(h, length, -1, 1);
    t.output = harness_random_floats(h, length + 2, 0, 0);
    harness_time(h, name, (double)length, call_real_fft, &t);
    end_transform(&t);
}

void check_signal(harness *h)
{
    for (size_t length = 1; length <= 2048; length *= 2) {
        check_real_fft(h, length, length, false);
        for (int turn = 0; turn < 4; turn++)
            check_real_fft(h, length, (size_t)random_between(&h->random, 1, (int)length), turn % 2);
    }
    for (size_t length = 2; length <= 64; length *= 2)
        for (size_t columns = 1; columns <= ELK_FFT_STRIP; columns++)
            check_column_fft(h, length, columns);
    for (size_t count = 1; count < 40; count++) check_parts(h, count);
    check_known_bits(h);
    for (int turn = 0; turn < 20; turn++) {
        check_bits(h, h->tested.signal.philox, h->reference.signal.philox, ELK_PHILOX_WORDS);
        check_bits(h, h->tested.signal.threefry, h->reference.signal.threefry, ELK_THREEFRY_WORDS);
    }
    time_real_fft(h, "real_fft 512", 512);
    time_real_fft(h, "real_fft 2048", 2048);
}
