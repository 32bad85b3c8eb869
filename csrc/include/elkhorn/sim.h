/* The simulated Edge TPU: its timing, its temperature and the faults that it can be given.
 *
 * Open "sim" or "sim:N" like any device. What is set here holds for every handle on that device
 * until the last one closes. Any other kind of device gives ELK_UNSUPPORTED. Twins are in
 * elk_load_options. */
#ifndef ELKHORN_SIM_H
#define ELKHORN_SIM_H

#include "elkhorn/device.h"

/* To change one, get them all, change it and set them. All but the last start from the
 * environment variable named, else at zero, which means no delay. */
typedef struct elk_sim_settings {
    size_t size;
    int64_t compute_ns;    /* before an inference's first output; $ELKHORN_SIM_COMPUTE_US */
    int64_t turnaround_ns; /* of one transfer; $ELKHORN_SIM_TURNAROUND_US */
    double bandwidth;      /* of the link, in bytes a second; $ELKHORN_SIM_BYTES_PER_S */
    bool pattern_outputs;  /* for later loads that name no twin; $ELKHORN_SIM_PATTERN=1 */
    double celsius;        /* what the sensor reads: 45 at first; NaN for no reading */
} elk_sim_settings;

ELK_API elk_status elk_sim_get_settings(elk_device *device, elk_sim_settings *out_settings);
ELK_API elk_status elk_sim_set_settings(elk_device *device, const elk_sim_settings *settings);

typedef enum elk_sim_fault_kind {
    /* These fail one request, and the driver recovers. */
    ELK_SIM_HANG = 0,  /* transfers stop */
    ELK_SIM_SPIN = 1,  /* the chip takes its inputs and never finishes */
    ELK_SIM_STALL = 2, /* the bulk endpoints stall */
    ELK_SIM_SHORT = 3, /* an output loses its last 8 bytes */
    ELK_SIM_FATAL = 4, /* the chip raises its fatal-error alarm */
    ELK_SIM_THERMAL_SHUTDOWN = 5,

    /* These last until elk_sim_replug(). */
    ELK_SIM_UNPLUG = 6,
    ELK_SIM_DEAD = 7, /* it stays on the bus and answers nothing */

    /* These fail no request. */
    ELK_SIM_CORRUPT = 8, /* one byte of one result is inverted */
    ELK_SIM_THERMAL_WARNING = 9,
    ELK_SIM_STUCK_REGISTER = 10, /* the self-test fails until the device is reset */
} elk_sim_fault_kind;

typedef struct elk_sim_fault {
    size_t size;
    elk_sim_fault_kind kind;
    uint32_t after; /* inferences to leave alone first */

    /* For ELK_SIM_CORRUPT: which of the model's outputs, or of the accelerator's if host steps
     * compute that one, and which of its bytes. Both wrap around. */
    uint32_t output;
    size_t offset;
} elk_sim_fault;

/* The fault strikes once, during an inference; the last two kinds at once if `after` is 0. It
 * replaces one of the same kind that has not struck yet. */
ELK_API elk_status elk_sim_inject(elk_device *device, const elk_sim_fault *fault);

/* Pulls the device out, if it is in, and plugs it back: it returns without firmware. */
ELK_API elk_status elk_sim_replug(elk_device *device);

#endif
