/* Keeps the chip and the host busy together, on a thread each.
 *
 * Jobs are cut into passes. A pass goes back and forth between the host thread and the hardware
 * thread, so that one's host steps overlap the next one's hardware request. A caller that finds the
 * pipeline empty does the work of both threads itself, and saves the hand-overs.
 *
 * The hardware has one holder at a time, who alone may use it and its bus. */
#ifndef ELK_EDGETPU_PIPELINE_H
#define ELK_EDGETPU_PIPELINE_H

#include "backends/edgetpu/hardware.h"

enum { ELK_TPU_CAPACITY = 2 };

typedef struct elk_tpu_executor elk_tpu_executor;

/* `hardware` and `pool` outlive the pipeline. */
elk_status elk_tpu_executor_create(elk_tpu_hardware *hardware, elk_thread_pool *pool,
                                   elk_tpu_executor **out_pipeline);

/* It has no jobs. NULL is ignored. */
void elk_tpu_executor_destroy(elk_tpu_executor *pipeline);

/* As `start` and `run_inline` of backend.h, for at most ELK_TPU_CAPACITY jobs at once. */
elk_status elk_tpu_executor_start(elk_tpu_executor *pipeline, elk_job *job);
elk_status elk_tpu_executor_run_inline(elk_tpu_executor *pipeline, elk_job *job);

/* Makes the caller the hardware's holder, ahead of any queued request. */
void elk_tpu_executor_hold(elk_tpu_executor *pipeline);
elk_status elk_tpu_executor_hold_interruptibly(elk_tpu_executor *pipeline);

/* The same for a moment's use; false rather than wait for a request or a silent device. */
bool elk_tpu_executor_hold_briefly(elk_tpu_executor *pipeline);

void elk_tpu_executor_let_go(elk_tpu_executor *pipeline);

#endif
