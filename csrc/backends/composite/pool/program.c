/* Decides which members of a pool get a model, or an instance of it. */
#include "backends/composite/pool/program.h"

#include <string.h>

#include "backends/composite/pool/agreement.h"
#include "backends/composite/pool/saved_source.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "base/os/file.h"
#include "base/refcount.h"
#include "format/tflite/model.h"

/* What a program and its instances share. */
typedef struct elk_pool_family {
    elk_refcount references;
    elk_saved_source saved; /* only if a member may have to load the model later */

    /* Of a stateful model, the first package on each member, for making instances. Retained. */
    _Atomic(elk_package *) first_loads[ELK_MAX_MEMBERS];
} elk_pool_family;

static bool is_unreachable(elk_status status)
{
    return status == ELK_DEVICE_LOST || status == ELK_DEVICE_FAULT ||
           status == ELK_DEVICE_NOT_FOUND || status == ELK_DEVICE_BUSY ||
           status == ELK_DEADLINE_EXCEEDED || status == ELK_QUEUE_FULL;
}

/* The member is at fault and not the model, so the others may do without it. */
static bool can_go_without(elk_status status, const elk_load_options *options)
{
    const bool lacks_the_name = options->name && status == ELK_INVALID_ARGUMENT;
    return is_unreachable(status) || lacks_the_name || status == ELK_UNSUPPORTED ||
           status == ELK_DEVICE_PERMISSION;
}

/* Which refusal to report. That a CPU cannot run a compiled model is the least useful. */
static bool is_better_reason(const elk_member *member, elk_status status, elk_status known)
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
        const size_t load = healthy ? pool->stateful_programs[i] : SIZE_MAX - 1;
        if (load < lowest) best = i, lowest = load;
    }
    elk_mutex_unlock(&pool->lock);
    return best;
}

/* Two servers may give one name to different files. */
static bool is_same_file(const elk_package *a, const elk_package *b)
{
    const char *id = elk_member_package_traits(a).file_id;
    const char *other_id = elk_member_package_traits(b).file_id;
    return !id || !other_id || strcmp(id, other_id) == 0;
}

static elk_status check_same_file(const elk_package *package, const elk_package *first,
                                  const char *name)
{
    if (!name || is_same_file(package, first)) return ELK_OK;
    return elk_fail(ELK_INVALID_MODEL,
                    "%s and %s serve different files as '%.200s': serve the same file on both, or "
                    "load it by its path",
                    elk_package_uri(package), elk_package_uri(first), name);
}

/* The compiler drops a twin's signatures, and an older server reports none. So those two may agree
 * on the defaults alone, and then get no other request. */
static elk_status check_agreement(elk_replica *replica, const elk_package *first)
{
    const elk_description *other = elk_package_description(replica->package);
    const elk_agreement agreement = elk_compare_models(other, elk_package_description(first));
    replica->runs_every_call = agreement == ELK_AGREES_ON_EVERY_CALL;
    const bool may_lack_signatures = replica->is_twin || elk_has_only_defaults(other);
    if (replica->runs_every_call || (agreement == ELK_AGREES_ON_DEFAULTS && may_lack_signatures))
        return ELK_OK;
    return elk_fail(ELK_INVALID_MODEL, "the %s on %s has other %s than the model on %s",
                    replica->is_twin ? "twin" : "model", elk_package_uri(replica->package),
                    agreement == ELK_AGREES_ON_NOTHING ? "inputs, outputs or state"
                                                       : "entry points or open dimensions",
                    elk_package_uri(first));
}

static void take_as_model(elk_pool_program *program, const elk_replica *first)
{
    program->model = elk_package_description(first->package);
    /* No cache token: grouping requests by model would only starve other models' members. */
    program->base.cost = elk_member_package_traits(first->package).cost;
    program->stateful = program->model->summary.stateful;
    if (!program->stateful) return;
    elk_mutex_lock(&program->pool->lock);
    program->pool->stateful_programs[first->member]++;
    elk_mutex_unlock(&program->pool->lock);
    elk_package *none = NULL;
    if (atomic_compare_exchange_strong(&program->family->first_loads[first->member], &none,
                                       first->package))
        elk_package_retain(first->package);
}

/* Takes over the replica's package. */
static void add_replica(elk_pool_program *program, elk_replica replica)
{
    if (!program->model) take_as_model(program, &replica);
    replica.pool = program->pool;
    replica.has_raw_layout =
        !replica.is_twin && elk_member_package_traits(replica.package).has_raw_layout;
    program->replicas[program->base.copies] = replica;
    program->base.copies++;
}

