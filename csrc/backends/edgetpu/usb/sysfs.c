/* Reading /sys/bus/usb. */
#include "backends/edgetpu/usb/sysfs.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/os/file.h"

/* -1 if the attribute cannot be read. */
static long read_hexadecimal(const char *path, const char *name)
{
    char file[PATH_MAX];
    snprintf(file, sizeof file, "%s/%s", path, name);
    const elk_line line = elk_read_line(file);
    return line.text[0] ? strtol(line.text, NULL, 16) : -1;
}

bool elk_usb_sysfs_exists(void)
{
    return access(ELK_USB_PATH_PREFIX, F_OK) == 0;
}

bool elk_usb_sysfs_has_coral(const char *path)
{
    const long vendor = read_hexadecimal(path, "idVendor");
    return vendor >= 0 &&
           elk_usb_is_coral((uint32_t)vendor << 16 | (uint32_t)read_hexadecimal(path, "idProduct"));
}

bool elk_usb_sysfs_is_unauthorised(const char *path)
{
    char interface[PATH_MAX];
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

size_t elk_usb_sysfs_list(elk_usb_path out_sticks[ELK_MAX_STICKS])
{
    DIR *folder = opendir(ELK_USB_PATH_PREFIX);
    if (!folder) return 0;
    size_t count = 0;
    for (const struct dirent *entry = readdir(folder); entry && count < ELK_MAX_STICKS;
         entry = readdir(folder)) {
        elk_usb_path *path = &out_sticks[count];
        snprintf(path->text, sizeof path->text, ELK_USB_PATH_PREFIX "%s", entry->d_name);
        count += elk_usb_sysfs_has_coral(path->text);
    }
    closedir(folder);
    return count;
}

static bool resolve(const char *path, const char *link, char out_folder[PATH_MAX])
{
    char joined[PATH_MAX];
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
    char peer[PATH_MAX];
    out_connector->peer.text[0] = '\0';
    if (!resolve(path, "port", out_connector->folder) || !resolve(path, "port/peer", peer)) return;
    out_connector->peer = path_in_port(peer);
    if (strcmp(peer, out_connector->folder) < 0) memcpy(out_connector->folder, peer, sizeof peer);
}
