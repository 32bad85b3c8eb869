/* Calls: how their shapes are checked, which are batches, and who sizes their outputs. */
#include "check.h"
#include "echo_device.h"
#include "elkhorn/elkhorn.h"

static int32_t numbers[] = {2, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21};
static int32_t written[ELK_COUNT_OF(numbers)];

#define MATRIX(rows, columns) ((elk_tensor_view){ELK_INT32, 2, {rows, columns}, numbers})
#define OUTPUT(rank, ...) ((elk_tensor_view){ELK_INT32, rank, {__VA_ARGS__}, written})

static elk_package *package;
static elk_request *request; /* the latest */

/* Every tensor is int32 (1, 2). The main graph has `count` inputs and outputs, and the entry point
 * "other" has one of each, named "z". */
static void load(elk_summary traits, size_t count, int32_t signature_rows,
                 int32_t signature_columns)
{
    elk_tensor_info tensors[3];
    for (size_t i = 0; i < 3; i++)
        tensors[i] = (elk_tensor_info){.name = (const char *[]){"x", "y", "z"}[i],
                                       .dtype = ELK_INT32,
                                       .rank = 2,
                                       .shape = {1, 2},
                                       .shape_signature = {signature_rows, signature_columns},
                                       .element_count = 2,
                                       .bytes = 8,
                                       .padded_bytes = 8};
    traits.native_batch = 1;
    elk_description other = {traits, &tensors[2], &tensors[2], .entry_index = 0};
    other.summary.entry_point = "other";
    other.summary.input_count = other.summary.output_count = 1;
    elk_description model = {traits, tensors, tensors, .entry_points = &other,
                             .entry_index = ELK_MAIN_ENTRY};
    model.summary.input_count = model.summary.output_count = count;
    model.summary.entry_point_count = 1;
    elk_package_release(package);
    CHECK_OK(echo_load(&model, NULL, &package));
}

static void load_plain(int32_t signature_rows, int32_t signature_columns)
{
    load((elk_summary){0}, 1, signature_rows, signature_columns);
}

static elk_status submit(elk_call call, elk_request_options options)
{
    call.size = sizeof call;
    options.size = sizeof options;
    elk_request_release(request);
    request = NULL;
    ELK_TRY(elk_submit_call(package, &call, &options, &request));
    return elk_request_result(request);
}

static elk_status run_with(elk_tensor_view input, uint32_t flags)
{
    return submit((elk_call){.inputs = &input, .input_count = 1},
                  (elk_request_options){.flags = flags});
}

static elk_status run(elk_tensor_view input)
{
    return run_with(input, 0);
}

static elk_status run_into(elk_tensor_view input, elk_tensor_view output)
{
    memset(written, 0, sizeof written);
    return submit(
        (elk_call){.inputs = &input, .input_count = 1, .outputs = &output, .output_count = 1},
        (elk_request_options){0});
}

static elk_status run_pair(elk_tensor_view x, elk_tensor_view y)
{
    return submit((elk_call){.inputs = (elk_tensor_view[]){x, y}, .input_count = 2},
                  (elk_request_options){0});
}

/* The latest request's first output has this shape, and starts as `numbers` does. */
static bool gave(elk_shape wanted)
{
    const elk_tensor_view *output = elk_request_output(request, 0);
    return output && output->dtype == ELK_INT32 && output->rank == wanted.rank &&
           !memcmp(output->shape, wanted.dims, (size_t)wanted.rank * sizeof(int32_t)) &&
           !memcmp(output->data, numbers, elk_shape_product(&wanted, 0, wanted.rank) * 4);
}

static bool was_batch_of(uint32_t items)
{
    return echo.job.batch == items && !echo.job.input_shapes && echo.job.outputs &&
           gave((elk_shape){2, {(int32_t)items, 2}});
}

