/* Sends messages and reads outputs and events, in the transfer sizes that other drivers use. */
#include "backends/edgetpu/usb/exchange.h"

#include "base/log.h"

enum {
    LONGEST_WRITE = 1 << 20,
    LONGEST_READ = 32 << 10,
    LOOKAHEAD = ELK_MAX_READ_QUEUE, /* orders; seeing fewer than are due is always safe */
};

static elk_status submit(elk_usb_exchange *exchange, elk_usb_transfer *transfer, uint8_t endpoint,
                         const uint8_t *data, size_t length)
{
    *transfer = (elk_usb_transfer){.endpoint = endpoint, .data = (uint8_t *)data, .length = length};
    return elk_usb_status(exchange->transport->ops->submit(exchange->transport, transfer));
}

static elk_status post_event_read(elk_usb_exchange *exchange)
{
    return submit(exchange, &exchange->event, ELK_USB_EVENTS, exchange->event_bytes,
                  sizeof exchange->event_bytes);
}

/* NULL beyond the end of the schedule, and while idle. */
static const elk_dma *order_at(const elk_usb_exchange *exchange, size_t index)
{
    const bool exists = exchange->run && index < exchange->schedule.count;
    return exists ? &exchange->schedule.orders[index].dma : NULL;
}

/* The order that the next output byte belongs to, or NULL if none is known. */
static const elk_dma *receiving(elk_usb_exchange *exchange)
{
    for (;; exchange->next_receive++) {
        const elk_dma *dma = order_at(exchange, exchange->next_receive);
        if (!dma || dma->action == ELK_DMA_RECEIVE) return dma;
    }
}

/* Sending. */

static elk_usb_write *add_write(elk_usb_exchange *exchange, const elk_dma *dma)
{
    elk_usb_write *write =
        &exchange->writes[(exchange->first_write + exchange->write_count++) % ELK_USB_WRITES];
    write->carries = dma->buffer.kind;
    return write;
}

/* Linux copies each pending transfer into one buffer area for the whole machine, of 16 MiB by
 * default. One long write behind the one on the wire keeps the link busy, and leaves room for other
 * sticks. */
static bool has_room_to_write(const elk_usb_exchange *exchange)
{
    size_t bytes = 0;
    for (size_t i = 0; i < exchange->write_count; i++)
        bytes += exchange->writes[(exchange->first_write + i) % ELK_USB_WRITES].transfer.length;
    return exchange->write_count < ELK_USB_WRITES && bytes <= LONGEST_WRITE + ELK_USB_HEADER_BYTES;
}

/* The header, or the next piece of the payload. */
static elk_status send_piece(elk_usb_exchange *exchange, const elk_dma *dma)
{
    elk_usb_write *write = add_write(exchange, dma);
    const uint8_t *data = write->header;
    size_t length = sizeof write->header;
    if (exchange->sent == 0) {
        elk_usb_make_header(dma, write->header);
    } else {
        const size_t done = exchange->sent - ELK_USB_HEADER_BYTES;
        data = elk_tpu_run_source(exchange->run, dma->buffer) + dma->offset + done;
        length = elk_min_size(dma->bytes - done, LONGEST_WRITE);
    }
    exchange->sent += length;
    if (exchange->sent == ELK_USB_HEADER_BYTES + dma->bytes) {
        exchange->next_send++;
        exchange->sent = 0;
    }
    return submit(exchange, &write->transfer, ELK_USB_MESSAGES, data, length);
}

static bool needs_linking(const elk_usb_exchange *exchange, const elk_dma *dma)
{
    return exchange->announced_tags && dma->buffer.kind == ELK_DMA_INSTRUCTIONS;
}

/* A header and its instructions, in one transfer. The firmware misreads two messages in one. */
static elk_status send_linked(elk_usb_exchange *exchange, const elk_dma *dma)
{
    const size_t bytes = ELK_USB_HEADER_BYTES + dma->bytes;
    if (bytes > exchange->staging_bytes) {
        uint8_t *larger = realloc(exchange->staging, bytes);
        if (!larger) return elk_out_of_memory();
        exchange->staging = larger;
        exchange->staging_bytes = bytes;
    }
    elk_usb_make_header(dma, exchange->staging);
    elk_tpu_link(&exchange->run->executable->chunks[dma->buffer.index], elk_usb_address_of, NULL,
                 exchange->staging + ELK_USB_HEADER_BYTES);
    exchange->next_send++;
    return submit(exchange, &add_write(exchange, dma)->transfer, ELK_USB_MESSAGES,
                  exchange->staging, bytes);
}

static elk_status send_messages(elk_usb_exchange *exchange)
{
    const elk_dma *dma;
    while ((dma = order_at(exchange, exchange->next_send))) {
        /* Both directions share a path inside the device, and a message that is sent before an
         * earlier output is in can deadlock it. */
        if (receiving(exchange) && exchange->next_receive <= exchange->next_send) break;
        if (dma->action != ELK_DMA_SEND) {
            if (dma->action == ELK_DMA_FENCE && exchange->write_count > 0) break;
            exchange->next_send++;
            continue;
        }
        const bool links = needs_linking(exchange, dma);
        if (links ? exchange->write_count > 0 : !has_room_to_write(exchange)) break;
        ELK_TRY(links ? send_linked(exchange, dma) : send_piece(exchange, dma));
    }
    return ELK_OK;
}

