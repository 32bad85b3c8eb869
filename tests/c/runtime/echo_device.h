/* A device for tests of calls. Each int32 output is a copy of the input of the same index. With
 * dynamic outputs, it has only as many elements as that input's first element says. It finishes
 * each job inside `start`, and its state is a count of jobs. */
#ifndef ELK_TESTS_ECHO_DEVICE_H
#define ELK_TESTS_ECHO_DEVICE_H

#include "runtime/backend.h"

/* What the device has seen, and how it is to behave. */
typedef struct echo_record {
    elk_job job; /* the latest, whose pointers are only to be compared */
    int state;   /* of that job's program, afterwards */
    const uint8_t *file;
    int programs, snapshots; /* that exist */
    elk_preference preference;
    bool skips_outputs, refuses_snapshots;
} echo_record;

extern echo_record echo;

/* A package of a copy of `description`, on a new device that only the package retains. */
elk_status echo_load(const elk_description *description, const elk_load_options *options,
                     elk_package **out_package);

#endif
