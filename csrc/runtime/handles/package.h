/* The inside of a package. */
#ifndef ELK_RUNTIME_HANDLES_PACKAGE_H
#define ELK_RUNTIME_HANDLES_PACKAGE_H

#include "format/model_bytes.h"
#include "runtime/handles/engine.h"
#include "runtime/health/known_answer.h"
#include "runtime/requests/state.h"

/* It is unloaded once it is stopped and has no `uses`, and freed once it is unloaded and has no
 * `references`. So a pending request may rely on it, and a complete one may not. */
struct elk_package {
    elk_link link;           /* in the engine's `packages`, until it is closed */
    elk_refcount references; /* the user's: the last one closes the package */
    uint64_t id;
    elk_device *device; /* retained */
    elk_engine *engine; /* the device's */
    elk_description *description;
    elk_state_history *history; /* NULL if it is stateless */
    bool has_raw_layout;
    bool has_file; /* false if it was loaded by name, or is a pipeline */

    /* Valid while it is open or in use. */
    elk_program *program;
    elk_model_bytes *model;

    elk_stage stage ELK_GUARDED_BY(engine->lock);
    int64_t stopped_ns ELK_GUARDED_BY(engine->lock);
    size_t uses ELK_GUARDED_BY(engine->lock); /* requests, and calls into the backend */
    elk_flow flow ELK_GUARDED_BY(engine->lock);
    elk_known_answer *known_answers ELK_GUARDED_BY(engine->lock); /* only added to, at the front */
};

/* The package at `link`, in the engine's `packages`. */
static inline elk_package *elk_package_at(elk_link *link)
{
    return ELK_CONTAINER(link, elk_package, link);
}

/* ELK_CLOSED unless the package is open. */
elk_status elk_package_check_open(const elk_package *package) ELK_REQUIRES(package->engine->lock);

/* ELK_UNSUPPORTED unless ELK_REQUEST_RAW_LAYOUT makes sense. */
elk_status elk_package_check_raw_layout(const elk_package *package);

/* Takes one from `uses`. After the last, the package may be freed as soon as the lock is released.
 */
void elk_package_end_use(elk_package *package) ELK_REQUIRES(package->engine->lock);

/* Bracket a use of the program or of the model's bytes. ELK_CLOSED unless the package is open. */
elk_status elk_package_enter(elk_package *package) ELK_EXCLUDES(package->engine->lock);
void elk_package_leave(elk_package *package) ELK_EXCLUDES(package->engine->lock);

#endif
