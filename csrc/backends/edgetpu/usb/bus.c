/* The USB Edge TPU as a bus: its port, its power, its alarms and its runs, put together. */
#include "backends/edgetpu/usb/exchange.h"
#include "backends/edgetpu/usb/port.h"
#include "backends/edgetpu/usb/power.h"

/* Below SuperSpeed, short chunks work around an erratum. Each needs a read, hence more reads. */
enum { SUPER_CHUNK = 1024, SUPER_READ_QUEUE = 8, SLOW_CHUNK = 256, SLOW_READ_QUEUE = 32 };

/* The share of the signalling rate that bulk transfers achieve. */
#define LINK_EFFICIENCY 0.56

/* Behaviours that no hardware has confirmed, which `elkhorn selftest` tries one at a time. */
typedef enum experiment {
    TRY_NOTHING,
    TRY_JOINED_MESSAGES,
    TRY_ANY_ADDRESSES, /* every hint is announced, at the addresses that we made up */
    TRY_MASK_BITS,     /* each bit of the event mask stands for one tag */
    TRY_LIVE_MASK,     /* the mask can change between runs, with no restart */
    TRY_COUNT,
} experiment;

static const char *const experiment_names[TRY_COUNT] = {"", "joined-messages", "any-addresses",
                                                        "mask-bits", "live-mask"};

typedef struct usb_bus {
    elk_tpu_bus base;
    elk_usb_port port;
    elk_usb_exchange exchange;
    size_t read_queue; /* 0 for the default */
    experiment experiment;
    uint8_t event_mask;
    bool sensor_started;
    elk_usb_transfer alarm;
    uint8_t alarm_bytes[ELK_USB_ALARM_BYTES];
} usb_bus;

static usb_bus *usb_of(elk_tpu_bus *bus)
{
    return ELK_CONTAINER(bus, usb_bus, base);
}