/* A stateful model has one replica, so any further load is only compared with it. */
static elk_status compare_and_add(elk_pool_program *program, elk_replica replica, const char *name)
{
    const elk_package *first = program->replicas[0].package;
    elk_status status = ELK_OK;
    if (first && !program->stateful) status = check_agreement(&replica, first);
    if (first && status == ELK_OK) status = check_same_file(replica.package, first, name);
    if (status == ELK_OK && !program->stateful)
        add_replica(program, replica);
    else
        elk_package_release(replica.package);
    return status;
}

/* Also notes whether the member is worth another try. */
static elk_status load_replica(elk_pool_program *program, size_t member,
                               const elk_model_source *source, bool is_twin)
{
    ELK_TRY(elk_check_interrupt());
    elk_replica replica = {.member = member, .is_twin = is_twin, .runs_every_call = true};
    elk_status status =
        elk_member_load(program->pool->group.members[member].device, source, &replica.package);
    if (status == ELK_OK) status = compare_and_add(program, replica, source->options->name);
    const uint64_t as_set = UINT64_C(1) << member;
    if (is_unreachable(status) && !is_twin)
        program->unreachable |= as_set;
    else
        program->unreachable &= ~as_set;
    return status;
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
        const elk_status status = load_replica(program, index, source, false);
        if (status == ELK_OK) continue;
        if (!can_go_without(status, source->options)) return status;
        if (status == ELK_UNSUPPORTED) *out_unable |= UINT64_C(1) << index;
        if (is_better_reason(member, status, refusal.status)) elk_error_save(&refusal, status);
        note_absence(member, status == ELK_UNSUPPORTED ? ELK_LOG_INFO : ELK_LOG_WARNING);
    }
    return program->model ? ELK_OK : elk_error_restore(&refusal);
}

/* A twin stands in only for a compiled model. No signature covers it, so not for one that had to be
 * signed. */
static elk_status load_twins(elk_pool_program *program, const elk_load_options *options,
                             uint64_t members)
{
    if (!members || options->public_key || !elk_description_summary(program->model)->compiled)
        return ELK_OK;
    const elk_load_options twin_options = {.size = sizeof twin_options,
                                           .shapes = options->shapes,
                                           .shape_count = options->shape_count};
    elk_model_source twin = {
        .data = options->twin, .size = options->twin_size, .options = &twin_options};
    uint8_t *file = NULL;
    if (!twin.data) {
        if (!options->twin_path) return ELK_OK;
        ELK_TRY(elk_read_file(options->twin_path, ELK_MAX_MODEL_BYTES, &file, &twin.size));
        twin.data = file;
    }
    const elk_group *group = &program->pool->group;
    elk_status status = ELK_OK;
    for (size_t i = 0; i < group->count && status != ELK_CANCELLED; i++) {
        status = members >> i & 1 ? load_replica(program, i, &twin, true) : ELK_OK;
        if (status != ELK_OK && status != ELK_CANCELLED)
            note_absence(&group->members[i], ELK_LOG_WARNING);
    }
    elk_free_aligned(file);
    return status == ELK_CANCELLED ? status : ELK_OK;
}

static bool load_on_returned_members(void *user_data)
{
    elk_pool_program *program = user_data;
    const elk_group *group = &program->pool->group;
    for (size_t i = 0; i < group->count; i++) {
        if (!(program->unreachable >> i & 1) || !elk_device_is_healthy(group->members[i].device))
            continue;
        const elk_status status = load_replica(program, i, &program->family->saved.source, false);
        if (status == ELK_CANCELLED) return false;
        if (status != ELK_OK && !is_unreachable(status))
            note_absence(&group->members[i], ELK_LOG_WARNING);
    }
    return program->unreachable != 0;
}

/* The last step of a load or an instantiation. An instance shares the description of its `origin`.
 */
static elk_status finish_program(elk_pool_program *program, const elk_pool_program *origin)
{
    for (size_t i = 0; i < program->base.copies; i++)
        program->base.has_raw_layout |= program->replicas[i].has_raw_layout;
    if (program->unreachable && !program->stateful)
        ELK_TRY(elk_late_loader_start(load_on_returned_members, program, &program->late_loader));
    program->base.description = origin ? elk_description_share(origin->base.description)
                                       : elk_description_copy(program->model);
    return program->base.description ? ELK_OK : elk_out_of_memory();
}

