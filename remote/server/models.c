/* Keeps the lists of models and of names, with the uploads within their bound. */
#include "server/models.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "server/files.h"

/* What a FlatBuffer can address. */
enum { MAX_FILE_BYTES = INT32_MAX };

static struct model *find_id(const struct server *server, const char *id)
{
    struct model *model;
    TAILQ_FOREACH (model, &server->models, link)
        if (!strcmp(model->id, id)) break;
    return model;
}

struct served_name *models_find_name(const struct server *server, const char *text)
{
    struct served_name *name;
    TAILQ_FOREACH (name, &server->names, link)
        if (!strcmp(name->text, text)) break;
    return name;
}

static struct model *find_name_or_id(const struct server *server, const char *text)
{
    const struct served_name *named = models_find_name(server, text);
    return named ? named->model : find_id(server, text);
}

struct model *models_find(const struct server *server, const char *name, const char *version,
                          struct problem *problem)
{
    struct model *model = find_name_or_id(server, name);
    if (!model) {
        problem_set(problem, ELK_INVALID_ARGUMENT, GRPC_STATUS_NOT_FOUND,
                    "this server has no model '%.300s'", name);
        return NULL;
    }
    if (*version && strcmp(version, MODEL_VERSION) != 0) {
        problem_set(problem, ELK_INVALID_ARGUMENT, GRPC_STATUS_NOT_FOUND,
                    "model '%s' has only version " MODEL_VERSION ", not '%.40s'", name, version);
        return NULL;
    }
    model->used_ns = elk_now_ns();
    return model;
}

/* Finds the longest start of `text` that is a model, and that ends at a slash or the end. Returns
 * the rest, or NULL. */
static const char *split_reference(const struct server *server, const char *text,
                                   char out_name[MAX_MODEL_NAME_BYTES + 1])
{
    const size_t whole = strlen(text);
    for (size_t length = whole < MAX_MODEL_NAME_BYTES ? whole : MAX_MODEL_NAME_BYTES; length > 0;
         length--) {
        if (length < whole && (text[length] != '/' || !text[length + 1])) continue;
        memcpy(out_name, text, length);
        out_name[length] = '\0';
        if (find_name_or_id(server, out_name)) return text + length + (length < whole);
    }
    return NULL;
}

bool models_resolve(const struct server *server, const char *text, const char *version,
                    struct reference *out_reference, struct problem *problem)
{
    const char *entry_point = split_reference(server, text, out_reference->name);
    out_reference->model =
        models_find(server, entry_point ? out_reference->name : text, version, problem);
    out_reference->entry_point = entry_point;
    return entry_point && out_reference->model;
}

static bool make_room_for_upload(struct server *server, struct problem *problem)
{
    int count = 0;
    struct model *model, *idlest = NULL;
    TAILQ_FOREACH (model, &server->models, link) {
        if (!model->uploaded) continue;
        count++;
        if (!model->users && (!idlest || model->used_ns < idlest->used_ns)) idlest = model;
    }
    if (count < server->options->max_uploads) return true;
    if (!idlest)
        return fail(problem, ELK_QUEUE_FULL,
                    "the server keeps %d uploads (--max-uploads), and each is named or in use",
                    count);
    log_line("evicted %s", idlest->id);
    TAILQ_REMOVE(&server->models, idlest, link);
    model_discard(server, idlest);
    return true;
}

struct model *models_add_upload(struct server *server, struct model *model, struct problem *problem)
{
    struct model *kept = find_id(server, model->id);
    if (kept || !make_room_for_upload(server, problem)) {
        model_discard(server, model);
    } else {
        log_line("loaded the upload %s", model->id);
        TAILQ_INSERT_TAIL(&server->models, model, link);
        kept = model;
    }
    if (kept) kept->used_ns = elk_now_ns();
    return kept;
}

bool models_check_name(const char *text, struct problem *problem)
{
    if (!*text || strlen(text) > MAX_MODEL_NAME_BYTES || !is_printable(text) ||
        !strncmp(text, ELK_MODEL_ID_PREFIX, strlen(ELK_MODEL_ID_PREFIX)))
        return fail_invalid(problem,
                            "a model's name is 1 to %d bytes of printable text that do not start "
                            "with '" ELK_MODEL_ID_PREFIX "', unlike '%.300s'",
                            MAX_MODEL_NAME_BYTES, text);
    return true;
}

bool models_add_name(struct server *server, const char *text, struct model *model, bool uploaded,
                     struct problem *problem)
{
    struct served_name *name = models_find_name(server, text);
    if (name)
        return name->model == model ||
               fail_with_code(problem, ELK_INVALID_ARGUMENT, GRPC_STATUS_ALREADY_EXISTS,
                              "the name '%s' belongs to another model", text);
    int uploaded_count = 0;
    TAILQ_FOREACH (name, &server->names, link) uploaded_count += name->uploaded;
    if (uploaded && uploaded_count >= server->options->max_uploads)
        return fail(problem, ELK_QUEUE_FULL,
                    "uploads have %d names (--max-uploads); unload one first", uploaded_count);

