/* The system calls on a node of the gasket and apex kernel drivers. */
#include "backends/edgetpu/pci/node.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "backends/edgetpu/run.h"
#include "base/log.h"
#include "base/os/clock.h"
#include "base/os/process.h"

/* The arguments of the ioctls. `table` is always 0. */
typedef struct range_argument {
    uint64_t table, size, host_address, device_address;
} range_argument;

typedef struct directed_range_argument {
    range_argument range;
    uint32_t flags, padding;
} directed_range_argument;

typedef struct event_argument {
    uint64_t interrupt, eventfd;
} event_argument;

typedef struct coherent_argument {
    uint64_t table, enable, size, offset;
} coherent_argument;

typedef struct gate_argument {
    uint64_t enable, force;
} gate_argument;

#define GASKET_RESET _IO(0xdc, 0)
#define GASKET_SET_EVENTFD _IOW(0xdc, 1, event_argument)
#define GASKET_PARTITION _IOW(0xdc, 7, range_argument)
#define GASKET_MAP _IOW(0xdc, 8, range_argument)
#define GASKET_UNMAP _IOW(0xdc, 9, range_argument)
#define GASKET_COHERENT _IOWR(0xdc, 11, coherent_argument)
#define GASKET_MAP_FLAGS _IOW(0xdc, 12, directed_range_argument)
#define APEX_GATE_CLOCK _IOW(0x7f, 0, gate_argument)
#define APEX_PERFORMANCE _IOW(0x7f, 1, uint32_t)

enum { SIMPLE_ENTRIES = 6144, COHERENT_OFFSET = 0x1000000 };

/* The tiles, the scalar core and the host interface. */
static const uint32_t window_offsets[ELK_PCI_WINDOWS] = {0x40000, 0x44000, 0x48000};

/* Reports errno, which it preserves. */
static elk_status fail_in(const elk_pci_node *node, const char *step)
{
    const bool is_gone = errno == ETIMEDOUT || errno == ENODEV || errno == ENXIO;
    return elk_fail(is_gone ? ELK_DEVICE_LOST : ELK_DEVICE_FAULT, "%s failed on %s: %s (errno %d)",
                    step, node->path.text, strerror(errno), errno);
}

static elk_status call(elk_pci_node *node, const char *step, unsigned long request, void *argument)
{
    return ioctl(node->file.descriptor, request, argument) == 0 ? ELK_OK : fail_in(node, step);
}

/* Adds to this thread's last error. `owner` is 0 if unknown. */
static elk_status fail_as_busy(long owner)
{
    char who[32] = "another process";
    if (owner) snprintf(who, sizeof who, "process %ld", owner);
    return elk_fail(ELK_DEVICE_BUSY,
                    "%s. It is in use by %s: stop that, or share the module with `elkhorn serve`",
                    elk_last_error(), who);
}

static elk_status explain_refusal(const elk_pci_node *node)
{
    const int error = errno;
    const elk_status status = fail_in(node, "open");
    long owner;
    if (error == EPERM && elk_pci_is_owned(node->module, &owner)) return fail_as_busy(owner);
    if (error == EACCES)
        return elk_fail(ELK_DEVICE_PERMISSION,
                        "%s. Add the udev rule SUBSYSTEM==\"apex\", MODE=\"0660\", GROUP=\"apex\", "
                        "join the group apex and log in again",
                        elk_last_error());
    if (error == EPERM)
        return elk_fail(ELK_DEVICE_PERMISSION, "%s. Start the container with --device %s",
                        elk_last_error(), node->path.text);
    return error == ENOENT || error == ENODEV || error == ENXIO ? ELK_DEVICE_NOT_FOUND : status;
}

static elk_status map_file(elk_pci_node *node, off_t offset, size_t bytes, void **out_memory)
{
    void *memory =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, node->file.descriptor, offset);
    if (memory == MAP_FAILED) return fail_in(node, "mmap");
    /* A mapping keeps the module claimed, as a descriptor does. */
    (void)madvise(memory, bytes, MADV_DONTFORK);
    *out_memory = memory;
    return ELK_OK;
}

