/* The ring of instruction descriptors, its status block, and the chip's interrupts. */
#include "backends/edgetpu/pci/queue.h"

#include <inttypes.h>
#include <stdatomic.h>

#include "backends/edgetpu/chip.h"
#include "backends/edgetpu/pci/mapping.h"
#include "base/log.h"

enum {
    REG_QUEUE_CONTROL = 0x48568,
    REG_QUEUE_STATUS = 0x48570,
    REG_DESCRIPTOR_SIZE = 0x48578,
    REG_QUEUE_BASE = 0x48590,
    REG_STATUS_BLOCK_BASE = 0x48598,
    REG_QUEUE_SIZE = 0x485a0,
    REG_QUEUE_TAIL = 0x485a8,
    REG_QUEUE_INTERRUPT_CONTROL = 0x485c0,
    REG_QUEUE_INTERRUPT_STATUS = 0x485c8,
    REG_CORE_INTERRUPT_CONTROL = 0x486a0,
    REG_CORE_INTERRUPT_STATUS = 0x486a8,
    REG_FATAL_INTERRUPT_CONTROL = 0x486c0,
    REG_FATAL_INTERRUPT_STATUS = 0x486c8,
    REG_CORE_INTERRUPT_COUNT = 0x486d0,
    REG_STATUS_BLOCK_PERIOD = 0x486e8,
};

enum { QUEUE_ENABLED = 1, QUEUE_WRITES_STATUS = 4, ALL_CORE_INTERRUPTS = 0xf };

/* 1 to 3 belong to queues that are not used. The scalar core has four, from IRQ_FINISHED. */
enum { IRQ_FETCHED = 0, IRQ_FINISHED = 4, IRQ_FIRST_TOP_LEVEL = 8, IRQ_FATAL = 12 };

enum { RING_LENGTH = 256, RING_ADDRESS = 0x1000000 };

typedef struct descriptor {
    uint64_t address;
    uint32_t bytes, zero;
} descriptor;

/* The coherent block, which the chip sees at RING_ADDRESS. */
typedef struct shared_pages {
    descriptor ring[RING_LENGTH];
    _Alignas(ELK_TPU_PAGE) uint32_t head; /* the status block, which the chip writes */
    uint32_t failed;
} shared_pages;

static volatile shared_pages *shared(const elk_pci_queue *queue)
{
    return queue->node->coherent;
}

/* Orders accesses to memory against those to the chip, which on Arm a fence for threads does not.
 */
static void device_barrier(void)
{
#if defined(__aarch64__) || defined(__arm__)
    __asm__ volatile("dmb osh" ::: "memory");
#else
    atomic_thread_fence(memory_order_seq_cst);
#endif
}

elk_status elk_pci_queue_enable(elk_pci_queue *queue, elk_tpu_bus *bus, elk_pci_node *node)
{
    *queue = (elk_pci_queue){.bus = bus, .node = node};

    uint64_t value;
    ELK_TRY(elk_chip_read(bus, REG_DESCRIPTOR_SIZE, &value));
    if (value != sizeof(descriptor))
        return elk_fail(ELK_DEVICE_FAULT,
                        "%s gives its descriptor size as %#" PRIx64 ", not 16. This host may be "
                        "unable to make 64-bit accesses over PCIe, as a Compute Module 4 is",
                        node->path.text, value);
    ELK_TRY(elk_pci_node_allocate_coherent(node, sizeof(shared_pages)));
    for (size_t at = 0; at < sizeof(shared_pages); at += ELK_TPU_PAGE)
        ELK_TRY(elk_pci_node_map(node, (uint8_t *)node->coherent + at, ELK_TPU_PAGE,
                                 RING_ADDRESS + at, ELK_PCI_BOTH_WAYS));
    ELK_TRY(elk_chip_write(bus, REG_QUEUE_BASE, RING_ADDRESS));
    ELK_TRY(
        elk_chip_write(bus, REG_STATUS_BLOCK_BASE, RING_ADDRESS + offsetof(shared_pages, head)));
    ELK_TRY(elk_chip_write(bus, REG_QUEUE_SIZE, RING_LENGTH));
    ELK_TRY(elk_chip_write(bus, REG_QUEUE_CONTROL, QUEUE_ENABLED | QUEUE_WRITES_STATUS));
    ELK_TRY(elk_chip_poll(bus, REG_QUEUE_STATUS, QUEUE_ENABLED, QUEUE_ENABLED));
    ELK_TRY(elk_chip_read(bus, REG_CORE_INTERRUPT_COUNT, &value));
    queue->finished_count = (uint16_t)value;
    return ELK_OK;
}

