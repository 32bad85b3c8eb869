/* Bindings: running a package in stages. The caller's arrays are separate from the ones that
 * requests use, so that the caller can fill and read them during a run. */
#include <string.h>

#include "base/log.h"
#include "elkhorn/buffer.h"
#include "runtime/requests/request.h"
#include "runtime/requests/waiting.h"

typedef struct side {
    size_t count;
    size_t *bytes;
    void **visible, **staged;
} side;

struct elk_binding {
    elk_package *package;
    uint32_t flags;
    side inputs, outputs;
    bool uploaded;
    elk_request *request; /* the latest run, or NULL */
    elk_region memory;
};

static elk_status allocate(elk_binding *binding, side *to, const elk_tensor_info *tensors,
                           size_t count)
{
    const elk_tensor_info *strings = elk_find_strings(tensors, count);
    if (strings)
        return elk_fail(ELK_UNSUPPORTED,
                        "a binding has fixed buffers, and tensor '%s' holds strings, which have no "
                        "fixed size: make ordinary requests",
                        strings->name);
    elk_region *memory = &binding->memory;
    *to = (side){count, elk_region_allocate(memory, count, sizeof *to->bytes),
                 elk_region_allocate(memory, count, sizeof(void *)),
                 elk_region_allocate(memory, count, sizeof(void *))};
    if (!to->bytes || !to->visible || !to->staged) return elk_out_of_memory();
    for (size_t i = 0; i < count; i++) {
        const bool raw = binding->flags & ELK_REQUEST_RAW_LAYOUT;
        to->bytes[i] = raw ? tensors[i].padded_bytes : tensors[i].bytes;
        to->visible[i] = elk_region_allocate(memory, to->bytes[i], 1);
        to->staged[i] = elk_region_allocate(memory, to->bytes[i], 1);
        if (!to->visible[i] || !to->staged[i]) return elk_out_of_memory();
    }
    return ELK_OK;
}

elk_status elk_binding_create(elk_package *package, bool raw_layout, elk_binding **out_binding)
{
    ELK_TRY(elk_package_enter(package));
    elk_package_leave(package);
    if (raw_layout) ELK_TRY(elk_package_check_raw_layout(package));
    elk_binding *binding = malloc(sizeof *binding);
    if (!binding) return elk_out_of_memory();
    *binding = (elk_binding){
        .package = package,
        .flags = ELK_REQUEST_WAIT_FOR_ROOM | ELK_REQUEST_UNDOABLE |
                 (raw_layout ? ELK_REQUEST_RAW_LAYOUT : 0),
    };
    elk_package_retain(package);
    const elk_description *model = package->description;
    elk_status status =
        allocate(binding, &binding->inputs, model->inputs, model->summary.input_count);
    if (status == ELK_OK)
        status = allocate(binding, &binding->outputs, model->outputs, model->summary.output_count);
    if (status == ELK_OK)
        *out_binding = binding;
    else
        elk_binding_free(binding);
    return status;
}

static void *destroy(void *argument)
{
    elk_binding *binding = argument;
    if (binding->request) elk_request_wait_uninterruptibly(binding->request);
    elk_request_release(binding->request);
    elk_package_release(binding->package);
    elk_region_free(&binding->memory);
    free(binding);
    return NULL;
}

void elk_binding_free(elk_binding *binding)
{
    if (!binding) return;
    if (binding->request) elk_request_abort(binding->request);
    elk_thread thread;
    if (elk_may_wait())
        destroy(binding);
    else if (elk_thread_start("elk-close", destroy, binding, &thread) == ELK_OK)
        elk_thread_detach(thread);
    else
        elk_log(ELK_LOG_ERROR, "a binding freed in a callback stays allocated: %s",
                elk_last_error());
}

void *elk_binding_input(const elk_binding *binding, size_t index)
{
    return index < binding->inputs.count ? binding->inputs.visible[index] : NULL;
}

void *elk_binding_output(const elk_binding *binding, size_t index)
{
    return index < binding->outputs.count ? binding->outputs.visible[index] : NULL;
}

bool elk_binding_is_running(const elk_binding *binding)
{
    return binding->request && elk_request_get_state(binding->request) != ELK_REQUEST_DONE;
}

static elk_status check_idle(const elk_binding *binding, const char *what)
{
    if (!elk_binding_is_running(binding)) return ELK_OK;
    return elk_fail(ELK_INVALID_ARGUMENT, "cannot %s while a run is under way: wait first", what);
}

static elk_status check_started(const elk_binding *binding)
{
    return binding->request ? ELK_OK : elk_fail(ELK_INVALID_ARGUMENT, "no run has been started");
}

/* A run that has been undone has no results. */
static elk_status outcome_of(const elk_request *request)
{
    ELK_TRY(elk_request_outcome(request));
    return request->retracted ? elk_request_abandon_error(request, ELK_CANCELLED) : ELK_OK;
}

elk_request *elk_binding_request(const elk_binding *binding)
{
    return binding->request;
}

elk_status elk_binding_upload(elk_binding *binding)
{
    ELK_TRY(check_idle(binding, "upload"));
    const side *inputs = &binding->inputs;
    for (size_t i = 0; i < inputs->count; i++)
        memcpy(inputs->staged[i], inputs->visible[i], inputs->bytes[i]);
    binding->uploaded = true;
    return ELK_OK;
}

elk_status elk_binding_start(elk_binding *binding)
{
    ELK_TRY(check_idle(binding, "start"));
    if (!binding->uploaded)
        return elk_fail(ELK_INVALID_ARGUMENT, "nothing has been uploaded: upload the inputs first");
    elk_request_release(binding->request);
    binding->request = NULL;
    const elk_request_options options = {.size = sizeof options, .flags = binding->flags};
    return elk_submit(binding->package, (const void *const *)binding->inputs.staged,
                      binding->outputs.staged, &options, &binding->request);
}

elk_status elk_binding_wait(elk_binding *binding, int64_t timeout_ns)
{
    ELK_TRY(check_started(binding));
    ELK_TRY(elk_request_wait(binding->request, timeout_ns));
    return outcome_of(binding->request);
}

elk_status elk_binding_execute(elk_binding *binding)
{
    ELK_TRY(elk_binding_start(binding));
    const elk_status waited = elk_request_wait(binding->request, ELK_FOREVER);
    if (waited == ELK_CANCELLED) {
        elk_request_retract(binding->request);
        elk_request_wait_uninterruptibly(binding->request);
    } else {
        ELK_TRY(waited);
    }
    return outcome_of(binding->request);
}

elk_status elk_binding_download(elk_binding *binding)
{
    ELK_TRY(check_started(binding));
    ELK_TRY(check_idle(binding, "download"));
    ELK_TRY(outcome_of(binding->request));
    const side *outputs = &binding->outputs;
    for (size_t i = 0; i < outputs->count; i++)
        memcpy(outputs->visible[i], outputs->staged[i], outputs->bytes[i]);
    return ELK_OK;
}
