/* Reading /sys and /proc. Older kernel drivers have fewer attributes, so each is optional. */
#include "backends/edgetpu/pci/host.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <math.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backends/edgetpu/address.h"
#include "backends/edgetpu/run.h"

#define CLASS_FOLDER "/sys/class/apex"
#define ENTRY_PREFIX "apex_"

/* The first line of a short file, or "" if it cannot be read. */
typedef struct value {
    char text[32];
} value;

static value read_value(const char *path)
{
    value result = {""};
    FILE *file = fopen(path, "re");
    if (!file) return result;
    if (!fgets(result.text, sizeof result.text, file)) result.text[0] = '\0';
    fclose(file);
    result.text[strcspn(result.text, "\n")] = '\0';
    return result;
}

static value read_attribute(long module, const char *name)
{
    char path[128];
    snprintf(path, sizeof path, CLASS_FOLDER "/" ENTRY_PREFIX "%ld/%s", module, name);
    return read_value(path);
}

/* NaN if the attribute is absent. */
static double read_number(long module, const char *name)
{
    const value attribute = read_attribute(module, name);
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

/* 0, or the errno that says why not. */
static int find_node(long module)
{
    struct stat facts;
    if (stat(elk_pci_node_path(module).text, &facts) != 0) return errno;
    return S_ISCHR(facts.st_mode) ? 0 : ENODEV;
}

size_t elk_pci_list(long out_modules[ELK_MAX_PCI_MODULES])
{
    DIR *folder = opendir(CLASS_FOLDER);
    if (!folder) return 0;
    const size_t prefix = strlen(ENTRY_PREFIX);
    size_t count = 0;
    for (const struct dirent *entry = readdir(folder); entry && count < ELK_MAX_PCI_MODULES;
         entry = readdir(folder)) {
        if (strncmp(entry->d_name, ENTRY_PREFIX, prefix) != 0) continue;
        const long module = elk_address_number(entry->d_name + prefix);
        if (module < 0 || find_node(module) != 0) continue;
        size_t place = count++;
        for (; place > 0 && out_modules[place - 1] > module; place--)
            out_modules[place] = out_modules[place - 1];
        out_modules[place] = module;
    }
    closedir(folder);
    return count;
}

elk_status elk_pci_explain_absence(long module)
{
    const int error = find_node(module);
    if (!error)
        return elk_fail(ELK_DEVICE_NOT_FOUND,
                        "%s is not listed in " CLASS_FOLDER ". Check that /sys is mounted",
                        elk_pci_node_path(module).text);
    const bool is_bound = read_attribute(module, "dev").text[0];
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

elk_status elk_pci_check_alive(long module)
{
    const value status = read_attribute(module, "status");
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
    const long bytes = sysconf(_SC_PAGESIZE);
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

/* Whether the kernel may show the chip a copy of a page instead of the page. */
static bool dma_may_bounce(void)
{
    const bool is_encrypted_guest =
        has_processor_flag("tdx_guest") ||
        (has_processor_flag("hypervisor") && has_processor_flag("sev*"));
    return is_encrypted_guest || has_word("/proc/cmdline", "", "swiotlb*[=,]force*") ||
           strcmp(read_value("/sys/module/gasket/parameters/dma_bit_mask").text, "64") != 0 ||
           !strcmp(read_value("/sys/hypervisor/type").text, "xen");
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
