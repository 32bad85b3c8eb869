/* The interface between the code that every Edge TPU shares and its USB or PCIe driver.
 *
 * A bus executes one run at a time and knows nothing of jobs, caching, watchdogs or when to
 * recover. Unless they say otherwise, its entries are called by one thread at a time, though not
 * always the same one, so it needs no lock. `connect`, `reconnect`, `start` and `destroy` run in
 * the background (see startup.h): they may wait for the kernel, and their own waits of over a
 * second end on elk_check_interrupt(). The others must return within a few seconds, whatever the
 * device does.
 *
 *   new --connect--> connected --start--> running --stop--> connected
 *   any failure: abort --> (reconnect, until it works) --> connected
 *
 * Failures are ELK_DEVICE_LOST if the device is gone or silent, else ELK_DEVICE_FAULT. The caller
 * adds the device and the stage to the message. */
#ifndef ELK_EDGETPU_BUS_H
#define ELK_EDGETPU_BUS_H

#include "backends/edgetpu/run.h"
#include "base/os/clock.h"
#include "format/dwn1/model.h"
#include "runtime/backend.h"

/* The longest that a request, a reset or a close waits for a chip to start or to stop. With a
 * watchdog, it stays under the 10 s after which video recorders restart a detector. */
#define ELK_TPU_MAX_WAIT_NS (5 * ELK_SECOND)

typedef struct elk_tpu_bus elk_tpu_bus;

/* What is fixed from `start` to `stop`. */
typedef struct elk_tpu_mode {
    elk_performance clock; /* never ELK_PERFORMANCE_DEFAULT */
    bool halted;           /* leave the cores halted, for inspection */
    bool unhinted;         /* a run may have incomplete hints; only if the bus `follows_hints` */
} elk_tpu_mode;

/* Where a run stands. The bus updates it in `begin` and `wait`, also when they fail. */
typedef struct elk_tpu_progress {
    bool done;
    const char *stage;     /* the bus's; follows "while", as in "sending parameters" */
    elk_watchdog watchdog; /* the one that guards this stage */
    int64_t since_ns;      /* when the run last moved */
    bool simulating;       /* a host thread is computing for the chip, so no watchdog is needed */
} elk_tpu_progress;

typedef struct elk_tpu_bus_ops {
    /* Releases the device and frees a bus that is not running. */
    void (*destroy)(elk_tpu_bus *bus);

    /* Claims the device and resets it. May be called again after ELK_DEVICE_BUSY. */
    elk_status (*connect)(elk_tpu_bus *bus);

    /* Takes the chip to running, or halted, with nothing cached. */
    elk_status (*start)(elk_tpu_bus *bus, const elk_tpu_mode *mode);

    /* Shuts an idle chip down in good order, and keeps the claim on the device. */
    elk_status (*stop)(elk_tpu_bus *bus);

    /* After any failure or an expired watchdog: drops the run, if there is one, so that nothing
     * touches its memory any more. */
    void (*abort)(elk_tpu_bus *bus);

    /* After the `abort` of a running chip that gave `symptom`: ELK_DEVICE_LOST if the device is
     * silent, another error if it shows a better cause, and else ELK_OK. */
    elk_status (*diagnose)(elk_tpu_bus *bus, elk_status symptom);

    /* After `abort`: one attempt to clear the device or to find it again. ELK_DEVICE_NOT_FOUND,
     * ELK_DEVICE_BUSY, ELK_DEVICE_PERMISSION and ELK_FIRMWARE_MISSING mean that trying again soon
     * does the device no harm; after any other failure the caller backs off. */
    elk_status (*reconnect)(elk_tpu_bus *bus);

    /* Hands `run`, with its inputs filled in, to an idle chip. */
    elk_status (*begin)(elk_tpu_bus *bus, elk_tpu_run *run, elk_tpu_progress *progress);

    /* Advances the run until it is done, something happens or `until_ns` passes. Once it is
     * done, the outputs are visible to the host. */
    elk_status (*wait)(elk_tpu_bus *bus, int64_t until_ns, elk_tpu_progress *progress);

    /* Looks, without waiting, for an idle chip's alarms or disappearance. */
    elk_status (*watch)(elk_tpu_bus *bus);

    /* The registers of chip.h. */
    elk_status (*read_register)(elk_tpu_bus *bus, uint32_t offset, uint64_t *out_value);
    elk_status (*write_register)(elk_tpu_bus *bus, uint32_t offset, uint64_t value);

    /* NaN if it cannot be read. Called only once someone wants to know. May update `throttled`. */
    elk_status (*read_celsius)(elk_tpu_bus *bus, double *out_celsius);

    /* Optional, in any state. Drops the `bus_data` of a run that is about to be freed. After `stop`
     * or `abort`, it may be called beside the entries that run in the background. */
    void (*forget)(elk_tpu_bus *bus, elk_tpu_run *run);

    /* Optional, and called beside the other entries. `load` may refuse a compiled model. One that
     * it accepted lives until `unload`. */
    elk_status (*load)(elk_tpu_bus *bus, const elk_tpu_model *model,
                       const elk_model_source *source);
    void (*unload)(elk_tpu_bus *bus, const elk_tpu_model *model);
} elk_tpu_bus_ops;

/* A bus embeds this in a struct of its own. */
struct elk_tpu_bus {
    const elk_tpu_bus_ops *ops;
    bool follows_hints;
    elk_performance default_clock;
    int64_t open_limit_ns;       /* for `connect` and the first `start` */
    int64_t reset_spacing_ns;    /* the shortest back-off between two resets by `reconnect` */
    double link_bits_per_second; /* this and the next are read after `start` */
    double bandwidth;            /* what is usable of that, in bytes a second */
    bool throttled;
    bool thermal_warning; /* set by the bus in `wait` or `watch`, cleared by the caller */
};

/* Connects to the chip, starts it and makes a backend of it: all that a driver's `open` has left
 * to do once it has a new `bus`. Takes `bus` over, even on failure. */
elk_status elk_tpu_backend_create(elk_tpu_bus *bus, const elk_device_info *info,
                                  const elk_open_options *options, elk_engine *engine,
                                  elk_backend **out_backend);

#endif
