/* Reading /sys/bus/usb, and polling the nodes in /dev/bus/usb. */
#include "backends/edgetpu/usb/linux.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/os/clock.h"

_Static_assert(ELK_PATH_BYTES >= PATH_MAX, "realpath() needs this much room");

/* -1 if the attribute cannot be read. */
static long read_hexadecimal(const char *path, const char *name)
{
    char file[ELK_PATH_BYTES];
    snprintf(file, sizeof file, "%s/%s", path, name);
    const elk_line line = elk_read_line(file);
    return line.text[0] ? strtol(line.text, NULL, 16) : -1;
}

bool elk_usb_sysfs_exists(void)
{
    return elk_file_exists(ELK_USB_PATH_PREFIX);
}

bool elk_usb_sysfs_has_coral(const char *path)
{
    const long vendor = read_hexadecimal(path, "idVendor");
    return vendor >= 0 &&
           elk_usb_is_coral((uint32_t)vendor << 16 | (uint32_t)read_hexadecimal(path, "idProduct"));
}

bool elk_usb_sysfs_is_unauthorised(const char *path)
{
    char interface[ELK_PATH_BYTES];
    snprintf(interface, sizeof interface, "%s:1.0", path);
    return read_hexadecimal(path, "authorized") == 0 ||
           read_hexadecimal(interface, "authorized") == 0;
}

size_t elk_usb_sysfs_transfer_memory(void)
{
    const elk_line line = elk_read_line("/sys/module/usbcore/parameters/usbfs_memory_mb");
    const size_t mebibytes = strtoul(line.text, NULL, 10);
    return mebibytes == 0 || mebibytes > SIZE_MAX >> 20 ? SIZE_MAX : mebibytes << 20;
}

typedef struct stick_list {
    elk_usb_path *paths;
    size_t count;
} stick_list;

static bool add_if_coral(void *user_data, const char *name)
{
    stick_list *list = user_data;
    elk_usb_path *path = &list->paths[list->count];
    snprintf(path->text, sizeof path->text, ELK_USB_PATH_PREFIX "%s", name);
    list->count += elk_usb_sysfs_has_coral(path->text);
    return list->count < ELK_MAX_STICKS;
}

size_t elk_usb_sysfs_list(elk_usb_path out_sticks[ELK_MAX_STICKS])
{
    stick_list list = {.paths = out_sticks};
    elk_list_folder(ELK_USB_PATH_PREFIX, add_if_coral, &list);
    return list.count;
}

static bool resolve(const char *path, const char *link, char out_folder[ELK_PATH_BYTES])
{
    char joined[ELK_PATH_BYTES];
    snprintf(joined, sizeof joined, "%s/%s", path, link);
    if (realpath(joined, out_folder)) return true;
    out_folder[0] = '\0';
    return false;
}

/* The device in the port "usb1-port2" is "1-2", and the one in "1-2-port3" is "1-2.3". */
static elk_usb_path path_in_port(const char *port_folder)
{
    elk_usb_path path = {""};
    const char *hub = strrchr(port_folder, '/') + 1, *port = strstr(hub, "-port");
    if (!port) return path;
    const bool is_root = strncmp(hub, "usb", strlen("usb")) == 0;
    if (is_root) hub += strlen("usb");
    snprintf(path.text, sizeof path.text, ELK_USB_PATH_PREFIX "%.*s%c%s", (int)(port - hub), hub,
             is_root ? '-' : '.', port + strlen("-port"));
    return path;
}

void elk_usb_sysfs_find_connector(const char *path, elk_usb_connector *out_connector)
{
    char peer[ELK_PATH_BYTES];
    out_connector->peer.text[0] = '\0';
    if (!resolve(path, "port", out_connector->folder) || !resolve(path, "port/peer", peer)) return;
    out_connector->peer = path_in_port(peer);
    if (strcmp(peer, out_connector->folder) < 0) memcpy(out_connector->folder, peer, sizeof peer);
}

void elk_usb_sysfs_open_folder(const char *path, elk_private_file *out_folder)
{
    elk_private_file_keep(out_folder, open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

bool elk_usb_sysfs_is_unbound(const elk_private_file *interface_folder)
{
    return faccessat(interface_folder->descriptor, "driver", F_OK, 0) != 0 && errno == ENOENT;
}

bool elk_usbfs_is_denied_by_cgroup(const char *path)
{
    const int file = open(path, O_RDWR | O_CLOEXEC);
    if (file < 0) return errno == EPERM;
    close(file);
    return false;
}

bool elk_usbfs_is_gone(const elk_private_file *node)
{
    return poll(&(struct pollfd){.fd = node->descriptor}, 1, 0) > 0;
}

bool elk_usbfs_wait(const elk_private_file *node, int64_t timeout_ns)
{
    const struct timespec timeout = elk_to_timespec(timeout_ns);
    return ppoll(&(struct pollfd){.fd = node->descriptor, .events = POLLOUT}, 1, &timeout, NULL) >
           0;
}

bool elk_usbfs_is_node_event(short events)
{
    return events & POLLOUT;
}
