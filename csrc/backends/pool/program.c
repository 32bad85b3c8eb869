/* Which members of a pool get a model. */
#include "backends/pool/program.h"

#include <string.h>

#include "base/file.h"
#include "base/log.h"
#include "format/tflite.h"
#include "runtime/package.h"

/* The member is at fault and not the model, so the others may do without it. */
static bool can_sit_out(elk_status status)
{
    return status == ELK_UNSUPPORTED || status == ELK_DEVICE_LOST || status == ELK_DEVICE_FAULT ||
           status == ELK_DEVICE_NOT_FOUND || status == ELK_DEVICE_BUSY ||
           status == ELK_DEVICE_PERMISSION || status == ELK_DEADLINE_EXCEEDED;
}

static void note_absence(const elk_member *member, elk_log_level level)
{
    elk_log(level, "%s will not run this model for its pool: %s", elk_member_uri(member),
            elk_last_error());
}

/* A stateful model stays where it is first loaded, so this is the order in which to try members:
 * the healthy before the others, and those with the fewest such models first. */
static size_t next_member(elk_pool *pool, uint64_t tried)
{
    size_t best = 0, lowest = SIZE_MAX;
    pthread_mutex_lock(&pool->lock);
    for (size_t i = 0; i < pool->group.count; i++) {
        if (tried >> i & 1) continue;
        const bool healthy = elk_device_is_healthy(pool->group.members[i].device);
        const size_t burden = healthy ? pool->stateful_programs[i] : SIZE_MAX - 1;
        if (burden < lowest) best = i, lowest = burden;
    }
    pthread_mutex_unlock(&pool->lock);
    return best;
}

static void add_replica(elk_pool_program *program, size_t member, elk_package *package,
                        bool is_twin)
{
    if (!program->model) {
        program->model = package->description;
        /* No cache token: grouping requests by model would only starve other models' members. */
        program->base.cost = package->program->cost;
    }
    program->replicas[program->base.copies++] =
        (elk_replica){.member = member, .package = package, .is_twin = is_twin};
    if (!is_twin) program->base.has_raw_layout |= package->has_raw_layout;
    if (!package->description->summary.stateful) return;
    program->stateful = true;
    pthread_mutex_lock(&program->pool->lock);
    program->pool->stateful_programs[member]++;
    pthread_mutex_unlock(&program->pool->lock);
}

/* `out_unable` is the set of members that do not support the model. */
static elk_status load_replicas(elk_pool_program *program, const elk_model_source *source,
                                uint64_t *out_unable)
{
    const elk_group *group = &program->pool->group;
    elk_error refusal = {.status = ELK_OK};
    uint64_t tried = 0;
    for (size_t left = group->count; left > 0 && !program->stateful; left--) {
        const size_t index = next_member(program->pool, tried);
        const elk_member *member = &group->members[index];
        tried |= UINT64_C(1) << index;
        elk_package *package;
        const elk_status status = elk_package_load_member(member->device, source, &package);
        if (status == ELK_OK) {
            add_replica(program, index, package, false);
            continue;
        }
        if (!can_sit_out(status)) return status;
        if (status == ELK_UNSUPPORTED) *out_unable |= UINT64_C(1) << index;
        /* That a CPU cannot run a compiled model is the least telling of reasons. */
        if (refusal.status == ELK_OK || elk_device_get_info(member->device)->accelerator)
            elk_error_save(&refusal, status);
        note_absence(member, status == ELK_UNSUPPORTED ? ELK_LOG_INFO : ELK_LOG_WARNING);
    }
    return program->base.copies ? ELK_OK : elk_error_restore(&refusal);
}

static bool same_tensors(const elk_tensor_info *a, const elk_tensor_info *b, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(a[i].name, b[i].name) != 0 || !elk_tensors_match(&a[i], &b[i])) return false;
    return true;
}

static elk_status check_twin(const elk_description *twin, const elk_description *model)
{
    const size_t inputs = model->summary.input_count, outputs = model->summary.output_count;
    if (!twin->summary.stateful && twin->summary.input_count == inputs &&
        twin->summary.output_count == outputs &&
        same_tensors(twin->inputs, model->inputs, inputs) &&
        same_tensors(twin->outputs, model->outputs, outputs))
        return ELK_OK;
    return elk_fail(ELK_INVALID_ARGUMENT,
                    "the twin's inputs and outputs are not those of the compiled model");
}

static void load_twin(elk_pool_program *program, size_t index, const elk_model_source *twin)
{
    const elk_member *member = &program->pool->group.members[index];
    elk_package *package = NULL;
    elk_status status = elk_package_load_member(member->device, twin, &package);
    if (status == ELK_OK) status = check_twin(package->description, program->model);
    if (status == ELK_OK) {
        add_replica(program, index, package, true);
    } else {
        note_absence(member, ELK_LOG_WARNING);
        elk_package_release(package);
    }
}

static elk_status load_twins(elk_pool_program *program, const elk_load_options *options,
                             uint64_t members)
{
    if (!members || program->stateful || !(options->twin || options->twin_path)) return ELK_OK;
    elk_model_source twin = {.data = options->twin, .size = options->twin_size, .options = options};
    uint8_t *file = NULL;
    if (!twin.data) {
        ELK_TRY(elk_read_file(options->twin_path, ELK_MAX_MODEL_BYTES, &file, &twin.size));
        twin.data = file;
    }
    for (size_t i = 0; i < program->pool->group.count; i++)
        if (members >> i & 1) load_twin(program, i, &twin);
    free(file);
    return ELK_OK;
}

static elk_status fill(elk_pool_program *program, const elk_model_source *source)
{
    uint64_t unable = 0;
    ELK_TRY(load_replicas(program, source, &unable));
    ELK_TRY(load_twins(program, source->options, unable));
    program->base.description = elk_description_copy(program->model);
    return program->base.description ? ELK_OK : elk_out_of_memory();
}

elk_status elk_pool_program_create(elk_pool *pool, const elk_model_source *source,
                                   elk_pool_program **out_program)
{
    elk_pool_program *program =
        calloc(1, sizeof *program + pool->group.count * sizeof(elk_replica));
    if (!program) return elk_out_of_memory();
    program->pool = pool;
    elk_error result;
    elk_error_save(&result, fill(program, source));
    if (result.status == ELK_OK)
        *out_program = program;
    else
        elk_pool_program_destroy(program);
    return elk_error_restore(&result);
}

void elk_pool_program_destroy(elk_pool_program *program)
{
    if (program->stateful) {
        pthread_mutex_lock(&program->pool->lock);
        program->pool->stateful_programs[program->replicas[0].member]--;
        pthread_mutex_unlock(&program->pool->lock);
    }
    for (size_t i = 0; i < program->base.copies; i++)
        elk_package_release(program->replicas[i].package);
    free(program);
}
