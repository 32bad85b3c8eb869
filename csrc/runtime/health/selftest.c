/* Self-tests run with the queue paused: the backend's own check, then each known answer. */
#include "runtime/health/selftest.h"

#include <math.h>

#include "runtime/handles/device.h"
#include "runtime/requests/dispatch.h"
#include "runtime/requests/submit.h"
#include "runtime/requests/waiting.h"

elk_status elk_package_add_known_answer(elk_package *package, const void *const *inputs,
                                        const void *const *outputs, double tolerance)
{
    ELK_TRY(elk_engine_require(package->engine, ELK_CAN_SELFTEST, "self-tests"));
    if (package->description->summary.stateful)
        return elk_fail(ELK_UNSUPPORTED, "a stateful package can have no known answer: a "
                                         "self-test would change its state");
    if (package->description->summary.needs_shapes)
        return elk_fail(ELK_UNSUPPORTED,
                        "a known answer has the described shapes, and this model's "
                        "are only placeholders: load it with real ones");
    if (!(tolerance >= 0))
        return elk_fail(ELK_INVALID_ARGUMENT, "the tolerance is %g, and cannot be negative",
                        tolerance);
    ELK_TRY(elk_engine_check_process(package->engine));
    elk_known_answer *answer;
    ELK_TRY(elk_known_answer_create(package->description, inputs, outputs, tolerance, &answer));
    elk_mutex_lock(&package->engine->lock);
    const elk_status status = elk_package_check_open(package);
    if (status == ELK_OK) {
        answer->next = package->known_answers;
        package->known_answers = answer;
    }
    elk_mutex_unlock(&package->engine->lock);
    if (status != ELK_OK) elk_known_answers_free(answer);
    return status;
}

/* Its request bypasses the paused queue. */
static elk_status try_known_answer(elk_package *package, const elk_known_answer *answer,
                                   uint32_t copy)
{
    ELK_TRY(elk_check_interrupt());
    const elk_operands operands = {.entry = package->description,
                                   .inputs = (const void *const *)answer->inputs,
                                   .outputs = answer->actual};
    elk_request *request;
    ELK_TRY(elk_request_create(package, &operands, NULL, &request));
    request->is_selftest = true;
    request->job.copy = copy;
    elk_mutex_lock(&request->engine->lock);
    elk_dispatch_make_ticket(request);
    elk_dispatch_run_now(request, elk_now_ns());
    elk_mutex_unlock(&request->engine->lock);
    elk_request_wait_as_submitter(request);
    elk_status status = elk_request_outcome(request);
    if (status == ELK_OK) status = elk_known_answer_compare(answer, package->description);
    elk_request_release(request);
    return status;
}

static elk_status try_every_copy(elk_package *package, const elk_known_answer *answer)
{
    const elk_program *program = package->program;
    if (!program->copies) return try_known_answer(package, answer, 0);
    for (uint32_t copy = 1; copy <= program->copies; copy++) {
        const elk_status status = try_known_answer(package, answer, copy);
        if (status != ELK_OK)
            return elk_fail(status, "%s: %s",
                            package->engine->backend->ops->name_copy(program, copy),
                            elk_last_error());
    }
    return ELK_OK;
}

/* Drops the lock meanwhile. */
static elk_status try_packages(elk_engine *engine, bool by_policy) ELK_REQUIRES(engine->lock)
{
    elk_status status = ELK_OK;
    ELK_FOR_EACH (link, &engine->packages) {
        elk_package *package = elk_package_at(link);
        elk_engine_assume_same(engine, package->engine);
        if (package->stage != ELK_STAGE_OPEN || (by_policy && package->flow.settings.skip_selftest))
            continue;
        const elk_known_answer *answer = package->known_answers;
        package->uses++; /* which also keeps it in the list */
        elk_mutex_unlock(&engine->lock);
        for (; answer && status == ELK_OK; answer = answer->next)
            status = try_every_copy(package, answer);
        elk_mutex_lock(&engine->lock);
        elk_package_end_use(package);
    }
    return status;
}

