/* A lane is one device and its package, which all threads use and any may close or break. */
#ifndef ELK_SOAK_LANE_H
#define ELK_SOAK_LANE_H

#include <pthread.h>
#include <stdatomic.h>

#include "elkhorn/elkhorn.h"

typedef struct soak_lane {
    const char *uri;
    bool may_break; /* its hardware is given faults, or its server is killed */
    atomic_long outcomes[ELK_INTERNAL + 1];
    atomic_long reopenings, faults;

    pthread_mutex_t disturbing; /* held by the one thread that closes or reopens */
    elk_device *device;         /* guarded by `disturbing` */
    pthread_mutex_t lock;
    elk_package *package; /* guarded by `lock`, and written under both; NULL until it opens */
} soak_lane;

/* The models are "plain.tflite" and "compiled.tflite", in the working directory. */
void lane_open(soak_lane *lane, const char *uri);
void lane_close(soak_lane *lane);

/* A reference to the current package, which may be closed already. NULL while its server is down.
 */
elk_package *lane_package(soak_lane *lane);

/* At random: reloads the package, reopens the device, cancels everything or injects a fault. */
void lane_disturb(soak_lane *lane, uint64_t *random);

#endif
