/* The DMAs of one run, in order: its hints, and then what the chip's descriptors ask for. */
#ifndef ELK_USB_SCHEDULE_H
#define ELK_USB_SCHEDULE_H

#include "backends/edgetpu/usb/protocol.h"

/* Beyond its hints. Bounds a run whose chip never stops asking. */
enum { ELK_MAX_REQUESTED_DMAS = 1 << 18 };

typedef struct elk_usb_order {
    elk_dma dma;
    bool awaits_descriptor;
} elk_usb_order;

/* Starts as {0}, and keeps its memory from run to run. */
typedef struct elk_usb_schedule {
    const elk_executable *executable;
    elk_usb_order *orders;
    size_t count, capacity;
    size_t first_awaiting; /* no earlier order awaits its descriptor */
} elk_usb_schedule;

/* Each hint whose tag has its bit in `announced_tags` will get a descriptor. */
elk_status elk_usb_schedule_begin(elk_usb_schedule *schedule, const elk_executable *executable,
                                  uint8_t announced_tags);
void elk_usb_schedule_free(elk_usb_schedule *schedule);

/* Matches a descriptor with the hint that it announces. One with no hint is checked and added. */
elk_status elk_usb_schedule_take_descriptor(elk_usb_schedule *schedule, elk_usb_tag tag,
                                            uint64_t address, uint32_t bytes);

/* The address to link for `buffer`. The chip only echoes it, so it merely names the buffer. An
 * elk_tpu_address_of that needs no context. */
uint64_t elk_usb_address_of(const void *context, elk_dma_buffer buffer);

#endif
