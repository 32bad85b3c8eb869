/* The inside of a package. */
#ifndef ELK_RUNTIME_HANDLES_PACKAGE_H
#define ELK_RUNTIME_HANDLES_PACKAGE_H

#include "runtime/handles/engine.h"
#include "runtime/requests/state.h"

/* A model's file, which a package shares with its instances. */
typedef struct elk_model_bytes {
    elk_refcount references;
    uint8_t *data;
    size_t size;
} elk_model_bytes;

struct elk_package {
    elk_refcount handles;    /* the user's: the last one closes the package */
    elk_refcount references; /* keep this struct: one for all the handles, one for each request */
    uint64_t id;
    elk_device *device; /* while there are handles */
    elk_engine *engine;
    elk_description *description;
    bool has_raw_layout;
    bool has_file; /* false if it was loaded by name, or is a pipeline */

    /* Held for the whole of an unload. Taken before the engine's lock. */
    elk_mutex control;
    elk_program *program;   /* NULL once unloaded */
    elk_model_bytes *model; /* likewise */
    atomic_bool unloaded;

    /* Guarded by the engine's lock. */
    bool open;
    size_t uses; /* what an unload waits for: requests, jobs and calls */
    elk_link link;
    elk_flow flow;
    elk_state_history history;
    int64_t stopped_ns;                     /* when it ceased to be open */
    struct elk_known_answer *known_answers; /* only ever added to at the front */
};

/* NULL is ignored. */
void elk_model_bytes_release(elk_model_bytes *model);

void elk_package_reference(elk_package *package);

/* Takes no lock, so it may be called with one held if the engine has another reference. */
void elk_package_unreference(elk_package *package);

/* Takes the engine's lock, or fails with ELK_CLOSED. */
elk_status elk_package_lock(elk_package *package);

/* ELK_CLOSED unless the package is open. The engine's lock is held. */
elk_status elk_package_check_open(const elk_package *package);

/* ELK_UNSUPPORTED unless ELK_REQUEST_RAW_LAYOUT makes sense. */
elk_status elk_package_check_raw_layout(const elk_package *package);

/* Takes one from `uses`. The engine's lock is held. */
void elk_package_end_use(elk_package *package);

/* Bracket work on the program or the model's bytes, which an unload then waits for. ELK_CLOSED
 * unless the package is open. No lock is held. */
elk_status elk_package_enter(elk_package *package);
void elk_package_leave(elk_package *package);

/* Waits for a package that is no longer open to fall idle, and unloads it. Idempotent. */
void elk_package_unload(elk_package *package);

/* Loads, on a member of a pool, a copy of what the pool was given and has checked. */
elk_status elk_package_load_member(elk_device *member, const elk_model_source *source,
                                   elk_package **out_package);

/* Sets the preference of every package of an open handle. It runs no callbacks. */
void elk_device_prefer(elk_device *device, elk_preference preference);

/* Tells the backend what the most demanding package prefers. No lock is held. */
void elk_apply_preferences(elk_engine *engine);

#endif