elk_status elk_pci_queue_enable_interrupts(elk_pci_queue *queue)
{
    ELK_TRY(elk_chip_write(queue->bus, REG_STATUS_BLOCK_PERIOD, 0));
    for (int i = 0; i < ELK_PCI_INTERRUPTS; i++) {
        if (i > IRQ_FETCHED && i < IRQ_FINISHED) continue;
        ELK_TRY(elk_pci_node_route_interrupt(queue->node, &queue->interrupts, i));
    }
    ELK_TRY(elk_chip_write(queue->bus, REG_CORE_INTERRUPT_CONTROL, ALL_CORE_INTERRUPTS));
    ELK_TRY(elk_chip_write(queue->bus, REG_QUEUE_INTERRUPT_CONTROL, 1));
    return elk_chip_write(queue->bus, REG_FATAL_INTERRUPT_CONTROL, 1);
}

elk_status elk_pci_queue_disable(elk_pci_queue *queue)
{
    elk_tpu_bus *bus = queue->bus;
    ELK_TRY(elk_chip_write(bus, REG_FATAL_INTERRUPT_CONTROL, 0));
    ELK_TRY(elk_chip_write(bus, REG_QUEUE_INTERRUPT_CONTROL, 0));
    ELK_TRY(elk_chip_write(bus, REG_CORE_INTERRUPT_CONTROL, 0));
    ELK_TRY(elk_chip_write(bus, REG_QUEUE_CONTROL, 0));
    uint64_t errors;
    ELK_TRY(elk_chip_read(bus, ELK_REG_ERROR_STATUS, &errors));
    /* After an error the queue may never say that it has stopped. */
    if (!errors) ELK_TRY(elk_chip_poll(bus, REG_QUEUE_STATUS, QUEUE_ENABLED, 0));
    ELK_TRY(elk_chip_write(bus, REG_QUEUE_TAIL, 0));
    ELK_TRY(elk_chip_write(bus, REG_QUEUE_BASE, 0));
    return elk_chip_write(bus, REG_STATUS_BLOCK_BASE, 0);
}

elk_status elk_pci_queue_free_ring(elk_pci_queue *queue)
{
    ELK_TRY(elk_pci_node_unmap(queue->node, RING_ADDRESS, sizeof(shared_pages)));
    return elk_pci_node_free_coherent(queue->node);
}

void elk_pci_queue_release(elk_pci_queue *queue)
{
    elk_pci_interrupts_close(&queue->interrupts);
    *queue = (elk_pci_queue){0};
}

static uint32_t distance(uint32_t from, uint32_t to)
{
    return (to - from) % RING_LENGTH;
}

/* Queues as many chunks as there is room for. The chip is known to cope with a doorbell for each.
 */
static elk_status feed(elk_pci_queue *queue)
{
    while (queue->chunks_left > 0 && distance(queue->head, queue->tail) < RING_LENGTH - 1) {
        volatile descriptor *slot = &shared(queue)->ring[queue->tail];
        slot->address = queue->next_address;
        slot->bytes = (uint32_t)queue->next_chunk->code.size;
        queue->next_address += elk_pci_chunk_span(queue->next_chunk++);
        queue->chunks_left--;
        queue->tail = (queue->tail + 1) % RING_LENGTH;
        device_barrier();
        ELK_TRY(elk_chip_write(queue->bus, REG_QUEUE_TAIL, queue->tail));
    }
    return ELK_OK;
}

elk_status elk_pci_queue_submit(elk_pci_queue *queue, const elk_executable *executable,
                                uint64_t code_address)
{
    queue->next_chunk = executable->chunks;
    queue->chunks_left = executable->chunk_count;
    queue->next_address = code_address;
    queue->executing = true;
    return feed(queue);
}

