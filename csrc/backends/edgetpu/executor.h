/* Runs jobs on an Edge TPU with two threads: one for host steps, and one that drives the chip.
 *
 * A job is split into passes, each of at most one hardware batch. A pass alternates between the two
 * threads, so one pass's host steps overlap the next one's hardware request. A caller that finds
 * the executor idle does both threads' work itself, which saves the context switches.
 *
 * One thread at a time holds the hardware. Only that holder may use it and its bus. */
#ifndef ELK_EDGETPU_EXECUTOR_H
#define ELK_EDGETPU_EXECUTOR_H

#include "backends/edgetpu/hardware.h"
#include "base/thread_pool.h"

enum { ELK_TPU_CAPACITY = 2 };

typedef struct elk_tpu_executor elk_tpu_executor;

/* `hardware` and `thread_pool` outlive the executor. */
elk_status elk_tpu_executor_create(elk_tpu_hardware *hardware, elk_thread_pool *thread_pool,
                                   elk_tpu_executor **out_executor);

/* No job may be in flight. NULL is ignored. */
void elk_tpu_executor_destroy(elk_tpu_executor *executor);

/* As `start` and `run_inline` of backend.h, for at most ELK_TPU_CAPACITY jobs at once. */
elk_status elk_tpu_executor_start(elk_tpu_executor *executor, elk_job *job);
elk_status elk_tpu_executor_run_inline(elk_tpu_executor *executor, elk_job *job);

/* Makes the caller the hardware's holder, ahead of any queued request. */
void elk_tpu_executor_acquire(elk_tpu_executor *executor);
elk_status elk_tpu_executor_acquire_interruptibly(elk_tpu_executor *executor);

/* The same for a short use. Returns false instead of waiting for a request or a hung device. */
bool elk_tpu_executor_acquire_briefly(elk_tpu_executor *executor);

void elk_tpu_executor_release(elk_tpu_executor *executor);

#endif
