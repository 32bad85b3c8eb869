/* Self-tests, and the policy of when to run them. */
#ifndef ELK_RUNTIME_HEALTH_SELFTEST_H
#define ELK_RUNTIME_HEALTH_SELFTEST_H

#include "runtime/handles/package.h"

/* Runs the self-test that the policy asks for after a load, if any. No lock is held. */
elk_status elk_selftest_after_load(elk_engine *engine);

/* Readies the thread that `policy` needs, if any. The engine's lock is held. */
elk_status elk_selftest_prepare(elk_engine *engine, elk_selftest_policy policy);

#endif