static elk_status reap_writes(elk_usb_exchange *exchange, bool *moved)
{
    for (; exchange->write_count > 0; exchange->write_count--) {
        const elk_usb_transfer *transfer = &exchange->writes[exchange->first_write].transfer;
        if (transfer->pending) break;
        ELK_TRY(elk_usb_status(transfer->result));
        if (transfer->moved != transfer->length)
            return elk_fail(ELK_DEVICE_FAULT, "it took %zu of %zu bytes", transfer->moved,
                            transfer->length);
        exchange->first_write = (exchange->first_write + 1) % ELK_USB_WRITES;
        *moved = true;
    }
    return ELK_OK;
}

/* Receiving. */

static size_t read_slot(const elk_usb_exchange *exchange, size_t age)
{
    return (exchange->first_read + age) % exchange->read_capacity;
}

/* Outputs are one stream: a packet may hold the end of one DMA and the start of the next. What
 * has no DMA yet stays in its read. */
static elk_status reap_reads(elk_usb_exchange *exchange, bool *moved)
{
    for (; exchange->read_count > 0; exchange->read_count--) {
        elk_usb_read *read = &exchange->reads[exchange->first_read];
        if (read->transfer.pending) break;
        ELK_TRY(elk_usb_status(read->transfer.result));
        if (read->transfer.moved == 0) elk_log(ELK_LOG_INFO, "the chip sent a zero-length packet");
        while (read->taken < read->transfer.moved) {
            const elk_dma *dma = receiving(exchange);
            if (!dma) return ELK_OK;
            const size_t bytes =
                elk_min_size(read->transfer.moved - read->taken, dma->bytes - exchange->received);
            memcpy(elk_tpu_run_buffer(exchange->run, dma->buffer) + dma->offset +
                       exchange->received,
                   read->transfer.data + read->taken, bytes);
            read->taken += bytes;
            exchange->received += bytes;
            *moved = true;
            if (exchange->received < dma->bytes) continue;
            exchange->next_receive++;
            exchange->received = 0;
        }
        exchange->first_read = read_slot(exchange, 1);
    }
    return ELK_OK;
}

/* The chip sends no zero-length packet, so a read that outlasts the outputs may never end. One is
 * sure to end if it is a single packet, or if it and those before it ask for no more than is due,
 * rounded up to a packet. Within that rule, each read aims at the rest of one DMA. */
static elk_status post_reads(elk_usb_exchange *exchange)
{
    if (exchange->read_count == exchange->read_capacity || !receiving(exchange)) return ELK_OK;
    size_t asked = exchange->received, covered = exchange->received, due = 0, count = 0;
    for (size_t i = 0; i < exchange->read_count; i++) {
        asked += exchange->reads[read_slot(exchange, i)].transfer.length;
        covered += exchange->reads[read_slot(exchange, i)].expected;
    }
    for (; count < LOOKAHEAD && due <= ELK_MAX_RUN_BYTES; count++) {
        const elk_dma *dma = order_at(exchange, exchange->next_receive + count);
        if (!dma || dma->action != ELK_DMA_RECEIVE) break;
        due += dma->bytes;
    }
    for (size_t i = 0, end = 0; i < count; i++) {
        end += order_at(exchange, exchange->next_receive + i)->bytes;
        while (covered < end && exchange->read_count < exchange->read_capacity) {
            const size_t aim = elk_min_size(end - covered, exchange->longest_read);
            const size_t safe = due > asked ? due - asked : 1;
            const size_t length = elk_round_up(elk_min_size(aim, safe), exchange->packet_bytes);
            const size_t slot = read_slot(exchange, exchange->read_count++);
            elk_usb_read *read = &exchange->reads[slot];
            *read = (elk_usb_read){.expected = elk_min_size(aim, length)};
            asked += length;
            covered += read->expected;
            const size_t room = elk_round_up(exchange->longest_read, exchange->packet_bytes);
            ELK_TRY(submit(exchange, &read->transfer, ELK_USB_OUTPUTS,
                           exchange->read_buffers + slot * room, length));
        }
    }
    return ELK_OK;
}

static elk_status reap_event(elk_usb_exchange *exchange, bool *moved)
{
    if (exchange->event.pending) return ELK_OK;
    ELK_TRY(elk_usb_status(exchange->event.result));
    if (exchange->event.moved != ELK_USB_EVENT_BYTES)
        return elk_fail(ELK_DEVICE_FAULT, "it sent an event of %zu bytes", exchange->event.moved);
    const uint8_t *event = exchange->event_bytes;
    const elk_usb_tag tag = (elk_usb_tag)(event[12] & 0xf);
    if (tag == ELK_TAG_RUN_ENDED) {
        if (!exchange->run || exchange->run_ended)
            return elk_fail(ELK_DEVICE_FAULT, "it ended a run that it was never given");
        exchange->run_ended = *moved = true;
    } else if (tag < ELK_TAG_RUN_ENDED && exchange->run && exchange->announced_tags) {
        ELK_TRY(elk_usb_schedule_take_descriptor(&exchange->schedule, tag, elk_usb_load(event, 8),
                                                 (uint32_t)elk_usb_load(event + 8, 4)));
        *moved = true;
    }
    return post_event_read(exchange);
}

