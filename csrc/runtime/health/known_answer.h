/* Inputs for which a package's outputs are known. */
#ifndef ELK_RUNTIME_HEALTH_KNOWN_ANSWER_H
#define ELK_RUNTIME_HEALTH_KNOWN_ANSWER_H

#include "format/description.h"

typedef struct elk_known_answer {
    struct elk_known_answer *next;
    void **inputs, **expected;
    void **actual; /* for the test that is under way */
    double tolerance;
    elk_region memory;
} elk_known_answer;

/* Copies one item of each input and output, with the bytes of their strings. */
elk_status elk_known_answer_create(const elk_description *description, const void *const *inputs,
                                   const void *const *outputs, double tolerance,
                                   elk_known_answer **out_answer);

/* ELK_DEVICE_FAULT, naming the first difference, unless `actual` is as expected. The request that
 * filled it must be alive, since it owns the bytes of strings. */
elk_status elk_known_answer_compare(const elk_known_answer *answer,
                                    const elk_description *description);

/* Frees a whole list, which may be empty. */
void elk_known_answers_free(elk_known_answer *first);

#endif
