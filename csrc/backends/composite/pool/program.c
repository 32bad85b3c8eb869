/* Which members of a pool get a model. */
#include "backends/composite/pool/program.h"

#include <string.h>

#include "base/interrupt.h"
#include "base/log.h"
#include "base/os/file.h"
#include "format/tflite/model.h"

static bool is_out_of_reach(elk_status status)
{
    return status == ELK_DEVICE_LOST || status == ELK_DEVICE_FAULT ||
           status == ELK_DEVICE_NOT_FOUND || status == ELK_DEVICE_BUSY ||
           status == ELK_DEADLINE_EXCEEDED || status == ELK_QUEUE_FULL;
}

/* The member is at fault and not the model, so the others may do without it. */
static bool can_sit_out(elk_status status, const elk_load_options *options)
{
    const bool lacks_the_name = options->name && status == ELK_INVALID_ARGUMENT;
    return is_out_of_reach(status) || lacks_the_name || status == ELK_UNSUPPORTED ||
           status == ELK_DEVICE_PERMISSION;
}

/* That a CPU cannot run a compiled model is the least telling of reasons. */
static bool says_more(const elk_member *member, elk_status status, elk_status known)
{
    if (known != ELK_UNSUPPORTED) return known == ELK_OK;
    return status != ELK_UNSUPPORTED || elk_device_get_info(member->device)->accelerator;
}

/* A stateful model stays where it is first loaded, so this is the order in which to try members:
 * the healthy before the others, and those with the fewest such models first. */
static size_t next_member(elk_pool *pool, uint64_t tried)
{
    size_t best = 0, lowest = SIZE_MAX;
    elk_mutex_lock(&pool->lock);
    for (size_t i = 0; i < pool->group.count; i++) {
        if (tried >> i & 1) continue;
        const bool healthy = elk_device_is_healthy(pool->group.members[i].device);
        const size_t burden = healthy ? pool->stateful_programs[i] : SIZE_MAX - 1;
        if (burden < lowest) best = i, lowest = burden;
    }
    elk_mutex_unlock(&pool->lock);
    return best;
}

static bool same_tensors(const elk_tensor_info *a, const elk_tensor_info *b, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(a[i].name, b[i].name) != 0 || !elk_tensors_match(&a[i], &b[i])) return false;
    return true;
}

/* Any replica may get a request's buffers, and a twin or a server's model can be anything. */
static bool can_stand_in(const elk_description *other, const elk_description *model)
{
    const size_t inputs = model->summary.input_count, outputs = model->summary.output_count;
    return !other->summary.stateful && other->summary.input_count == inputs &&
           other->summary.output_count == outputs &&
           same_tensors(other->inputs, model->inputs, inputs) &&
           same_tensors(other->outputs, model->outputs, outputs);
}

/* A name is only what each server calls a file. */
static bool is_same_file(const elk_package *a, const elk_package *b)
{
    const char *id = elk_member_package_traits(a).file_id;
    const char *other_id = elk_member_package_traits(b).file_id;
    return !id || !other_id || strcmp(id, other_id) == 0;
}

static elk_status check_replica(const elk_pool_program *program, const elk_package *package,
                                const elk_model_source *source, bool is_twin)
{
    const elk_package *first = program->replicas[0].package;
    const char *uri = elk_package_uri(package), *first_uri = elk_package_uri(first);
    if (!program->stateful && !can_stand_in(elk_package_description(package), program->model))
        return elk_fail(ELK_INVALID_MODEL,
                        "the %s on %s has other inputs, outputs or state than the model on %s",
                        is_twin ? "twin" : "model", uri, first_uri);
    if (source->options->name && !is_same_file(package, first))
        return elk_fail(ELK_INVALID_MODEL,
                        "%s and %s serve different files as '%.200s': serve the same file on both, "
                        "or load it by its path",
                        uri, first_uri, source->options->name);
    return ELK_OK;
}

static void take_as_model(elk_pool_program *program, size_t member, const elk_package *package)
{
    program->model = elk_package_description(package);
    /* No cache token: grouping requests by model would only starve other models' members. */
    program->base.cost = elk_member_package_traits(package).cost;
    program->stateful = program->model->summary.stateful;
    elk_mutex_lock(&program->pool->lock);
    program->pool->stateful_programs[member] += program->stateful;
    elk_mutex_unlock(&program->pool->lock);
}

/* Notes whether the member is worth another try. */
static elk_status add_replica(elk_pool_program *program, size_t member,
                              const elk_model_source *source, bool is_twin)
{
    const uint64_t as_set = UINT64_C(1) << member;
    elk_package *package;
    ELK_TRY(elk_check_interrupt());
    elk_status status =
        elk_member_load(program->pool->group.members[member].device, source, &package);
    program->awaited &= ~as_set;
    if (is_out_of_reach(status) && !is_twin) program->awaited |= as_set;
    ELK_TRY(status);
    const bool is_only_compared = program->stateful;
    if (program->model)
        status = check_replica(program, package, source, is_twin);
    else
        take_as_model(program, member, package);
    if (status != ELK_OK || is_only_compared) {
        elk_package_release(package);
        return status;
    }
    program->replicas[program->base.copies] = (elk_replica){
        .member = member,
        .package = package,
        .is_twin = is_twin,
        .has_raw_layout = !is_twin && elk_member_package_traits(package).has_raw_layout};
    program->base.copies++;
    return ELK_OK;
}

