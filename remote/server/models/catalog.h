/* The served models, and the names that lead to them. */
#ifndef ELK_SERVER_MODELS_CATALOG_H
#define ELK_SERVER_MODELS_CATALOG_H

#include "server/models/model.h"

enum { MAX_MODEL_NAME_BYTES = 255 };

struct served_name {
    char text[MAX_MODEL_NAME_BYTES + 1];
    struct model *model;
    bool uploaded;
    elk_link link;
};

/* Serves one of the operator's models, and takes it. Returns the first model with the same id,
 * which is the one that the id leads to. */
const struct model *catalog_add(struct server *server, struct model *model);

/* Serves an upload, and takes it. Returns the copy that is kept, which may be an earlier one. */
struct model *catalog_add_upload(struct server *server, struct model *model,
                                 struct problem *problem);

/* What a client's text refers to. */
struct reference {
    struct model *model;
    const char *entry_point;             /* in that text; "" if it has none. It may not exist. */
    char name[MAX_MODEL_NAME_BYTES + 1]; /* the model's name or id, without the entry point */
};

/* By name or by id. */
struct model *catalog_find(const struct server *server, const char *name, const char *version,
                           struct problem *problem);

/* The same, but "MODEL/ENTRY_POINT" works too, unless that is itself the name of a model. */
bool catalog_resolve(const struct server *server, const char *text, const char *version,
                     struct reference *out_reference, struct problem *problem);

/* NULL if there is no such name. */
struct served_name *catalog_find_name(const struct server *server, const char *text);

bool catalog_check_name(const char *text, struct problem *problem);
bool catalog_add_name(struct server *server, const char *text, struct model *model, bool uploaded,
                      struct problem *problem);
void catalog_remove_name(struct served_name *name);

/* Hands every model to the worker, to be unloaded. */
void catalog_clear(struct server *server);

#endif