    name = malloc(sizeof *name);
    if (!name) return fail_out_of_memory(problem);
    *name = (struct served_name){.model = model, .uploaded = uploaded};
    snprintf(name->text, sizeof name->text, "%s", text);
    TAILQ_INSERT_TAIL(&server->names, name, link);
    model->users++;
    log_line("serving '%s' (%s)", text, model->id);
    return true;
}

void models_remove_name(struct server *server, struct served_name *name)
{
    TAILQ_REMOVE(&server->names, name, link);
    name->model->users--;
    free(name);
}

/* The PATH of the first NAME=PATH in `list` with the NAME of `pair`, or NULL. */
static const char *find_path(const struct text_list *list, const char *pair)
{
    const size_t length = strcspn(pair, "=") + 1;
    for (size_t i = 0; i < list->count; i++)
        if (!strncmp(list->items[i], pair, length)) return list->items[i] + length;
    return NULL;
}

/* Reads "INPUT:1,8". An input's name may have colons too, and a scalar has no numbers. */
static bool read_shape(const char *text, elk_arena *arena, elk_input_shape *out_shape)
{
    const char *colon = strrchr(text, ':');
    if (!colon) return false;
    *out_shape =
        (elk_input_shape){.name = elk_arena_format(arena, "%.*s", (int)(colon - text), text)};
    if (!colon[1]) return true;
    for (const char *separator = colon; *separator;) {
        if (out_shape->rank == ELK_MAX_RANK || !isdigit((unsigned char)separator[1])) return false;
        char *end;
        const long long size = strtoll(separator + 1, &end, 10);
        if (size > INT32_MAX || (*end && *end != ',')) return false;
        out_shape->shape[out_shape->rank++] = (int32_t)size;
        separator = end;
    }
    return true;
}

/* Gives `source` each --shape with the NAME of `pair`. */
static bool find_shapes(const struct text_list *list, const char *pair, elk_arena *arena,
                        struct model_source *source, struct problem *problem)
{
    elk_input_shape *shapes = elk_arena_allocate(arena, list->count, sizeof *shapes);
    for (size_t i = 0; shapes && i < list->count; i++) {
        const char *text = find_path(&(struct text_list){&list->items[i], 1}, pair);
        if (text && !read_shape(text, arena, &shapes[source->shape_count++]))
            return fail_invalid(problem,
                                "--shape wants NAME=INPUT: and up to %d sizes, such as "
                                "speech=audio:1,16000; got '%s'",
                                ELK_MAX_RANK, list->items[i]);
    }
    source->shapes = shapes;
    return !arena->exceeded || fail_out_of_memory(problem);
}

static bool load_configured(struct server *server, const char *pair, elk_arena *arena,
                            struct problem *problem)
{
    const char *equals = strchr(pair, '=');
    const char *name = elk_arena_format(arena, "%.*s", (int)(equals - pair), pair);
    if (!name) return fail_out_of_memory(problem);

    const char *twin = find_path(&server->options->twins, pair);
    struct model_source source = {0};
    if (!models_check_name(name, problem) ||
        !find_shapes(&server->options->shapes, pair, arena, &source, problem) ||
        !read_file(equals + 1, MAX_FILE_BYTES, arena, &source.file, problem) ||
        (twin && !read_file(twin, MAX_FILE_BYTES, arena, &source.twin, problem)))
        return false;
    struct problem cause;
    struct model *model = model_create(server, &source, &cause);
    if (!model)
        return fail(problem, cause.status, "cannot load '%s': %s", equals + 1, cause.message);
    /* An id leads to the first model that has it. */
    const struct model *first = find_id(server, model->id);
    TAILQ_INSERT_TAIL(&server->models, model, link);
    if (first && strcmp(first->id_with_twin, model->id_with_twin) != 0)
        return fail_invalid(problem, "'%s' is served under two names, so both need the same --twin",
                            equals + 1);
    return models_add_name(server, name, model, false, problem);
}

bool models_load_configured(struct server *server, struct problem *problem)
{
    const struct options *options = server->options;
    for (size_t i = 0; i < options->twins.count; i++) {
        const char *pair = options->twins.items[i];
        if (!strchr(pair, '=') || !find_path(&options->models, pair))
            return fail_invalid(problem, "--twin wants NAME=PATH with a --model's name, got '%s'",
                                pair);
        if (find_path(&(struct text_list){options->twins.items, i}, pair))
            return fail_invalid(problem, "a model has one --twin, and '%s' is its second", pair);
    }
    for (size_t i = 0; i < options->shapes.count; i++)
        if (!find_path(&options->models, options->shapes.items[i]))
            return fail_invalid(problem, "--shape must start with a --model's NAME=, got '%s'",
                                options->shapes.items[i]);
    for (size_t i = 0; i < options->models.count; i++) {
        elk_arena arena = {0};
        const bool loaded = load_configured(server, options->models.items[i], &arena, problem);
        elk_arena_free(&arena);
        if (!loaded) return false;
    }
    return true;
}

void models_clear(struct server *server)
{
    for (struct served_name *name = TAILQ_FIRST(&server->names), *next; name; name = next) {
        next = TAILQ_NEXT(name, link);
        models_remove_name(server, name);
    }
    for (struct model *model; (model = TAILQ_FIRST(&server->models));) {
        TAILQ_REMOVE(&server->models, model, link);
        model_discard(server, model);
    }
}
