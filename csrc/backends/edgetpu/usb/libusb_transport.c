/* Implements transport.h with libusb: claims a stick, resets it and runs its transfers. */
#include "backends/edgetpu/usb/libusb_transport.h"

#include <stdatomic.h>
#include <stdio.h>

#include "backends/edgetpu/usb/holder.h"
#include "backends/edgetpu/usb/libusb_devices.h"
#include "backends/edgetpu/usb/linux.h"

enum { INTERFACE = 0, DFU_DESCRIPTOR = 0x21, DFU_BLOCK_AT = 5 };

/* Resets in quick succession can drop a stick off the bus until it is replugged. */
#define RESET_SPACING_NS (250 * ELK_MILLISECOND)
#define CANCEL_LIMIT_NS (2 * ELK_SECOND)
#define LONGEST_POLL_NS ELK_SECOND

/* By a hash of the path. It outlives a transport, to space a close and the next open too. */
static _Atomic int64_t next_reset_ns[31];

typedef struct usb_transport {
    elk_usb_transport base;
    elk_usb_path path;
    elk_usb_connector connector;
    elk_private_file connector_lock;
    size_t transfer_memory; /* as last read */

    /* While connected. */
    elk_libusb_connection connection;
    elk_private_file interface_folder; /* in sysfs */
    elk_link pending;
    size_t orphan_count;    /* transfers that the driver has given up, and libusb still has */
    elk_usb_result failure; /* once it is not ELK_USB_OK, what every call gives */
} usb_transport;

static usb_transport *usb_of(elk_usb_transport *transport)
{
    return ELK_CONTAINER(transport, usb_transport, base);
}

/* 0 if the bootloader does not say. */
static size_t dfu_block_bytes(libusb_device *device)
{
    struct libusb_config_descriptor *config;
    if (libusb_get_config_descriptor(device, 0, &config) != 0) return 0;
    size_t bytes = 0;
    if (config->bNumInterfaces > 0 && config->interface[INTERFACE].num_altsetting > 0) {
        const struct libusb_interface_descriptor *setting = config->interface[INTERFACE].altsetting;
        const uint8_t *extra = setting->extra;
        for (int at = 0; at + DFU_BLOCK_AT + 2 <= setting->extra_length && extra[at];
             at += extra[at])
            if (extra[at + 1] == DFU_DESCRIPTOR) bytes = elk_usb_load(extra + at + DFU_BLOCK_AT, 2);
    }
    libusb_free_config_descriptor(config);
    return bytes;
}

static elk_usb_facts facts_of(const elk_libusb_connection *connection)
{
    libusb_device *device = libusb_get_device(connection->handle);
    elk_usb_facts facts = {.packet_bytes = 512, .bits_per_second = 480e6};
    const int speed = libusb_get_device_speed(device);
    if (speed >= LIBUSB_SPEED_SUPER)
        facts = (elk_usb_facts){.packet_bytes = ELK_USB_SUPER_PACKET, .bits_per_second = 5e9};
    else if (speed == LIBUSB_SPEED_FULL)
        facts = (elk_usb_facts){.packet_bytes = 64, .bits_per_second = 12e6};
    else if (libusb_get_max_packet_size(device, ELK_USB_OUTPUTS) == ELK_USB_SUPER_PACKET)
        facts.packet_bytes = ELK_USB_SUPER_PACKET; /* the host does not report speeds */
    facts.in_bootloader = connection->id == ELK_USB_BOOTLOADER_ID;
    if (facts.in_bootloader) facts.dfu_block_bytes = dfu_block_bytes(device);
    return facts;
}

static void usb_disconnect(elk_usb_transport *transport)
{
    usb_transport *usb = usb_of(transport);
    elk_libusb_connection *connection = &usb->connection;
    if (connection->handle) libusb_release_interface(connection->handle, INTERFACE);
    /* Releasing has ended the orphans, and their callbacks free them. */
    for (size_t i = 0; i < usb->orphan_count; i++)
        (void)libusb_handle_events_timeout(connection->context, &(struct timeval){0});
    elk_libusb_close(connection);
    elk_private_file_close(&usb->interface_folder);
    usb->orphan_count = 0;
    usb->failure = ELK_USB_OK;
}

/* The claim on the interface lapses in every reset, and the node changes with the stick's id. So
 * the connector's folder is locked too. A container has a sysfs of its own, and there only the
 * node's lock counts. */
static elk_status claim(usb_transport *usb, const char *path)
{
    elk_libusb_connection *connection = &usb->connection;
    ELK_TRY(elk_libusb_open(path, connection));
    if (!usb->connector_lock.is_open)
        elk_usb_sysfs_open_folder(usb->connector.folder, &usb->connector_lock);
    if (!elk_private_file_try_lock(&usb->connector_lock))
        return elk_fail_naming_holder(usb->connector.folder);
    if (!elk_private_file_try_lock(&connection->file))
        return elk_fail_naming_holder(connection->node);
    const int error = libusb_claim_interface(connection->handle, INTERFACE);
    if (error != 0) return elk_libusb_explain_refusal(connection, path, error);

    char interface[ELK_PATH_BYTES];
    snprintf(interface, sizeof interface, "%s:1.%d", path, INTERFACE);
    if (connection->file.is_open) elk_usb_sysfs_open_folder(interface, &usb->interface_folder);
    return ELK_OK;
}

