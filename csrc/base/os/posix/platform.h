/* The POSIX types behind the portable headers. Only base/os/ may look inside them. */
#ifndef ELK_BASE_OS_POSIX_PLATFORM_H
#define ELK_BASE_OS_POSIX_PLATFORM_H

#include <pthread.h>

typedef pthread_t elk_native_thread;
typedef pthread_mutex_t elk_native_mutex;
typedef pthread_cond_t elk_native_condition;
typedef pthread_once_t elk_native_once;

#define ELK_NATIVE_MUTEX_INITIALIZER PTHREAD_MUTEX_INITIALIZER
#define ELK_NATIVE_ONCE_INITIALIZER PTHREAD_ONCE_INIT
#define ELK_NATIVE_AT_LOAD(name) __attribute__((constructor)) static void name(void)

#endif
