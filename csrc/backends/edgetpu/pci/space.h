/* The chip's extended addresses: 4 GiB, in which the driver chooses where each buffer lies. */
#ifndef ELK_PCI_SPACE_H
#define ELK_PCI_SPACE_H

#include "backends/edgetpu/pci/node.h"
#include "backends/edgetpu/run.h"

/* Host pages that can be mapped for the chip. An address outlasts unmapping, so that instructions
 * that were linked to it stay valid. An empty range never has one, and is never mapped. */
typedef struct elk_pci_range {
    elk_tpu_block block;
    elk_pci_direction direction;

    /* The space's, and zero at first. */
    uint64_t address; /* 0 if it has none */
    bool mapped;
    elk_link link;
} elk_pci_range;

typedef struct elk_pci_space {
    elk_pci_node *node;
    elk_link ranges; /* those with an address, in its order */
} elk_pci_space;

void elk_pci_space_init(elk_pci_space *space, elk_pci_node *node);

/* Each of these three does nothing if it has been done. Mapping needs an address. */
elk_status elk_pci_space_place(elk_pci_space *space, elk_pci_range *range);
elk_status elk_pci_space_map(elk_pci_space *space, elk_pci_range *range);
elk_status elk_pci_space_unmap(elk_pci_space *space, elk_pci_range *range);

/* Unmaps a range and takes its address back. Its memory may then be freed. */
void elk_pci_space_remove(elk_pci_space *space, elk_pci_range *range);

/* Removes every range. */
void elk_pci_space_clear(elk_pci_space *space);

#endif
