/* The calls of libusb that take its process-wide locks: starting it, listing and opening. */
#include "backends/edgetpu/usb/libusb_devices.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backends/edgetpu/usb/holder.h"
#include "backends/edgetpu/usb/linux.h"
#include "base/os/clock.h"
#include "base/os/process.h"
#include "base/os/thread.h"

#define UDEV_RULE(vendor, product)                                                                 \
    "SUBSYSTEM==\"usb\", ATTRS{idVendor}==\"" vendor "\", ATTRS{idProduct}==\"" product            \
    "\", MODE=\"0660\", GROUP=\"plugdev\"\n"

#define FORK_WAIT_NS (2 * ELK_SECOND)

/* A child that was forked while another thread held one of libusb's locks would wait for it for
 * ever. So those calls hold this lock, and a fork waits for it, unless the kernel has stalled. */
static elk_mutex libusb_lock = ELK_MUTEX_INITIALIZER;
static _Thread_local bool locked_for_fork;
static bool inherited_locks; /* written only in a child that has no other thread yet */

/* The analysis cannot follow a lock that one function may take and another then releases. */
ELK_NO_LOCK_ANALYSIS static void before_fork(void)
{
    locked_for_fork =
        !inherited_locks && elk_mutex_lock_until(&libusb_lock, elk_deadline_in(FORK_WAIT_NS));
}

ELK_NO_LOCK_ANALYSIS static void after_fork(void)
{
    if (locked_for_fork) elk_mutex_unlock(&libusb_lock);
}

static void after_fork_in_child(void)
{
    inherited_locks = !locked_for_fork;
    after_fork();
}

ELK_AT_LOAD(watch_forks)
{
    elk_on_fork(before_fork, after_fork, after_fork_in_child);
}

bool elk_libusb_uses_sysfs(void)
{
    return libusb_has_capability(LIBUSB_CAP_HAS_HOTPLUG) && elk_usb_sysfs_exists();
}

static uint32_t id_of(libusb_device *device)
{
    struct libusb_device_descriptor descriptor;
    if (libusb_get_device_descriptor(device, &descriptor) != 0) return 0;
    return (uint32_t)descriptor.idVendor << 16 | descriptor.idProduct;
}

/* False if `device` is no Coral. */
static bool identify(libusb_device *device, elk_usb_path *out_path)
{
    if (!elk_usb_is_coral(id_of(device))) return false;
    uint8_t ports[ELK_USB_TIERS];
    const int tiers = libusb_get_port_numbers(device, ports, ELK_USB_TIERS);
    int length = snprintf(out_path->text, sizeof out_path->text, ELK_USB_PATH_PREFIX "%u",
                          libusb_get_bus_number(device));
    for (int tier = 0; tier < tiers; tier++)
        length += snprintf(out_path->text + length, sizeof out_path->text - (size_t)length, "%c%u",
                           tier == 0 ? '-' : '.', ports[tier]);
    return true;
}

static size_t ask_libusb(elk_usb_path out_sticks[ELK_MAX_STICKS])
{
    if (inherited_locks) return 0;
    size_t count = 0;
    libusb_context *context;
    elk_mutex_lock(&libusb_lock);
    if (libusb_init(&context) == 0) {
        libusb_device **devices;
        const ssize_t total = libusb_get_device_list(context, &devices);
        for (ssize_t i = 0; i < total && count < ELK_MAX_STICKS; i++)
            count += identify(devices[i], &out_sticks[count]);
        if (total >= 0) libusb_free_device_list(devices, 1);
        libusb_exit(context);
    }
    elk_mutex_unlock(&libusb_lock);
    return count;
}

static int by_port(const void *a, const void *b)
{
    return strverscmp(((const elk_usb_path *)a)->text, ((const elk_usb_path *)b)->text);
}

size_t elk_libusb_list(elk_usb_path out_sticks[ELK_MAX_STICKS])
{
    /* libusb's own search waits for any device that is being reset, which can take minutes. */
    const size_t count =
        elk_libusb_uses_sysfs() ? elk_usb_sysfs_list(out_sticks) : ask_libusb(out_sticks);
    qsort(out_sticks, count, sizeof *out_sticks, by_port);
    return count;
}