static elk_status usb_connect(elk_usb_transport *transport, elk_usb_facts *out_facts)
{
    usb_transport *usb = usb_of(transport);
    /* A stick that comes back at another speed is on the connector's other port. */
    const char *peer = usb->connector.peer.text;
    const elk_status status =
        claim(usb, peer[0] && elk_usb_sysfs_has_coral(peer) ? peer : usb->path.text);
    if (status == ELK_OK)
        *out_facts = facts_of(&usb->connection);
    else
        usb_disconnect(transport);
    return status;
}

static bool usb_reset_port(elk_usb_transport *transport)
{
    usb_transport *usb = usb_of(transport);
    size_t hash = 0;
    for (const char *letter = usb->path.text; *letter; letter++)
        hash = hash * 33 + (uint8_t)*letter;
    _Atomic int64_t *next_ns = &next_reset_ns[hash % ELK_COUNT_OF(next_reset_ns)];
    elk_sleep_until(*next_ns);
    const int error = libusb_reset_device(usb->connection.handle);
    *next_ns = elk_deadline_in(RESET_SPACING_NS);
    return error == 0;
}

static elk_usb_result result_of_error(int error)
{
    switch (error) {
    case LIBUSB_ERROR_NO_DEVICE: return ELK_USB_GONE;
    case LIBUSB_ERROR_TIMEOUT: return ELK_USB_TIMED_OUT;
    case LIBUSB_ERROR_PIPE: return ELK_USB_STALLED;
    case LIBUSB_ERROR_OVERFLOW: return ELK_USB_OVERFLOWED;
    case LIBUSB_ERROR_NO_MEM: return ELK_USB_NO_MEMORY;
    default: return error < 0 ? ELK_USB_FAILED : ELK_USB_OK;
    }
}

static void finish(elk_usb_transfer *transfer, elk_usb_result result)
{
    transfer->pending = false;
    transfer->result = result;
    elk_list_remove(&transfer->link);
}

/* Ends every transfer for the driver, with no call into the kernel. That has its own copy of what
 * is to be written, and what was read lands in the bus's buffers by the time of `disconnect`. */
static void give_up(usb_transport *usb, elk_usb_result failure)
{
    usb->failure = failure;
    for (; !elk_list_empty(&usb->pending); usb->orphan_count++) {
        elk_usb_transfer *transfer = ELK_CONTAINER(usb->pending.next, elk_usb_transfer, link);
        ((struct libusb_transfer *)transfer->native)->user_data = NULL;
        finish(transfer, failure);
    }
}

/* When something else resets the stick, the kernel unbinds our claim, and then holds up every ioctl
 * until the reset is over. That can take minutes, so each is preceded by this. */
static bool is_usable(usb_transport *usb)
{
    if (usb->failure == ELK_USB_OK && usb->interface_folder.is_open &&
        elk_usb_sysfs_is_unbound(&usb->interface_folder))
        give_up(usb, elk_usbfs_is_gone(&usb->connection.file) ? ELK_USB_GONE : ELK_USB_TAKEN);
    return usb->failure == ELK_USB_OK;
}

static elk_usb_result usb_clear_halt(elk_usb_transport *transport, uint8_t endpoint)
{
    usb_transport *usb = usb_of(transport);
    return is_usable(usb) ? result_of_error(libusb_clear_halt(usb->connection.handle, endpoint))
                          : usb->failure;
}

static elk_usb_result usb_control(elk_usb_transport *transport, elk_usb_setup setup, uint8_t *data,
                                  int64_t timeout_ns, size_t *out_moved)
{
    usb_transport *usb = usb_of(transport);
    if (!is_usable(usb)) return usb->failure;
    const int moved = libusb_control_transfer(
        usb->connection.handle, (uint8_t)(setup.request >> 8), (uint8_t)setup.request, setup.value,
        setup.index, data, setup.length, (unsigned)(timeout_ns / ELK_MILLISECOND));
    *out_moved = moved > 0 ? (size_t)moved : 0;
    return result_of_error(moved);
}

static void LIBUSB_CALL on_finished(struct libusb_transfer *native)
{
    elk_usb_transfer *transfer = native->user_data;
    if (!transfer) return;
    transfer->moved = (size_t)native->actual_length;
    switch (native->status) {
    case LIBUSB_TRANSFER_COMPLETED: finish(transfer, ELK_USB_OK); break;
    case LIBUSB_TRANSFER_NO_DEVICE: finish(transfer, ELK_USB_GONE); break;
    case LIBUSB_TRANSFER_STALL: finish(transfer, ELK_USB_STALLED); break;
    case LIBUSB_TRANSFER_OVERFLOW: finish(transfer, ELK_USB_OVERFLOWED); break;
    default: finish(transfer, ELK_USB_FAILED); break;
    }
}

