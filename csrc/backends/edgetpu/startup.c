/* The background calls that connect, start and close a bus. */
#include "backends/edgetpu/startup.h"

#include "base/background.h"
#include "base/interrupt.h"
#include "base/log.h"

/* Enough for a thread that is not held up to notice that it has been abandoned. */
#define ABANDON_WAIT_NS (4 * ELK_INTERRUPT_POLL_NS)
#define BUSY_PAUSE_NS (20 * ELK_MILLISECOND)

struct elk_tpu_startup {
    elk_background *call;
    elk_tpu_bus *bus; /* NULL once closed */
    elk_tpu_startup_kind kind;
    elk_tpu_mode mode;
    bool connected, running;
};

/* The device may be busy only because this process is still closing it, so that is retried. */
static elk_status connect_when_released(elk_tpu_bus *bus)
{
    const int64_t deadline_ns = elk_deadline_in(ELK_TPU_MAX_WAIT_NS / 2);
    for (;;) {
        const bool may_be_ours = elk_background_any_abandoned();
        const elk_status status = bus->ops->connect(bus);
        if (status != ELK_DEVICE_BUSY || !may_be_ours || elk_now_ns() > deadline_ns) return status;
        ELK_TRY(elk_sleep_interruptibly(elk_deadline_in(BUSY_PAUSE_NS)));
    }
}

static elk_status start_up(void *argument)
{
    elk_tpu_startup *startup = argument;
    elk_tpu_bus *bus = startup->bus;
    elk_status status = ELK_OK;
    if (startup->kind == ELK_STARTUP_CONNECT) status = connect_when_released(bus);
    if (startup->kind == ELK_STARTUP_RECONNECT) status = bus->ops->reconnect(bus);
    startup->connected = status == ELK_OK;
    if (status == ELK_OK) status = bus->ops->start(bus, &startup->mode);
    startup->running = status == ELK_OK;

    elk_error outcome;
    elk_error_save(&outcome, status);
    if (status != ELK_OK) bus->ops->abort(bus);
    return elk_error_restore(&outcome);
}

static elk_status shut_down(void *argument)
{
    elk_tpu_startup *startup = argument;
    elk_tpu_bus *bus = startup->bus;
    if (!bus) return ELK_OK;
    if (startup->running && bus->ops->stop(bus) != ELK_OK) {
        elk_log(ELK_LOG_WARNING, "an Edge TPU failed while closing: %s", elk_last_error());
        bus->ops->abort(bus);
    }
    bus->ops->destroy(bus);
    startup->bus = NULL;
    return ELK_OK;
}

static void shut_down_and_free(void *startup)
{
    (void)shut_down(startup);
    free(startup);
}

static elk_status begin(elk_tpu_startup wanted, elk_status (*work)(void *),
                        elk_tpu_startup **out_startup)
{
    elk_tpu_startup *startup = malloc(sizeof *startup);
    if (!startup) return elk_out_of_memory();
    *startup = wanted;
    const elk_status status =
        elk_background_start("elk-tpu-startup", work, shut_down_and_free, startup, &startup->call);
    if (status == ELK_OK)
        *out_startup = startup;
    else
        free(startup);
    return status;
}

elk_status elk_tpu_startup_begin(elk_tpu_bus *bus, elk_tpu_startup_kind kind, elk_tpu_mode mode,
                                 elk_tpu_startup **out_startup)
{
    return begin((elk_tpu_startup){.bus = bus, .kind = kind, .mode = mode}, start_up, out_startup);
}

elk_status elk_tpu_startup_wait(elk_tpu_startup *startup, int64_t until_ns)
{
    return elk_background_wait(startup->call, until_ns);
}

elk_status elk_tpu_startup_finish(elk_tpu_startup *startup, bool *out_connected)
{
    const elk_status status = elk_background_finish(startup->call);
    *out_connected = startup->connected;
    free(startup);
    return status;
}

void elk_tpu_startup_abandon(elk_tpu_startup *startup)
{
    elk_background_abandon(startup->call, ABANDON_WAIT_NS);
}

void elk_tpu_close_bus(elk_tpu_bus *bus, bool is_running)
{
    elk_tpu_startup wanted = {.bus = bus, .running = is_running}, *closing;
    bool unused;
    if (begin(wanted, shut_down, &closing) != ELK_OK)
        (void)shut_down(&wanted);
    else if (elk_tpu_startup_wait(closing, elk_deadline_in(ELK_TPU_MAX_WAIT_NS)) == ELK_OK)
        (void)elk_tpu_startup_finish(closing, &unused);
    else
        elk_background_abandon(closing->call, 0);
}
