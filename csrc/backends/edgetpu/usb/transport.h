/* The interface below the USB driver, which libusb and the simulated device implement.
 *
 * A transport belongs to one connector, whichever device is plugged into it. As on a bus (see
 * bus.h), one thread at a time calls it, and a transfer changes only inside such a call. */
#ifndef ELK_USB_TRANSPORT_H
#define ELK_USB_TRANSPORT_H

#include "backends/edgetpu/usb/protocol.h"

typedef enum elk_usb_result {
    ELK_USB_OK,
    ELK_USB_GONE,
    ELK_USB_TIMED_OUT,
    ELK_USB_STALLED,
    ELK_USB_OVERFLOWED,
    ELK_USB_NO_MEMORY,
    ELK_USB_TAKEN,       /* it is still there, but the claim on it has been revoked */
    ELK_USB_FAILED,      /* or was cancelled */
    ELK_USB_INTERRUPTED, /* between two tries; never from a transport */
} elk_usb_result;

/* ELK_OK, or the error that a bus reports for `result`. */
elk_status elk_usb_status(elk_usb_result result);

typedef struct elk_usb_transfer {
    uint8_t endpoint;
    uint8_t *data; /* never written for an out endpoint */
    size_t length;

    bool pending; /* from `submit` until the next two are valid */
    elk_usb_result result;
    size_t moved;

    elk_link link; /* these two are the transport's */
    void *native;
} elk_usb_transfer;

typedef struct elk_usb_setup {
    uint16_t request; /* bmRequestType << 8 | bRequest */
    uint16_t value, index, length;
} elk_usb_setup;

static inline elk_usb_setup elk_usb_register_setup(uint32_t offset, bool writes)
{
    const bool is_wide = offset >= ELK_REG_CORE_FIRST;
    return (elk_usb_setup){.request = writes ? (is_wide ? ELK_USB_WRITE_64 : ELK_USB_WRITE_32)
                                             : (is_wide ? ELK_USB_READ_64 : ELK_USB_READ_32),
                           .value = (uint16_t)offset,
                           .index = (uint16_t)(offset >> 16),
                           .length = is_wide ? 8 : 4};
}

/* What is at the port. */
typedef struct elk_usb_facts {
    bool in_bootloader;
    size_t dfu_block_bytes; /* in the bootloader */
    size_t packet_bytes;    /* of the bulk endpoints: from 8 to ELK_USB_SUPER_PACKET */
    double bits_per_second;
} elk_usb_facts;

enum { ELK_USB_SUPER_PACKET = 1024 };

typedef struct elk_usb_transport elk_usb_transport;

typedef struct elk_usb_transport_ops {
    /* When not connected. */
    void (*destroy)(elk_usb_transport *transport);

    /* Opens what is at the port now and claims it, which changes nothing on the device. Fails with
     * ELK_DEVICE_NOT_FOUND, ELK_DEVICE_PERMISSION or ELK_DEVICE_BUSY. From the first success until
     * `destroy`, other processes' transports find the port busy. */
    elk_status (*connect)(elk_usb_transport *transport, elk_usb_facts *out_facts);

    /* The rest, up to `poll`, need a connection. These three also need that nothing is pending,
     * and may wait for the kernel as `connect` may. */
    void (*disconnect)(elk_usb_transport *transport);

    /* False if the device left the bus, perhaps to come back as another: disconnect. */
    bool (*reset_port)(elk_usb_transport *transport);

    elk_usb_result (*clear_halt)(elk_usb_transport *transport, uint8_t endpoint);

    /* One try, waited for. */
    elk_usb_result (*control)(elk_usb_transport *transport, elk_usb_setup setup, uint8_t *data,
                              int64_t timeout_ns, size_t *out_moved);

    /* With no timeout. The transfers of one endpoint finish in order. */
    elk_usb_result (*submit)(elk_usb_transport *transport, elk_usb_transfer *transfer);

    /* Leaves nothing pending. False if the connection is of no more use: disconnect. */
    bool (*cancel_all)(elk_usb_transport *transport);

    /* Returns once a transfer finishes or `until_ns` passes, if not sooner. */
    void (*poll)(elk_usb_transport *transport, int64_t until_ns);

    /* Optional. False if the host could never have `bytes` pending, whatever else it is doing. */
    bool (*can_hold)(elk_usb_transport *transport, size_t bytes);

    /* Optional, for a device that cannot decode instructions: which run is coming, whether it is
     * being computed, and the models as in bus.h. */
    void (*expect)(elk_usb_transport *transport, const elk_tpu_run *run);
    bool (*is_simulating)(elk_usb_transport *transport);
    elk_status (*load)(elk_usb_transport *transport, const elk_tpu_model *model,
                       const elk_model_source *source);
    void (*unload)(elk_usb_transport *transport, const elk_tpu_model *model);
} elk_usb_transport_ops;

/* A transport embeds this in a struct of its own. */
struct elk_usb_transport {
    const elk_usb_transport_ops *ops;
    int64_t reset_spacing_ns; /* as in bus.h */
    elk_bytes own_firmware;   /* if not absent, loaded instead of the user's */
};

enum { ELK_USB_CONTROL_TRIES = 5 };

/* Repeats a control transfer that fails, unless the stick has gone or the thread is interrupted. */
elk_usb_result elk_usb_try_control(elk_usb_transport *transport, elk_usb_setup setup, uint8_t *data,
                                   int tries, size_t *out_moved);

/* A control transfer, tried a few times. With `out_moved` NULL, a short one is a failure. */
elk_status elk_usb_control(elk_usb_transport *transport, elk_usb_setup setup, uint8_t *data,
                           size_t *out_moved);

/* The `open` of a driver whose device is at `transport`. Takes that over, even on failure. */
elk_status elk_usb_open(elk_usb_transport *transport, const elk_device_info *info,
                        const elk_open_options *options, elk_engine *engine,
                        elk_backend **out_backend);

#endif
