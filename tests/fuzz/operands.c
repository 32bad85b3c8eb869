/* Making up operands from a model's description. */
#include "operands.h"

#include "check.h"
#include "format/description.h"
#include "sanitizer.h"

/* A model that is sound but huge runs out of memory at once, instead of taking long to load. */
const char *sanitizer_options(void)
{
    return "allocator_may_return_null=1:max_allocation_size_mb=32";
}

bool is_quick_to_run(const elk_description *description)
{
    const elk_summary *summary = &description->summary;
    uint64_t bytes = 0, multiply_adds = 0;
    for (size_t i = 0; i < summary->input_count; i++) bytes += description->inputs[i].padded_bytes;
    for (size_t i = 0; i < summary->output_count; i++)
        bytes += description->outputs[i].padded_bytes;
    for (size_t i = 0; i < summary->plan_length; i++) {
        bytes += description->plan[i].bytes;
        multiply_adds += description->plan[i].multiply_adds;
    }
    return bytes <= MAX_RUN_BYTES && multiply_adds <= MAX_RUN_MULTIPLY_ADDS;
}

/* Small integers are valid as indices, or just not. Noise has NaNs and huge values. */
static void fill(uint8_t *bytes, size_t count, size_t element_bytes, uint64_t *seed)
{
    const int kind = random_between(seed, 0, 3);
    for (size_t i = 0; kind > 0 && i < count; i++) {
        const uint64_t value =
            kind == 1 ? (uint64_t)random_between(seed, -1, 3) : random_next(seed);
        const uint64_t halves[] = {value, value};
        memcpy(bytes + i * element_bytes, halves, element_bytes);
    }
}

/* Neither kind of fill() has reals of an ordinary size. */
static void fill_reals(float *reals, size_t count, uint64_t *seed)
{
    for (size_t i = 0; i < count; i++) reals[i] = (float)random_between(seed, -32, 32) / 8;
}

/* Each has memory of exactly its size, and few letters, so that some are equal. */
static void fill_strings(elk_region *memory, elk_string *strings, size_t count, uint64_t *seed)
{
    enum { DIFFERENT = 16 };
    static const char letters[] = "ab \xff";
    for (size_t i = 0; i < count && i < DIFFERENT; i++) {
        const size_t size = (size_t)random_between(seed, 0, 9);
        char *bytes = size ? elk_region_allocate(memory, size, 1) : NULL;
        CHECK(bytes || !size);
        for (size_t k = 0; k < size; k++) bytes[k] = letters[random_next(seed) % sizeof letters];
        strings[i] = (elk_string){bytes, size};
    }
    for (size_t i = DIFFERENT; i < count; i++) strings[i] = strings[i % DIFFERENT];
}

static void **create_buffers(elk_region *memory, const elk_tensor_info *tensors, size_t count,
                             size_t batch, uint64_t *seed)
{
    void **buffers = elk_region_allocate(memory, count, sizeof *buffers);
    CHECK(buffers);
    for (size_t i = 0; i < count; i++) {
        buffers[i] = elk_region_allocate(memory, batch, tensors[i].bytes);
        CHECK(buffers[i]);
        const size_t elements = batch * tensors[i].element_count;
        if (seed && tensors[i].dtype == ELK_STRING)
            fill_strings(memory, buffers[i], elements, seed);
        else if (seed && tensors[i].dtype == ELK_FLOAT32 && random_between(seed, 0, 1))
            fill_reals(buffers[i], elements, seed);
        else if (seed)
            fill(buffers[i], elements, elk_dtype_size(tensors[i].dtype), seed);
    }
    return buffers;
}

operands create_operands(const elk_description *description, size_t batch, uint64_t *seed)
{
    const elk_summary *summary = &description->summary;
    operands made = {0};
    made.inputs = (const void *const *)create_buffers(&made.memory, description->inputs,
                                                      summary->input_count, batch, seed);
    made.outputs =
        create_buffers(&made.memory, description->outputs, summary->output_count, batch, NULL);
    return made;
}

void check_refusal(elk_status status)
{
    CHECK(status == ELK_INVALID_MODEL || status == ELK_UNSUPPORTED || status == ELK_OUT_OF_MEMORY);
    CHECK(elk_last_error()[0]);
}
