/* The only file that calls libusb.
 *
 * Each connection has a context of its own. So a stick's callbacks run only on the thread that is
 * driving it, and the list of devices is fresh even in a container that gets no hotplug events. */
#include "backends/edgetpu/usb/libusb_transport.h"

#include <libusb.h>
#include <stdatomic.h>
#include <stdio.h>

#include "backends/edgetpu/usb/holder.h"
#include "base/clock.h"

enum { BOOTLOADER_ID = 0x1a6e089a, FIRMWARE_ID = 0x18d19302 };
enum { INTERFACE = 0, DFU_DESCRIPTOR = 0x21, DFU_BLOCK_AT = 5 };

/* Resets in quick succession can drop a stick off the bus until it is replugged. */
#define RESET_SPACING_NS (250 * ELK_MILLISECOND)
#define CANCEL_LIMIT_NS (2 * ELK_SECOND)
#define LONGEST_POLL_NS ELK_SECOND

#define UDEV_RULE(vendor, product)                                                                 \
    "SUBSYSTEM==\"usb\", ATTRS{idVendor}==\"" vendor "\", ATTRS{idProduct}==\"" product            \
    "\", MODE=\"0660\", GROUP=\"plugdev\"\n"

/* By a hash of the path. It outlives a transport, to space a close and the next open too. */
static _Atomic int64_t next_reset_ns[31];

typedef struct usb_transport {
    elk_usb_transport base;
    char path[ELK_URI_BYTES];
    libusb_context *context; /* these two while connected */
    libusb_device_handle *handle;
    elk_link pending;
} usb_transport;

static usb_transport *usb_of(elk_usb_transport *transport)
{
    return ELK_CONTAINER(transport, usb_transport, base);
}

static uint32_t id_of(libusb_device *device)
{
    struct libusb_device_descriptor descriptor;
    if (libusb_get_device_descriptor(device, &descriptor) != 0) return 0;
    return (uint32_t)descriptor.idVendor << 16 | descriptor.idProduct;
}

/* False if `device` is no Coral. */
static bool identify(libusb_device *device, elk_usb_stick *stick)
{
    const uint32_t id = id_of(device);
    if (id != BOOTLOADER_ID && id != FIRMWARE_ID) return false;
    *stick = (elk_usb_stick){.place = {libusb_get_bus_number(device)}};
    const int tiers = libusb_get_port_numbers(device, stick->place + 1, ELK_USB_TIERS);
    int length =
        snprintf(stick->path, sizeof stick->path, ELK_USB_PATH_PREFIX "%u", stick->place[0]);
    for (int tier = 1; tier <= tiers; tier++)
        length += snprintf(stick->path + length, sizeof stick->path - (size_t)length, "%c%u",
                           tier == 1 ? '-' : '.', stick->place[tier]);
    return true;
}

static int by_place(const void *a, const void *b)
{
    const elk_usb_stick *first = a, *second = b;
    return memcmp(first->place, second->place, sizeof first->place);
}

size_t elk_libusb_list(elk_usb_stick out_sticks[ELK_MAX_STICKS])
{
    libusb_context *context;
    if (libusb_init(&context) != 0) return 0;
    libusb_device **devices;
    const ssize_t total = libusb_get_device_list(context, &devices);
    size_t count = 0;
    for (ssize_t i = 0; i < total && count < ELK_MAX_STICKS; i++)
        count += identify(devices[i], &out_sticks[count]);
    if (total >= 0) libusb_free_device_list(devices, 1);
    libusb_exit(context);
    qsort(out_sticks, count, sizeof *out_sticks, by_place);
    return count;
}

