/* Implements bus.h for the USB Edge TPU, from port.c, power.c, alarms.c and exchange.c. */
#include "backends/edgetpu/usb/alarms.h"
#include "backends/edgetpu/usb/drain.h"
#include "backends/edgetpu/usb/exchange.h"
#include "backends/edgetpu/usb/power.h"
#include "base/log.h"

/* Below SuperSpeed, short chunks work around an erratum. Each needs a read, hence more reads. */
enum { SUPER_CHUNK = 1024, SUPER_READ_QUEUE = 8, SLOW_CHUNK = 256, SLOW_READ_QUEUE = 32 };

/* The share of the signalling rate that bulk transfers achieve. */
#define LINK_EFFICIENCY 0.56

/* Covers one change of id: the stick's return, and the kernel's own retries if the stick leaves
 * the bus in the middle of a reset. */
#define OPEN_LIMIT_NS (60 * ELK_SECOND)

/* Behaviours that no hardware has confirmed, which `elkhorn selftest` tries one at a time. */
typedef enum experiment {
    TRY_NOTHING,
    TRY_ANY_ADDRESSES, /* every hint is announced, at the addresses that we made up */
    TRY_MASK_BITS,     /* each bit of the event mask stands for one tag */
    TRY_LIVE_MASK,     /* the mask can change between runs, with no restart */
    TRY_COUNT,
} experiment;

static const char *const experiment_names[TRY_COUNT] = {"", "any-addresses", "mask-bits",
                                                        "live-mask"};

typedef struct usb_bus {
    elk_tpu_bus base;
    elk_usb_port port;
    elk_usb_exchange exchange;
    size_t read_queue; /* 0 for the default */
    experiment experiment;
    uint8_t event_mask;
    bool sensor_started;
    elk_usb_alarms alarms;

    bool may_be_awake;     /* the core has been started, and not put to sleep since */
    bool needs_port_reset; /* at the next start, because restarting the core is not enough */
    bool is_unproven;      /* no inference has ended since the last recovery */
    bool infers;           /* the current run does, rather than upload parameters */
} usb_bus;

static usb_bus *usb_of(elk_tpu_bus *bus)
{
    return ELK_CONTAINER(bus, usb_bus, base);
}

static elk_status access_register(usb_bus *usb, uint32_t offset, bool writes, uint64_t *value)
{
    const elk_usb_setup setup = elk_usb_register_setup(offset, writes);
    uint8_t bytes[8];
    elk_usb_store(bytes, setup.length, *value);
    ELK_TRY(elk_usb_control(usb->port.transport, setup, bytes, NULL));
    *value = elk_usb_load(bytes, setup.length);
    return ELK_OK;
}

static elk_status usb_read_register(elk_tpu_bus *bus, uint32_t offset, uint64_t *out_value)
{
    *out_value = 0;
    return access_register(usb_of(bus), offset, false, out_value);
}

static elk_status usb_write_register(elk_tpu_bus *bus, uint32_t offset, uint64_t value)
{
    return access_register(usb_of(bus), offset, true, &value);
}

static elk_status power_up(usb_bus *usb, const elk_tpu_mode *mode)
{
    const bool is_super = usb->port.facts.packet_bytes == ELK_USB_SUPER_PACKET;
    usb->may_be_awake = true;
    return elk_usb_power_up(&usb->base, mode, usb->event_mask, is_super ? SUPER_CHUNK : SLOW_CHUNK);
}

static elk_status power_down(usb_bus *usb)
{
    ELK_TRY(elk_usb_power_down(&usb->base));
    usb->may_be_awake = false;
    return ELK_OK;
}

/* From any state: only a core that has started may be shut down. */
static elk_status quiesce(usb_bus *usb, const elk_tpu_mode *mode)
{
    ELK_TRY(power_up(usb, mode));
    return power_down(usb);
}

