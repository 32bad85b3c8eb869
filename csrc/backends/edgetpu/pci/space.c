/* Allocates device addresses, first fit, and tracks what is mapped at them. */
#include "backends/edgetpu/pci/space.h"

#include "base/log.h"

#define FIRST_ADDRESS (UINT64_C(1) << 63)
#define END_ADDRESS (FIRST_ADDRESS + (UINT64_C(1) << 32))

static elk_pci_range *range_of(elk_link *link)
{
    return ELK_CONTAINER(link, elk_pci_range, link);
}

void elk_pci_space_init(elk_pci_space *space, elk_pci_node *node)
{
    space->node = node;
    elk_list_init(&space->ranges);
}

elk_status elk_pci_space_place(elk_pci_space *space, elk_pci_range *range)
{
    const size_t bytes = range->block.bytes;
    if (range->address || bytes == 0) return ELK_OK;
    uint64_t address = FIRST_ADDRESS;
    elk_link *next = space->ranges.next;
    for (; next != &space->ranges && range_of(next)->address - address < bytes; next = next->next)
        address = range_of(next)->address + range_of(next)->block.bytes;
    if (END_ADDRESS - address < bytes)
        return elk_fail(ELK_DEVICE_FAULT,
                        "the chip's 4 GiB of addresses have no room for %zu bytes", bytes);
    range->address = address;
    elk_list_insert_before(next, &range->link);
    return ELK_OK;
}

/* gasket pins pages as if for reading. One that was never written is then the kernel's shared page
 * of zeros, which the chip would go on seeing after the host had written to its own. */
static void touch_pages(elk_tpu_block block)
{
    for (size_t at = 0; at < block.bytes; at += ELK_TPU_PAGE) {
        volatile uint8_t *byte = block.data + at;
        *byte = *byte;
    }
}

elk_status elk_pci_space_map(elk_pci_space *space, elk_pci_range *range)
{
    if (range->mapped || range->block.bytes == 0) return ELK_OK;
    touch_pages(range->block);
    ELK_TRY(elk_pci_node_map(space->node, range->block.data, range->block.bytes, range->address,
                             range->direction));
    range->mapped = true;
    return ELK_OK;
}

elk_status elk_pci_space_unmap(elk_pci_space *space, elk_pci_range *range)
{
    if (!range->mapped) return ELK_OK;
    range->mapped = false;
    return elk_pci_node_unmap(space->node, range->address, range->block.bytes);
}

void elk_pci_space_remove(elk_pci_space *space, elk_pci_range *range)
{
    if (!range->address) return;
    /* Pages that stay mapped stay pinned, so nobody else is given them when we free ours. */
    if (elk_pci_space_unmap(space, range) != ELK_OK) elk_log(ELK_LOG_DEBUG, "%s", elk_last_error());
    range->address = 0;
    elk_list_remove(&range->link);
}

void elk_pci_space_clear(elk_pci_space *space)
{
    while (!elk_list_empty(&space->ranges))
        elk_pci_space_remove(space, range_of(space->ranges.next));
}