static bool went_as_it_was(int32_t rows, int32_t columns)
{
    return echo.job.batch == 1 && echo.job.input_shapes && !echo.job.outputs &&
           gave((elk_shape){2, {rows, columns}});
}

static void test_described_shapes_and_stacks_of_them_are_batches(void)
{
    for (int32_t rows = -1; rows <= 1; rows += 2) {
        load_plain(rows, 2);
        CHECK_OK(run(MATRIX(1, 2)));
        CHECK(was_batch_of(1));
        CHECK_OK(run(MATRIX(5, 2)));
        CHECK(was_batch_of(5));
        CHECK(!elk_request_output(request, 1));
    }
}

static void test_other_shapes_must_fit_the_signature_unless_they_are_forced(void)
{
    load_plain(1, -1);
    CHECK_OK(run(MATRIX(1, 7)));
    CHECK(went_as_it_was(1, 7));
    CHECK_FAILS(run(MATRIX(3, 4)), ELK_INVALID_ARGUMENT,
                "input 'x' wants int32 (1, -1), got int32 (3, 4)");
    CHECK_FAILS(run((elk_tensor_view){ELK_INT32, 0, .data = numbers}), ELK_INVALID_ARGUMENT,
                "got int32 ()");
    CHECK_OK(run_with(MATRIX(3, 4), ELK_REQUEST_FORCE_SHAPES));
    CHECK(went_as_it_was(3, 4));
    CHECK_OK(run_with(MATRIX(3, 2), ELK_REQUEST_FORCE_SHAPES));
    CHECK(went_as_it_was(3, 2));
    CHECK_OK(run_with(MATRIX(1, 2), ELK_REQUEST_FORCE_SHAPES));
    CHECK(was_batch_of(1));
}

static void test_a_stack_that_is_no_batch_goes_to_a_model_whose_signature_it_fits(void)
{
    load((elk_summary){.stateful = true}, 1, -1, 2);
    CHECK_OK(run(MATRIX(3, 2)));
    CHECK(went_as_it_was(3, 2));
    load((elk_summary){.stateful = true}, 1, 1, 2);
    CHECK_FAILS(run(MATRIX(3, 2)), ELK_INVALID_ARGUMENT,
                "(3, 2): a stateful package takes no batches");

    elk_tensor_view many = MATRIX(ELK_MAX_BATCH + 1, 2);
    many.data = calloc(ELK_MAX_BATCH + 1, 8);
    load_plain(1, 2);
    CHECK_FAILS(run(many), ELK_INVALID_ARGUMENT, "a batch of 65537 items is over the limit");
    load_plain(-1, 2);
    CHECK_OK(run(many));
    CHECK(echo.job.batch == 1 && elk_request_output(request, 0)->shape[0] == ELK_MAX_BATCH + 1);
    free(many.data);
}

static void test_every_input_of_a_batch_has_the_same_items(void)
{
    load((elk_summary){0}, 2, 1, 2);
    CHECK_OK(run_pair(MATRIX(3, 2), MATRIX(3, 2)));
    CHECK(was_batch_of(3) && elk_request_output(request, 1)->shape[0] == 3);
    CHECK_FAILS(run_pair(MATRIX(1, 2), MATRIX(3, 2)), ELK_INVALID_ARGUMENT,
                "input 'y' wants int32 (1, 2), got int32 (3, 2): in a batch, every input");
}

static void test_dynamic_outputs_are_sized_by_the_backend_except_in_batches_and_short_forms(void)
{
    load((elk_summary){.has_dynamic_outputs = true}, 1, -1, 2);
    CHECK_OK(run(MATRIX(1, 2)));
    CHECK(!echo.job.input_shapes && !echo.job.outputs && gave((elk_shape){1, {2}}));
    CHECK_OK(run(MATRIX(3, 2)));
    CHECK(echo.job.input_shapes && gave((elk_shape){1, {2}}));

    load((elk_summary){.has_dynamic_outputs = true}, 1, 1, 2);
    CHECK_OK(run(MATRIX(3, 2)));
    CHECK(was_batch_of(3));
    elk_request_release(request);
    CHECK_OK(elk_submit(package, (const void *[]){numbers}, (void *[]){written}, NULL, &request));
    CHECK(was_batch_of(1) && elk_request_output(request, 0)->data == written);
}

