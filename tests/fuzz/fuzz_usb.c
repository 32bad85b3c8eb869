/* Whatever a USB stick answers, its driver stays inside its buffers and every call returns.
 *
 * The input is what the stick does, read a byte at a time wherever it has a choice. A zero, and
 * the end of the input, mean the answer of a sound stick where there is one, and else silence. The
 * bus is driven directly and on a clock of its own, so no thread is needed and no wait takes time.
 */
#include "backends/edgetpu/sim/board.h"
#include "backends/edgetpu/sim/control.h"
#include "base/os/clock.h"
#include "target.h"

enum { MOST_PENDING = ELK_MAX_READ_QUEUE + ELK_USB_WRITES + 2, SESSIONS = 3, RUNS = 3 };

typedef struct stick {
    elk_usb_transport transport;
    const uint8_t *script, *end;
    elk_usb_transfer *pending[MOST_PENDING]; /* oldest first */
    size_t pending_count;
    elk_sim_device sound; /* gives the right answers on the control endpoint */
} stick;

static stick fake;
static int64_t clock_ns;
static elk_tpu_bus *opened_bus;

/* The linker sends the driver's calls here. */
int64_t fake_now_ns(void) __asm__("__wrap_elk_now_ns");
void fake_sleep_until(int64_t time_ns) __asm__("__wrap_elk_sleep_until");
elk_status keep_bus(elk_tpu_bus *bus, const elk_device_info *info, const elk_open_options *options,
                    elk_engine *engine,
                    elk_backend **out_backend) __asm__("__wrap_elk_tpu_backend_create");

int64_t fake_now_ns(void)
{
    return clock_ns;
}

void fake_sleep_until(int64_t time_ns)
{
    clock_ns = time_ns + ELK_SECOND / 2;
}

elk_status keep_bus(elk_tpu_bus *bus, const elk_device_info *info, const elk_open_options *options,
                    elk_engine *engine, elk_backend **out_backend)
{
    (void)info, (void)options, (void)engine, (void)out_backend;
    opened_bus = bus;
    return ELK_OK;
}

static uint8_t next_byte(void)
{
    return fake.script < fake.end ? *fake.script++ : 0;
}

static void next_bytes(uint8_t *data, size_t count)
{
    for (size_t i = 0; i < count; i++) data[i] = next_byte();
}

static elk_usb_result next_failure(void)
{
    return (elk_usb_result)(1 + next_byte() % ELK_USB_FAILED);
}

static void do_nothing(elk_usb_transport *transport)
{
    (void)transport;
    CHECK_EQUAL(fake.pending_count, 0);
}

static elk_status fake_connect(elk_usb_transport *transport, elk_usb_facts *out_facts)
{
    (void)transport;
    const uint8_t choice = next_byte();
    if (choice >= 0xfd) return elk_fail(ELK_DEVICE_NOT_FOUND + choice - 0xfd, "not to be had");
    elk_mutex_assume_held(&fake.sound.lock); /* there is one thread */
    if (choice & 0x80) elk_sim_power_on(&fake.sound, choice & 0x40);
    *out_facts = (elk_usb_facts){
        .in_bootloader = fake.sound.board.in_bootloader,
        .dfu_block_bytes = choice & 0x20 ? 32U * next_byte() : ELK_SIM_DFU_BLOCK,
        .packet_bytes = choice & 0x10 ? 8 + 3 * next_byte() : ELK_USB_SUPER_PACKET >> choice % 8,
        .bits_per_second = 5e9};
    return ELK_OK;
}

static bool fake_reset_port(elk_usb_transport *transport)
{
    do_nothing(transport);
    elk_mutex_assume_held(&fake.sound.lock); /* there is one thread */
    const elk_sim_board *board = &fake.sound.board;
    if (!board->has_image && !board->detach_asked) return next_byte() == 0;
    elk_sim_power_on(&fake.sound, board->detach_asked);
    return false;
}

static elk_usb_result fake_clear_halt(elk_usb_transport *transport, uint8_t endpoint)
{
    (void)endpoint;
    do_nothing(transport);
    return next_byte() == 0xfc ? next_failure() : ELK_USB_OK;
}

/* Powering up takes dozens of these, so a byte says how many are answered rightly first. */
static size_t sound_answers;

