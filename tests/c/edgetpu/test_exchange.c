/* The bulk exchange against a device that cuts its packets anyhow, or lies. */
#include "backends/edgetpu/usb/exchange.h"
#include "check.h"

enum { MOST_DMAS = 12, MOST_BYTES = 70000 };

/* Takes every message at once. The test plays the rest of the device. */
typedef struct fake {
    elk_usb_transport transport;
    elk_link reads;
    elk_usb_transfer *event;
    elk_dwn1_layer layer;
    elk_dma hints[MOST_DMAS];
    elk_executable executable;
    elk_tpu_run run;
    elk_usb_exchange exchange;
    elk_tpu_progress progress;
} fake;

static elk_usb_result fake_submit(elk_usb_transport *transport, elk_usb_transfer *transfer)
{
    fake *device = ELK_CONTAINER(transport, fake, transport);
    transfer->pending = transfer->endpoint != ELK_USB_MESSAGES;
    if (transfer->endpoint == ELK_USB_MESSAGES) transfer->moved = transfer->length;
    if (transfer->endpoint == ELK_USB_EVENTS) device->event = transfer;
    if (transfer->endpoint == ELK_USB_OUTPUTS)
        elk_list_insert_before(&device->reads, &transfer->link);
    return ELK_USB_OK;
}

static void set_up(fake *device, size_t packet, size_t chunk, size_t read_queue)
{
    static const elk_usb_transport_ops ops = {.submit = fake_submit};
    *device = (fake){.transport.ops = &ops, .layer.raw_bytes = (size_t)MOST_DMAS * MOST_BYTES};
    device->executable = (elk_executable){.batch = 1,
                                          .scratch_bytes = 64,
                                          .inputs = &device->layer,
                                          .input_count = 1,
                                          .outputs = &device->layer,
                                          .output_count = 1,
                                          .hints = device->hints};
    elk_list_init(&device->reads);
    CHECK_OK(elk_tpu_run_init(&device->run, &device->executable));
    CHECK_OK(
        elk_usb_exchange_start(&device->exchange, &device->transport, packet, chunk, read_queue));
}

static void tear_down(fake *device)
{
    elk_usb_exchange_free(&device->exchange);
    elk_tpu_run_release(&device->run);
}

static elk_status step(fake *device)
{
    return elk_usb_exchange_step(&device->exchange, &device->progress);
}

static void begin(fake *device, uint8_t announced_tags)
{
    CHECK_OK(elk_usb_exchange_begin(&device->exchange, &device->run, announced_tags));
    CHECK_OK(step(device));
}

static elk_status send_event(fake *device, int tag, uint64_t address, uint32_t bytes)
{
    elk_usb_store(device->event->data, 8, address);
    elk_usb_store(device->event->data + 8, 4, bytes);
    elk_usb_store(device->event->data + 12, 4, (uint64_t)tag);
    device->event->moved = ELK_USB_EVENT_BYTES;
    device->event->pending = false;
    return step(device);
}

static uint8_t stream_byte(size_t at)
{
    return (uint8_t)(at * 131 + (at >> 8));
}

/* As on USB, a read ends when it is full or on a short packet, and must have room for a packet. */
static void send_packet(fake *device, size_t at, size_t bytes)
{
    if (elk_list_empty(&device->reads)) CHECK_OK(step(device));
    CHECK(!elk_list_empty(&device->reads));
    elk_usb_transfer *read = ELK_CONTAINER(device->reads.next, elk_usb_transfer, link);
    CHECK(bytes <= read->length - read->moved && read->length <= 32768);
    for (size_t i = 0; i < bytes; i++) read->data[read->moved++] = stream_byte(at + i);
    read->pending = bytes == device->exchange.packet_bytes && read->moved < read->length;
    if (!read->pending) elk_list_remove(&read->link);
}

static size_t hint_random_outputs(fake *device, uint64_t *seed)
{
    size_t total = 0;
    device->executable.hint_count = (size_t)random_between(seed, 1, MOST_DMAS);
    for (size_t i = 0; i < device->executable.hint_count; i++) {
        const int unit = random_between(seed, 0, 1) ? 8 : 1024;
        const int most = random_between(seed, 0, 3) ? 4096 : MOST_BYTES;
        device->hints[i] =
            (elk_dma){.action = ELK_DMA_RECEIVE,
                      .offset = (uint32_t)total,
                      .bytes = (uint32_t)(unit * random_between(seed, 1, most / unit))};
        total += device->hints[i].bytes;
    }
    return total;
}

static void receive_one_run(fake *device, size_t chunk, uint64_t *seed)
{
    const size_t total = hint_random_outputs(device, seed);
    const bool merges = random_between(seed, 0, 1), ragged = random_between(seed, 0, 1);
    uint8_t *output = elk_tpu_run_buffer(&device->run, (elk_dma_buffer){.kind = ELK_DMA_OUTPUT});
    memset(output, 0, total);
    begin(device, 0);
    for (size_t at = 0, dma = 0; at < total;) {
        while (device->hints[dma].offset + device->hints[dma].bytes <= at) dma++;
        const size_t end = merges ? total : device->hints[dma].offset + device->hints[dma].bytes;
        size_t bytes = elk_min_size(end - at, elk_min_size(chunk, device->exchange.packet_bytes));
        if (ragged && !random_between(seed, 0, 9))
            bytes = (size_t)random_between(seed, 1, (int)bytes);
        send_packet(device, at, bytes);
        at += bytes;
        if (!random_between(seed, 0, 3)) CHECK_OK(step(device));
    }
    CHECK(!device->progress.done);
    CHECK_OK(send_event(device, ELK_TAG_RUN_ENDED, 0, 0));
    CHECK(device->progress.done);
    for (size_t at = 0; at < total; at++) CHECK_EQUAL(output[at], stream_byte(at));
}

