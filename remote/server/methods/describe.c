/* DescribeModel and DescribeCall, which give the remote device a model's whole description. */
#include <stdlib.h>

#include "server/methods/methods.h"
#include "server/models/catalog.h"

bool describe_model(struct call *call, struct request *request, struct problem *problem)
{
    const Elkhorn__V1__DescribeModelRequest *message = request->decoded.message;
    const struct model *model = catalog_find(call->server, message->model, "", problem);
    if (model) call_reply(call, grpc_byte_buffer_copy(model->described));
    return model != NULL;
}

/* Planning for new shapes may take a while, so the worker does it. */
struct planning {
    struct model *model;
    elk_call shapes;
    grpc_byte_buffer *reply;
    struct problem problem;
    struct task task;
    struct event event;
    elk_tensor_view inputs[];
};

/* On the worker. */
static void plan(void *owner)
{
    struct planning *planning = owner;
    const struct call *call = planning->event.call;
    elk_description *description;
    if (!call->over && succeeded(elk_package_describe_call(planning->model->package,
                                                           &planning->shapes, &description),
                                 &planning->problem)) {
        planning->reply = model_describe(call->server, planning->model, description);
        elk_description_free(description);
    }
    event_post(&planning->event);
}

static void on_planned(void *owner, bool success)
{
    struct planning *planning = owner;
    (void)success;
    if (planning->problem.status == ELK_OK)
        call_reply(planning->event.call, planning->reply);
    else
        call_finish(planning->event.call, &planning->problem);
    planning->model->users--;
    free(planning);
}

static bool check_shapes(const Elkhorn__V1__DescribeCallRequest *message, const struct entry *entry,
                         struct problem *problem)
{
    if (message->n_inputs != entry->summary->input_count)
        return fail_invalid(problem, "the model has %zu inputs, got %zu shapes",
                            entry->summary->input_count, message->n_inputs);
    for (size_t i = 0; i < message->n_inputs; i++)
        if (message->inputs[i]->n_dims > ELK_MAX_RANK)
            return fail_invalid(problem, "a shape has at most %d dimensions, got %zu", ELK_MAX_RANK,
                                message->inputs[i]->n_dims);
    return true;
}

bool describe_call(struct call *call, struct request *request, struct problem *problem)
{
    const Elkhorn__V1__DescribeCallRequest *message = request->decoded.message;
    struct model *model = catalog_find(call->server, message->model, "", problem);
    const struct entry *entry =
        model ? model_find_entry(model, message->entry_point, problem) : NULL;
    if (!entry || !check_shapes(message, entry, problem)) return false;
    struct planning *planning =
        calloc(1, sizeof *planning + message->n_inputs * sizeof *planning->inputs);
    if (!planning) return fail_out_of_memory(problem);

    for (size_t i = 0; i < message->n_inputs; i++) {
        elk_tensor_view *view = &planning->inputs[i];
        view->dtype = elk_description_input(entry->description, i)->dtype;
        view->rank = (int32_t)message->inputs[i]->n_dims;
        for (int32_t axis = 0; axis < view->rank; axis++)
            view->shape[axis] = message->inputs[i]->dims[axis];
    }
    planning->shapes = (elk_call){.size = sizeof planning->shapes,
                                  .entry_point = entry->summary->entry_point,
                                  .inputs = planning->inputs,
                                  .input_count = message->n_inputs};
    planning->model = model;
    model->users++;
    event_expect(&planning->event, call, on_planned, planning);
    worker_add(&call->server->worker, &planning->task, plan, planning);
    return true;
}