/* Running an exchange. */

static void add_stage_to_error(elk_usb_exchange *exchange, elk_tpu_progress *progress)
{
    static const char *const sending[] = {
        [ELK_DMA_INPUT] = "sending inputs",
        [ELK_DMA_PARAMETERS] = "sending parameters",
        [ELK_DMA_SCRATCH] = "sending scratch data",
        [ELK_DMA_INSTRUCTIONS] = "sending instructions",
    };
    progress->watchdog = ELK_WATCHDOG_TRANSFER;
    if (exchange->write_count > 0) {
        progress->stage = sending[exchange->writes[exchange->first_write].carries];
    } else if (receiving(exchange) && (exchange->received > 0 || exchange->run_ended)) {
        progress->stage = "receiving outputs";
    } else {
        progress->watchdog = ELK_WATCHDOG_EXECUTION;
        progress->stage =
            receiving(exchange) ? "waiting for outputs" : "waiting for the end of the run";
    }
}

static elk_status transfer_all(elk_usb_exchange *exchange, bool *moved)
{
    ELK_TRY(reap_writes(exchange, moved));
    ELK_TRY(reap_event(exchange, moved));
    ELK_TRY(reap_reads(exchange, moved));
    ELK_TRY(send_messages(exchange));
    return post_reads(exchange);
}

elk_status elk_usb_exchange_step(elk_usb_exchange *exchange, elk_tpu_progress *progress)
{
    bool moved = false;
    const elk_status status = transfer_all(exchange, &moved);
    add_stage_to_error(exchange, progress);
    ELK_TRY(status);
    if (moved) progress->since_ns = elk_now_ns();
    progress->done = exchange->run_ended && exchange->write_count == 0 &&
                     !order_at(exchange, exchange->next_send);
    if (!progress->done) return ELK_OK;

    exchange->run = NULL;
    exchange->run_ended = false;
    if (exchange->read_count > 0 && !exchange->reads[exchange->first_read].transfer.pending)
        return elk_fail(ELK_DEVICE_FAULT, "it sent more output than the model has");
    return ELK_OK;
}

bool elk_usb_exchange_is_writing(const elk_usb_exchange *exchange)
{
    const size_t newest = (exchange->first_write + exchange->write_count - 1) % ELK_USB_WRITES;
    return exchange->write_count > 0 && exchange->writes[newest].transfer.pending;
}

/* A run that failed half-way for lack of memory would leave the stick stuck in it. */
static elk_status check_memory(elk_usb_transport *transport, const elk_executable *executable)
{
    if (!transport->ops->can_hold) return ELK_OK;
    size_t longest = 0;
    for (size_t i = 0; i < executable->hint_count; i++)
        if (executable->hints[i].action == ELK_DMA_SEND)
            longest = elk_max_size(longest, executable->hints[i].bytes);
    const size_t pending = elk_min_size(longest, (size_t)2 * LONGEST_WRITE);
    return transport->ops->can_hold(transport, pending) ? ELK_OK
                                                        : elk_usb_status(ELK_USB_NO_MEMORY);
}

elk_status elk_usb_exchange_begin(elk_usb_exchange *exchange, elk_tpu_run *run,
                                  uint8_t announced_tags)
{
    ELK_TRY(check_memory(exchange->transport, run->executable));
    ELK_TRY(elk_usb_schedule_begin(&exchange->schedule, run->executable, announced_tags));
    exchange->run = run;
    exchange->announced_tags = announced_tags;
    exchange->next_send = exchange->sent = exchange->next_receive = exchange->received = 0;
    return ELK_OK;
}

void elk_usb_exchange_free(elk_usb_exchange *exchange)
{
    elk_usb_schedule_free(&exchange->schedule);
    free(exchange->staging);
    free(exchange->reads);
    free(exchange->read_buffers);
}

elk_status elk_usb_exchange_start(elk_usb_exchange *exchange, elk_usb_transport *transport,
                                  size_t packet_bytes, size_t output_chunk_bytes, size_t read_queue)
{
    elk_usb_exchange_free(exchange);
    /* A chunk that is shorter than a packet ends every read. */
    const size_t longest_read =
        output_chunk_bytes < packet_bytes ? output_chunk_bytes : LONGEST_READ;
    *exchange = (elk_usb_exchange){
        .transport = transport,
        .packet_bytes = packet_bytes,
        .longest_read = longest_read,
        .reads = calloc(read_queue, sizeof *exchange->reads),
        .read_capacity = read_queue,
        .read_buffers = calloc(read_queue, elk_round_up(longest_read, packet_bytes))};
    if (!exchange->reads || !exchange->read_buffers) return elk_out_of_memory();
    return post_event_read(exchange);
}