static elk_status report_fatal_error(const elk_pci_queue *queue)
{
    /* In the other order, it would fire again. */
    ELK_TRY(elk_chip_write(queue->bus, REG_FATAL_INTERRUPT_CONTROL, 0));
    ELK_TRY(elk_chip_write(queue->bus, REG_FATAL_INTERRUPT_STATUS, 0));
    ELK_TRY(elk_chip_check_errors(queue->bus));
    return elk_fail(ELK_DEVICE_FAULT, "the chip reported a fatal error, but not which");
}

static elk_status read_status_block(elk_pci_queue *queue)
{
    if (shared(queue)->failed) return report_fatal_error(queue);
    const uint32_t head = shared(queue)->head;
    if (head >= RING_LENGTH || distance(queue->head, head) > distance(queue->head, queue->tail))
        return elk_fail(ELK_DEVICE_FAULT,
                        "%s claims to have read up to descriptor %" PRIu32
                        ", but was given %" PRIu32 " to %" PRIu32,
                        queue->node->path.text, head, queue->head, queue->tail);
    queue->head = head;
    return ELK_OK;
}

static elk_status count_finished(elk_pci_queue *queue)
{
    uint64_t counters;
    ELK_TRY(elk_chip_read(queue->bus, REG_CORE_INTERRUPT_COUNT, &counters));
    const uint16_t finished = (uint16_t)(counters - queue->finished_count);
    if (finished > queue->executing)
        return elk_fail(ELK_DEVICE_FAULT, "%s claims to have finished %d runs, but was given %d",
                        queue->node->path.text, finished, queue->executing);
    queue->finished_count = (uint16_t)counters;
    if (finished) queue->executing = false;
    return ELK_OK;
}

/* In a status register, a 0 clears its interrupt. Until then the chip sends no more of them, so
 * clearing comes before looking at what has happened. */
static elk_status serve(elk_pci_queue *queue, int interrupt)
{
    if (interrupt == IRQ_FATAL) return report_fatal_error(queue);
    if (interrupt == IRQ_FETCHED) return elk_chip_write(queue->bus, REG_QUEUE_INTERRUPT_STATUS, 0);
    if (interrupt >= IRQ_FIRST_TOP_LEVEL) {
        elk_log(ELK_LOG_WARNING, "%s raised interrupt %d, which may mean that it is hot",
                queue->node->path.text, interrupt);
        return ELK_OK;
    }
    ELK_TRY(elk_chip_write(queue->bus, REG_CORE_INTERRUPT_STATUS,
                           ALL_CORE_INTERRUPTS & ~(1 << (interrupt - IRQ_FINISHED))));
    return interrupt == IRQ_FINISHED ? count_finished(queue) : ELK_OK;
}

/* A chip that is gone, or has been reset, sends no interrupt to say so. */
static elk_status check_silent_chip(const elk_pci_queue *queue)
{
    uint64_t status;
    ELK_TRY(elk_chip_check_errors(queue->bus));
    ELK_TRY(elk_chip_read(queue->bus, REG_QUEUE_STATUS, &status));
    if (status & QUEUE_ENABLED) return ELK_OK;
    return elk_fail(ELK_DEVICE_FAULT, "%s has been reset under us, as happens in a system suspend",
                    queue->node->path.text);
}

elk_status elk_pci_queue_wait(elk_pci_queue *queue, int64_t until_ns, bool *out_moved)
{
    const uint32_t head = queue->head;
    const bool executing = queue->executing;

    const uint32_t raised = elk_pci_interrupts_wait(&queue->interrupts, until_ns);
    if (!raised) ELK_TRY(check_silent_chip(queue));
    /* A fatal error first, since it explains whatever else is wrong. */
    for (int i = IRQ_FATAL; i >= 0; i--)
        if (raised >> i & 1) ELK_TRY(serve(queue, i));
    ELK_TRY(read_status_block(queue));
    device_barrier(); /* before anyone reads outputs */
    *out_moved = queue->head != head || queue->executing != executing;
    return feed(queue);
}