/* A new reference, or NULL. */
static libusb_device *find_at_port(const usb_transport *usb)
{
    libusb_device **devices, *found = NULL;
    const ssize_t total = libusb_get_device_list(usb->context, &devices);
    for (ssize_t i = 0; i < total && !found; i++) {
        elk_usb_stick stick;
        if (identify(devices[i], &stick) && !strcmp(stick.path, usb->path))
            found = libusb_ref_device(devices[i]);
    }
    if (total >= 0) libusb_free_device_list(devices, 1);
    return found;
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

static elk_usb_facts facts_of(libusb_device *device)
{
    elk_usb_facts facts = {.packet_bytes = 512, .bits_per_second = 480e6};
    const int speed = libusb_get_device_speed(device);
    if (speed >= LIBUSB_SPEED_SUPER)
        facts = (elk_usb_facts){.packet_bytes = ELK_USB_SUPER_PACKET, .bits_per_second = 5e9};
    else if (speed == LIBUSB_SPEED_FULL)
        facts = (elk_usb_facts){.packet_bytes = 64, .bits_per_second = 12e6};
    else if (libusb_get_max_packet_size(device, ELK_USB_OUTPUTS) == ELK_USB_SUPER_PACKET)
        facts.packet_bytes = ELK_USB_SUPER_PACKET; /* the host does not report speeds */
    facts.in_bootloader = id_of(device) == BOOTLOADER_ID;
    if (facts.in_bootloader) facts.dfu_block_bytes = dfu_block_bytes(device);
    return facts;
}

static elk_status explain_refusal(const usb_transport *usb, libusb_device *device, int error)
{
    char node[sizeof "/dev/bus/usb/255/255"];
    snprintf(node, sizeof node, "/dev/bus/usb/%03u/%03u", libusb_get_bus_number(device),
             libusb_get_device_address(device));
    if (error == LIBUSB_ERROR_ACCESS)
        return elk_fail(ELK_DEVICE_PERMISSION,
                        "no permission to use %s. Put these udev rules in "
                        "/etc/udev/rules.d/71-edgetpu.rules:\n%s%s"
                        "Then join the group plugdev, log in again and replug the stick",
                        node, UDEV_RULE("1a6e", "089a"), UDEV_RULE("18d1", "9302"));
    if (error == LIBUSB_ERROR_BUSY) {
        const long holder = elk_find_holder(node);
        if (holder)
            return elk_fail(ELK_DEVICE_BUSY, "it is in use by the process with pid %ld", holder);
        return elk_fail(
            ELK_DEVICE_BUSY,
            "it is in use by another process, perhaps another user's or in a container");
    }
    if (error == LIBUSB_ERROR_NO_MEM) return elk_out_of_memory();
    return elk_fail(ELK_DEVICE_NOT_FOUND,
                    "cannot use %s, the node of %s (%s). A container needs all of /dev/bus/usb",
                    node, usb->path, libusb_error_name(error));
}

static void usb_disconnect(elk_usb_transport *transport)
{
    usb_transport *usb = usb_of(transport);
    if (usb->handle) {
        libusb_release_interface(usb->handle, INTERFACE);
        libusb_close(usb->handle);
    }
    libusb_exit(usb->context);
    usb->handle = NULL;
    usb->context = NULL;
}

static elk_status claim(usb_transport *usb, elk_usb_facts *out_facts)
{
    libusb_device *device = find_at_port(usb);
    if (!device) return elk_fail(ELK_DEVICE_NOT_FOUND, "there is no Coral at %s", usb->path);
    *out_facts = facts_of(device);
    int error = libusb_open(device, &usb->handle);
    if (error == 0) error = libusb_claim_interface(usb->handle, INTERFACE);
    const elk_status status = error == 0 ? ELK_OK : explain_refusal(usb, device, error);
    libusb_unref_device(device);
    return status;
}

static elk_status usb_connect(elk_usb_transport *transport, elk_usb_facts *out_facts)
{
    usb_transport *usb = usb_of(transport);
    const int error = libusb_init(&usb->context);
    if (error != 0)
        return elk_fail(ELK_DEVICE_NOT_FOUND, "libusb cannot start (%s)", libusb_error_name(error));
    const elk_status status = claim(usb, out_facts);
    if (status != ELK_OK) usb_disconnect(transport);
    return status;
}

static bool usb_reset_port(elk_usb_transport *transport)
{
    usb_transport *usb = usb_of(transport);
    size_t hash = 0;
    for (const char *letter = usb->path; *letter; letter++) hash = hash * 33 + (uint8_t)*letter;
    _Atomic int64_t *next_ns = &next_reset_ns[hash % ELK_COUNT_OF(next_reset_ns)];
    elk_sleep_until(*next_ns);
    const int error = libusb_reset_device(usb->handle);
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

static elk_usb_result usb_control(elk_usb_transport *transport, elk_usb_setup setup, uint8_t *data,
                                  int64_t timeout_ns, size_t *out_moved)
{
    const int moved = libusb_control_transfer(
        usb_of(transport)->handle, (uint8_t)(setup.request >> 8), (uint8_t)setup.request,
        setup.value, setup.index, data, setup.length, (unsigned)(timeout_ns / ELK_MILLISECOND));
    *out_moved = moved > 0 ? (size_t)moved : 0;
    return result_of_error(moved);
}

static void finish(elk_usb_transfer *transfer, elk_usb_result result)
{
    transfer->pending = false;
    transfer->result = result;
    elk_list_remove(&transfer->link);
}

static void LIBUSB_CALL on_finished(struct libusb_transfer *native)
{
    elk_usb_transfer *transfer = native->user_data;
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
    struct libusb_transfer *native = libusb_alloc_transfer(0);
    if (!native) return ELK_USB_NO_MEMORY;
    libusb_fill_bulk_transfer(native, usb->handle, transfer->endpoint, transfer->data,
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
    const int64_t now_ns = elk_now_ns();
    const int64_t wait_ns = until_ns > now_ns ? elk_earlier(until_ns - now_ns, LONGEST_POLL_NS) : 0;
    const struct timespec wait = elk_to_timespec(wait_ns + (wait_ns ? ELK_MICROSECOND : 0));
    struct timeval timeout = {.tv_sec = wait.tv_sec, .tv_usec = wait.tv_nsec / ELK_MICROSECOND};
    /* An error here shows in the transfers, or else in a watchdog. */
    (void)libusb_handle_events_timeout_completed(usb_of(transport)->context, &timeout, NULL);
}

static bool usb_cancel_all(elk_usb_transport *transport)
{
    elk_link *pending = &usb_of(transport)->pending;
    /* Newest first, so that none of the later ones gets its turn on the wire. */
    for (elk_link *link = pending->previous; link != pending; link = link->previous)
        (void)libusb_cancel_transfer(ELK_CONTAINER(link, elk_usb_transfer, link)->native);
    const int64_t deadline_ns = elk_deadline_in(CANCEL_LIMIT_NS);
    while (!elk_list_empty(pending) && elk_now_ns() < deadline_ns) usb_poll(transport, deadline_ns);
    if (elk_list_empty(pending)) return true;

    /* Closing makes the kernel drop them, and libusb forget them without a callback. */
    usb_disconnect(transport);
    while (!elk_list_empty(pending)) {
        elk_usb_transfer *transfer = ELK_CONTAINER(pending->next, elk_usb_transfer, link);
        finish(transfer, ELK_USB_FAILED);
    }
    return false;
}

static void usb_destroy(elk_usb_transport *transport)
{
    free(usb_of(transport));
}

static const elk_usb_transport_ops usb_ops = {
    .destroy = usb_destroy,
    .connect = usb_connect,
    .disconnect = usb_disconnect,
    .reset_port = usb_reset_port,
    .control = usb_control,
    .submit = usb_submit,
    .cancel_all = usb_cancel_all,
    .poll = usb_poll,
};

elk_status elk_libusb_transport_create(const char *path, elk_usb_transport **out_transport)
{
    usb_transport *usb = calloc(1, sizeof *usb);
    if (!usb) return elk_out_of_memory();
    usb->base = (elk_usb_transport){.ops = &usb_ops, .reset_spacing_ns = RESET_SPACING_NS};
    snprintf(usb->path, sizeof usb->path, "%s", path);
    elk_list_init(&usb->pending);
    *out_transport = &usb->base;
    return ELK_OK;
}