static void test_a_callers_output_is_used_only_if_it_has_the_results_type_and_shape(void)
{
    load_plain(1, -1);
    CHECK_OK(run_into(MATRIX(3, 2), OUTPUT(2, 3, 2)));
    CHECK(was_batch_of(3) && elk_request_output(request, 0)->data == written);
    CHECK_OK(run_into(MATRIX(1, 5), OUTPUT(2, 1, 5)));
    CHECK(went_as_it_was(1, 5) && elk_request_output(request, 0)->data == written);

    CHECK_FAILS(run_into(MATRIX(3, 2), OUTPUT(2, 1, 2)), ELK_INVALID_ARGUMENT,
                "output 'x' wants int32 (3, 2), got int32 (1, 2)");
    CHECK(!request);
    CHECK_FAILS(run_into(MATRIX(1, 5), OUTPUT(1, 5)), ELK_INVALID_ARGUMENT,
                "output 'x' came out with the shape (1, 5), and its buffer has (5)");
    CHECK(request && !elk_request_output(request, 0) && written[0] == 0);
    CHECK_FAILS(run_into(MATRIX(1, 5), (elk_tensor_view){ELK_INT8, 2, {1, 5}, written}),
                ELK_INVALID_ARGUMENT, "got int8 (1, 5)");
}

static void test_tensors_may_have_no_elements_and_then_need_no_buffer(void)
{
    load_plain(-1, -1);
    const elk_tensor_view empty = {ELK_INT32, 2, {0, 2}, NULL};
    CHECK_OK(run(empty));
    CHECK(went_as_it_was(0, 2));
    CHECK_OK(run_into(empty, empty));
    load_plain(1, 2);
    CHECK_FAILS(run(empty), ELK_INVALID_ARGUMENT, "got int32 (0, 2)");
}

static void test_malformed_views_are_refused_by_name(void)
{
    load_plain(-1, -1);
    const struct {
        elk_tensor_view view;
        const char *message;
    } cases[] = {
        {{ELK_FLOAT32, 2, {1, 2}, numbers}, "input 'x' wants int32 (-1, -1), got float32 (1, 2)"},
        {{(elk_dtype)99, 2, {1, 2}, numbers}, "input 'x' has the type 99"},
        {{ELK_INT32, 9, {1, 2}, numbers}, "input 'x' has a rank of 9"},
        {{ELK_INT32, -1, {1, 2}, numbers}, "input 'x' has a rank of -1"},
        {{ELK_INT32, 2, {-1, 2}, numbers}, "input 'x' cannot have the shape (-1, 2)"},
        {{ELK_INT32, 2, {1, (1 << 28) + 1}, numbers}, "at most 1073741824 bytes"},
        {{ELK_INT32, 2, {INT32_MAX, INT32_MAX}, numbers}, "at most 1073741824 bytes"},
        {{ELK_INT32, 2, {1, 3}, NULL}, "input 'x' has no buffer"},
        {{ELK_INT32, 2, {1, 3}, (char *)numbers + 1}, "not aligned for int32"},
    };
    for (size_t i = 0; i < ELK_COUNT_OF(cases); i++)
        CHECK_FAILS(run(cases[i].view), ELK_INVALID_ARGUMENT, cases[i].message);
}

