/* What a pool knows of a job. */
#ifndef ELK_BACKENDS_COMPOSITE_POOL_JOB_H
#define ELK_BACKENDS_COMPOSITE_POOL_JOB_H

#include "backends/composite/pool/choice.h"

/* A job's `context`. One thread has it at a time; while a member has the job, that is whichever
 * holds the lock of the pool's engine. */
typedef struct elk_pool_job {
    elk_job *job;
    elk_placement place; /* the latest to be tried */
    bool taken_over;     /* it has been recalled for its standby */
    uint64_t failed;     /* the set of replicas that have failed it */
    int recalls;
    elk_error failure; /* the first: later members were second choices, perhaps known to be down */
} elk_pool_job;

#endif
