/* The "usb" scheme: Coral USB Accelerators, numbered in the order of their ports. */
#include <stdio.h>

#include "backends/edgetpu/address.h"
#include "backends/edgetpu/usb/libusb_transport.h"

#ifdef ELK_HAVE_LIBUSB

#include "backends/edgetpu/usb/libusb_devices.h"
#include "backends/edgetpu/usb/linux.h"

static bool is_port_path(const char *address)
{
    const size_t prefix = strlen(ELK_USB_PATH_PREFIX);
    if (strncmp(address, ELK_USB_PATH_PREFIX, prefix) != 0) return false;
    const char *place = address + prefix;
    return strchr(place, '-') && !place[strspn(place, "0123456789-.")];
}

typedef struct both_ports {
    elk_usb_path own, peer;
} both_ports;

/* A stick that has changed speed while open keeps the path by which the manager knows it. */
static void prefer_open_path(void *user_data, const elk_device_info *open)
{
    both_ports *ports = user_data;
    if (ports->peer.text[0] && !strcmp(open->path, ports->peer.text))
        *ports = (both_ports){ports->peer, ports->own};
}

static elk_status find_both_ports(elk_usb_path stick, both_ports *out_ports)
{
    *out_ports = (both_ports){.own = stick};
    if (!elk_libusb_uses_sysfs()) return ELK_OK;
    elk_usb_connector connector;
    elk_usb_sysfs_find_connector(stick.text, &connector);
    out_ports->peer = connector.peer;
    return elk_list_opened_devices(prefer_open_path, out_ports);
}

static elk_status usb_find(const char *address, elk_device_visitor visit, void *user_data)
{
    const long number = elk_address_number(address);
    if (address[0] && number < 0 && !is_port_path(address))
        return elk_fail(ELK_INVALID_ARGUMENT,
                        "'usb:%.200s' is misspelt: write usb, usb:0 or usb:" ELK_USB_PATH_PREFIX
                        "2-1",
                        address);
    elk_usb_path sticks[ELK_MAX_STICKS];
    const size_t count = elk_libusb_list(sticks);
    for (size_t i = 0; i < count; i++) {
        both_ports ports;
        ELK_TRY(find_both_ports(sticks[i], &ports));
        if (address[0] && number != (long)i && strcmp(address, ports.own.text) != 0 &&
            strcmp(address, ports.peer.text) != 0)
            continue;
        elk_device_info info = {
            .kind = "usb", .name = "Coral USB Accelerator", .accelerator = true};
        snprintf(info.uri, sizeof info.uri, "usb:%zu", i);
        memcpy(info.path, ports.own.text, sizeof ports.own.text);
        visit(user_data, &info);
    }
    return ELK_OK;
}

static elk_status usb_open(const elk_device_info *info, const elk_open_options *options,
                           elk_engine *engine, elk_backend **out_backend)
{
    elk_usb_transport *transport;
    ELK_TRY(elk_libusb_transport_create(info->path, &transport));
    return elk_usb_open(transport, info, options, engine, out_backend);
}

const elk_driver elk_usb_driver = {
    .scheme = "usb", .attached = true, .find = usb_find, .open = usb_open};

#else

static elk_status usb_find(const char *address, elk_device_visitor visit, void *user_data)
{
    (void)address, (void)visit, (void)user_data;
    return elk_fail(ELK_UNSUPPORTED, "this elkhorn was built without USB support. Install "
                                     "libusb-1.0-0-dev and pkg-config, then install elkhorn again");
}

const elk_driver elk_usb_driver = {.scheme = "usb", .find = usb_find};

#endif