static elk_status lock(const elk_pci_node *node, const elk_private_file *file)
{
    if (elk_private_file_try_lock(file)) return ELK_OK;
    (void)fail_in(node, "flock");
    long owner;
    return fail_as_busy(elk_pci_is_owned(node->module, &owner) && owner != elk_process_id() ? owner
                                                                                            : 0);
}

static elk_status take_over(elk_pci_node *node)
{
    ELK_TRY(lock(node, &node->file));
    ELK_TRY(elk_pci_check_alive(node->module));
    for (size_t i = 0; i < ELK_PCI_WINDOWS; i++)
        ELK_TRY(map_file(node, window_offsets[i], ELK_TPU_PAGE, &node->windows[i]));
    return ELK_OK;
}

elk_pci_node elk_pci_closed_node(long module)
{
    return (elk_pci_node){.module = module, .path = elk_pci_node_path(module)};
}

elk_status elk_pci_node_open(elk_pci_node *node)
{
    ELK_TRY(elk_pci_check_page_size());
    /* The kernel would let root in beside the owner, to wreck its queue. */
    long owner;
    if (elk_pci_is_owned(node->module, &owner)) {
        elk_set_error("%s has an owner", node->path.text);
        return fail_as_busy(owner);
    }
    /* A recovery closes the node, and the module then has no owner until it is open again. */
    if (!node->folder.is_open)
        elk_private_file_keep(&node->folder, elk_pci_open_folder(node->module));
    ELK_TRY(lock(node, &node->folder));
    elk_private_file_keep(&node->file, open(node->path.text, O_RDWR | O_CLOEXEC));
    if (!node->file.is_open) return explain_refusal(node);

    const elk_status status = take_over(node);
    if (status != ELK_OK) elk_pci_node_close(node);
    return status;
}

static void unmap_file(void **memory, size_t bytes)
{
    if (*memory) munmap(*memory, bytes);
    *memory = NULL;
}

void elk_pci_node_close(elk_pci_node *node)
{
    unmap_file(&node->coherent, node->coherent_bytes);
    for (size_t i = 0; i < ELK_PCI_WINDOWS; i++) unmap_file(&node->windows[i], ELK_TPU_PAGE);
    elk_private_file_close(&node->file);
}

void elk_pci_node_release(elk_pci_node *node)
{
    elk_pci_node_close(node);
    elk_private_file_close(&node->folder);
}

static elk_status find_register(const elk_pci_node *node, uint32_t offset,
                                volatile uint64_t **out_register)
{
    for (size_t i = 0; i < ELK_PCI_WINDOWS; i++) {
        const uint32_t inside = offset - window_offsets[i];
        if (inside >= ELK_TPU_PAGE || !node->windows[i]) continue;
        *out_register = (volatile void *)((uint8_t *)node->windows[i] + inside);
        return ELK_OK;
    }
    return elk_fail(ELK_DEVICE_LOST, "register %#" PRIx32 " of %s is not mapped", offset,
                    node->path.text);
}

elk_status elk_pci_node_read(const elk_pci_node *node, uint32_t offset, uint64_t *out_value)
{
    volatile uint64_t *source;
    ELK_TRY(find_register(node, offset, &source));
    *out_value = *source;
    if (*out_value != UINT64_MAX) return ELK_OK;
    return elk_fail(ELK_DEVICE_LOST,
                    "register %#" PRIx32 " of %s reads as all ones, so the module has left the "
                    "bus. Check its power and cooling, and try booting with pcie_aspm=off",
                    offset, node->path.text);
}

elk_status elk_pci_node_write(const elk_pci_node *node, uint32_t offset, uint64_t value)
{
    volatile uint64_t *target;
    ELK_TRY(find_register(node, offset, &target));
    *target = value;
    return ELK_OK;
}

elk_status elk_pci_node_reset(elk_pci_node *node)
{
    return call(node, "the reset", GASKET_RESET, NULL);
}