static elk_usb_result fake_control(elk_usb_transport *transport, elk_usb_setup setup, uint8_t *data,
                                   int64_t timeout_ns, size_t *out_moved)
{
    (void)transport, (void)timeout_ns;
    elk_mutex_assume_held(&fake.sound.lock); /* there is one thread */
    const bool answered = elk_sim_control(&fake.sound, setup, data, out_moved);
    if (sound_answers-- > 0) return answered ? ELK_USB_OK : ELK_USB_STALLED;
    const uint8_t choice = next_byte();
    sound_answers = choice ? next_byte() : SIZE_MAX;
    if (choice & 1) return next_failure();
    if (choice & 2) *out_moved = next_byte() % (setup.length + 1U);
    if (choice & 4 && setup.request & 0x8000) next_bytes(data, elk_min_size(setup.length, 8));
    return ELK_USB_OK;
}

static elk_usb_result fake_submit(elk_usb_transport *transport, elk_usb_transfer *transfer)
{
    (void)transport;
    CHECK(fake.pending_count < MOST_PENDING && transfer->length > 0);
    if (fake.script < fake.end && *fake.script == 0xff) return next_failure();
    transfer->pending = true;
    fake.pending[fake.pending_count++] = transfer;
    return ELK_USB_OK;
}

static bool fake_cancel_all(elk_usb_transport *transport)
{
    (void)transport;
    while (fake.pending_count) {
        elk_usb_transfer *transfer = fake.pending[--fake.pending_count];
        transfer->pending = false;
        transfer->result = ELK_USB_FAILED;
    }
    return next_byte() != 0xfe;
}

static elk_usb_transfer *take_oldest(uint8_t endpoint)
{
    for (size_t i = 0; i < fake.pending_count; i++) {
        elk_usb_transfer *transfer = fake.pending[i];
        if (transfer->endpoint != endpoint) continue;
        for (fake.pending_count--; i < fake.pending_count; i++)
            fake.pending[i] = fake.pending[i + 1];
        return transfer;
    }
    return NULL;
}

/* A byte's bits: the endpoint (two), a failure, a length in two bytes, and more in this poll. */
static void fake_poll(elk_usb_transport *transport, int64_t until_ns)
{
    (void)transport;
    clock_ns = elk_later(clock_ns, until_ns);
    static const uint8_t endpoints[] = {ELK_USB_MESSAGES, ELK_USB_OUTPUTS, ELK_USB_EVENTS,
                                        ELK_USB_ALARMS};
    for (uint8_t choice = 0x10; choice & 0x10;) {
        choice = next_byte();
        elk_usb_transfer *transfer = take_oldest(endpoints[choice % 4]);
        if (!transfer) continue;
        uint8_t length[2] = {0xff, 0xff};
        if (choice & 8) next_bytes(length, sizeof length);
        transfer->pending = false;
        transfer->result = choice & 4 ? next_failure() : ELK_USB_OK;
        transfer->moved = elk_min_size(elk_usb_load(length, sizeof length), transfer->length);
        if (transfer->endpoint == ELK_USB_MESSAGES)
            free(exact_copy(transfer->data, transfer->length));
        else if (transfer->endpoint == ELK_USB_OUTPUTS)
            memset(transfer->data, choice, transfer->length);
        else
            next_bytes(transfer->data, transfer->moved);
    }
}

static const elk_usb_transport_ops fake_ops = {.destroy = do_nothing,
                                               .connect = fake_connect,
                                               .disconnect = do_nothing,
                                               .reset_port = fake_reset_port,
                                               .clear_halt = fake_clear_halt,
                                               .control = fake_control,
                                               .submit = fake_submit,
                                               .cancel_all = fake_cancel_all,
                                               .poll = fake_poll};

/* The driver's side. */

static const uint8_t code[32], parameters[48], firmware[ELK_SIM_DFU_BLOCK + 44] = "not firmware";
static const elk_address_field field = {{ELK_DMA_OUTPUT, 1, 1}, 70, true};
static const elk_chunk chunk = {{code, sizeof code}, &field, 1};
static const elk_dwn1_layer layers[] = {{.name = "a", .raw_bytes = 40},
                                        {.name = "b", .raw_bytes = 3000}};
