/* The simulated Coral USB Accelerator, which sits behind the USB driver as a transport.
 *
 * control.c has its registers and bootloader, core.c follows scripts, pipes.c moves transfers and
 * keeps time, and driver.c ties it to the runtime and to sim.h. It moves only when it is called,
 * apart from one thread that computes twins. */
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

/* All that putting the core to sleep clears. */
typedef struct elk_sim_core {
    elk_sim_run run;
    bool frozen;
    uint64_t token;
    bool has_event;
    uint8_t event[ELK_USB_EVENT_BYTES];
    uint32_t alarms;
    bool register_stuck;
} elk_sim_core;

/* All that unplugging clears. */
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

    elk_mutex lock; /* guards the rest */
    elk_condition changed, twin_wanted;
    bool closing;
    elk_sim_settings settings;
    struct {
        bool armed;
        elk_sim_fault fault;
    } faults[ELK_SIM_FAULT_KINDS];
    elk_link models;
    elk_sim_script *computing; /* by the twin thread, which alone touches its memory meanwhile */

    bool plugged_in;
    bool connected; /* the driver's connection is to what is plugged in now */
    elk_sim_board board;
    uint64_t cache_epoch; /* changes whenever cached parameters are lost */
    elk_sim_pipe pipes[ELK_SIM_PIPES];
    uint64_t outputs_sent, outputs_seen; /* bytes */
    int64_t busy_until_ns;               /* the link and the chip, in the timing model */
} elk_sim_device;

/* pipes.c. The device is plugged in, with firmware; its transport's `destroy` frees it. */
elk_status elk_sim_device_create(const elk_sim_settings *settings, elk_sim_device **out_device);

/* driver.c. Takes the device off the list of open ones, if it is on it. */
void elk_sim_unlist(elk_sim_device *sim);

/* The rest need the lock. control.c: */

void elk_sim_power_on(elk_sim_device *sim, bool in_bootloader);
uint64_t *elk_sim_register(elk_sim_device *sim, uint32_t offset);
void elk_sim_raise_alarm(elk_sim_device *sim, elk_usb_alarm alarm);

/* False to stall. */
bool elk_sim_control(elk_sim_device *sim, elk_usb_setup setup, uint8_t *data, size_t *out_moved);

/* core.c: */

/* Logs how the driver broke the protocol, and stalls where a real chip would hang. */
void elk_sim_violation(elk_sim_device *sim, const char *what);

void elk_sim_strike(elk_sim_device *sim, const elk_sim_fault *fault);
void elk_sim_begin_run(elk_sim_device *sim, elk_sim_script *script, const elk_tpu_run *host);

/* Takes one step that needs no transfer. False if there is none. */
bool elk_sim_step(elk_sim_device *sim);

/* Whether the chip's next step is to take a message, or to give output. */
bool elk_sim_wants(const elk_sim_device *sim, elk_dma_action action);

/* Each moves at most `bytes`, within one DMA, and returns how many. */
size_t elk_sim_take(elk_sim_device *sim, const uint8_t *data, size_t bytes);
size_t elk_sim_give(elk_sim_device *sim, uint8_t *data, size_t bytes);

/* What is left of the output that the chip is giving. */
size_t elk_sim_output_left(const elk_sim_device *sim);

#endif
