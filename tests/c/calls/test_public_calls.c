/* Open shapes, entry points and instances through the public C API, on real backends. The models
 * are described in tests/support/open_models.py and typed_models.py. */
#include "base/status.h"
#include "check.h"
#include "elkhorn/elkhorn.h"

#define FLOATS(rank, shape, ...)                                                                   \
    ((elk_tensor_view){ELK_FLOAT32, rank, shape, (float[]){__VA_ARGS__}})
#define SHAPE(...) {__VA_ARGS__}
#define COUNT(n) ((elk_tensor_view){ELK_INT32, 1, {1}, (int32_t[]){n}})

static elk_device *device;
static elk_request *request; /* the latest */

static elk_package *load_with(const char *path, const elk_input_shape *shape)
{
    const elk_load_options options = {
        .size = sizeof options, .shapes = shape, .shape_count = shape != NULL};
    elk_package *package;
    CHECK_OK(elk_package_load_file(device, path, &options, &package));
    return package;
}

static elk_package *load(const char *path)
{
    return load_with(path, NULL);
}

static elk_status submit(elk_package *package, elk_call call, elk_request_options options)
{
    call.size = sizeof call;
    options.size = sizeof options;
    elk_request_release(request);
    request = NULL;
    ELK_TRY(elk_submit_call(package, &call, &options, &request));
    return elk_request_result(request);
}

static elk_status run(elk_package *package, const char *entry_point, elk_tensor_view input)
{
    return submit(
        package, (elk_call){.entry_point = entry_point, .inputs = &input, .input_count = 1},
        (elk_request_options){.flags = ELK_REQUEST_WAIT_FOR_RESULT | ELK_REQUEST_UNDOABLE});
}

static bool gave(size_t index, elk_tensor_view wanted)
{
    const elk_tensor_view *got = elk_request_output(request, index);
    if (!got || got->dtype != wanted.dtype || got->rank != wanted.rank) return false;
    size_t bytes = elk_dtype_size(wanted.dtype);
    for (int axis = 0; axis < wanted.rank; axis++) {
        if (got->shape[axis] != wanted.shape[axis]) return false;
        bytes *= (size_t)wanted.shape[axis];
    }
    return memcmp(got->data, wanted.data, bytes) == 0;
}

static void test_outputs_follow_the_inputs_shapes(void)
{
    elk_package *package = load("doubler.tflite");
    CHECK_OK(run(package, NULL, FLOATS(2, SHAPE(1, 3), 1, 2, 3)));
    CHECK(gave(0, FLOATS(2, SHAPE(1, 3), 2, 4, 6)));
    CHECK_OK(run(package, "serving_default", FLOATS(2, SHAPE(2, 4), 1, 2, 3, 4, 5, 6, 7, 8)));
    CHECK(gave(0, FLOATS(2, SHAPE(2, 4), 2, 4, 6, 8, 10, 12, 14, 16)));
    CHECK_OK(run(package, "", (elk_tensor_view){ELK_FLOAT32, 2, {1, 0}, NULL}));
    CHECK(gave(0, FLOATS(2, SHAPE(1, 0), 0)));

    const elk_call forced = {.inputs = &FLOATS(3, SHAPE(2, 1, 1), 1, 2), .input_count = 1};
    CHECK_FAILS(submit(package, forced, (elk_request_options){0}), ELK_INVALID_ARGUMENT,
                "input 'x' wants float32 (1, -1), got float32 (2, 1, 1)");
    CHECK_OK(submit(package, forced, (elk_request_options){.flags = ELK_REQUEST_FORCE_SHAPES}));
    CHECK(gave(0, FLOATS(3, SHAPE(2, 1, 1), 2, 4)));
    elk_package_release(package);
}

static void test_an_output_whose_shape_depends_on_values_must_fit_the_callers_buffer(void)
{
    elk_package *package = load("counter.tflite");
    CHECK_OK(run(package, NULL, COUNT(3)));
    CHECK(gave(0, (elk_tensor_view){ELK_INT32, 1, {3}, (int32_t[]){0, 1, 2}}));

    int32_t numbers[2] = {-1, -1};
    elk_call call = {.inputs = &COUNT(3),
                     .input_count = 1,
                     .outputs = &(elk_tensor_view){ELK_INT32, 1, {2}, numbers},
                     .output_count = 1};
    CHECK_FAILS(submit(package, call, (elk_request_options){0}), ELK_INVALID_ARGUMENT, "(3)");
    int32_t one;
    CHECK_EQUAL(elk_run(package, (const void *[]){COUNT(3).data}, (void *[]){&one}, NULL),
                ELK_INVALID_ARGUMENT);
    call.inputs = &COUNT(2);
    CHECK_OK(submit(package, call, (elk_request_options){0}));
    CHECK(numbers[0] == 0 && numbers[1] == 1);
    elk_package_release(package);
}

