/* Keeps the lists of models and of names, with the uploads within their bound. */
#include "server/models/catalog.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct model *find_id(const struct server *server, const char *id)
{
    struct model *model;
    FOR_EACH_ITEM (model, &server->models, link)
        if (!strcmp(model->id, id)) break;
    return model;
}

struct served_name *catalog_find_name(const struct server *server, const char *text)
{
    struct served_name *name;
    FOR_EACH_ITEM (name, &server->names, link)
        if (!strcmp(name->text, text)) break;
    return name;
}

static struct model *find_name_or_id(const struct server *server, const char *text)
{
    const struct served_name *named = catalog_find_name(server, text);
    return named ? named->model : find_id(server, text);
}

struct model *catalog_find(const struct server *server, const char *name, const char *version,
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

bool catalog_resolve(const struct server *server, const char *text, const char *version,
                     struct reference *out_reference, struct problem *problem)
{
    const char *entry_point = split_reference(server, text, out_reference->name);
    out_reference->model =
        catalog_find(server, entry_point ? out_reference->name : text, version, problem);
    out_reference->entry_point = entry_point;
    return entry_point && out_reference->model;
}

const struct model *catalog_add(struct server *server, struct model *model)
{
    elk_list_insert_before(&server->models, &model->link);
    return find_id(server, model->id);
}

static bool make_room_for_upload(struct server *server, struct problem *problem)
{
    int count = 0;
    struct model *model, *least_recent = NULL;
    FOR_EACH_ITEM (model, &server->models, link) {
        if (!model->uploaded) continue;
        count++;
        if (!model->users && (!least_recent || model->used_ns < least_recent->used_ns))
            least_recent = model;
    }
    if (count < server->options->max_uploads) return true;
    if (!least_recent)
        return fail(problem, ELK_QUEUE_FULL,
                    "the server keeps %d uploads (--max-uploads), and each is named or in use",
                    count);
    log_line("evicted %s", least_recent->id);
    elk_list_remove(&least_recent->link);
    model_discard(server, least_recent);
    return true;
}

struct model *catalog_add_upload(struct server *server, struct model *model,
                                 struct problem *problem)
{
    struct model *kept = find_id(server, model->id);
    if (kept || !make_room_for_upload(server, problem)) {
        model_discard(server, model);
    } else {
        log_line("loaded the upload %s", model->id);
        elk_list_insert_before(&server->models, &model->link);
        kept = model;
    }
    if (kept) kept->used_ns = elk_now_ns();
    return kept;
}

bool catalog_check_name(const char *text, struct problem *problem)
{
    if (!*text || strlen(text) > MAX_MODEL_NAME_BYTES || !is_printable(text) ||
        !strncmp(text, ELK_MODEL_ID_PREFIX, strlen(ELK_MODEL_ID_PREFIX)))
        return fail_invalid(problem,
                            "a model's name is 1 to %d bytes of printable text that do not start "
                            "with '" ELK_MODEL_ID_PREFIX "', unlike '%.300s'",
                            MAX_MODEL_NAME_BYTES, text);
    return true;
}

bool catalog_add_name(struct server *server, const char *text, struct model *model, bool uploaded,
                      struct problem *problem)
{
    struct served_name *name = catalog_find_name(server, text);
    if (name)
        return name->model == model ||
               fail_with_code(problem, ELK_INVALID_ARGUMENT, GRPC_STATUS_ALREADY_EXISTS,
                              "the name '%s' belongs to another model", text);
    int uploaded_count = 0;
    FOR_EACH_ITEM (name, &server->names, link) uploaded_count += name->uploaded;
    if (uploaded && uploaded_count >= server->options->max_uploads)
        return fail(problem, ELK_QUEUE_FULL,
                    "uploads have %d names (--max-uploads); unload one first", uploaded_count);

    name = malloc(sizeof *name);
    if (!name) return fail_out_of_memory(problem);
    *name = (struct served_name){.model = model, .uploaded = uploaded};
    snprintf(name->text, sizeof name->text, "%s", text);
    elk_list_insert_before(&server->names, &name->link);
    model->users++;
    log_line("serving '%s' (%s)", text, model->id);
    return true;
}

void catalog_remove_name(struct served_name *name)
{
    elk_list_remove(&name->link);
    name->model->users--;
    free(name);
}

void catalog_clear(struct server *server)
{
    for (struct served_name *name = FIRST_ITEM(&server->names, struct served_name, link), *next;
         name; name = next) {
        next = NEXT_ITEM(&server->names, name, link);
        catalog_remove_name(name);
    }
    for (struct model *model; (model = FIRST_ITEM(&server->models, struct model, link));) {
        elk_list_remove(&model->link);
        model_discard(server, model);
    }
}