elk_status elk_libusb_explain_refusal(const elk_libusb_connection *connection, const char *path,
                                      int error)
{
    const char *node = connection->node;
    if (error == LIBUSB_ERROR_NO_MEM) return elk_out_of_memory();
    if (error == LIBUSB_ERROR_BUSY) return elk_fail_naming_holder(node);
    if (elk_libusb_uses_sysfs() && elk_usb_sysfs_is_unauthorised(path))
        return elk_fail(ELK_DEVICE_PERMISSION,
                        "the kernel has not authorised the stick, as happens under USBGuard. Allow "
                        "both 1a6e:089a and 18d1:9302 in its policy, or as root write 1 to "
                        "%s/authorized",
                        path);
    if (error == LIBUSB_ERROR_ACCESS)
        return elk_fail(ELK_DEVICE_PERMISSION,
                        "no permission to use %s. Put these udev rules in "
                        "/etc/udev/rules.d/71-edgetpu.rules:\n%s%s"
                        "Then join the group plugdev, log in again and replug the stick",
                        node, UDEV_RULE("1a6e", "089a"), UDEV_RULE("18d1", "9302"));
    /* libusb reports EPERM as a mere I/O error. */
    if (error == LIBUSB_ERROR_IO && elk_usbfs_is_denied_by_cgroup(node))
        return elk_fail(ELK_DEVICE_PERMISSION,
                        "a device cgroup denies %s to this process. Start the container with "
                        "--device-cgroup-rule='c 189:* rmw', or give the systemd service "
                        "DeviceAllow=char-usb_device rw",
                        node);
    return elk_fail(ELK_DEVICE_NOT_FOUND,
                    "cannot use %s, the node of %s (%s). A container needs all of /dev/bus/usb",
                    node, path, libusb_error_name(error));
}

/* The descriptor of the context's open device; -1 if there is none. */
static int find_descriptor(libusb_context *context)
{
    const struct libusb_pollfd **all = libusb_get_pollfds(context);
    int found = -1;
    for (size_t i = 0; all && all[i]; i++)
        if (elk_usbfs_is_node_event(all[i]->events)) found = all[i]->fd;
    libusb_free_pollfds(all);
    return found;
}

/* Sets `id` if there is a Coral at `path`, and returns libusb's error. */
static int open_at(const char *path, elk_libusb_connection *connection) ELK_REQUIRES(libusb_lock)
{
    libusb_device **devices;
    const ssize_t total = libusb_get_device_list(connection->context, &devices);
    int error = LIBUSB_ERROR_NOT_FOUND;
    for (ssize_t i = 0; i < total && !connection->id; i++) {
        elk_usb_path found;
        if (!identify(devices[i], &found) || strcmp(found.text, path) != 0) continue;
        connection->id = id_of(devices[i]);
        snprintf(connection->node, sizeof connection->node, "/dev/bus/usb/%03u/%03u",
                 libusb_get_bus_number(devices[i]), libusb_get_device_address(devices[i]));
        error = libusb_open(devices[i], &connection->handle);
    }
    if (total >= 0) libusb_free_device_list(devices, 1);
    if (error == 0) elk_private_file_keep(&connection->file, find_descriptor(connection->context));
    return error;
}

elk_status elk_libusb_open(const char *path, elk_libusb_connection *out_connection)
{
    *out_connection = (elk_libusb_connection){0};
    if (inherited_locks)
        return elk_fail(ELK_UNSUPPORTED, "this process was forked while libusb was waiting for the "
                                         "kernel, and cannot use it. Start it with 'spawn'");
    int error = LIBUSB_ERROR_NOT_FOUND;
    if (!elk_libusb_uses_sysfs() || elk_usb_sysfs_has_coral(path)) {
        elk_mutex_lock(&libusb_lock);
        error = libusb_init(&out_connection->context);
        if (error == 0) error = open_at(path, out_connection);
        elk_mutex_unlock(&libusb_lock);
    }
    if (error == 0) return ELK_OK;
    if (out_connection->id) return elk_libusb_explain_refusal(out_connection, path, error);
    if (error == LIBUSB_ERROR_NOT_FOUND)
        return elk_fail(ELK_DEVICE_NOT_FOUND, "there is no Coral at %s", path);
    return elk_fail(ELK_DEVICE_NOT_FOUND, "libusb cannot start (%s)", libusb_error_name(error));
}

void elk_libusb_close(elk_libusb_connection *connection)
{
    if (!connection->context) return;
    elk_mutex_lock(&libusb_lock);
    elk_private_file_forget(&connection->file);
    if (connection->handle) libusb_close(connection->handle);
    libusb_exit(connection->context);
    elk_mutex_unlock(&libusb_lock);
    *connection = (elk_libusb_connection){0};
}
