/* The chip's instruction queue, and the interrupts that report its progress. */
#ifndef ELK_PCI_QUEUE_H
#define ELK_PCI_QUEUE_H

#include "backends/edgetpu/bus.h"
#include "backends/edgetpu/pci/node.h"

typedef struct elk_pci_queue {
    elk_tpu_bus *bus; /* for its registers */
    elk_pci_node *node;
    elk_pci_interrupts interrupts;
    uint32_t tail, head;     /* in the ring: after the last queued, and the last fetched */
    uint16_t finished_count; /* the chip's counter of executables, as last read */

    /* The executable on the chip. */
    const elk_chunk *next_chunk;
    size_t chunks_left; /* that the ring has had no room for */
    uint64_t next_address;
    bool executing; /* until the chip says that the outputs are written */
} elk_pci_queue;

/* Sets the queue up on a chip that has just been reset and partitioned. Whatever the result,
 * elk_pci_queue_release() follows. */
elk_status elk_pci_queue_enable(elk_pci_queue *queue, elk_tpu_bus *bus, elk_pci_node *node);
elk_status elk_pci_queue_enable_interrupts(elk_pci_queue *queue);

/* Masks the interrupts and stops the queue of a halted chip. */
elk_status elk_pci_queue_disable(elk_pci_queue *queue);

/* Gives the memory of a disabled queue back, for a node that stays open. */
elk_status elk_pci_queue_free_ring(elk_pci_queue *queue);

/* Closes the eventfds. Idempotent. */
void elk_pci_queue_release(elk_pci_queue *queue);

/* Starts an executable, whose linked chunks the chip sees at `code_address`, on an idle chip. */
elk_status elk_pci_queue_submit(elk_pci_queue *queue, const elk_executable *executable,
                                uint64_t code_address);

/* Waits for interrupts until `until_ns` at most, and serves them. `*out_moved` says whether the
 * executable has come any further. */
elk_status elk_pci_queue_wait(elk_pci_queue *queue, int64_t until_ns, bool *out_moved);

/* Whether the chip has instructions left to read. */
static inline bool elk_pci_queue_is_fetching(const elk_pci_queue *queue)
{
    return queue->chunks_left > 0 || queue->head != queue->tail;
}

#endif
