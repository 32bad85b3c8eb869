/* The served models, and the names that lead to them. */
#ifndef ELK_SERVER_MODELS_H
#define ELK_SERVER_MODELS_H

#include "server/model.h"

enum { MAX_MODEL_NAME_BYTES = 255 };

struct served_name {
    char text[MAX_MODEL_NAME_BYTES + 1];
    struct model *model;
    bool uploaded;
    TAILQ_ENTRY(served_name) link;
};

/* Loads and names the operator's models. */
bool models_load_configured(struct server *server, struct problem *problem);

/* Serves an upload, and takes it. Returns the copy that is kept, which may be an earlier one. */
struct model *models_add_upload(struct server *server, struct model *model,
                                struct problem *problem);

/* What a client's text refers to. */
struct reference {
    struct model *model;
    const char *entry_point;             /* in that text; "" if it has none. It may not exist. */
    char name[MAX_MODEL_NAME_BYTES + 1]; /* the model's name or id, without the entry point */
};

/* By name or by id. */
struct model *models_find(const struct server *server, const char *name, const char *version,
                          struct problem *problem);

/* The same, but "MODEL/ENTRY_POINT" works too, unless that is itself the name of a model. */
bool models_resolve(const struct server *server, const char *text, const char *version,
                    struct reference *out_reference, struct problem *problem);

/* NULL if there is no such name. */
struct served_name *models_find_name(const struct server *server, const char *text);

bool models_check_name(const char *text, struct problem *problem);
bool models_add_name(struct server *server, const char *text, struct model *model, bool uploaded,
                     struct problem *problem);
void models_remove_name(struct server *server, struct served_name *name);

/* Hands every model to the worker, to be unloaded. */
void models_clear(struct server *server);

#endif