static void note_absence(const elk_member *member, elk_log_level level)
{
    elk_log(level, "%s does not run this model for its pool: %s", elk_member_uri(member),
            elk_last_error());
}

/* `out_unable` is the set of members that do not support the model. */
static elk_status load_replicas(elk_pool_program *program, const elk_model_source *source,
                                uint64_t *out_unable)
{
    const elk_group *group = &program->pool->group;
    elk_error refusal = {.status = ELK_OK};
    uint64_t tried = 0;
    for (size_t left = group->count; left > 0; left--) {
        /* One member has the state, but the next load of a name may go to any other. */
        if (program->stateful && !source->options->name) break;
        const size_t index = next_member(program->pool, tried);
        const elk_member *member = &group->members[index];
        tried |= UINT64_C(1) << index;
        const elk_status status = add_replica(program, index, source, false);
        if (status == ELK_OK) continue;
        if (!can_sit_out(status, source->options)) return status;
        if (status == ELK_UNSUPPORTED) *out_unable |= UINT64_C(1) << index;
        if (says_more(member, status, refusal.status)) elk_error_save(&refusal, status);
        note_absence(member, status == ELK_UNSUPPORTED ? ELK_LOG_INFO : ELK_LOG_WARNING);
    }
    return program->base.copies ? ELK_OK : elk_error_restore(&refusal);
}

/* A twin stands in only for a compiled model. No signature covers it, so not for one that had to be
 * signed. */
static elk_status load_twins(elk_pool_program *program, const elk_load_options *options,
                             uint64_t members)
{
    if (!members || !program->model->summary.compiled || options->public_key) return ELK_OK;
    elk_model_source twin = {.data = options->twin,
                             .size = options->twin_size,
                             .options = &(elk_load_options){.size = sizeof *options}};
    uint8_t *file = NULL;
    if (!twin.data) {
        if (!options->twin_path) return ELK_OK;
        ELK_TRY(elk_read_file(options->twin_path, ELK_MAX_MODEL_BYTES, &file, &twin.size));
        twin.data = file;
    }
    const elk_group *group = &program->pool->group;
    elk_status status = ELK_OK;
    for (size_t i = 0; i < group->count && status != ELK_CANCELLED; i++) {
        status = members >> i & 1 ? add_replica(program, i, &twin, true) : ELK_OK;
        if (status != ELK_OK && status != ELK_CANCELLED)
            note_absence(&group->members[i], ELK_LOG_WARNING);
    }
    elk_free_aligned(file);
    return status == ELK_CANCELLED ? status : ELK_OK;
}

static bool load_on_returned_members(void *user_data, const elk_model_source *source)
{
    elk_pool_program *program = user_data;
    const elk_group *group = &program->pool->group;
    for (size_t i = 0; i < group->count; i++) {
        if (!(program->awaited >> i & 1) || !elk_device_is_healthy(group->members[i].device))
            continue;
        const elk_status status = add_replica(program, i, source, false);
        if (status == ELK_CANCELLED) return false;
        if (status != ELK_OK && !is_out_of_reach(status))
            note_absence(&group->members[i], ELK_LOG_WARNING);
    }
    return program->awaited != 0;
}

static elk_status fill(elk_pool_program *program, const elk_model_source *source)
{
    uint64_t unable = 0;
    ELK_TRY(load_replicas(program, source, &unable));
    for (size_t i = 0; i < program->base.copies; i++)
        program->base.has_raw_layout |= program->replicas[i].has_raw_layout;
    if (!program->stateful) {
        ELK_TRY(load_twins(program, source->options, unable));
        if (program->awaited)
            ELK_TRY(elk_late_loader_start(source, load_on_returned_members, program,
                                          &program->late_loader));
    }
    program->base.description = elk_description_copy(program->model);
    return program->base.description ? ELK_OK : elk_out_of_memory();
}

/* The twin is read once, since its file may change between one member's load and the next. If it
 * cannot be read, the members that need it find that out for themselves. */
static elk_status fill_with_one_twin(elk_pool_program *program, const elk_model_source *given)
{
    elk_load_options options = *given->options;
    elk_model_source source = *given;
    source.options = &options;
    uint8_t *file = NULL;
    if (!options.twin && options.twin_path &&
        elk_read_file(options.twin_path, ELK_MAX_MODEL_BYTES, &file, &options.twin_size) == ELK_OK)
        options.twin = file;
    const elk_status status = fill(program, &source);
    elk_free_aligned(file);
    return status;
}

elk_status elk_pool_program_create(elk_pool *pool, const elk_model_source *source,
                                   elk_pool_program **out_program)
{
    elk_pool_program *program =
        calloc(1, sizeof *program + pool->group.count * sizeof(elk_replica));
    if (!program) return elk_out_of_memory();
    program->pool = pool;
    elk_error result;
    elk_error_save(&result, fill_with_one_twin(program, source));
    if (result.status == ELK_OK)
        *out_program = program;
    else
        elk_pool_program_destroy(program);
    return elk_error_restore(&result);
}

void elk_pool_program_destroy(elk_pool_program *program)
{
    elk_late_loader_stop(program->late_loader);
    if (program->stateful) {
        elk_mutex_lock(&program->pool->lock);
        program->pool->stateful_programs[program->replicas[0].member]--;
        elk_mutex_unlock(&program->pool->lock);
    }
    for (size_t i = 0; i < program->base.copies; i++)
        elk_package_release(program->replicas[i].package);
    free(program);
}
