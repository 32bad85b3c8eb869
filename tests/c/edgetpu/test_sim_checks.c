/* The simulated device notices a driver that breaks the protocol, and is as unforgiving as a
 * real stick is reported to be. */
#include "backends/edgetpu/sim/transport.h"
#include "check.h"

enum { BYTES = 16 };

static const uint8_t code[BYTES] = "instructions";
static const elk_chunk chunk = {.code = {code, BYTES}};
static const elk_dma hints[] = {
    {.action = ELK_DMA_SEND, .buffer.kind = ELK_DMA_INSTRUCTIONS, .bytes = BYTES},
    {.action = ELK_DMA_RECEIVE, .buffer.kind = ELK_DMA_SCRATCH, .bytes = BYTES},
    {.action = ELK_DMA_SEND, .buffer.kind = ELK_DMA_SCRATCH, .bytes = BYTES},
};
static const elk_executable upload = {.batch = 1,
                                      .scratch_bytes = BYTES,
                                      .chunks = &chunk,
                                      .chunk_count = 1,
                                      .hints = hints,
                                      .hint_count = ELK_COUNT_OF(hints),
                                      .hints_complete = true,
                                      .cache_token = 1};

typedef struct bench {
    elk_usb_transport *transport;
    elk_executable inference, other_upload, other_inference;
    elk_tpu_step steps[2];
    elk_tpu_model model;
    elk_tpu_run run;
    elk_usb_transfer transfers[8];
    size_t used;
    uint8_t header[2][ELK_USB_HEADER_BYTES], scratch[ELK_USB_SUPER_PACKET];
    uint8_t joined[BYTES + ELK_USB_HEADER_BYTES];
    char complaint[ELK_MESSAGE_BYTES];
} bench;

static void keep_first(void *user_data, elk_log_level level, const char *message)
{
    bench *test = user_data;
    if (level == ELK_LOG_ERROR && !test->complaint[0])
        snprintf(test->complaint, sizeof test->complaint, "%s", message);
}

static void write_register(bench *test, uint16_t request, uint32_t offset, uint64_t value)
{
    const elk_usb_setup setup = {request, (uint16_t)offset, (uint16_t)(offset >> 16),
                                 request == ELK_USB_WRITE_64 ? 8 : 4};
    (void)elk_usb_control(test->transport, setup, (uint8_t *)&value, NULL);
}

static void begin(bench *test, const elk_executable *executable)
{
    write_register(test, ELK_USB_WRITE_32, ELK_REG_POWER, ELK_POWER_REQUEST_WAKE);
    write_register(test, ELK_USB_WRITE_64, ELK_REG_SCALAR_RUN, ELK_CORES_RUN);
    test->run.executable = executable;
    test->transport->ops->expect(test->transport, &test->run);
}

static void submit(bench *test, uint8_t endpoint, const uint8_t *data, size_t length)
{
    elk_usb_transfer *transfer = &test->transfers[test->used++];
    *transfer = (elk_usb_transfer){.endpoint = endpoint, .data = (uint8_t *)data, .length = length};
    CHECK_EQUAL(test->transport->ops->submit(test->transport, transfer), ELK_USB_OK);
}

static void send_code(bench *test, const uint8_t *payload)
{
    begin(test, &upload);
    submit(test, ELK_USB_MESSAGES, test->header[0], ELK_USB_HEADER_BYTES);
    submit(test, ELK_USB_MESSAGES, payload, BYTES);
}

static void read_scratch(bench *test)
{
    send_code(test, code);
    submit(test, ELK_USB_OUTPUTS, test->scratch, sizeof test->scratch);
}

static void return_scratch(bench *test)
{
    submit(test, ELK_USB_MESSAGES, test->header[1], ELK_USB_HEADER_BYTES);
    submit(test, ELK_USB_MESSAGES, test->scratch, BYTES);
}

static void upload_parameters(bench *test)
{
    read_scratch(test);
    test->transport->ops->poll(test->transport, 0);
    return_scratch(test);
}

static void behave(bench *test)
{
    upload_parameters(test);
    begin(test, &test->inference);
}

static void touch_the_sleeping_core(bench *test)
{
    write_register(test, ELK_USB_WRITE_64, ELK_REG_SCALAR_RUN, ELK_CORES_RUN);
}

static void skip_the_upload(bench *test)
{
    begin(test, &test->inference);
}

static void send_the_wrong_tag(bench *test)
{
    begin(test, &upload);
    submit(test, ELK_USB_MESSAGES, test->header[1], ELK_USB_HEADER_BYTES);
}

static void alter_the_instructions(bench *test)
{
    send_code(test, test->scratch);
}

static void read_too_little(bench *test)
{
    send_code(test, code);
    submit(test, ELK_USB_OUTPUTS, test->scratch, BYTES / 2);
}

