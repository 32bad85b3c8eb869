/* An open /dev/apex_N: the claim on a module, its registers and the kernel driver's calls. */
#ifndef ELK_PCI_NODE_H
#define ELK_PCI_NODE_H

#include "backends/edgetpu/pci/host.h"
#include "base/os/private_file.h"
#include "elkhorn/device.h"

enum { ELK_PCI_WINDOWS = 3, ELK_PCI_INTERRUPTS = 13 };

/* The values are the kernel's flags. */
typedef enum elk_pci_direction {
    ELK_PCI_BOTH_WAYS = 0,
    ELK_PCI_CHIP_READS = 2,
    ELK_PCI_CHIP_WRITES = 4,
} elk_pci_direction;

typedef struct elk_pci_node {
    long module;
    elk_pci_path path;
    elk_private_file file;
    elk_private_file folder;        /* in sysfs; its lock outlasts `file` */
    void *windows[ELK_PCI_WINDOWS]; /* a page of registers each */
    void *coherent;                 /* NULL if not allocated */
    size_t coherent_bytes;
    bool lacks_directions; /* an older kernel driver */
} elk_pci_node;

elk_pci_node elk_pci_closed_node(long module);

/* Becomes the module's owner, which resets it. After a failure the node is closed. */
elk_status elk_pci_node_open(elk_pci_node *node);

/* The kernel then resets the chip, and only afterwards lets go of its memory. Idempotent. */
void elk_pci_node_close(elk_pci_node *node);

/* Until this, other elkhorn processes find the module busy even while the node is closed. */
void elk_pci_node_release(elk_pci_node *node);

/* ELK_DEVICE_LOST if the register reads as all ones. */
elk_status elk_pci_node_read(const elk_pci_node *node, uint32_t offset, uint64_t *out_value);
elk_status elk_pci_node_write(const elk_pci_node *node, uint32_t offset, uint64_t value);

/* Also unmaps every page and forgets every eventfd. */
elk_status elk_pci_node_reset(elk_pci_node *node);

/* Ungates the clock and sets its speed. */
elk_status elk_pci_node_start_clock(elk_pci_node *node, elk_performance clock);

/* Splits the page table as space.h expects. Needed after every reset. */
elk_status elk_pci_node_partition(elk_pci_node *node);

/* The eventfds through which the kernel reports the chip's interrupts. Starts as {0}. */
typedef struct elk_pci_interrupts {
    uint32_t routed; /* a bit for each interrupt that has an eventfd */
    int eventfds[ELK_PCI_INTERRUPTS];
} elk_pci_interrupts;

/* Gives interrupt `number` an eventfd. */
elk_status elk_pci_node_route_interrupt(elk_pci_node *node, elk_pci_interrupts *interrupts,
                                        int number);

/* Returns a bit for each interrupt that has been raised; 0 if `until_ns` passes first. */
uint32_t elk_pci_interrupts_wait(const elk_pci_interrupts *interrupts, int64_t until_ns);

/* Idempotent. */
void elk_pci_interrupts_close(elk_pci_interrupts *interrupts);

/* Sets `coherent` to zeroed memory that needs no cache care on any host. One block at a time. */
elk_status elk_pci_node_allocate_coherent(elk_pci_node *node, size_t bytes);

/* Only once the chip is known to have stopped using it; closing frees it too. */
elk_status elk_pci_node_free_coherent(elk_pci_node *node);

/* Pins whole pages of writable memory, and maps them for the chip at `address`. */
elk_status elk_pci_node_map(elk_pci_node *node, void *memory, size_t bytes, uint64_t address,
                            elk_pci_direction direction);
elk_status elk_pci_node_unmap(elk_pci_node *node, uint64_t address, size_t bytes);

#endif
