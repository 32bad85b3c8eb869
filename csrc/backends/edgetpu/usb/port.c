/* Claiming, resetting and following the device at one USB port. */
#include "backends/edgetpu/usb/port.h"

#include "backends/edgetpu/usb/firmware.h"
#include "base/clock.h"
#include "base/log.h"

/* A stick takes about 2 s to come back. */
#define RETURN_LIMIT_NS (8 * ELK_SECOND)
#define RETURN_PAUSE_NS (20 * ELK_MILLISECOND)

typedef enum awaited { AWAIT_ANY, AWAIT_BOOTLOADER, AWAIT_FIRMWARE } awaited;

static elk_status claim(elk_usb_port *port)
{
    ELK_TRY(port->transport->ops->connect(port->transport, &port->facts));
    port->connected = true;
    return ELK_OK;
}

static void let_go(elk_usb_port *port)
{
    if (port->connected) port->transport->ops->disconnect(port->transport);
    port->connected = false;
}

static void reset(elk_usb_port *port)
{
    if (!port->transport->ops->reset_port(port->transport)) let_go(port);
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

/* Being denied is worth waiting out too: udev sets permissions after the node appears. */
static elk_status await_return(elk_usb_port *port, awaited wanted)
{
    const int64_t started_ns = elk_now_ns();
    let_go(port);
    for (int denials = 0;; elk_sleep_until(elk_deadline_in(RETURN_PAUSE_NS))) {
        const bool is_last = elk_now_ns() - started_ns > RETURN_LIMIT_NS;
        const elk_status status = claim(port);
        if (status == ELK_OK &&
            (wanted == AWAIT_ANY || port->facts.in_bootloader == (wanted == AWAIT_BOOTLOADER))) {
            elk_log(ELK_LOG_INFO, "the stick came back after %.0f ms and %d denials",
                    elk_to_milliseconds(elk_now_ns() - started_ns), denials);
            return ELK_OK;
        }
        let_go(port);
        denials += status == ELK_DEVICE_PERMISSION;
        if (status == ELK_DEVICE_BUSY || (is_last && status == ELK_DEVICE_PERMISSION))
            return status;
        if (is_last) return never_returned(wanted);
    }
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
        let_go(port);
        return status;
    }
    const elk_bytes image = port->firmware ? (elk_bytes){port->firmware, port->firmware_bytes}
                                           : port->transport->own_firmware;
    status = elk_dfu_load(port->transport, port->facts.dfu_block_bytes, image);
    if (status != ELK_OK)
        return elk_fail(status, "the stick failed while loading firmware: %s", elk_last_error());
    reset(port);
    return await_return(port, AWAIT_FIRMWARE);
}

elk_status elk_usb_port_open(elk_usb_port *port, elk_usb_transport *transport,
                             const elk_open_options *options)
{
    *port = (elk_usb_port){.transport = transport};
    if (options->firmware) {
        port->firmware_path = strdup(options->firmware);
        if (!port->firmware_path) return elk_out_of_memory();
    }
    ELK_TRY(claim(port));

    /* Read even if it is not needed yet: a replug may come after a change of directory. */
    const elk_status firmware_status = read_firmware(port);
    if (port->facts.in_bootloader || options->reload_firmware) ELK_TRY(firmware_status);

    const bool detaches = options->reload_firmware && !port->facts.in_bootloader;
    if (detaches) {
        const elk_status status = elk_dfu_detach(transport);
        if (status != ELK_OK)
            return elk_fail(status, "the stick failed while leaving its firmware: %s",
                            elk_last_error());
    }
    /* Clears what an earlier user left in the pipes. */
    reset(port);
    if (detaches || !port->connected)
        ELK_TRY(await_return(port, detaches ? AWAIT_BOOTLOADER : AWAIT_ANY));
    return port->facts.in_bootloader ? load_firmware(port) : ELK_OK;
}

void elk_usb_port_close(elk_usb_port *port)
{
    let_go(port);
    port->transport->ops->destroy(port->transport);
    free(port->firmware);
    free(port->firmware_path);
}

elk_status elk_usb_port_reconnect(elk_usb_port *port)
{
    /* One that has been off the bus is as fresh as a reset would make it. */
    if (port->connected) reset(port);
    if (!port->connected) ELK_TRY(claim(port));
    return port->facts.in_bootloader ? load_firmware(port) : ELK_OK;
}

void elk_usb_port_cancel_all(elk_usb_port *port)
{
    if (port->connected) port->connected = port->transport->ops->cancel_all(port->transport);
}
