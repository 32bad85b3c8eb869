/* Maps a run's memory for the chip's DMA, and links its instructions to those addresses. */
#ifndef ELK_PCI_MAPPING_H
#define ELK_PCI_MAPPING_H

#include "backends/edgetpu/pci/space.h"

/* Of one executable, with each chunk rounded up to whole pages. */
enum { ELK_MAX_PCI_CODE_BYTES = 128 << 20 };

typedef struct elk_pci_mapper {
    elk_pci_space space;
    elk_link parameters; /* the copies that runs share */
    bool keeps_mapped;   /* inputs and outputs too, between runs */
} elk_pci_mapper;

void elk_pci_mapper_init(elk_pci_mapper *mapper, elk_pci_node *node, bool keeps_mapped);

/* What a chunk takes of a run's code, where each follows the one before. */
static inline size_t elk_pci_chunk_span(const elk_chunk *chunk)
{
    return elk_round_up(chunk->code.size, ELK_TPU_PAGE);
}

/* ELK_UNSUPPORTED if the executable's instructions are too large. NULL passes. */
elk_status elk_pci_check_executable(const elk_executable *executable);

/* Hands the run's memory to an idle chip, and gives the code's device address. Does only what is
 * left to do, which for a warm run may be nothing. */
elk_status elk_pci_mapper_lend(elk_pci_mapper *mapper, elk_tpu_run *run,
                               uint64_t *out_code_address);

/* Once the run is done: makes its outputs visible, and its inputs writable, to the host. */
elk_status elk_pci_mapper_take_back(elk_pci_mapper *mapper, elk_tpu_run *run);

/* Unmaps the run and drops its `bus_data`. */
void elk_pci_mapper_forget(elk_pci_mapper *mapper, elk_tpu_run *run);

#endif
