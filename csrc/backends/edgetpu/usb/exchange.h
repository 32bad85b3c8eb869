/* Performs a run's DMAs as transfers on the bulk endpoints. */
#ifndef ELK_USB_EXCHANGE_H
#define ELK_USB_EXCHANGE_H

#include "backends/edgetpu/usb/schedule.h"
#include "backends/edgetpu/usb/transport.h"

enum { ELK_USB_WRITES = 4, ELK_MAX_READ_QUEUE = 256 };

typedef struct elk_usb_write {
    elk_usb_transfer transfer;
    uint8_t header[ELK_USB_HEADER_BYTES];
    elk_dma_buffer_kind carries;
} elk_usb_write;

/* A read may come back short anywhere, so it lands in a buffer of its own. */
typedef struct elk_usb_read {
    elk_usb_transfer transfer;
    size_t expected; /* a forecast, for deciding how many more to post */
    size_t taken;    /* of what it moved */
} elk_usb_read;

typedef struct elk_usb_exchange {
    elk_usb_transport *transport;
    size_t packet_bytes;
    size_t longest_read; /* the most that one read can bring */

    elk_tpu_run *run; /* NULL while idle */
    uint8_t announced_tags;
    elk_usb_schedule schedule;
    size_t next_send, sent;        /* an order; and how much of its header and payload is out */
    size_t next_receive, received; /* the first order that may still receive; and how much it has */
    bool run_ended;

    /* Rings, oldest first. Reads may stay posted from one run to the next. */
    elk_usb_write writes[ELK_USB_WRITES];
    elk_usb_read *reads;
    size_t first_write, write_count, first_read, read_count, read_capacity;

    elk_usb_transfer event;
    uint8_t event_bytes[ELK_USB_EVENT_BYTES];
    uint8_t *staging; /* for linked instructions */
    size_t staging_bytes;
    uint8_t *read_buffers;
} elk_usb_exchange;

/* `exchange` starts as {0}. Nothing may be pending when it is started, again, or freed. */
elk_status elk_usb_exchange_start(elk_usb_exchange *exchange, elk_usb_transport *transport,
                                  size_t packet_bytes, size_t output_chunk_bytes,
                                  size_t read_queue);
void elk_usb_exchange_free(elk_usb_exchange *exchange);

/* With `announced_tags` 0, the run follows its hints with unlinked instructions. Otherwise its
 * addresses are linked, and the chip's descriptors with those tags are heeded. */
elk_status elk_usb_exchange_begin(elk_usb_exchange *exchange, elk_tpu_run *run,
                                  uint8_t announced_tags);

bool elk_usb_exchange_is_writing(const elk_usb_exchange *exchange);

/* Takes what has finished and submits what may follow. Never waits. */
elk_status elk_usb_exchange_step(elk_usb_exchange *exchange, elk_tpu_progress *progress);

#endif
