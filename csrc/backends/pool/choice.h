/* Which member of a pool gets a job: the one that will finish it first. */
#ifndef ELK_BACKENDS_POOL_CHOICE_H
#define ELK_BACKENDS_POOL_CHOICE_H

#include "backends/pool/program.h"

/* Among the replicas that are not in the set `excluded`, and NULL if none of them can run `job`.
 * An unhealthy member is chosen only if there is no other. */
elk_replica *elk_pool_choose(elk_pool_program *program, const elk_job *job, uint64_t excluded);

/* How long `job` would take, from now, on the member that would finish it first. */
int64_t elk_pool_soonest(const elk_pool_program *program, const elk_job *job);

#endif
