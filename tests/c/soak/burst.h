/* A few requests made together, each checked for its one completion and its bytes. */
#ifndef ELK_SOAK_BURST_H
#define ELK_SOAK_BURST_H

#include "lane.h"

enum { MAX_BURST = 16 };

/* Makes `count` random requests on `package`, waits for them and counts their outcomes in `lane`.
 */
void run_burst(soak_lane *lane, elk_package *package, int count, uint64_t *random);

#endif