static elk_usb_result usb_submit(elk_usb_transport *transport, elk_usb_transfer *transfer)
{
    usb_transport *usb = usb_of(transport);
    if (!is_usable(usb)) return usb->failure;
    struct libusb_transfer *native = libusb_alloc_transfer(0);
    if (!native) return ELK_USB_NO_MEMORY;
    libusb_fill_bulk_transfer(native, usb->connection.handle, transfer->endpoint, transfer->data,
                              (int)transfer->length, on_finished, transfer, 0);
    if (transfer->endpoint == ELK_USB_ALARMS) native->type = LIBUSB_TRANSFER_TYPE_INTERRUPT;
    native->flags = LIBUSB_TRANSFER_FREE_TRANSFER;
    const int error = libusb_submit_transfer(native);
    if (error != 0) {
        libusb_free_transfer(native);
        return result_of_error(error);
    }
    transfer->pending = true;
    transfer->native = native;
    elk_list_insert_before(&usb->pending, &transfer->link);
    return ELK_USB_OK;
}

static void usb_poll(elk_usb_transport *transport, int64_t until_ns)
{
    usb_transport *usb = usb_of(transport);
    const int64_t now_ns = elk_now_ns();
    /* Rounded up, since libusb counts in microseconds. */
    int64_t wait_ns =
        until_ns > now_ns ? elk_earlier(until_ns - now_ns, LONGEST_POLL_NS) + ELK_MICROSECOND : 0;
    /* libusb would go from its own wait straight to an ioctl. */
    if (usb->connection.file.is_open) {
        if (!elk_usbfs_wait(&usb->connection.file, wait_ns)) return;
        wait_ns = 0;
    }
    struct timeval timeout = {.tv_sec = wait_ns / ELK_SECOND,
                              .tv_usec = wait_ns % ELK_SECOND / ELK_MICROSECOND};
    /* An error here shows in the transfers, or else in a watchdog. */
    if (is_usable(usb)) (void)libusb_handle_events_timeout(usb->connection.context, &timeout);
}

static bool usb_cancel_all(elk_usb_transport *transport)
{
    usb_transport *usb = usb_of(transport);
    elk_link *pending = &usb->pending;
    if (!is_usable(usb)) return false;
    /* Newest first, so that none of the later ones gets its turn on the wire. */
    for (elk_link *link = pending->previous; link != pending; link = link->previous)
        (void)libusb_cancel_transfer(ELK_CONTAINER(link, elk_usb_transfer, link)->native);
    const int64_t deadline_ns = elk_deadline_in(CANCEL_LIMIT_NS);
    for (bool is_last = false; !elk_list_empty(pending) && !is_last;) {
        is_last = elk_now_ns() >= deadline_ns;
        usb_poll(transport, deadline_ns);
    }
    if (!elk_list_empty(pending)) give_up(usb, ELK_USB_TIMED_OUT);
    return usb->failure == ELK_USB_OK;
}

static bool usb_can_hold(elk_usb_transport *transport, size_t bytes)
{
    usb_transport *usb = usb_of(transport);
    /* Read at first, and again before each refusal, since the user may have raised it. */
    if (bytes >= usb->transfer_memory)
        usb->transfer_memory = elk_libusb_uses_sysfs() ? elk_usb_sysfs_transfer_memory() : SIZE_MAX;
    return bytes < usb->transfer_memory;
}

static void usb_destroy(elk_usb_transport *transport)
{
    elk_private_file_close(&usb_of(transport)->connector_lock);
    free(usb_of(transport));
}

static const elk_usb_transport_ops usb_ops = {
    .destroy = usb_destroy,
    .connect = usb_connect,
    .disconnect = usb_disconnect,
    .reset_port = usb_reset_port,
    .clear_halt = usb_clear_halt,
    .control = usb_control,
    .submit = usb_submit,
    .cancel_all = usb_cancel_all,
    .poll = usb_poll,
    .can_hold = usb_can_hold,
};

elk_status elk_libusb_transport_create(const char *path, elk_usb_transport **out_transport)
{
    usb_transport *usb = calloc(1, sizeof *usb);
    if (!usb) return elk_out_of_memory();
    usb->base = (elk_usb_transport){.ops = &usb_ops, .reset_spacing_ns = RESET_SPACING_NS};
    snprintf(usb->path.text, sizeof usb->path.text, "%s", path);
    if (elk_libusb_uses_sysfs()) elk_usb_sysfs_find_connector(path, &usb->connector);
    elk_list_init(&usb->pending);
    *out_transport = &usb->base;
    return ELK_OK;
}