static void send_before_the_output_is_in(bench *test)
{
    read_scratch(test);
    return_scratch(test);
}

static void alter_the_scratch(bench *test)
{
    read_scratch(test);
    test->transport->ops->poll(test->transport, 0);
    test->scratch[3] ^= 1;
    return_scratch(test);
}

static void join_two_messages(bench *test)
{
    begin(test, &upload);
    submit(test, ELK_USB_MESSAGES, test->header[0], ELK_USB_HEADER_BYTES);
    memcpy(test->joined, code, BYTES);
    memcpy(test->joined + BYTES, test->header[1], ELK_USB_HEADER_BYTES);
    submit(test, ELK_USB_MESSAGES, test->joined, sizeof test->joined);
}

/* The two packages differ, and their instructions do not say where their parameters go. */
static void run_after_an_overlapping_upload(bench *test)
{
    upload_parameters(test);
    begin(test, &test->other_upload);
    test->transport->ops->cancel_all(test->transport);
    begin(test, &test->inference);
}

static elk_usb_result read_power(bench *test)
{
    uint8_t value[4];
    size_t moved;
    return elk_usb_try_control(test->transport, elk_usb_register_setup(ELK_REG_POWER, false), value,
                               1, &moved);
}

static void meet_a_blocked_firmware(bench *test)
{
    send_code(test, code);
    submit(test, ELK_USB_MESSAGES, test->header[1], ELK_USB_HEADER_BYTES);
    CHECK_EQUAL(read_power(test), ELK_USB_TIMED_OUT);
    test->transport->ops->cancel_all(test->transport);
    CHECK_EQUAL(read_power(test), ELK_USB_OK);
}

static void reset_a_stuck_stick(bench *test)
{
    send_code(test, code);
    test->transport->ops->cancel_all(test->transport);
    CHECK(!test->transport->ops->reset_port(test->transport));
    CHECK_EQUAL(test->transport->ops->connect(test->transport, &(elk_usb_facts){0}),
                ELK_DEVICE_NOT_FOUND);
}

static void ask_straight_after_a_reset(bench *test)
{
    /* More than once, since this thread may be kept waiting for longer than the silence. */
    bool was_silent = false;
    for (int i = 0; i < 100 && !was_silent; i++) {
        CHECK(test->transport->ops->reset_port(test->transport));
        was_silent = read_power(test) == ELK_USB_TIMED_OUT;
    }
    CHECK(was_silent);
    elk_sleep_until(elk_deadline_in(20 * ELK_MILLISECOND));
    CHECK_EQUAL(read_power(test), ELK_USB_OK);
}

/* With `complaint` NULL, the device must have none. */
static void check_driver(void (*driver)(bench *), const char *complaint)
{
    bench test = {.inference = upload, .header = {{BYTES}, {BYTES, 0, 0, 0, ELK_TAG_INPUT}}};
    test.other_upload = test.other_inference = upload;
    test.steps[0].package = (elk_dwn1){{code, 1}, &test.inference, .caching = &upload};
    test.steps[1].package =
        (elk_dwn1){{code, 2}, &test.other_inference, .caching = &test.other_upload};
    test.model = (elk_tpu_model){.steps = test.steps, .step_count = 2};
    elk_sim_device *sim;
    elk_usb_facts facts;
    CHECK_OK(elk_sim_device_create(&(elk_sim_settings){.pattern_outputs = true}, &sim));
    elk_usb_transport *transport = test.transport = &sim->transport;
    CHECK_OK(transport->ops->connect(transport, &facts));
    CHECK_OK(transport->ops->load(transport, &test.model,
                                  &(elk_model_source){.options = &(elk_load_options){0}}));
    elk_set_log_sink(keep_first, &test);
    driver(&test);
    elk_set_log_sink(NULL, NULL);
    puts(test.complaint);
    CHECK(complaint ? strstr(test.complaint, complaint) != NULL : !test.complaint[0]);
    transport->ops->cancel_all(transport);
    transport->ops->unload(transport, &test.model);
    transport->ops->destroy(transport);
}

int main(void)
{
    check_driver(behave, NULL);
    check_driver(touch_the_sleeping_core, "while it sleeps");
    check_driver(skip_the_upload, "not cached");
    check_driver(send_the_wrong_tag, "another length or tag");
    check_driver(alter_the_instructions, "altered");
    check_driver(read_too_little, "less room");
    check_driver(send_before_the_output_is_in, "before earlier output");
    check_driver(alter_the_scratch, "altered");
    check_driver(join_two_messages, "two messages");
    check_driver(run_after_an_overlapping_upload, "overwritten");
    check_driver(meet_a_blocked_firmware, NULL);
    check_driver(reset_a_stuck_stick, NULL);
    check_driver(ask_straight_after_a_reset, NULL);
    return 0;
}