/* A stick that is reset in mid-run leaves the bus, so its core is stopped first. */
static elk_status reset_idle_port(usb_bus *usb, const elk_tpu_mode *mode)
{
    const elk_status status = quiesce(usb, mode);
    if (status == ELK_DEVICE_LOST || status == ELK_CANCELLED) return status;
    const elk_usb_result answer = elk_usb_port_probe(&usb->port, 1);
    if (answer != ELK_USB_STALLED) ELK_TRY(elk_usb_status(answer));
    ELK_TRY(elk_usb_port_reset(&usb->port));
    usb->needs_port_reset = false;
    return ELK_OK;
}

static elk_status usb_start(elk_tpu_bus *bus, const elk_tpu_mode *mode)
{
    usb_bus *usb = usb_of(bus);
    /* A flood of descriptors can clog the device, so they are on only while a model needs them. */
    usb->event_mask = ELK_EVENTS_INTERRUPTS;
    if (usb->experiment == TRY_MASK_BITS) usb->event_mask |= 1 << ELK_TAG_OUTPUT;
    if (usb->experiment == TRY_ANY_ADDRESSES || mode->unhinted) usb->event_mask = ELK_EVENTS_ALL;
    if (usb->needs_port_reset) ELK_TRY(reset_idle_port(usb, mode));
    ELK_TRY(power_up(usb, mode));

    const elk_usb_facts *facts = &usb->port.facts;
    const bool is_super = facts->packet_bytes == ELK_USB_SUPER_PACKET;
    const size_t chunk = is_super ? SUPER_CHUNK : SLOW_CHUNK;
    const size_t default_queue = is_super ? SUPER_READ_QUEUE : SLOW_READ_QUEUE;
    bus->link_bits_per_second = facts->bits_per_second;
    bus->bandwidth = facts->bits_per_second / 8 * LINK_EFFICIENCY;
    usb->sensor_started = false;
    ELK_TRY(elk_usb_exchange_start(&usb->exchange, usb->port.transport, facts->packet_bytes, chunk,
                                   usb->read_queue ? usb->read_queue : default_queue));
    return elk_usb_alarms_start(&usb->alarms, bus, usb->port.transport);
}

static void usb_abort(elk_tpu_bus *bus)
{
    elk_usb_port_cancel_all(&usb_of(bus)->port);
}

static elk_status usb_stop(elk_tpu_bus *bus)
{
    usb_abort(bus);
    return power_down(usb_of(bus));
}

static elk_status usb_diagnose(elk_tpu_bus *bus, elk_status symptom)
{
    usb_bus *usb = usb_of(bus);
    /* When another program resets a stick, the kernel ends its transfers as if it had gone. */
    const bool seemed_gone = usb->alarms.read.result == ELK_USB_GONE;
    if (symptom == ELK_DEVICE_LOST && !seemed_gone) return ELK_OK;
    const elk_usb_result answer =
        elk_usb_port_probe(&usb->port, seemed_gone ? 1 : ELK_USB_CONTROL_TRIES);
    if (answer == ELK_USB_TAKEN || (seemed_gone && answer == ELK_USB_OK)) {
        usb->port.stale = true;
        return elk_usb_status(ELK_USB_TAKEN);
    }
    /* A transfer that is cut off by unplugging can fail before the host knows that it has gone. */
    if (answer != ELK_USB_OK) return ELK_DEVICE_LOST;
    return elk_usb_alarms_handle(&usb->alarms);
}

static elk_status usb_connect(elk_tpu_bus *bus)
{
    return elk_usb_port_connect(&usb_of(bus)->port);
}

/* The start that follows resets the core. That is how drivers developed on hardware recover, and
 * the port is reset only if it has not helped. */
static elk_status usb_reconnect(elk_tpu_bus *bus)
{
    usb_bus *usb = usb_of(bus);
    bool is_fresh;
    ELK_TRY(elk_usb_port_reconnect(&usb->port, &is_fresh));
    usb->needs_port_reset = !is_fresh && (usb->needs_port_reset || usb->is_unproven);
    usb->is_unproven = true;
    return is_fresh ? ELK_OK : elk_usb_drain(&usb->port);
}