static void test_malformed_calls_are_refused(void)
{
    load_plain(1, 2);
    const elk_tensor_view *x = &MATRIX(1, 2);
    const elk_request_options plain = {0};
    CHECK_FAILS(elk_submit_call(package, NULL, NULL, NULL), ELK_INVALID_ARGUMENT, "NULL");
    CHECK_FAILS(elk_submit_call(package, &(elk_call){0}, NULL, NULL), ELK_INVALID_ARGUMENT,
                "sizeof(elk_call)");
    CHECK_FAILS(run_pair(*x, *x), ELK_INVALID_ARGUMENT, "has 1 input, and the call gives 2");
    CHECK_FAILS(submit((elk_call){.input_count = 1}, plain), ELK_INVALID_ARGUMENT, "gives 0");
    CHECK_FAILS(submit((elk_call){.inputs = x, .input_count = 1, .outputs = x}, plain),
                ELK_INVALID_ARGUMENT, "has 1 output, and the call gives 0");
    CHECK_FAILS(
        submit((elk_call){.inputs = x, .input_count = 1}, (elk_request_options){.batch = 1}),
        ELK_INVALID_ARGUMENT, "batch must be 0");
    CHECK_FAILS(elk_run(package, (const void *[]){numbers}, NULL, NULL), ELK_INVALID_ARGUMENT,
                "output 'x' has no buffer");
}

static void test_an_entry_point_is_found_by_name_and_has_its_own_tensors(void)
{
    load((elk_summary){0}, 2, 1, 2);
    elk_call call = {.entry_point = "other", .inputs = &MATRIX(3, 2), .input_count = 1};
    CHECK_OK(submit(call, (elk_request_options){0}));
    CHECK(was_batch_of(3) && !elk_request_output(request, 1));
    CHECK(echo.job.description == elk_description_entry_point(elk_package_description(package), 0));
    CHECK_FAILS(submit(call, (elk_request_options){.flags = ELK_REQUEST_RAW_LAYOUT}),
                ELK_UNSUPPORTED, "only for the main graph");
    call.inputs = &MATRIX(1, 3);
    CHECK_FAILS(submit(call, (elk_request_options){0}), ELK_INVALID_ARGUMENT, "input 'z' wants");
    call.entry_point = "missing";
    CHECK_FAILS(submit(call, (elk_request_options){0}), ELK_INVALID_ARGUMENT,
                "no entry point 'missing': it has 'other'");
}

static void test_the_raw_layout_needs_the_described_shapes(void)
{
    load_plain(1, -1);
    CHECK_OK(run_with(MATRIX(2, 2), ELK_REQUEST_RAW_LAYOUT));
    CHECK_FAILS(run_with(MATRIX(1, 3), ELK_REQUEST_RAW_LAYOUT), ELK_UNSUPPORTED,
                "described shapes");
}

static void test_a_placeholder_shape_is_refused_with_advice_wherever_it_would_be_used(void)
{
    load((elk_summary){.needs_shapes = true}, 1, 1, -1);
    const void *inputs[] = {numbers};
    const char *advice = "input 'x' has the placeholder (1, 2) and the signature (1, -1)";
    CHECK_FAILS(run(MATRIX(1, 2)), ELK_INVALID_ARGUMENT, advice);
    CHECK_FAILS(elk_run(package, inputs, (void *[]){written}, NULL), ELK_INVALID_ARGUMENT, advice);
    CHECK_FAILS(run(MATRIX(3, 2)), ELK_INVALID_ARGUMENT, "wants int32 (1, -1)");
    CHECK_FAILS(elk_package_add_known_answer(package, inputs, inputs, 0), ELK_UNSUPPORTED,
                "placeholders");
    CHECK_OK(run(MATRIX(1, 4)));
}

static void test_a_backend_that_gives_no_output_fails_the_request(void)
{
    load_plain(1, -1);
    echo.skips_outputs = true;
    CHECK_FAILS(run(MATRIX(1, 4)), ELK_INTERNAL, "without giving output 'x'");
    echo.skips_outputs = false;
}

static void test_results_outlive_the_package_and_its_device(void)
{
    load_plain(1, -1);
    CHECK_OK(run(MATRIX(1, 9)));
    elk_package_release(package);
    package = NULL;
    CHECK(echo.programs == 0 && gave((elk_shape){2, {1, 9}}));
}