static elk_status fill(elk_pool_program *program, const elk_model_source *source)
{
    uint64_t unable = 0;
    ELK_TRY(load_replicas(program, source, &unable));
    if (!program->stateful) ELK_TRY(load_twins(program, source->options, unable));
    if (program->stateful ? program->pool->group.count > 1 : program->unreachable != 0)
        ELK_TRY(elk_source_save(source, &program->family->saved));
    return finish_program(program, NULL);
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

static elk_pool_program *allocate_program(elk_pool *pool)
{
    elk_pool_program *program =
        calloc(1, sizeof *program + pool->group.count * sizeof(elk_replica));
    if (program) program->pool = pool;
    return program;
}

/* Gives the caller `program` if `status` is ELK_OK, and otherwise destroys it. */
static elk_status hand_out(elk_pool_program *program, elk_status status,
                           elk_pool_program **out_program)
{
    elk_error result;
    elk_error_save(&result, status);
    if (status == ELK_OK)
        *out_program = program;
    else
        elk_pool_program_destroy(program);
    return elk_error_restore(&result);
}

elk_status elk_pool_program_create(elk_pool *pool, const elk_model_source *source,
                                   elk_pool_program **out_program)
{
    elk_pool_program *program = allocate_program(pool);
    elk_pool_family *family = program ? calloc(1, sizeof *family) : NULL;
    if (!family) {
        free(program);
        return elk_out_of_memory();
    }
    family->references = 1;
    program->family = family;
    return hand_out(program, fill_with_one_twin(program, source), out_program);
}

/* ---- Instances ---- */

static elk_status instantiate_replicas(elk_pool_program *program, const elk_pool_program *origin)
{
    /* Read first: the origin's late loader counts a replica before it takes it out of this set. */
    program->unreachable = origin->unreachable;
    for (size_t i = 0; i < origin->base.copies; i++) {
        const elk_replica *original = &origin->replicas[i];
        elk_replica replica = {.member = original->member,
                               .is_twin = original->is_twin,
                               .runs_every_call = original->runs_every_call};
        ELK_TRY(elk_package_create_instance(original->package, &replica.package));
        add_replica(program, replica);
        program->unreachable &= ~(UINT64_C(1) << replica.member);
    }
    return ELK_OK;
}

/* Loads a stateful model on one more member, where it must be all that it is on `first`. */
static elk_status load_again(const elk_pool_program *program, const elk_package *first,
                             elk_replica *replica)
{
    const elk_model_source *source = &program->family->saved.source;
    elk_device *device = program->pool->group.members[replica->member].device;
    ELK_TRY(elk_member_load(device, source, &replica->package));
    elk_status status = check_same_file(replica->package, first, source->options->name);
    if (status == ELK_OK) status = check_agreement(replica, first);
    if (status == ELK_OK && !replica->runs_every_call)
        status = elk_fail(ELK_UNSUPPORTED, "it knows no entry points or open dimensions");
    if (status != ELK_OK) elk_package_release(replica->package);
    return status;
}

static elk_status place_stateful_instance(elk_pool_program *program, const elk_pool_program *origin)
{
    const elk_group *group = &program->pool->group;
    elk_status status = ELK_OK;
    uint64_t tried = 0;
    for (size_t left = group->count; left > 0 && status != ELK_CANCELLED; left--) {
        elk_replica replica = {.member = next_member(program->pool, tried),
                               .runs_every_call = true};
        tried |= UINT64_C(1) << replica.member;
        elk_package *loaded = program->family->first_loads[replica.member];
        status = loaded ? elk_package_create_instance(loaded, &replica.package)
                        : load_again(program, origin->replicas[0].package, &replica);
        if (status == ELK_OK) add_replica(program, replica);
        if (status == ELK_OK || loaded) return status;
        note_absence(&group->members[replica.member], ELK_LOG_INFO);
    }
    return status;
}

elk_status elk_pool_program_instantiate(const elk_pool_program *origin,
                                        elk_pool_program **out_program)
{
    elk_pool_program *program = allocate_program(origin->pool);
    if (!program) return elk_out_of_memory();
    program->family = origin->family;
    elk_refcount_retain(&program->family->references);
    elk_status status = origin->stateful ? place_stateful_instance(program, origin)
                                         : instantiate_replicas(program, origin);
    if (status == ELK_OK) status = finish_program(program, origin);
    return hand_out(program, status, out_program);
}

static void release_family(elk_pool_family *family)
{
    if (!elk_refcount_release(&family->references)) return;
    for (size_t i = 0; i < ELK_MAX_MEMBERS; i++) elk_package_release(family->first_loads[i]);
    elk_region_free(&family->saved.memory);
    free(family);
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
    release_family(program->family);
    free(program);
}
