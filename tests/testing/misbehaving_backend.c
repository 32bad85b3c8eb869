/* Preloaded, this stands between the binding and the library, and makes every device write past
 * the end of its first output, or skip some of it, as $MISBEHAVE says. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "elkhorn/elkhorn.h"

enum { SKIPPED_FROM = 4, SKIPPED_BYTES = 6, OVERRUN_BYTES = 3 };

typedef struct plot {
    elk_request_options original;
    uint8_t *output;
    size_t bytes;
    uint8_t untouched[SKIPPED_BYTES];
} plot;

static void misbehave(void *user_data, elk_request *request)
{
    plot *plan = user_data;
    const char *how = getenv("MISBEHAVE");
    if (how && strcmp(how, "overrun") == 0)
        memset(plan->output + plan->bytes, 0, OVERRUN_BYTES);
    else
        memcpy(plan->output + SKIPPED_FROM, plan->untouched, SKIPPED_BYTES);
    plan->original.on_complete(plan->original.user_data, request);
    free(plan);
}

elk_status elk_submit(elk_package *package, const void *const *inputs, void *const *outputs,
                      const elk_request_options *options, elk_request **out_request)
{
    __typeof__(elk_submit) *submit = dlsym(RTLD_NEXT, "elk_submit");
    if (!options->on_complete) return submit(package, inputs, outputs, options, out_request);
    plot *plan = malloc(sizeof *plan);
    if (!plan) return ELK_OUT_OF_MEMORY;
    const size_t bytes = elk_description_output(elk_package_description(package), 0)->bytes;
    *plan = (plot){.original = *options, .output = outputs[0], .bytes = bytes * options->batch};
    memcpy(plan->untouched, plan->output + SKIPPED_FROM, SKIPPED_BYTES);
    elk_request_options changed = *options;
    changed.on_complete = misbehave;
    changed.user_data = plan;
    return submit(package, inputs, outputs, &changed, out_request);
}