/* The queue is paused. Drops the lock meanwhile. */
static elk_status test(elk_engine *engine, bool by_policy) ELK_REQUIRES(engine->lock)
{
    elk_mutex_unlock(&engine->lock);
    elk_backend *backend = engine->backend;
    elk_status status = backend->ops->selftest ? backend->ops->selftest(backend) : ELK_OK;
    elk_mutex_lock(&engine->lock);
    if (status == ELK_OK) status = try_packages(engine, by_policy);
    engine->last_test_ns = elk_now_ns();
    if (status == ELK_CANCELLED) return elk_fail(status, "the self-test was interrupted");

    if (status != ELK_OK) elk_set_error("the self-test failed: %s", elk_last_error());
    elk_error result;
    elk_error_save(&result, status);
    /* A test that had no memory to run says nothing of the device. */
    if (status != ELK_OUT_OF_MEMORY) engine->failed_selftest = status != ELK_OK;
    if (status != ELK_OK) {
        elk_mutex_unlock(&engine->lock);
        elk_engine_notify(engine, &(elk_event){.kind = ELK_EVENT_ERROR,
                                               .status = status,
                                               .message = result.message,
                                               .celsius = NAN});
        elk_mutex_lock(&engine->lock);
    }
    engine->test_result = result;
    engine->has_test_result = by_policy;
    engine->test_wanted = false;
    return elk_error_restore(&result);
}

static elk_status test_and_unlock(elk_engine *engine, bool by_policy) ELK_RELEASES(engine->lock)
{
    elk_status status = elk_dispatch_pause(engine);
    if (status == ELK_OK) {
        status = test(engine, by_policy);
        elk_dispatch_resume(engine);
    }
    return elk_dispatch_and_return(engine, status);
}

elk_status elk_device_selftest(elk_device *device)
{
    ELK_TRY(elk_engine_require(device->engine, ELK_CAN_SELFTEST, "self-tests"));
    ELK_TRY(elk_check_may_wait("run a self-test"));
    ELK_TRY(elk_device_enter(device));
    elk_mutex_lock(&device->engine->lock);
    const elk_status status = test_and_unlock(device->engine, false);
    elk_device_leave(device);
    return status;
}

elk_status elk_selftest_after_load(elk_engine *engine)
{
    elk_mutex_lock(&engine->lock);
    if (engine->settings.selftest_policy == ELK_SELFTEST_ON_LOAD)
        return test_and_unlock(engine, true);
    elk_mutex_unlock(&engine->lock);
    return ELK_OK;
}

static int64_t next_test_ns(const elk_engine *engine) ELK_REQUIRES(engine->lock)
{
    if (engine->test_wanted) return 0;
    if (engine->settings.selftest_policy != ELK_SELFTEST_AT_INTERVAL) return ELK_FOREVER;
    return elk_time_add(engine->last_test_ns, engine->settings.selftest_interval_ns);
}

/* Tests have a thread of their own, because they wait, and a thread that starts requests must not.
 */
static void *run_due_tests(void *argument)
{
    elk_engine *engine = argument;
    elk_mutex_lock(&engine->lock);
    while (!engine->stopping) {
        if (elk_now_ns() < next_test_ns(engine)) {
            elk_condition_wait_until(&engine->selftest_worker.wake, &engine->lock,
                                     next_test_ns(engine));
        } else {
            test_and_unlock(engine, true);
            elk_mutex_lock(&engine->lock);
        }
    }
    elk_mutex_unlock(&engine->lock);
    return NULL;
}

elk_status elk_selftest_prepare(elk_engine *engine, elk_selftest_policy policy)
{
    if (policy == ELK_SELFTEST_NEVER) return ELK_OK;
    ELK_TRY(elk_engine_require(engine, ELK_CAN_SELFTEST, "self-tests"));
    if (policy == ELK_SELFTEST_ON_LOAD) return ELK_OK;
    if (policy != engine->settings.selftest_policy) engine->last_test_ns = elk_now_ns();
    return elk_engine_wake(engine, &engine->selftest_worker, "elk-selftest", run_due_tests);
}