static void test_a_placeholder_model_runs_once_a_call_or_the_load_gives_a_shape(void)
{
    const elk_tensor_view four = FLOATS(2, SHAPE(1, 4), 1, 2, 3, 4);
    float sums[2];
    elk_package *package = load("pair_sums.tflite");
    CHECK_FAILS(elk_run(package, (const void *[]){four.data}, (void *[]){sums}, NULL),
                ELK_INVALID_ARGUMENT, "placeholder");
    CHECK_OK(run(package, NULL, four));
    CHECK(gave(0, FLOATS(2, SHAPE(1, 2), 3, 7)));

    elk_description *described;
    const elk_call call = {sizeof call, .inputs = &four, .input_count = 1};
    CHECK_OK(elk_package_describe_call(package, &call, &described));
    CHECK_EQUAL(elk_description_output(described, 0)->bytes, sizeof sums);
    elk_description_free(described);
    elk_package_release(package);

    package = load_with("pair_sums.tflite", &(elk_input_shape){"x", .rank = 2, .shape = {1, 4}});
    CHECK_OK(elk_run(package, (const void *[]){four.data}, (void *[]){sums}, NULL));
    CHECK(sums[0] == 3 && sums[1] == 7);
    elk_package_release(package);
}

static void test_an_entry_point_takes_and_gives_tensors_in_its_signatures_order(void)
{
    elk_package *package = load("calculator.tflite");
    const elk_tensor_view right_and_left[] = {FLOATS(1, SHAPE(2), 1, 2),
                                              FLOATS(1, SHAPE(2), 10, 30)};
    const elk_call call = {.entry_point = "combine", .inputs = right_and_left, .input_count = 2};
    CHECK_OK(submit(package, call, (elk_request_options){0}));
    CHECK(gave(0, FLOATS(1, SHAPE(2), 11, 32)) && gave(1, FLOATS(1, SHAPE(2), 9, 28)));
    elk_package_release(package);
}

static bool has_total(elk_package *package, float first, float second)
{
    CHECK_OK(run(package, "peek", FLOATS(1, SHAPE(1), 1)));
    return gave(0, FLOATS(1, SHAPE(2), first, second));
}

static void test_entry_points_share_variables_and_instances_do_not(void)
{
    elk_package *package = load("accumulator.tflite"), *instance;
    CHECK_OK(run(package, "add", FLOATS(1, SHAPE(2), 1, 2)));
    CHECK_OK(elk_package_create_instance(package, &instance));
    CHECK(has_total(package, 101, 102) && has_total(instance, 100, 100));
    elk_package_release(package);

    CHECK_OK(run(instance, "add", FLOATS(1, SHAPE(2), 5, 5)));
    CHECK_OK(run(instance, "add", FLOATS(1, SHAPE(2), 7, 7)));
    elk_request_retract(request);
    CHECK(has_total(instance, 105, 105));
    elk_package_release(instance);
    elk_request_retract(request); /* its snapshot outlives the model */
}

static void test_a_wrong_output_buffer_commits_no_variable(void)
{
    elk_package *package = load("accumulator.tflite");
    const elk_call call = {.entry_point = "add",
                           .inputs = &FLOATS(1, SHAPE(2), 1, 2),
                           .input_count = 1,
                           .outputs = &FLOATS(1, SHAPE(3), 0, 0, 0),
                           .output_count = 1};
    CHECK_EQUAL(submit(package, call, (elk_request_options){0}), ELK_INVALID_ARGUMENT);
    CHECK(has_total(package, 100, 100));
    elk_package_release(package);
}

static void test_an_endless_loop_ends_at_its_deadline(void)
{
    elk_package *package = load("incrementer.tflite");
    elk_tensor_view inputs[] = {FLOATS(2, SHAPE(1, 2), 1, 2), COUNT(-1)};
    const elk_call call = {.inputs = inputs, .input_count = 2};
    for (uint32_t waits = 0; waits < 2; waits++) {
        const elk_request_options options = {.timeout_ns = 5000000,
                                             .flags = waits * ELK_REQUEST_WAIT_FOR_RESULT};
        CHECK_EQUAL(submit(package, call, options), ELK_DEADLINE_EXCEEDED);
        CHECK(!elk_request_output(request, 0));
    }
    inputs[1] = COUNT(3);
    CHECK_OK(submit(package, call, (elk_request_options){0}));
    CHECK(gave(0, FLOATS(2, SHAPE(1, 2), 4, 5)));
    elk_package_release(package);
}

