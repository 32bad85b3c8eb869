/* Claims and resets the device at one USB port, and finds it again when it re-enumerates. */
#include "backends/edgetpu/usb/port.h"

#include "backends/edgetpu/usb/firmware.h"
#include "base/interrupt.h"
#include "base/log.h"

/* A stick that is on the bus is reported to answer within 0.9 s of a reset. */
#define ANSWER_LIMIT_NS (2 * ELK_SECOND)

/* udev sets a node's permissions after the node appears. */
#define DENIAL_LIMIT_NS (8 * ELK_SECOND)

#define FIRST_PAUSE_NS ELK_MILLISECOND
#define LONGEST_PAUSE_NS (20 * ELK_MILLISECOND)

typedef enum awaited { AWAIT_ANY, AWAIT_BOOTLOADER, AWAIT_FIRMWARE } awaited;

static elk_status claim(elk_usb_port *port)
{
    ELK_TRY(port->transport->ops->connect(port->transport, &port->facts));
    port->connected = true;
    return ELK_OK;
}

static void disconnect(elk_usb_port *port)
{
    if (port->connected) port->transport->ops->disconnect(port->transport);
    port->connected = port->stale = false;
}

elk_usb_result elk_usb_port_probe(elk_usb_port *port, int tries)
{
    const elk_usb_setup setup =
        port->facts.in_bootloader
            ? (elk_usb_setup){ELK_DFU_GET_STATUS, .length = ELK_DFU_STATUS_BYTES}
            : elk_usb_register_setup(ELK_REG_POWER, false);
    uint8_t reply[ELK_DFU_STATUS_BYTES];
    size_t moved;
    return elk_usb_try_control(port->transport, setup, reply, tries, &moved);
}

static elk_status never_returned(awaited wanted)
{
    if (wanted == AWAIT_ANY)
        return elk_fail(ELK_DEVICE_LOST, "the stick did not come back after a reset. Replug it");
    return elk_fail(ELK_DEVICE_LOST,
                    "the stick did not reappear after %s. Its USB id changed (it is 1a6e:089a "
                    "without firmware and 18d1:9302 with it), and so did its device node: a "
                    "container needs all of /dev/bus/usb, and a virtual machine both ids",
                    wanted == AWAIT_FIRMWARE ? "its firmware load" : "leaving its firmware");
}

/* One attempt to find the stick. ELK_DEVICE_LOST if it is there, and does not answer. */
static elk_status try_to_find(elk_usb_port *port, awaited wanted)
{
    if (!port->connected) ELK_TRY(claim(port));
    const bool is_wanted =
        wanted == AWAIT_ANY || port->facts.in_bootloader == (wanted == AWAIT_BOOTLOADER);
    const elk_usb_result result = is_wanted ? elk_usb_port_probe(port, 1) : ELK_USB_GONE;
    if (result == ELK_USB_OK) return ELK_OK;
    disconnect(port);
    if (result == ELK_USB_GONE) return ELK_DEVICE_NOT_FOUND;
    return elk_fail(ELK_DEVICE_LOST, "the stick has not answered since its reset. Replug it");
}

/* How long to keep retrying while try_to_find() gives this status. */
static int64_t retry_time_for(elk_status status)
{
    if (status == ELK_DEVICE_NOT_FOUND) return ELK_FOREVER;
    if (status == ELK_DEVICE_LOST) return ANSWER_LIMIT_NS;
    return status == ELK_DEVICE_PERMISSION ? DENIAL_LIMIT_NS : 0;
}

static elk_status reset_and_await(elk_usb_port *port, awaited wanted)
{
    if (!port->transport->ops->reset_port(port->transport)) disconnect(port);
    const int64_t started_ns = elk_now_ns();
    int64_t pause_ns = FIRST_PAUSE_NS, unchanged_since_ns = started_ns;
    int denials = 0;
    for (elk_status last = ELK_OK;; pause_ns = elk_earlier(2 * pause_ns, LONGEST_PAUSE_NS)) {
        /* Read first, so that a descheduled thread tries once more before failing. */
        const int64_t now_ns = elk_now_ns();
        const elk_status status = try_to_find(port, wanted);
        if (status == ELK_OK) break;
        if (status != last) unchanged_since_ns = now_ns;
        last = status;
        denials += status == ELK_DEVICE_PERMISSION;
        if (now_ns - unchanged_since_ns >= retry_time_for(status)) return status;
        if (now_ns - started_ns > ELK_USB_RETURN_LIMIT_NS)
            return status == ELK_DEVICE_NOT_FOUND ? never_returned(wanted) : status;
        ELK_TRY(elk_sleep_interruptibly(elk_deadline_in(pause_ns)));
    }
    elk_log(ELK_LOG_INFO, "the stick came back after %.0f ms and %d denials",
            elk_to_milliseconds(elk_now_ns() - started_ns), denials);
    return ELK_OK;
}

