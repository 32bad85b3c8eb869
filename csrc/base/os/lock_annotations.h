/* Annotations for Clang's thread-safety analysis, which `make lint` runs. */
#ifndef ELK_BASE_OS_LOCK_ANNOTATIONS_H
#define ELK_BASE_OS_LOCK_ANNOTATIONS_H

/* In C, older versions cannot name a lock that is a member of the same struct. */
#if defined(__clang__) && __clang_major__ >= 21
#define ELK_LOCK_ANNOTATION(...) __attribute__((__VA_ARGS__))
#else
#define ELK_LOCK_ANNOTATION(...)
#endif

/* On a field or a variable. The lock must be declared before it. */
#define ELK_GUARDED_BY(lock) ELK_LOCK_ANNOTATION(guarded_by(lock))

/* On a mutex: a thread that needs both takes the other one first. */
#define ELK_ACQUIRED_AFTER(...) ELK_LOCK_ANNOTATION(acquired_after(__VA_ARGS__))

/* On a function's declaration, after its parameters. */
#define ELK_REQUIRES(...) ELK_LOCK_ANNOTATION(requires_capability(__VA_ARGS__))
#define ELK_EXCLUDES(...) ELK_LOCK_ANNOTATION(locks_excluded(__VA_ARGS__))
#define ELK_ACQUIRES(...) ELK_LOCK_ANNOTATION(acquire_capability(__VA_ARGS__))
#define ELK_RELEASES(...) ELK_LOCK_ANNOTATION(release_capability(__VA_ARGS__))
#define ELK_ACQUIRES_IF(result, ...)                                                               \
    ELK_LOCK_ANNOTATION(try_acquire_capability(result, __VA_ARGS__))
#define ELK_ASSERTS_HELD(lock) ELK_LOCK_ANNOTATION(assert_capability(lock))

/* Leaves a function's body unchecked. Say why. */
#define ELK_NO_LOCK_ANALYSIS ELK_LOCK_ANNOTATION(no_thread_safety_analysis)

#endif
