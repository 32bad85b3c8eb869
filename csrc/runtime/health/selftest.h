/* Self-tests, and the policy of when to run them. */
#ifndef ELK_RUNTIME_HEALTH_SELFTEST_H
#define ELK_RUNTIME_HEALTH_SELFTEST_H

#include "runtime/handles/package.h"

/* Runs the self-test that the policy asks for after a load, if any. */
elk_status elk_selftest_after_load(elk_engine *engine) ELK_EXCLUDES(engine->lock);

/* Readies the thread that `policy` needs, if any. */
elk_status elk_selftest_prepare(elk_engine *engine, elk_selftest_policy policy)
    ELK_REQUIRES(engine->lock);

#endif