static elk_status read_firmware(elk_usb_port *port)
{
    if (port->firmware || port->transport->own_firmware.data) return ELK_OK;
    return elk_firmware_read(port->firmware_path, &port->firmware, &port->firmware_bytes);
}

static elk_status load_firmware(elk_usb_port *port)
{
    elk_status status = read_firmware(port);
    if (status != ELK_OK) {
        disconnect(port);
        return status;
    }
    const elk_bytes image = port->firmware ? (elk_bytes){port->firmware, port->firmware_bytes}
                                           : port->transport->own_firmware;
    status = elk_dfu_load(port->transport, port->facts.dfu_block_bytes, image);
    port->download_failed = status != ELK_OK;
    if (status != ELK_OK)
        return elk_fail(status, "the stick failed while loading firmware: %s", elk_last_error());
    return reset_and_await(port, AWAIT_FIRMWARE);
}

elk_status elk_usb_port_init(elk_usb_port *port, elk_usb_transport *transport,
                             const elk_open_options *options)
{
    *port = (elk_usb_port){.transport = transport, .reloads_firmware = options->reload_firmware};
    if (!options->firmware) return ELK_OK;
    port->firmware_path = strdup(options->firmware);
    return port->firmware_path ? ELK_OK : elk_out_of_memory();
}

void elk_usb_port_close(elk_usb_port *port)
{
    disconnect(port);
    port->transport->ops->destroy(port->transport);
    elk_free_aligned(port->firmware);
    free(port->firmware_path);
}

elk_status elk_usb_port_reset(elk_usb_port *port)
{
    ELK_TRY(reset_and_await(port, AWAIT_ANY));
    return port->facts.in_bootloader ? load_firmware(port) : ELK_OK;
}

elk_status elk_usb_port_connect(elk_usb_port *port)
{
    ELK_TRY(claim(port));

    /* Read even if it is not needed yet: a replug may come after a change of directory. */
    const elk_status firmware_status = read_firmware(port);
    if (port->facts.in_bootloader || port->reloads_firmware) ELK_TRY(firmware_status);

    /* A reset would not bring a silent stick back, and Linux would spend minutes on it. */
    if (elk_usb_port_probe(port, ELK_USB_CONTROL_TRIES) == ELK_USB_TIMED_OUT)
        return elk_fail(ELK_DEVICE_LOST, "the stick does not answer. Replug it");
    ELK_TRY(elk_check_interrupt());

    /* The reset clears what an earlier user left in the pipes. */
    if (!port->reloads_firmware || port->facts.in_bootloader) return elk_usb_port_reset(port);
    const elk_status status = elk_dfu_detach(port->transport);
    if (status != ELK_OK)
        return elk_fail(status, "the stick failed while leaving its firmware: %s",
                        elk_last_error());
    ELK_TRY(reset_and_await(port, AWAIT_BOOTLOADER));
    return load_firmware(port);
}

elk_status elk_usb_port_reconnect(elk_usb_port *port, bool *out_is_fresh)
{
    /* The claim is kept if it can be, so that no other program gets the stick meanwhile. */
    elk_usb_result result =
        port->connected && !port->stale ? elk_usb_port_probe(port, 1) : ELK_USB_GONE;
    if (result == ELK_USB_GONE || result == ELK_USB_TAKEN) {
        disconnect(port);
        ELK_TRY(claim(port));
        result = elk_usb_port_probe(port, 1);
    }
    /* A stall is an answer too. */
    if (result != ELK_USB_OK && result != ELK_USB_STALLED)
        return elk_fail(ELK_DEVICE_NOT_FOUND, "it does not answer. Replug it");
    *out_is_fresh = port->facts.in_bootloader;
    if (!*out_is_fresh) return ELK_OK;
    /* A bootloader that an earlier attempt left in mid-download refuses the first block. */
    if (port->download_failed) ELK_TRY(reset_and_await(port, AWAIT_ANY));
    return port->facts.in_bootloader ? load_firmware(port) : ELK_OK;
}

void elk_usb_port_cancel_all(elk_usb_port *port)
{
    if (port->connected && !port->transport->ops->cancel_all(port->transport)) port->stale = true;
}
