/* Which member of a pool gets a job: the one that will finish it first. */
#ifndef ELK_BACKENDS_COMPOSITE_POOL_CHOICE_H
#define ELK_BACKENDS_COMPOSITE_POOL_CHOICE_H

#include "backends/composite/pool/program.h"

typedef struct elk_placement {
    elk_replica *replica;
    int64_t due_ns;             /* when it is expected to have finished the job */
    const elk_replica *standby; /* one that is idle while the job waits or runs, if any */
    int64_t standby_ns;         /* what starting the job there would cost */
} elk_placement;

bool elk_replica_can_run(const elk_replica *replica, const elk_job *job);

/* Among the replicas that are not in the set `excluded`, and with none if none of them can run
 * `job`. An unhealthy member is chosen only if there is no other. */
elk_placement elk_pool_choose(elk_pool_program *program, const elk_job *job, uint64_t excluded);

/* How long `job` would take, from now, on the member that would finish it first. */
int64_t elk_pool_soonest(const elk_pool_program *program, const elk_job *job);

#endif