static elk_status finish_run(usb_bus *usb)
{
    const elk_usb_schedule *schedule = &usb->exchange.schedule;
    if (usb->infers) usb->is_unproven = false;
    if (usb->experiment != TRY_NOTHING && schedule->first_awaiting < schedule->count)
        return elk_fail(ELK_DEVICE_FAULT, "the chip did not announce transfer %zu of its hints",
                        schedule->first_awaiting);
    if (usb->experiment != TRY_LIVE_MASK) return ELK_OK;
    return usb_write_register(&usb->base, ELK_REG_EVENT_MASK, usb->event_mask);
}

static elk_status step(usb_bus *usb, elk_tpu_progress *progress)
{
    elk_usb_transport *transport = usb->port.transport;
    /* First, since an alarm explains whatever else has failed. */
    ELK_TRY(elk_usb_alarms_collect(&usb->alarms));
    if (usb->alarms.unhandled && !elk_usb_exchange_is_writing(&usb->exchange))
        ELK_TRY(elk_usb_alarms_handle(&usb->alarms));
    ELK_TRY(elk_usb_exchange_step(&usb->exchange, progress));
    if (usb->alarms.unhandled &&
        elk_now_ns() >= elk_usb_alarms_deadline(&usb->alarms, progress->since_ns))
        return elk_fail(ELK_DEVICE_FAULT, "the chip raised an alarm, and takes no more data");
    progress->simulating =
        transport->ops->is_simulating && transport->ops->is_simulating(transport);
    return progress->done ? finish_run(usb) : ELK_OK;
}

static elk_status usb_begin(elk_tpu_bus *bus, elk_tpu_run *run, elk_tpu_progress *progress)
{
    usb_bus *usb = usb_of(bus);
    elk_usb_transport *transport = usb->port.transport;
    const elk_executable *executable = run->executable;
    usb->infers = executable->output_count > 0;
    /* After a model that uses scratch memory, a restarted core is reported to compute nothing. */
    if (executable->scratch_bytes > 0) usb->needs_port_reset = true;

    uint8_t announced_tags = 0;
    if (!executable->hints_complete || usb->experiment == TRY_ANY_ADDRESSES ||
        usb->experiment == TRY_MASK_BITS)
        announced_tags = usb->event_mask;
    if (usb->experiment == TRY_LIVE_MASK) {
        announced_tags = ELK_EVENTS_ALL;
        ELK_TRY(usb_write_register(bus, ELK_REG_EVENT_MASK, ELK_EVENTS_ALL));
    }
    if (transport->ops->expect) transport->ops->expect(transport, run);
    ELK_TRY(elk_usb_exchange_begin(&usb->exchange, run, announced_tags));
    return step(usb, progress);
}

static elk_status usb_wait(elk_tpu_bus *bus, int64_t until_ns, elk_tpu_progress *progress)
{
    usb_bus *usb = usb_of(bus);
    const int64_t alarm_ns = elk_usb_alarms_deadline(&usb->alarms, progress->since_ns);
    usb->port.transport->ops->poll(usb->port.transport, elk_earlier(until_ns, alarm_ns));
    return step(usb, progress);
}

static elk_status usb_watch(elk_tpu_bus *bus)
{
    elk_tpu_progress unused = {0};
    return usb_wait(bus, 0, &unused);
}

/* No hardware has confirmed that the sensor works over USB, so it stays off until it is wanted. */
static elk_status usb_read_celsius(elk_tpu_bus *bus, double *out_celsius)
{
    if (!usb_of(bus)->sensor_started) ELK_TRY(elk_usb_start_sensor(bus));
    usb_of(bus)->sensor_started = true;
    return elk_usb_read_sensor(bus, out_celsius);
}

/* The chip never asks for instructions, so only the hints can say when to send them. */
static elk_status check_hints(const elk_executable *executable)
{
    if (!executable) return ELK_OK;
    size_t chunks = 0;
    for (size_t i = 0; i < executable->hint_count; i++)
        chunks += executable->hints[i].buffer.kind == ELK_DMA_INSTRUCTIONS;
    if (chunks >= executable->chunk_count) return ELK_OK;
    return elk_fail(
        ELK_UNSUPPORTED,
        "the model cannot run over USB: its hints send %zu of its %zu instruction chunks", chunks,
        executable->chunk_count);
}