static void test_describing_a_call_forces_its_shapes_and_reads_no_data(void)
{
    load_plain(1, 2);
    elk_tensor_view input = {ELK_INT32, 3, {4, 5, 6}, NULL};
    const elk_call call = {sizeof call, "other", &input, .input_count = 1};
    elk_description *described;
    CHECK_OK(elk_package_describe_call(package, &call, &described));
    const elk_tensor_info *output = elk_description_output(described, 0);
    CHECK(!strcmp(output->name, "z") && output->rank == 3 && output->shape[2] == 6);
    elk_description_free(described);

    input.shape[0] = -1;
    CHECK_FAILS(elk_package_describe_call(package, &call, &described), ELK_INVALID_ARGUMENT,
                "negative");
    input.shape[0] = 1;
    CHECK_OK(elk_package_close(package, false));
    CHECK_FAILS(elk_package_describe_call(package, &call, &described), ELK_CLOSED, "closed");
}

static elk_status load_with_shapes(const elk_input_shape *shapes, size_t count)
{
    const elk_load_options options = {
        .size = sizeof options, .shapes = shapes, .shape_count = count};
    elk_package *loaded;
    ELK_TRY(echo_load(elk_package_description(package), &options, &loaded));
    elk_package_release(loaded);
    return ELK_OK;
}

static void test_malformed_load_shapes_never_reach_the_backend(void)
{
    load_plain(1, 2);
    const elk_input_shape good = {"x", .rank = 2, .shape = {0, 4}};
    const struct {
        elk_input_shape shape;
        const char *message;
    } cases[] = {
        {good, "the shape of input 'x' is given twice"},
        {{"y", .rank = 9}, "the shape of input 'y' must have a rank from 0 to 8"},
        {{NULL, 3, 1, {-1}}, "the shape of input 3 has a negative dimension"},
        {{NULL, 0, 2, {1 << 20, 1 << 20}}, "is too large"},
    };
    for (size_t i = 0; i < ELK_COUNT_OF(cases); i++)
        CHECK_FAILS(load_with_shapes((elk_input_shape[]){good, cases[i].shape}, 2),
                    ELK_INVALID_ARGUMENT, cases[i].message);
    CHECK_FAILS(load_with_shapes(NULL, 1), ELK_INVALID_ARGUMENT, "shapes is NULL");
    CHECK_FAILS(load_with_shapes(&good, 4097), ELK_INVALID_ARGUMENT, "over the limit of 4096");
    CHECK_OK(load_with_shapes((elk_input_shape[]){good, {.index = 0}, {.index = 1}}, 3));
}

/* Runs `other` instead of `package`, and returns how many jobs its state has counted. */
static int count_on(elk_package *other)
{
    CHECK_OK(elk_run(other, (const void *[]){numbers}, (void *[]){written}, NULL));
    return echo.state;
}

static void test_an_instance_shares_the_file_and_nothing_that_changes(void)
{
    load((elk_summary){.stateful = true}, 1, 1, 2);
    elk_package_settings settings = {.size = sizeof settings, .preference = ELK_PREFER_LOW_POWER};
    CHECK_OK(elk_package_set_settings(package, &settings));
    CHECK_EQUAL(echo.preference, ELK_PREFER_LOW_POWER);
    CHECK_EQUAL(count_on(package), 1);
    const uint8_t *file = echo.file;

    elk_package *instance;
    CHECK_OK(elk_package_create_instance(package, &instance));
    CHECK(elk_package_id(instance) != elk_package_id(package));
    CHECK(elk_package_device(instance) == elk_package_device(package));
    CHECK_EQUAL(echo.preference, ELK_PREFER_FAST);
    CHECK_EQUAL(count_on(instance), 1);
    CHECK(echo.file == file);
    CHECK_EQUAL(count_on(package), 2);
    elk_package_release(instance);
    CHECK_EQUAL(echo.preference, ELK_PREFER_LOW_POWER);
}