static elk_status access_register(usb_bus *usb, uint32_t offset, bool writes, uint64_t *value)
{
    const bool is_wide = offset >= ELK_REG_CORE_FIRST;
    const elk_usb_setup setup = {.request = writes ? (is_wide ? ELK_USB_WRITE_64 : ELK_USB_WRITE_32)
                                                   : (is_wide ? ELK_USB_READ_64 : ELK_USB_READ_32),
                                 .value = (uint16_t)offset,
                                 .index = (uint16_t)(offset >> 16),
                                 .length = is_wide ? 8 : 4};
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

static elk_status post_alarm_read(usb_bus *usb)
{
    usb->alarm = (elk_usb_transfer){
        .endpoint = ELK_USB_ALARMS, .data = usb->alarm_bytes, .length = sizeof usb->alarm_bytes};
    return elk_usb_status(usb->port.transport->ops->submit(usb->port.transport, &usb->alarm));
}

static elk_status reap_alarm(usb_bus *usb)
{
    if (usb->alarm.pending) return ELK_OK;
    ELK_TRY(elk_usb_status(usb->alarm.result));
    if (usb->alarm.moved > 0) ELK_TRY(elk_usb_handle_alarms(&usb->base, usb->alarm_bytes[0]));
    return post_alarm_read(usb);
}

static elk_status usb_start(elk_tpu_bus *bus, const elk_tpu_mode *mode)
{
    usb_bus *usb = usb_of(bus);
    const elk_usb_facts *facts = &usb->port.facts;
    const bool is_super = facts->packet_bytes == ELK_USB_SUPER_PACKET;
    const size_t chunk = is_super ? SUPER_CHUNK : SLOW_CHUNK;
    const size_t default_queue = is_super ? SUPER_READ_QUEUE : SLOW_READ_QUEUE;
    bus->link_bits_per_second = facts->bits_per_second;
    bus->bandwidth = facts->bits_per_second / 8 * LINK_EFFICIENCY;
    usb->sensor_started = false;

    /* A flood of descriptors can clog the device, so they are on only while a model needs them. */
    usb->event_mask = ELK_EVENTS_INTERRUPTS;
    if (usb->experiment == TRY_MASK_BITS) usb->event_mask |= 1 << ELK_TAG_OUTPUT;
    if (usb->experiment == TRY_ANY_ADDRESSES || mode->unhinted) usb->event_mask = ELK_EVENTS_ALL;

    ELK_TRY(elk_usb_power_up(bus, mode, usb->event_mask, chunk));
    ELK_TRY(elk_usb_exchange_start(&usb->exchange, usb->port.transport, facts->packet_bytes, chunk,
                                   usb->read_queue ? usb->read_queue : default_queue));
    return post_alarm_read(usb);
}

static void usb_abort(elk_tpu_bus *bus)
{
    elk_usb_port_cancel_all(&usb_of(bus)->port);
}

static elk_status usb_stop(elk_tpu_bus *bus)
{
    usb_abort(bus);
    return usb_of(bus)->port.connected ? elk_usb_power_down(bus)
                                       : elk_usb_status(ELK_USB_TIMED_OUT);
}

static elk_status usb_reconnect(elk_tpu_bus *bus)
{
    return elk_usb_port_reconnect(&usb_of(bus)->port);
}

static elk_status conclude(usb_bus *usb)
{
    const elk_usb_schedule *schedule = &usb->exchange.schedule;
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
    ELK_TRY(reap_alarm(usb));
    ELK_TRY(elk_usb_exchange_step(&usb->exchange, progress));
    progress->simulating =
        transport->ops->is_simulating && transport->ops->is_simulating(transport);
    return progress->done ? conclude(usb) : ELK_OK;
}

static elk_status usb_begin(elk_tpu_bus *bus, elk_tpu_run *run, elk_tpu_progress *progress)
{
    usb_bus *usb = usb_of(bus);
    elk_usb_transport *transport = usb->port.transport;
    elk_usb_manner manner = {.joins_messages = usb->experiment == TRY_JOINED_MESSAGES};
    if (!run->executable->hints_complete || usb->experiment == TRY_ANY_ADDRESSES ||
        usb->experiment == TRY_MASK_BITS)
        manner = (elk_usb_manner){.announced_tags = usb->event_mask};
    if (usb->experiment == TRY_LIVE_MASK) {
        manner.announced_tags = ELK_EVENTS_ALL;
        ELK_TRY(usb_write_register(bus, ELK_REG_EVENT_MASK, ELK_EVENTS_ALL));
    }
    if (transport->ops->expect) transport->ops->expect(transport, run);
    ELK_TRY(elk_usb_exchange_begin(&usb->exchange, run, manner));
    return step(usb, progress);
}

static elk_status usb_wait(elk_tpu_bus *bus, int64_t until_ns, elk_tpu_progress *progress)
{
    elk_usb_transport *transport = usb_of(bus)->port.transport;
    transport->ops->poll(transport, until_ns);
    return step(usb_of(bus), progress);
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

static void usb_destroy(elk_tpu_bus *bus)
{
    usb_bus *usb = usb_of(bus);
    elk_usb_port_close(&usb->port);
    elk_usb_exchange_free(&usb->exchange);
    free(usb);
}

static const elk_tpu_bus_ops usb_ops = {
    .destroy = usb_destroy,
    .start = usb_start,
    .stop = usb_stop,
    .abort = usb_abort,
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
    usb->base = (elk_tpu_bus){
        .ops = &usb_ops, .follows_hints = true, .reset_spacing_ns = transport->reset_spacing_ns};
    usb->read_queue = (size_t)options->read_queue;
    status = elk_usb_port_open(&usb->port, transport, options);
    if (status == ELK_OK)
        return elk_tpu_backend_create(&usb->base, info, options, engine, out_backend);
    usb_destroy(&usb->base);
    return elk_fail(status, "cannot open %s: %s", info->uri, elk_last_error());
}
