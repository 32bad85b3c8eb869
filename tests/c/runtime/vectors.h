/* Runs the fake device's model "V" with many lengths at once, and aborts some of the requests. */
#ifndef ELK_TESTS_VECTORS_H
#define ELK_TESTS_VECTORS_H

#include "check.h"
#include "elkhorn/request.h"

enum { VECTORS = 24 };

/* So the sanitizers see any later touch. */
static inline void free_vector(void *numbers, elk_request *request)
{
    (void)request;
    free(numbers);
}

static inline elk_request *submit_vector(elk_package *package, int32_t length)
{
    int32_t *numbers = malloc((size_t)length * sizeof *numbers);
    CHECK(numbers);
    for (int32_t i = 0; i < length; i++) numbers[i] = length + i;
    const elk_call call = {.size = sizeof call,
                           .inputs = &(elk_tensor_view){ELK_INT32, 1, {length}, numbers},
                           .input_count = 1};
    const elk_request_options options = {
        .size = sizeof options, .on_complete = free_vector, .user_data = numbers};
    elk_request *request;
    CHECK_OK(elk_submit_call(package, &call, &options, &request));
    return request;
}

/* `package` adds `added` to each element. Returns how many requests succeeded. */
static inline int run_vectors(elk_package *package, int32_t added, uint64_t *random)
{
    elk_request *requests[VECTORS];
    int32_t lengths[VECTORS];
    for (size_t i = 0; i < VECTORS; i++) {
        lengths[i] = random_between(random, 3, 500);
        requests[i] = submit_vector(package, lengths[i]);
        if (random_between(random, 0, 9) == 0) elk_request_abort(requests[i / 2]);
    }
    int succeeded = 0;
    for (size_t i = 0; i < VECTORS; i++) {
        const elk_status status = elk_request_result(requests[i]);
        if (status == ELK_OK) {
            const elk_tensor_view *output = elk_request_output(requests[i], 0);
            CHECK(output->rank == 1 && output->shape[0] == lengths[i]);
            for (int32_t k = 0; k < lengths[i]; k++)
                CHECK_EQUAL(((const int32_t *)output->data)[k], lengths[i] + k + added);
            succeeded++;
        } else {
            CHECK(status == ELK_DEVICE_FAULT || status == ELK_DEVICE_LOST ||
                  status == ELK_CANCELLED);
        }
        elk_request_release(requests[i]);
    }
    return succeeded;
}

#endif
