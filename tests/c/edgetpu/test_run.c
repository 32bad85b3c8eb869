/* Linking, guards and prefill of a run's host memory. */
#include "backends/edgetpu/run.h"
#include "check.h"

static const elk_dwn1_layer layers[] = {{.name = "a", .raw_bytes = 40},
                                        {.name = "b", .raw_bytes = 4096}};
static const elk_executable executable = {
    .batch = 2, .inputs = layers, .input_count = 1, .outputs = layers, .output_count = 2};

static uint64_t fixed_address(const void *context, elk_dma_buffer buffer)
{
    (void)buffer;
    return *(const uint64_t *)context;
}

static bool bit_at(const uint8_t *bytes, size_t bit)
{
    return bytes[bit / 8] >> bit % 8 & 1;
}

static void linking_changes_the_bits_of_a_field_and_no_others(void)
{
    uint64_t seed = 1;
    for (uint32_t bit = 0; bit <= 32; bit++) {
        const uint64_t address = random_next(&seed), noise = random_next(&seed);
        const elk_address_field field = {.bit = bit, .high = bit % 3 == 0};
        const elk_chunk chunk = {{(const uint8_t *)&noise, sizeof noise}, &field, 1};
        uint8_t code[sizeof noise];
        elk_tpu_link(&chunk, fixed_address, &address, code);
        for (uint32_t i = 0; i < 64; i++) {
            const bool inside = i >= bit && i < bit + 32;
            CHECK_EQUAL(bit_at(code, i),
                        (inside ? address >> (i - bit + 32 * field.high) : noise >> i) & 1);
        }
    }
}

static void guards_catch_a_byte_on_either_side_of_each_output(void)
{
    elk_tpu_run run;
    CHECK_OK(elk_tpu_run_init(&run, &executable));
    for (uint32_t i = 0; i < 4; i++) {
        const elk_dma_buffer buffer = {ELK_DMA_OUTPUT, i / 2, i % 2};
        uint8_t *output = elk_tpu_run_buffer(&run, buffer);
        const size_t bytes = layers[buffer.index].raw_bytes;
        CHECK_EQUAL((uintptr_t)output % ELK_TPU_PAGE, 0);

        elk_tpu_run_set_guards(&run, 0x5a);
        CHECK(output[0] == 0x5a && output[bytes - 1] == 0x5a);
        memset(output, 0, bytes);
        CHECK_OK(elk_tpu_run_check_guards(&run));
        output[bytes] = 0;
        CHECK_FAILS(elk_tpu_run_check_guards(&run), ELK_DEVICE_FAULT,
                    buffer.index ? "after its output 'b'" : "after its output 'a'");

        elk_tpu_run_set_guards(&run, 0x5a);
        output[-1] = 0;
        CHECK_FAILS(elk_tpu_run_check_guards(&run), ELK_DEVICE_FAULT, "guard");
    }
    elk_tpu_run_release(&run);
}

int main(void)
{
    RUN(linking_changes_the_bits_of_a_field_and_no_others);
    RUN(guards_catch_a_byte_on_either_side_of_each_output);
    return 0;
}
