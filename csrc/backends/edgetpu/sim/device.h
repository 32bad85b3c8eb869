/* The state of the simulated Coral USB Accelerator, which the USB driver uses in place of libusb.
 *
 * It advances only inside the driver's calls, apart from one thread that runs twins. */
#ifndef ELK_SIM_DEVICE_H
#define ELK_SIM_DEVICE_H

#include <stdatomic.h>

#include "backends/edgetpu/sim/script.h"
#include "backends/edgetpu/usb/exchange.h"
#include "base/os/thread.h"
#include "elkhorn/sim.h"

enum { ELK_SIM_FAULT_KINDS = ELK_SIM_STUCK_REGISTER + 1 };
enum { ELK_SIM_REGISTERS = 64, ELK_SIM_DFU_BLOCK = 256, ELK_SIM_DFU_BYTES = 32768 };

typedef enum elk_sim_pipe_id {
    ELK_SIM_ALARMS,
    ELK_SIM_MESSAGES,
    ELK_SIM_OUTPUTS,
    ELK_SIM_EVENTS,
    ELK_SIM_PIPES
} elk_sim_pipe_id;

typedef struct elk_sim_transfer {
    elk_usb_transfer *transfer;
    int64_t arrives_ns, returns_ns;
    uint64_t outputs_seen; /* by the host, when it submitted this */
} elk_sim_transfer;

/* A ring. Transfers before `finished` only wait for their time to return. */
typedef struct elk_sim_pipe {
    elk_sim_transfer ring[ELK_MAX_READ_QUEUE];
    uint64_t returned, finished, submitted;
} elk_sim_pipe;

typedef enum elk_sim_compute {
    ELK_SIM_NOT_YET,
    ELK_SIM_COMPUTING,
    ELK_SIM_COMPUTED
} elk_sim_compute;

/* One run in progress. */
typedef struct elk_sim_run {
    elk_sim_script *script; /* NULL while idle */
    const elk_tpu_run *host;
    size_t next;     /* of the script's DMAs */
    size_t position; /* in it, counting a message's header */
    bool announced;
    elk_sim_compute compute;
    bool spins;
    size_t dropped;         /* from the end of the next output */
    const uint8_t *corrupt; /* the output byte to invert on its way, or NULL */
} elk_sim_run;

/* The state that is lost when the core sleeps. */
typedef struct elk_sim_core {
    elk_sim_run run;
    bool frozen;
    uint64_t token;
    bool has_event;
    uint8_t event[ELK_USB_EVENT_BYTES];
    uint32_t alarms;
    bool register_stuck;
} elk_sim_core;

/* The state that is lost when the stick is unplugged. */
typedef struct elk_sim_board {
    bool in_bootloader, dead, stalled, awake;
    int64_t answers_from_ns; /* it is silent for a moment after a reset */
    bool used_scratch;       /* since the last port reset */
    bool computes_nothing;   /* its core was restarted after that */
    bool detach_asked, downloading, has_image;
    uint8_t image[ELK_SIM_DFU_BYTES];
    size_t image_bytes;
    struct {
        uint32_t offset;
        uint64_t value;
    } registers[ELK_SIM_REGISTERS];
    size_t register_count;
    elk_sim_core core;
} elk_sim_board;

typedef struct elk_sim_device {
    elk_usb_transport transport;
    char uri[ELK_URI_BYTES];
    elk_link link; /* in the list of open ones */
    elk_thread twin_thread;
    atomic_bool stop_computing;

    elk_mutex lock;
    elk_condition changed, twin_wanted;
    bool closing ELK_GUARDED_BY(lock);
    elk_sim_settings settings ELK_GUARDED_BY(lock);
    struct {
        bool armed;
        elk_sim_fault fault;
    } faults[ELK_SIM_FAULT_KINDS] ELK_GUARDED_BY(lock);
    elk_link models ELK_GUARDED_BY(lock);
    /* What the twin thread is running. Until it is done, only that thread uses its memory. */
    elk_sim_script *computing ELK_GUARDED_BY(lock);

    bool plugged_in ELK_GUARDED_BY(lock);
    bool connected ELK_GUARDED_BY(lock); /* to the board that is plugged in now */
    elk_sim_board board ELK_GUARDED_BY(lock);
    uint64_t cache_epoch ELK_GUARDED_BY(lock); /* changes when cached parameters are lost */
    elk_sim_pipe pipes[ELK_SIM_PIPES] ELK_GUARDED_BY(lock);
    uint64_t outputs_sent ELK_GUARDED_BY(lock); /* in bytes */
    uint64_t outputs_seen ELK_GUARDED_BY(lock); /* by the host */
    int64_t busy_until_ns ELK_GUARDED_BY(lock); /* the link and the chip, in the timing model */
} elk_sim_device;

#endif
