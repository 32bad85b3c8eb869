/* Preloaded, this stands between the binding and the library, and makes every device write past
 * the end of its first output, or skip some of it, as $MISBEHAVE says. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "elkhorn/elkhorn.h"

enum { SKIPPED_FROM = 4, SKIPPED_BYTES = 6, OVERRUN_BYTES = 3 };

typedef struct fault {
    elk_request_options original;
    uint8_t *output;
    size_t bytes;
    uint8_t untouched[SKIPPED_BYTES];
} fault;

static void misbehave(void *user_data, elk_request *request)
{
    fault *plan = user_data;
    const char *how = getenv("MISBEHAVE");
    if (how && strcmp(how, "overrun") == 0)
        memset(plan->output + plan->bytes, 0, OVERRUN_BYTES);
    else
        memcpy(plan->output + SKIPPED_FROM, plan->untouched, SKIPPED_BYTES);
    plan->original.on_complete(plan->original.user_data, request);
    free(plan);
}

elk_status elk_submit_call(elk_package *package, const elk_call *call,
                           const elk_request_options *options, elk_request **out_request)
{
    __typeof__(elk_submit_call) *submit = dlsym(RTLD_NEXT, "elk_submit_call");
    if (!options->on_complete) return submit(package, call, options, out_request);
    fault *plan = malloc(sizeof *plan);
    if (!plan) return ELK_OUT_OF_MEMORY;
    const elk_tensor_view *output = &call->outputs[0];
    size_t bytes = elk_dtype_size(output->dtype);
    for (int32_t axis = 0; axis < output->rank; axis++) bytes *= (size_t)output->shape[axis];
    *plan = (fault){.original = *options, .output = output->data, .bytes = bytes};
    memcpy(plan->untouched, plan->output + SKIPPED_FROM, SKIPPED_BYTES);
    elk_request_options changed = *options;
    changed.on_complete = misbehave;
    changed.user_data = plan;
    return submit(package, call, &changed, out_request);
}