static elk_status usb_load(elk_tpu_bus *bus, const elk_tpu_model *model,
                           const elk_model_source *source)
{
    elk_usb_transport *transport = usb_of(bus)->port.transport;
    for (size_t i = 0; i < model->step_count; i++) {
        ELK_TRY(check_hints(model->steps[i].package.caching));
        ELK_TRY(check_hints(model->steps[i].package.main));
    }
    return transport->ops->load ? transport->ops->load(transport, model, source) : ELK_OK;
}

static void usb_unload(elk_tpu_bus *bus, const elk_tpu_model *model)
{
    elk_usb_transport *transport = usb_of(bus)->port.transport;
    if (transport->ops->unload) transport->ops->unload(transport, model);
}

/* The next open resets the port, and a stick that was left stuck in a run would leave the bus. */
static void quiesce_before_close(usb_bus *usb)
{
    elk_usb_port *port = &usb->port;
    if (!usb->may_be_awake || !port->connected || port->facts.in_bootloader ||
        elk_usb_port_probe(port, 1) != ELK_USB_OK)
        return;
    const elk_tpu_mode mode = {.clock = usb->base.default_clock};
    if (elk_usb_drain(port) != ELK_OK || quiesce(usb, &mode) != ELK_OK)
        elk_log(ELK_LOG_DEBUG, "cannot put the stick to sleep: %s", elk_last_error());
}

static void usb_destroy(elk_tpu_bus *bus)
{
    usb_bus *usb = usb_of(bus);
    quiesce_before_close(usb);
    elk_usb_port_close(&usb->port);
    elk_usb_exchange_free(&usb->exchange);
    free(usb);
}

static const elk_tpu_bus_ops usb_ops = {
    .destroy = usb_destroy,
    .connect = usb_connect,
    .start = usb_start,
    .stop = usb_stop,
    .abort = usb_abort,
    .diagnose = usb_diagnose,
    .reconnect = usb_reconnect,
    .begin = usb_begin,
    .wait = usb_wait,
    .watch = usb_watch,
    .read_register = usb_read_register,
    .write_register = usb_write_register,
    .read_celsius = usb_read_celsius,
    .load = usb_load,
    .unload = usb_unload,
};

static elk_status check_options(const elk_open_options *options, experiment *out_experiment)
{
    if (options->read_queue < 0 || options->read_queue > ELK_MAX_READ_QUEUE)
        return elk_fail(ELK_INVALID_ARGUMENT, "read_queue must be from 1 to %d, not %d",
                        ELK_MAX_READ_QUEUE, options->read_queue);
    const char *name = getenv("ELKHORN_USB_TRY");
    for (int i = 0; i < TRY_COUNT; i++) {
        *out_experiment = (experiment)i;
        if (!name || !strcmp(name, experiment_names[i])) return ELK_OK;
    }
    return elk_fail(ELK_INVALID_ARGUMENT, "$ELKHORN_USB_TRY names no experiment: '%.100s'", name);
}

elk_status elk_usb_open(elk_usb_transport *transport, const elk_device_info *info,
                        const elk_open_options *options, elk_engine *engine,
                        elk_backend **out_backend)
{
    usb_bus *usb = calloc(1, sizeof *usb);
    elk_status status = usb ? check_options(options, &usb->experiment) : elk_out_of_memory();
    if (status != ELK_OK) {
        transport->ops->destroy(transport);
        free(usb);
        return status;
    }
    usb->base = (elk_tpu_bus){.ops = &usb_ops,
                              .follows_hints = true,
                              .default_clock = ELK_PERFORMANCE_HIGH,
                              .open_limit_ns = OPEN_LIMIT_NS * (1 + options->reload_firmware),
                              .reset_spacing_ns = transport->reset_spacing_ns};
    usb->read_queue = (size_t)options->read_queue;
    status = elk_usb_port_init(&usb->port, transport, options);
    if (status == ELK_OK)
        return elk_tpu_backend_create(&usb->base, info, options, engine, out_backend);
    usb_destroy(&usb->base);
    return status;
}
