/* What a device's estimates say of a job that it might be given, for those who have a choice. */
#ifndef ELK_RUNTIME_SCHEDULING_FORECAST_H
#define ELK_RUNTIME_SCHEDULING_FORECAST_H

#include "runtime/backend.h"

typedef struct elk_forecast {
    int64_t wait_ns;     /* for the work ahead of it */
    int64_t upload_ns;   /* of its parameters; 0 if they are resident */
    int64_t run_ns;      /* the rest of its own time */
    int64_t eviction_ns; /* what another package would then spend on uploading again */
    bool measured;       /* `run_ns` rests on a measurement, and not on the cost model alone */
    size_t pending;      /* requests on the device, queued or active */
    int64_t since_ns;    /* when the device last finished a request, or left idleness */
} elk_forecast;

/* For `job`, if it were forwarded to `package` now. It takes the lock of that device alone. */
elk_forecast elk_package_forecast(elk_package *package, const elk_job *job);

/* The wait, the upload and the run. */
int64_t elk_forecast_total(const elk_forecast *forecast);

/* Those and the eviction. */
int64_t elk_forecast_cost(const elk_forecast *forecast);

#endif
