/* Matching the chip's descriptors with hints, and checking those that have none. */
#include "backends/edgetpu/usb/schedule.h"

#include <inttypes.h>

/* The high half of an address is 1 + (index, slot, kind); the low half is the offset. */
enum { KINDS = 4 };

uint64_t elk_usb_address_of(const void *context, elk_dma_buffer buffer)
{
    (void)context;
    return (1 + ((uint64_t)buffer.index * ELK_MAX_NATIVE_BATCH + buffer.slot) * KINDS + buffer.kind)
           << 32;
}

static elk_dma_buffer buffer_at(uint64_t address)
{
    const uint32_t number = (uint32_t)(address >> 32) - 1;
    return (elk_dma_buffer){.kind = (elk_dma_buffer_kind)(number % KINDS),
                            .slot = number / KINDS % ELK_MAX_NATIVE_BATCH,
                            .index = number / KINDS / ELK_MAX_NATIVE_BATCH};
}

static elk_status reserve(elk_usb_schedule *schedule, size_t count)
{
    if (count <= schedule->capacity) return ELK_OK;
    elk_usb_order *orders = reallocarray(schedule->orders, 2 * count, sizeof *orders);
    if (!orders) return elk_out_of_memory();
    schedule->orders = orders;
    schedule->capacity = 2 * count;
    return ELK_OK;
}

static void skip_announced(elk_usb_schedule *schedule)
{
    while (schedule->first_awaiting < schedule->count &&
           !schedule->orders[schedule->first_awaiting].awaits_descriptor)
        schedule->first_awaiting++;
}

elk_status elk_usb_schedule_begin(elk_usb_schedule *schedule, const elk_executable *executable,
                                  uint8_t announced_tags)
{
    ELK_TRY(reserve(schedule, executable->hint_count));
    schedule->executable = executable;
    schedule->count = schedule->first_awaiting = 0;
    for (size_t i = 0; i < executable->hint_count; i++) {
        const elk_dma *dma = &executable->hints[i];
        if (dma->action == ELK_DMA_INTERRUPT) continue; /* events are read all the time */
        const bool is_data = dma->bytes > 0 && dma->buffer.kind != ELK_DMA_INSTRUCTIONS;
        schedule->orders[schedule->count++] =
            (elk_usb_order){*dma, is_data && announced_tags >> elk_usb_tag_of(dma) & 1};
    }
    skip_announced(schedule);
    return ELK_OK;
}

void elk_usb_schedule_free(elk_usb_schedule *schedule)
{
    free(schedule->orders);
}

static bool match_hint(elk_usb_schedule *schedule, elk_usb_tag tag, uint64_t address,
                       uint32_t bytes)
{
    const size_t end = elk_min_size(schedule->count, schedule->executable->hint_count);
    for (size_t i = schedule->first_awaiting; i < end; i++) {
        elk_usb_order *order = &schedule->orders[i];
        if (!order->awaits_descriptor || elk_usb_tag_of(&order->dma) != tag ||
            order->dma.bytes != bytes ||
            elk_usb_address_of(NULL, order->dma.buffer) + order->dma.offset != address)
            continue;
        order->awaits_descriptor = false;
        skip_announced(schedule);
        return true;
    }
    return false;
}

static bool is_allowed(const elk_executable *executable, const elk_dma *dma, elk_usb_tag tag)
{
    const elk_dma_buffer buffer = dma->buffer;
    const bool receives = dma->action == ELK_DMA_RECEIVE;
    bool exists = buffer.index == 0 && buffer.slot == 0;
    if (buffer.kind == ELK_DMA_INPUT)
        exists = !receives && buffer.index < executable->input_count;
    else if (buffer.kind == ELK_DMA_OUTPUT)
        exists = receives && buffer.index < executable->output_count;
    else if (buffer.kind == ELK_DMA_PARAMETERS)
        exists = exists && !receives;
    return exists && buffer.slot < executable->batch && elk_usb_tag_of(dma) == tag &&
           dma->bytes > 0 &&
           (uint64_t)dma->offset + dma->bytes <= elk_dma_buffer_bytes(executable, buffer);
}

elk_status elk_usb_schedule_take_descriptor(elk_usb_schedule *schedule, elk_usb_tag tag,
                                            uint64_t address, uint32_t bytes)
{
    if (match_hint(schedule, tag, address, bytes)) return ELK_OK;
    const elk_executable *executable = schedule->executable;
    const elk_dma dma = {.action = tag == ELK_TAG_OUTPUT ? ELK_DMA_RECEIVE : ELK_DMA_SEND,
                         .buffer = buffer_at(address),
                         .offset = (uint32_t)address,
                         .bytes = bytes};
    if (executable->hints_complete || !is_allowed(executable, &dma, tag))
        return elk_fail(ELK_DEVICE_FAULT,
                        "the chip asked for %" PRIu32 " bytes at %#" PRIx64
                        " with tag %d, which is no part of this run",
                        bytes, address, (int)tag);
    if (schedule->count >= executable->hint_count + ELK_MAX_REQUESTED_DMAS)
        return elk_fail(ELK_DEVICE_FAULT, "the chip asked for more than %d transfers in one run",
                        ELK_MAX_REQUESTED_DMAS);
    ELK_TRY(reserve(schedule, schedule->count + 1));
    schedule->orders[schedule->count++] = (elk_usb_order){.dma = dma};
    skip_announced(schedule);
    return ELK_OK;
}