static void test_an_instance_outlives_its_origin_and_closes_with_its_device(void)
{
    load((elk_summary){.stateful = true}, 1, 1, 2);
    elk_package *first, *second, *refused;
    CHECK_OK(elk_package_create_instance(package, &first));
    CHECK_OK(elk_package_close(package, false));
    CHECK_FAILS(elk_package_create_instance(package, &refused), ELK_CLOSED, "closed");
    CHECK_OK(elk_package_create_instance(first, &second));
    elk_package_release(first);
    CHECK_EQUAL(count_on(second), 1);
    CHECK_OK(elk_device_close(elk_package_device(second), false));
    CHECK(!elk_package_is_open(second) && echo.programs == 0);
    elk_package_release(second);
}

static void test_entry_points_share_one_state_that_snapshots_restore(void)
{
    load((elk_summary){.stateful = true}, 1, 1, 2);
    const elk_call other = {.entry_point = "other", .inputs = &MATRIX(1, 2), .input_count = 1};
    const elk_request_options undoable = {.flags = ELK_REQUEST_UNDOABLE};
    CHECK_EQUAL(count_on(package), 1);
    CHECK_OK(submit(other, undoable));
    CHECK_EQUAL(echo.state, 2);
    elk_request_retract(request);
    CHECK_EQUAL(echo.snapshots, 0);
    CHECK_EQUAL(count_on(package), 2);

    echo.refuses_snapshots = true;
    CHECK_EQUAL(submit(other, undoable), ELK_OUT_OF_MEMORY);
    echo.refuses_snapshots = false;
    CHECK_EQUAL(count_on(package), 3);
}

static void test_a_request_can_be_retracted_after_its_package_is_gone(void)
{
    load((elk_summary){.stateful = true}, 1, 1, 2);
    CHECK_OK(run_with(MATRIX(1, 2), ELK_REQUEST_UNDOABLE));
    elk_package_release(package);
    package = NULL;
    CHECK(echo.programs == 0 && echo.snapshots == 1);
    elk_request_retract(request);
    CHECK_EQUAL(echo.snapshots, 0);
}

int main(void)
{
    RUN(test_described_shapes_and_stacks_of_them_are_batches);
    RUN(test_other_shapes_must_fit_the_signature_unless_they_are_forced);
    RUN(test_a_stack_that_is_no_batch_goes_to_a_model_whose_signature_it_fits);
    RUN(test_every_input_of_a_batch_has_the_same_items);
    RUN(test_dynamic_outputs_are_sized_by_the_backend_except_in_batches_and_short_forms);
    RUN(test_a_callers_output_is_used_only_if_it_has_the_results_type_and_shape);
    RUN(test_tensors_may_have_no_elements_and_then_need_no_buffer);
    RUN(test_malformed_views_are_refused_by_name);
    RUN(test_malformed_calls_are_refused);
    RUN(test_an_entry_point_is_found_by_name_and_has_its_own_tensors);
    RUN(test_the_raw_layout_needs_the_described_shapes);
    RUN(test_a_placeholder_shape_is_refused_with_advice_wherever_it_would_be_used);
    RUN(test_a_backend_that_gives_no_output_fails_the_request);
    RUN(test_results_outlive_the_package_and_its_device);
    RUN(test_describing_a_call_forces_its_shapes_and_reads_no_data);
    RUN(test_malformed_load_shapes_never_reach_the_backend);
    RUN(test_an_instance_shares_the_file_and_nothing_that_changes);
    RUN(test_an_instance_outlives_its_origin_and_closes_with_its_device);
    RUN(test_entry_points_share_one_state_that_snapshots_restore);
    RUN(test_a_request_can_be_retracted_after_its_package_is_gone);
    elk_request_release(request);
    elk_package_release(package);
    return 0;
}
