/* ListPendingCalls, by which a client tells a long request from one whose reply was lost. */
#include <stdio.h>
#include <stdlib.h>

#include "server/methods/methods.h"
#include "wire/protocol.h"

static bool owes_a_reply(const struct call *call)
{
    if (!call->method || call->over) return false;
    return !(call->method->traits & METHOD_STREAM) || call->inference_count > 0;
}

/* 0 if the client gave it none. */
static uint64_t number_of(const struct call *call)
{
    const grpc_slice *value = call_find_metadata(call, ELK_METADATA_CALL);
    char text[ELK_CALL_NUMBER_BYTES];
    if (!value || GRPC_SLICE_IS_EMPTY(*value) || GRPC_SLICE_LENGTH(*value) >= sizeof text) return 0;
    snprintf(text, sizeof text, "%.*s", (int)GRPC_SLICE_LENGTH(*value),
             (const char *)GRPC_SLICE_START_PTR(*value));
    return strtoull(text, NULL, 10);
}

bool list_pending_calls(struct call *call, struct request *request, struct problem *problem)
{
    const Elkhorn__V1__ListPendingCallsRequest *message = request->decoded.message;
    if (message->n_numbers > ELK_MAX_CALL_NUMBERS)
        return fail_invalid(problem, "ask about at most %d calls at once", ELK_MAX_CALL_NUMBERS);
    uint64_t pending[ELK_MAX_CALL_NUMBERS];
    Elkhorn__V1__PendingCalls reply = ELKHORN__V1__PENDING_CALLS__INIT;
    reply.numbers = pending;
    reply.through_proxy = call_find_metadata(call, "x-forwarded-for") != NULL;
    const struct call *each;
    FOR_EACH_ITEM (each, &call->server->calls, link) {
        const uint64_t number = owes_a_reply(each) ? number_of(each) : 0;
        for (size_t i = 0; number && i < message->n_numbers; i++)
            if (message->numbers[i] == number && reply.n_numbers < ELK_MAX_CALL_NUMBERS)
                pending[reply.n_numbers++] = number;
    }
    return call_reply_message(call, &reply.base, &request->arena);
}
