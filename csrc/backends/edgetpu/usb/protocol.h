/* The numbers of the USB Edge TPU's protocol, for the driver and for the simulated device. */
#ifndef ELK_USB_PROTOCOL_H
#define ELK_USB_PROTOCOL_H

#include "backends/edgetpu/chip.h"

enum {
    ELK_USB_MESSAGES = 0x01, /* bulk out: a header, then its payload */
    ELK_USB_OUTPUTS = 0x81,  /* bulk in: a plain stream of bytes */
    ELK_USB_EVENTS = 0x82,   /* bulk in: one event to a read */
    ELK_USB_ALARMS = 0x83,   /* interrupt in: a set of elk_usb_alarm bits */
};

/* A header is a 32-bit length and a tag. An event is a 64-bit address, a 32-bit length and a tag.
 */
enum { ELK_USB_HEADER_BYTES = 8, ELK_USB_EVENT_BYTES = 16, ELK_USB_ALARM_BYTES = 4 };

typedef enum elk_usb_tag {
    ELK_TAG_INSTRUCTIONS,
    ELK_TAG_INPUT, /* or scratch, towards the chip */
    ELK_TAG_PARAMETERS,
    ELK_TAG_OUTPUT, /* or scratch, towards the host */
    ELK_TAG_RUN_ENDED,
} elk_usb_tag;

/* For ELK_REG_EVENT_MASK. An event that announces a DMA is called a descriptor. */
enum { ELK_EVENTS_INTERRUPTS = 0xf0, ELK_EVENTS_ALL = 0xff };

typedef enum elk_usb_alarm {
    ELK_ALARM_FATAL,
    ELK_ALARM_THERMAL_SHUTDOWN,
    ELK_ALARM_BUS_ERROR,
    ELK_ALARM_SELFTEST,
    ELK_ALARM_THERMAL_WARNING,
    ELK_ALARM_COUNT,
} elk_usb_alarm;

/* Control requests, as bmRequestType << 8 | bRequest. */
enum {
    ELK_USB_WRITE_64 = 0x4000,
    ELK_USB_WRITE_32 = 0x4001,
    ELK_USB_READ_64 = 0xc000,
    ELK_USB_READ_32 = 0xc001,
    ELK_DFU_DETACH = 0x2100,
    ELK_DFU_DOWNLOAD = 0x2101,
    ELK_DFU_UPLOAD = 0xa102,
    ELK_DFU_GET_STATUS = 0xa103,
};

enum { ELK_DFU_STATUS_BYTES = 6, ELK_DFU_STATE_AT = 4, ELK_DFU_IDLE = 2, ELK_DFU_DOWNLOADING = 5 };

enum {
    ELK_REG_BULK_CREDITS = 0x1907c,
    ELK_REG_SENSOR_CLOCK = 0x1a0d0,
    ELK_REG_THERMAL_WARNING = 0x1a0d4,
    ELK_REG_THERMAL_SHUTDOWN = 0x1a0d8,
    ELK_REG_THERMAL_STATUS = 0x1a0dc,
    ELK_REG_PHY_MODES = 0x1a30c,
    ELK_REG_CLOCK_GATE = 0x1a314,
    ELK_REG_POWER = 0x1a318,
    ELK_REG_BOOT_FAILURES = 0x1a33c,
    ELK_REG_SLAVE_MONITOR = 0x1a500,
    ELK_REG_SLAVE_ERROR_MASK = 0x1a558,
    ELK_REG_MASTER_MONITOR = 0x1a600,
    ELK_REG_MASTER_ERROR_MASK = 0x1a658,
    ELK_REG_MEMORY_TEST = 0x1a704,
    ELK_REG_DEEP_SLEEP = 0x40020,
    ELK_REG_IDLE = 0x4a000,
    ELK_REG_OUTPUT_CHUNK = 0x4c058, /* in units of 8 bytes */
    ELK_REG_EVENT_MASK = 0x4c148,
    ELK_REG_MULTI_ENDPOINT = 0x4c160,
};

#define ELK_REG_ALARM_CONTROL(alarm) (0x4c060 + 16 * (uint32_t)(alarm))
#define ELK_REG_ALARM_STATUS(alarm) (ELK_REG_ALARM_CONTROL(alarm) + 8)

/* Fields of ELK_REG_POWER. */
enum {
    ELK_POWER_STATE = 3 << 8,
    ELK_POWER_ASLEEP = 2 << 8,
    ELK_POWER_REQUEST = 3 << 22,
    ELK_POWER_REQUEST_SLEEP = 3 << 22,
    ELK_POWER_REQUEST_WAKE = 2 << 22,
};

/* The sensor runs with these three set, in ELK_REG_SENSOR_CLOCK, ELK_REG_THERMAL_SHUTDOWN and
 * ELK_REG_THERMAL_STATUS. The last holds its reading, which falls as the chip gets hotter. */
enum { ELK_SENSOR_CLOCK_ON = 1 << 7, ELK_SENSOR_POWER_ON = 7, ELK_SENSOR_ON = 1 };
enum { ELK_SENSOR_SHIFT = 16, ELK_SENSOR_NO_READING = 0x3ff };
#define ELK_SENSOR_CELSIUS_AT_ZERO 166.05
#define ELK_SENSOR_CELSIUS_STEP 0.25

/* In ELK_REG_THERMAL_STATUS. Writing the bit two places lower clears each. */
#define ELK_THERMAL_SHUT_DOWN (UINT32_C(1) << 30)
#define ELK_THERMAL_WARNED (UINT32_C(1) << 31)

/* Of a DMA that sends or receives. */
static inline elk_usb_tag elk_usb_tag_of(const elk_dma *dma)
{
    if (dma->action == ELK_DMA_RECEIVE) return ELK_TAG_OUTPUT;
    if (dma->buffer.kind == ELK_DMA_INSTRUCTIONS) return ELK_TAG_INSTRUCTIONS;
    return dma->buffer.kind == ELK_DMA_PARAMETERS ? ELK_TAG_PARAMETERS : ELK_TAG_INPUT;
}

/* Everything on the wire is little-endian. */
static inline uint64_t elk_usb_load(const uint8_t *bytes, size_t width)
{
    elk_reader reader = {.data = bytes, .size = width};
    return elk_reader_unsigned(&reader, 0, width);
}

static inline void elk_usb_store(uint8_t *bytes, size_t width, uint64_t value)
{
    for (size_t i = 0; i < width; i++) bytes[i] = (uint8_t)(value >> 8 * i);
}

static inline void elk_usb_make_header(const elk_dma *dma, uint8_t header[ELK_USB_HEADER_BYTES])
{
    elk_usb_store(header, 4, dma->bytes);
    elk_usb_store(header + 4, 4, elk_usb_tag_of(dma));
}

#endif