static void every_read_ends_and_no_byte_is_lost_however_packets_fall(void)
{
    static const size_t shapes[][2] = {{1024, 1024}, {512, 256}, {64, 256}};
    uint64_t seed = 3;
    for (int round = 0; round < 60; round++) {
        fake device;
        const size_t *shape = shapes[round % 3];
        set_up(&device, shape[0], shape[1], (size_t)random_between(&seed, 1, 12));
        for (int run = 0; run < 5; run++) receive_one_run(&device, shape[1], &seed);
        tear_down(&device);
    }
}

static void surplus_output_is_a_fault(void)
{
    fake device;
    set_up(&device, 1024, 1024, 4);
    device.hints[device.executable.hint_count++] =
        (elk_dma){.action = ELK_DMA_RECEIVE, .bytes = 16};
    begin(&device, 0);
    send_packet(&device, 0, 24);
    CHECK_FAILS(send_event(&device, ELK_TAG_RUN_ENDED, 0, 0), ELK_DEVICE_FAULT, "more output");
    tear_down(&device);
}

static void an_end_without_a_run_is_a_fault(void)
{
    fake device;
    set_up(&device, 1024, 1024, 4);
    CHECK_FAILS(send_event(&device, ELK_TAG_RUN_ENDED, 0, 0), ELK_DEVICE_FAULT, "never given");
    tear_down(&device);
}

static void a_descriptor_must_lie_inside_a_buffer_of_its_kind(void)
{
    static const struct {
        elk_usb_tag tag;
        elk_dma_buffer buffer;
        uint32_t offset, bytes;
        bool allowed;
    } cases[] = {
        {ELK_TAG_OUTPUT, {ELK_DMA_SCRATCH, 0, 0}, 8, 56, true},
        {ELK_TAG_INPUT, {ELK_DMA_SCRATCH, 0, 0}, 0, 64, true},
        {ELK_TAG_OUTPUT, {ELK_DMA_SCRATCH, 0, 0}, 9, 56, false},
        {ELK_TAG_OUTPUT, {ELK_DMA_SCRATCH, 0, 0}, UINT32_MAX, 2, false},
        {ELK_TAG_OUTPUT, {ELK_DMA_SCRATCH, 0, 0}, 0, 0, false},
        {ELK_TAG_OUTPUT, {ELK_DMA_INPUT, 0, 0}, 0, 8, false},
        {ELK_TAG_OUTPUT, {ELK_DMA_OUTPUT, 1, 0}, 0, 8, false},
        {ELK_TAG_OUTPUT, {ELK_DMA_OUTPUT, 0, 1}, 0, 8, false},
        {ELK_TAG_INPUT, {ELK_DMA_OUTPUT, 0, 0}, 0, 8, false},
        {ELK_TAG_PARAMETERS, {ELK_DMA_INPUT, 0, 0}, 0, 8, false},
        {ELK_TAG_PARAMETERS, {ELK_DMA_PARAMETERS, 0, 0}, 0, 8, false},
        {ELK_TAG_INSTRUCTIONS, {ELK_DMA_INPUT, 0, 0}, 0, 8, false},
    };
    for (size_t i = 0; i < ELK_COUNT_OF(cases); i++) {
        fake device;
        set_up(&device, 1024, 1024, 4);
        begin(&device, ELK_EVENTS_ALL);
        const uint64_t address = elk_usb_address_of(NULL, cases[i].buffer) + cases[i].offset;
        CHECK_EQUAL(send_event(&device, cases[i].tag, address, cases[i].bytes),
                    cases[i].allowed ? ELK_OK : ELK_DEVICE_FAULT);
        CHECK_FAILS(send_event(&device, ELK_TAG_INPUT, 0, 8), ELK_DEVICE_FAULT, "no part");
        tear_down(&device);
    }
}

static void a_chip_that_never_stops_asking_is_cut_off(void)
{
    fake device;
    set_up(&device, 1024, 1024, 4);
    begin(&device, ELK_EVENTS_ALL);
    const uint64_t address = elk_usb_address_of(NULL, (elk_dma_buffer){.kind = ELK_DMA_SCRATCH});
    for (int i = 0; i < ELK_MAX_REQUESTED_DMAS; i++)
        CHECK_OK(send_event(&device, ELK_TAG_INPUT, address, 8));
    CHECK_FAILS(send_event(&device, ELK_TAG_INPUT, address, 8), ELK_DEVICE_FAULT, "more than");
    tear_down(&device);
}

int main(void)
{
    RUN(every_read_ends_and_no_byte_is_lost_however_packets_fall);
    RUN(surplus_output_is_a_fault);
    RUN(an_end_without_a_run_is_a_fault);
    RUN(a_descriptor_must_lie_inside_a_buffer_of_its_kind);
    RUN(a_chip_that_never_stops_asking_is_cut_off);
    return 0;
}