static void test_an_output_may_overlap_an_input(void)
{
    elk_package *package = load("mirror.tflite");
    const elk_request_options batch = {.size = sizeof batch, .batch = 2};
    const float reversed[] = {3, 2, 1, 6, 5, 4}, twice[] = {1, 2, 3, 1, 2, 3, 4, 5, 6, 4, 5, 6};
    for (size_t start = 0; start <= 18; start++) {
        float memory[24] = {0};
        memcpy(memory + start, (float[]){1, 2, 3, 4, 5, 6}, sizeof reversed);
        CHECK_OK(elk_run(package, (const void *[]){memory + start},
                         (void *[]){memory + 3, memory + 9}, &batch));
        for (size_t i = 0; i < 18; i++)
            CHECK(memory[3 + i] == (i < 6 ? reversed[i] : twice[i - 6]));
    }

    float x[] = {1, 2, 3, 4, 5}, other[10];
    const elk_tensor_view outputs[] = {{ELK_FLOAT32, 2, {1, 5}, x},
                                       {ELK_FLOAT32, 2, {1, 10}, other}};
    const elk_call call = {
        .inputs = outputs, .input_count = 1, .outputs = outputs, .output_count = 2};
    CHECK_OK(submit(package, call, (elk_request_options){.flags = ELK_REQUEST_FORCE_SHAPES}));
    CHECK(gave(0, FLOATS(2, SHAPE(1, 5), 5, 4, 3, 2, 1)));
    CHECK(gave(1, FLOATS(2, SHAPE(1, 10), 1, 2, 3, 4, 5, 1, 2, 3, 4, 5)));
    elk_package_release(package);
}

/* Runs on one string, whose bytes are freed straight afterwards. */
static elk_status run_on_string(elk_package *package, int32_t rank, const char *text)
{
    elk_string string = {strdup(text), strlen(text)};
    CHECK(string.data);
    const elk_status status =
        run(package, NULL, (elk_tensor_view){ELK_STRING, rank, {1, 1}, &string});
    free((void *)string.data);
    return status;
}

static bool is_string(const void *element, const char *text)
{
    const elk_string *string = element;
    return string->size == strlen(text) && memcmp(string->data, text, string->size) == 0;
}

static void test_the_bytes_of_string_outputs_belong_to_the_request(void)
{
    elk_package *package = load("echo.tflite");
    CHECK_OK(run_on_string(package, 2, "coral"));
    CHECK(is_string(elk_request_output(request, 0)->data, "coral"));

    char word[] = "reef";
    elk_string inputs[8] = {[7] = {word, 4}}, outputs[8];
    const elk_request_options batch = {sizeof batch, .batch = 2};
    CHECK_FAILS(elk_run(package, (const void *[]){inputs}, (void *[]){outputs}, &batch),
                ELK_INVALID_ARGUMENT, "output 'y' holds strings");
    elk_request_release(request);
    CHECK_OK(elk_submit(package, (const void *[]){inputs}, (void *[]){outputs}, &batch, &request));
    CHECK_OK(elk_request_result(request));
    elk_package_release(package);
    word[0] = '?';
    CHECK(is_string(&outputs[0], "") && is_string(&outputs[7], "reef"));
}

static void test_impossible_strings_are_refused_in_any_item(void)
{
    elk_package *package = load("echo.tflite");
    elk_string strings[8] = {[7] = {NULL, 1}};
    const elk_tensor_view batch = {ELK_STRING, 2, {2, 4}, strings};
    CHECK_FAILS(run(package, NULL, batch), ELK_INVALID_ARGUMENT, "string 7 of input 'x'");
    strings[6] = (elk_string){"a", 1};
    strings[7] = (elk_string){"a", SIZE_MAX};
    CHECK_FAILS(run(package, NULL, batch), ELK_INVALID_ARGUMENT, "limit of 1073741824 bytes");
    elk_package_release(package);
}

static void test_variables_of_strings_outlive_their_inputs_and_can_be_undone(void)
{
    elk_package *package = load("delay_line.tflite");
    CHECK_OK(run_on_string(package, 1, "one"));
    CHECK_OK(run_on_string(package, 1, "two"));
    CHECK_OK(run_on_string(package, 1, "undone"));
    elk_request_retract(request);
    static const char *const wanted[] = {"one", "two", "again"};
    for (size_t i = 0; i < ELK_COUNT_OF(wanted); i++) {
        CHECK_OK(run_on_string(package, 1, "again"));
        CHECK(is_string(elk_request_output(request, 0)->data, wanted[i]));
    }
    elk_package_release(package);
}

static void test_on(const char *uri)
{
    printf("on %s\n", uri);
    CHECK_OK(elk_device_open(uri, NULL, &device));
    RUN(test_outputs_follow_the_inputs_shapes);
    RUN(test_an_output_whose_shape_depends_on_values_must_fit_the_callers_buffer);
    RUN(test_a_placeholder_model_runs_once_a_call_or_the_load_gives_a_shape);
    RUN(test_an_entry_point_takes_and_gives_tensors_in_its_signatures_order);
    RUN(test_entry_points_share_variables_and_instances_do_not);
    RUN(test_a_wrong_output_buffer_commits_no_variable);
    RUN(test_an_endless_loop_ends_at_its_deadline);
    RUN(test_an_output_may_overlap_an_input);
    RUN(test_the_bytes_of_string_outputs_belong_to_the_request);
    RUN(test_impossible_strings_are_refused_in_any_item);
    RUN(test_variables_of_strings_outlive_their_inputs_and_can_be_undone);
    elk_device_release(device);
}

int main(void)
{
    elk_set_verbosity(0);
    test_on("cpu");
    test_on("sim");
    test_on("pool:cpu+cpu");
    elk_request_release(request);
    return 0;
}
