/* Reading /sys and /proc. Older kernel drivers have fewer attributes, so each is optional. */
#include "backends/edgetpu/pci/host.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <math.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "backends/edgetpu/run.h"
#include "base/os/file.h"

#define CLASS_FOLDER "/sys/class/apex"
#define ENTRY_PREFIX "apex_"

/* Linux names an entry of the class after its minor number, and gives its device number there. */
static elk_line read_entry(unsigned minor_number, const char *name)
{
    char path[128];
    snprintf(path, sizeof path, CLASS_FOLDER "/" ENTRY_PREFIX "%u/%s", minor_number, name);
    return elk_read_line(path);
}

/* 0, or the errno that says why there is no such node. */
static int find_node(long module, dev_t *out_number)
{
    struct stat facts;
    if (stat(elk_pci_node_path(module).text, &facts) != 0) return errno;
    *out_number = facts.st_rdev;
    return S_ISCHR(facts.st_mode) ? 0 : ENODEV;
}

/* By the node's device number, since a container may have given it another module's name. */
static elk_line read_attribute(long module, const char *name)
{
    dev_t number;
    return find_node(module, &number) == 0 ? read_entry(minor(number), name) : (elk_line){""};
}

/* NaN if the attribute is absent. */
static double read_number(long module, const char *name)
{
    const elk_line attribute = read_attribute(module, name);
    char *end;
    const long number = strtol(attribute.text, &end, 10);
    return end == attribute.text ? NAN : (double)number;
}

elk_pci_path elk_pci_node_path(long module)
{
    elk_pci_path path;
    snprintf(path.text, sizeof path.text, ELK_PCI_NODE_PREFIX "%ld", module);
    return path;
}

static bool is_module(long module)
{
    dev_t number;
    if (find_node(module, &number) != 0) return false;
    elk_line wanted;
    snprintf(wanted.text, sizeof wanted.text, "%u:%u", major(number), minor(number));
    return !strcmp(read_entry(minor(number), "dev").text, wanted.text);
}

size_t elk_pci_list(long out_modules[ELK_MAX_PCI_MODULES])
{
    if (!elk_file_exists(CLASS_FOLDER)) return 0;
    size_t count = 0;
    for (long module = 0; module < ELK_MAX_PCI_MODULES; module++)
        if (is_module(module)) out_modules[count++] = module;
    return count;
}

elk_status elk_pci_explain_absence(long module)
{
    dev_t number;
    const int error = find_node(module, &number);
    if (!error)
        return elk_fail(ELK_DEVICE_NOT_FOUND,
                        "%s is not listed in " CLASS_FOLDER ". Check that /sys is mounted",
                        elk_pci_node_path(module).text);
    const bool is_bound = read_entry((unsigned)module, "dev").text[0];
    return elk_fail(ELK_DEVICE_NOT_FOUND, "cannot find %s: %s (errno %d). %s",
                    elk_pci_node_path(module).text, strerror(error), error,
                    is_bound ? "The kernel has the module, so pass that node to this container"
                             : "If a module is fitted, load the gasket and apex kernel drivers");
}

bool elk_pci_is_owned(long module, long *out_process)
{
    const double owner = read_number(module, "device_owner");
    *out_process = owner > 0 && owner <= INT32_MAX ? (long)owner : 0;
    return read_number(module, "is_device_owned") == 1;
}

int elk_pci_open_folder(long module)
{
    dev_t number;
    if (find_node(module, &number) != 0) return -1;
    char path[128];
    snprintf(path, sizeof path, CLASS_FOLDER "/" ENTRY_PREFIX "%u", minor(number));
    return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

elk_status elk_pci_check_alive(long module)
{
    const elk_line status = read_attribute(module, "status");
    if (!status.text[0] || !strcmp(status.text, "ALIVE")) return ELK_OK;
    if (!strcmp(status.text, "LAMED"))
        return elk_fail(ELK_UNSUPPORTED,
                        "the status of %s is LAMED: this host did not give it its MSI-X "
                        "interrupts. On a Raspberry Pi 5, add dtoverlay=pciex1-compat-pi5,no-mip "
                        "or dtoverlay=pineboards-hat-ai to config.txt",
                        elk_pci_node_path(module).text);
    return elk_fail(ELK_DEVICE_LOST, "the status of %s is %s. Reload the apex kernel driver",
                    elk_pci_node_path(module).text, status.text);
}

double elk_pci_read_celsius(long module, bool *out_throttled)
{
    const double millidegrees = read_number(module, "temp");
    *out_throttled = millidegrees >= read_number(module, "trip_point0_temp") &&
                     read_number(module, "temp_poll_interval") != 0;
    return millidegrees / 1000;
}

elk_status elk_pci_check_page_size(void)
{
    const long bytes = (long)elk_page_bytes();
    if (bytes == ELK_TPU_PAGE) return ELK_OK;
    return elk_fail(ELK_UNSUPPORTED,
                    "this kernel has %ldK pages, and with any but 4K the gasket driver cannot map "
                    "memory for the chip. Boot a kernel with 4K pages: on a Raspberry Pi 5, add "
                    "kernel=kernel8.img to config.txt",
                    bytes / 1024);
}

/* Whether a word matches the shell pattern `word` in the first line of `path` that
 * starts with `heading`. */
static bool has_word(const char *path, const char *heading, const char *word)
{
    FILE *file = fopen(path, "re");
    if (!file) return false;
    char *line = NULL, *rest;
    size_t capacity;
    bool found = false;
    while (getline(&line, &capacity, file) > 0) {
        if (strncmp(line, heading, strlen(heading)) != 0) continue;
        for (char *next = strtok_r(line, " \t\n", &rest); next && !found;
             next = strtok_r(NULL, " \t\n", &rest))
            found = fnmatch(word, next, 0) == 0;
        break;
    }
    free(line);
    fclose(file);
    return found;
}

static bool has_processor_flag(const char *flag)
{
    return has_word("/proc/cpuinfo", "flags", flag);
}

/* Whether DMA may go through bounce buffers. */
static bool dma_may_bounce(void)
{
    const bool is_encrypted_guest =
        has_processor_flag("tdx_guest") ||
        (has_processor_flag("hypervisor") && has_processor_flag("sev*"));
    return is_encrypted_guest || has_word("/proc/cmdline", "", "swiotlb*[=,]force*") ||
           strcmp(elk_read_line("/sys/module/gasket/parameters/dma_bit_mask").text, "64") != 0 ||
           !strcmp(elk_read_line("/sys/hypervisor/type").text, "xen");
}

bool elk_pci_dma_is_coherent(void)
{
#ifdef __x86_64__
    const bool caches_snoop = true;
#else
    const bool caches_snoop = false; /* some Arm boards do, but nothing says which */
#endif
    return caches_snoop && !dma_may_bounce();
}