elk_status elk_pci_node_start_clock(elk_pci_node *node, elk_performance clock)
{
    /* An earlier owner may have left it gated. We never gate: an idle chip does that itself. */
    ELK_TRY(call(node, "ungating the clock", APEX_GATE_CLOCK, &(gate_argument){0}));
    uint32_t level = (uint32_t)(clock - ELK_PERFORMANCE_LOW);
    /* Older kernel drivers cannot, and run at full speed. */
    if (call(node, "setting the clock", APEX_PERFORMANCE, &level) != ELK_OK)
        elk_log(ELK_LOG_WARNING, "%s", elk_last_error());
    return ELK_OK;
}

elk_status elk_pci_node_partition(elk_pci_node *node)
{
    return call(node, "partitioning the page table", GASKET_PARTITION,
                &(range_argument){.size = SIMPLE_ENTRIES});
}

elk_status elk_pci_node_route_interrupt(elk_pci_node *node, elk_pci_interrupts *interrupts,
                                        int number)
{
    const int descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (descriptor < 0)
        return elk_fail(ELK_DEVICE_FAULT, "cannot make an eventfd for %s: %s (errno %d)",
                        node->path.text, strerror(errno), errno);
    interrupts->eventfds[number] = descriptor;
    interrupts->routed |= 1u << number;
    return call(node, "routing an interrupt", GASKET_SET_EVENTFD,
                &(event_argument){(uint64_t)number, (uint64_t)descriptor});
}

uint32_t elk_pci_interrupts_wait(const elk_pci_interrupts *interrupts, int64_t until_ns)
{
    struct pollfd polled[ELK_PCI_INTERRUPTS];
    for (int i = 0; i < ELK_PCI_INTERRUPTS; i++)
        polled[i] = (struct pollfd){
            .fd = interrupts->routed >> i & 1 ? interrupts->eventfds[i] : -1, .events = POLLIN};
    const struct timespec timeout = elk_to_timespec(until_ns - elk_now_ns());
    if (ppoll(polled, ELK_PCI_INTERRUPTS, &timeout, NULL) <= 0) return 0;

    uint32_t raised = 0;
    for (int i = 0; i < ELK_PCI_INTERRUPTS; i++) {
        eventfd_t count;
        if (polled[i].revents && eventfd_read(polled[i].fd, &count) == 0) raised |= 1u << i;
    }
    return raised;
}

void elk_pci_interrupts_close(elk_pci_interrupts *interrupts)
{
    for (int i = 0; i < ELK_PCI_INTERRUPTS; i++)
        if (interrupts->routed >> i & 1) close(interrupts->eventfds[i]);
    interrupts->routed = 0;
}

elk_status elk_pci_node_allocate_coherent(elk_pci_node *node, size_t bytes)
{
    ELK_TRY(call(node, "allocating the queue", GASKET_COHERENT,
                 &(coherent_argument){.enable = 1, .size = bytes}));
    node->coherent_bytes = bytes;
    return map_file(node, COHERENT_OFFSET, bytes, &node->coherent);
}

elk_status elk_pci_node_free_coherent(elk_pci_node *node)
{
    unmap_file(&node->coherent, node->coherent_bytes);
    return call(node, "freeing the queue", GASKET_COHERENT,
                &(coherent_argument){.size = node->coherent_bytes, .offset = COHERENT_OFFSET});
}

elk_status elk_pci_node_map(elk_pci_node *node, void *memory, size_t bytes, uint64_t address,
                            elk_pci_direction direction)
{
    directed_range_argument argument = {
        .range = {.size = bytes, .host_address = (uintptr_t)memory, .device_address = address},
        .flags = direction};
    if (!node->lacks_directions) {
        const elk_status status = call(node, "mapping a buffer", GASKET_MAP_FLAGS, &argument);
        if (status == ELK_OK || errno != ENOTTY) return status;
        node->lacks_directions = true;
    }
    return call(node, "mapping a buffer", GASKET_MAP, &argument.range);
}

elk_status elk_pci_node_unmap(elk_pci_node *node, uint64_t address, size_t bytes)
{
    return call(node, "unmapping a buffer", GASKET_UNMAP,
                &(range_argument){.size = bytes, .device_address = address});
}