static const elk_dma hints[] = {
    {ELK_DMA_SEND, {ELK_DMA_INSTRUCTIONS, 0, 0}, 0, sizeof code},
    {ELK_DMA_SEND, {ELK_DMA_INPUT, 0, 0}, 0, 40},
    {ELK_DMA_RECEIVE, {ELK_DMA_OUTPUT, 0, 0}, 0, 40},
    {.action = ELK_DMA_FENCE},
    {ELK_DMA_SEND, {ELK_DMA_PARAMETERS, 0, 0}, 0, sizeof parameters},
    {ELK_DMA_RECEIVE, {ELK_DMA_OUTPUT, 1, 1}, 0, 3000},
    {.action = ELK_DMA_INTERRUPT},
};

static elk_status run_once(elk_tpu_bus *bus, elk_tpu_run *run)
{
    elk_tpu_progress progress = {0};
    elk_tpu_run_set_guards(run, 0);
    elk_status status = bus->ops->begin(bus, run, &progress);
    while (status == ELK_OK && !progress.done)
        status = fake.script < fake.end ? bus->ops->wait(bus, 0, &progress) : ELK_DEADLINE_EXCEEDED;
    CHECK_OK(elk_tpu_run_check_guards(run));
    return status;
}

static elk_status use_chip(elk_tpu_bus *bus, elk_tpu_run *run)
{
    double celsius;
    ELK_TRY(bus->ops->read_celsius(bus, &celsius));
    ELK_TRY(elk_chip_selftest(bus));
    for (int i = 0; i < RUNS && fake.script < fake.end; i++) {
        ELK_TRY(run_once(bus, run));
        ELK_TRY(bus->ops->watch(bus));
    }
    return bus->ops->stop(bus);
}

static void use_bus(elk_tpu_bus *bus, bool hints_complete)
{
    const elk_executable executable = {.batch = 2,
                                       .scratch_bytes = 64,
                                       .parameters = {parameters, sizeof parameters},
                                       .chunks = &chunk,
                                       .inputs = layers,
                                       .outputs = layers,
                                       .hints = hints,
                                       .chunk_count = 1,
                                       .input_count = 1,
                                       .output_count = 2,
                                       .hint_count = hints_complete ? ELK_COUNT_OF(hints) : 2,
                                       .hints_complete = hints_complete};
    elk_tpu_run run;
    CHECK_OK(elk_tpu_run_init(&run, &executable));
    const elk_tpu_mode mode = {ELK_PERFORMANCE_HIGH, .unhinted = !hints_complete};
    for (int session = 0; session < SESSIONS; session++) {
        if ((session ? bus->ops->reconnect(bus) : bus->ops->connect(bus)) != ELK_OK) break;
        if (bus->ops->start(bus, &mode) != ELK_OK) {
            bus->ops->abort(bus);
            continue;
        }
        const elk_status status = use_chip(bus, &run);
        if (status == ELK_OK) break;
        CHECK(status == ELK_DEVICE_FAULT || status == ELK_DEVICE_LOST ||
              status == ELK_DEADLINE_EXCEEDED);
        bus->ops->abort(bus);
        (void)bus->ops->diagnose(bus, status);
    }
    bus->ops->destroy(bus);
    elk_tpu_run_release(&run);
}

static void ignore(void *user_data, elk_log_level level, const char *message)
{
    (void)user_data, (void)level, (void)message;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const experiments[] = {"", "mask-bits", "any-addresses", "live-mask"};
    elk_set_log_sink(ignore, NULL);
    fake.transport = (elk_usb_transport){&fake_ops, .own_firmware = {firmware, sizeof firmware}};
    fake.script = data;
    fake.end = data + size;
    elk_mutex_assume_held(&fake.sound.lock); /* there is one thread */
    elk_sim_power_on(&fake.sound, false);

    const uint8_t choice = next_byte();
    sound_answers = choice & 0x80 ? next_byte() : SIZE_MAX;
    setenv("ELKHORN_USB_TRY", experiments[choice >> 4 & 3], 1);
    const elk_open_options options = {.reload_firmware = choice & 2, .read_queue = choice >> 2 & 3};
    if (elk_usb_open(&fake.transport, &(elk_device_info){0}, &options, NULL, NULL) == ELK_OK)
        use_bus(opened_bus, !(choice & 1));
    return 0;
}
