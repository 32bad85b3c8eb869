/* Reads facts about the PCIe modules and this host from sysfs, without opening any device.
 *
 * A module is known by the N of its node, /dev/apex_N. */
#ifndef ELK_PCI_HOST_H
#define ELK_PCI_HOST_H

#include "base/status.h"

#define ELK_PCI_NODE_PREFIX "/dev/apex_"

/* As many as gasket has minor numbers. */
enum { ELK_MAX_PCI_MODULES = 256 };

typedef struct elk_pci_path {
    char text[sizeof ELK_PCI_NODE_PREFIX + 20];
} elk_pci_path;

elk_pci_path elk_pci_node_path(long module);

/* The modules that have a node, in ascending order. Returns how many. */
size_t elk_pci_list(long out_modules[ELK_MAX_PCI_MODULES]);

/* ELK_DEVICE_NOT_FOUND, with the reason why `module` is not listed. */
elk_status elk_pci_explain_absence(long module);

/* Whether a process has the module open for writing. `*out_process` is 0 if that is unknown. */
bool elk_pci_is_owned(long module, long *out_process);

/* Opens the module's folder in sysfs. Negative on failure. */
int elk_pci_open_folder(long module);

/* Fails unless the kernel driver is able to run the module. */
elk_status elk_pci_check_alive(long module);

/* NaN if unknown. `*out_throttled` says whether the kernel slows the chip at that temperature. */
double elk_pci_read_celsius(long module, bool *out_throttled);

/* Fails unless the host's pages are the size of the chip's. */
elk_status elk_pci_check_page_size(void);

/* Whether the chip and the processor are sure to see each other's writes to a mapped page. */
bool elk_pci_dma_is_coherent(void);

#endif
