/* What is made once and reused (packed weights and plans), and what a run counts as work. */
#include "graph/frame.h"
#include "graph/interpreter.h"
#include "graph/module_parts.h"
#include "model_file.h"

enum { LONGEST = 64 };

typedef struct loaded {
    uint8_t *file;
    elk_model *model;
    elk_module *module;
    elk_frame *frame;
} loaded;

static loaded load(const char *path)
{
    loaded it;
    size_t size;
    uint8_t *file = read_whole_file(path, &size);
    CHECK_OK(elk_model_parse(file, size, &it.model));
    CHECK_OK(elk_module_create(it.model, &(elk_module_options){0}, &it.module));
    CHECK_OK(elk_frame_create(it.module, &it.frame));
    it.file = file;
    return it;
}

static void unload(const loaded *it)
{
    elk_frame_destroy(it->frame);
    elk_module_destroy(it->module);
    elk_model_destroy(it->model);
    free(it->file);
}

static size_t plan_count(elk_module *module)
{
    elk_mutex_lock(&module->plans.lock);
    const size_t count = module->plans.plans.item_count;
    elk_mutex_unlock(&module->plans.lock);
    return count;
}

static elk_status give_buffer(void *buffer, size_t index, const elk_shape *shape, void **out_data)
{
    (void)index;
    CHECK(elk_shape_product(shape, 0, shape->rank) <= LONGEST);
    *out_data = buffer;
    return ELK_OK;
}

/* The last element of the result. */
static float run(elk_frame *frame, int32_t entry, int32_t length)
{
    float x[LONGEST], y[LONGEST];
    for (int i = 0; i < length; i++) x[i] = (float)i;
    const elk_invocation invocation = {.entry = entry,
                                       .inputs = (const void *[]){x},
                                       .input_shapes = &(elk_shape){2, {1, length}},
                                       .allocate_output = give_buffer,
                                       .user_data = y};
    const elk_operator *external;
    CHECK_OK(elk_frame_begin(frame, &invocation));
    CHECK_OK(elk_frame_advance(frame, &(elk_run_context){0}, &external));
    return y[length - 1];
}

static void test_a_shape_that_was_seen_before_costs_no_new_plan(void)
{
    const loaded it = load("doubler.tflite");
    CHECK_EQUAL(plan_count(it.module), 1);
    elk_frame *other;
    CHECK_OK(elk_frame_create(it.module, &other));
    for (int round = 0; round < 3; round++) {
        for (int32_t length = 1; length <= LONGEST; length++) {
            const float last =
                round < 2 ? run(it.frame, ELK_MAIN_ENTRY, length) : run(other, 0, length);
            CHECK_EQUAL((int)last, 2 * (length - 1));
        }
        CHECK_EQUAL(plan_count(it.module), LONGEST);
    }
    elk_frame_destroy(other);
    unload(&it);
}

static void test_weights_are_packed_once_for_every_shape_and_entry_point(void)
{
    enum { WEIGHT_BYTES = 512 * 512 * sizeof(float) };
    const loaded it = load("two_products.tflite");
    const size_t at_load = ELK_MAX_GRAPH_BYTES - it.module->budget.bytes;
    /* The budget also counts the two widened copies, which have been freed. */
    CHECK_EQUAL(at_load / WEIGHT_BYTES, 2 + 1);
    for (int32_t rows = 2; rows < 10; rows++) {
        elk_description *description;
        CHECK_OK(elk_module_describe_entry(it.module, rows % 2, &(elk_shape){2, {rows, 512}},
                                           &description));
        CHECK_EQUAL(description->outputs[0].shape[0], rows);
        elk_description_free(description);
    }
    elk_mutex_lock(&it.module->plans.lock);
    CHECK(it.module->plans.bytes > 0 && it.module->plans.bytes < WEIGHT_BYTES / 8);
    elk_mutex_unlock(&it.module->plans.lock);
    unload(&it);
}

/* Otherwise an endless loop around one would take months to meet the limit. */
static void test_operators_that_read_strings_count_their_bytes_as_work(void)
{
    enum { TEXT_BYTES = 1 << 16, WORK_OF_A_BYTE = 8 };
    static const char *const paths[] = {"skip_gram.tflite", "find.tflite"};
    for (size_t i = 0; i < ELK_COUNT_OF(paths); i++) {
        const loaded it = load(paths[i]);
        int32_t result;
        const elk_invocation invocation = {
            .entry = ELK_MAIN_ENTRY, .allocate_output = give_buffer, .user_data = &result};
        const elk_operator *external;
        CHECK_OK(elk_frame_begin(it.frame, &invocation));
        CHECK_OK(elk_frame_advance(it.frame, &(elk_run_context){0}, &external));
        /* A frame begins with its interpreter. */
        CHECK_EQUAL(((const elk_interpreter *)it.frame)->work / WORK_OF_A_BYTE / TEXT_BYTES, 1);
        unload(&it);
    }
}

int main(void)
{
    RUN(test_a_shape_that_was_seen_before_costs_no_new_plan);
    RUN(test_weights_are_packed_once_for_every_shape_and_entry_point);
    RUN(test_operators_that_read_strings_count_their_bytes_as_work);
    return 0;
}
