/* The names and numbers that both ends use. The files in schema/ say what they mean. */
#ifndef ELK_WIRE_PROTOCOL_H
#define ELK_WIRE_PROTOCOL_H

#include "elkhorn.pb-c.h"
#include "health.pb-c.h"
#include "inference.pb-c.h"

#define ELK_INFERENCE_SERVICE "inference.GRPCInferenceService"
#define ELK_REMOTE_SERVICE "elkhorn.v1.Remote"
#define ELK_HEALTH_SERVICE "grpc.health.v1.Health"

/* The path of a method, as gRPC wants it. */
#define ELK_METHOD(service, name) "/" service "/" name

#define ELK_METADATA_AUTHORIZATION "authorization"
#define ELK_METADATA_CALL "elkhorn-call"
#define ELK_METADATA_CLIENT "elkhorn-client"
#define ELK_METADATA_STATUS "elkhorn-status"
#define ELK_BEARER_PREFIX "Bearer "

#define ELK_PARAMETER_PRIORITY "elkhorn_priority"
#define ELK_PARAMETER_TIMEOUT "timeout"
#define ELK_PARAMETER_TIMING "elkhorn_timing"
#define ELK_PARAMETER_PROFILE "elkhorn_profile"
#define ELK_PARAMETER_GUARD "elkhorn_guard"
#define ELK_PARAMETER_ENTRY_POINT "entry_point"
#define ELK_PARAMETER_FORCE_SHAPES "elkhorn_force_shapes"
#define ELK_PARAMETER_SEQUENCE_START "sequence_start"
#define ELK_PARAMETER_EVENTS "elkhorn_events"
#define ELK_PARAMETER_STATUS "elkhorn_status"
#define ELK_PARAMETER_CODE "elkhorn_code"

#define ELK_MODEL_ID_PREFIX "sha256:"

enum {
    ELK_FIELD_RAW_INPUTS = 7,      /* of ModelInferRequest */
    ELK_FIELD_RAW_OUTPUTS = 6,     /* of ModelInferResponse */
    ELK_FIELD_STREAM_RESPONSE = 2, /* of ModelStreamInferResponse */
    ELK_MODEL_ID_BYTES = sizeof ELK_MODEL_ID_PREFIX + 64,
    ELK_CALL_NUMBER_BYTES = sizeof "18446744073709551615",
    ELK_MAX_CALL_NUMBERS = 128, /* in a ListPendingCallsRequest */
    ELK_MAX_CLIENT_NAME_BYTES = 64,
    ELK_MAX_TOKEN_BYTES = 4096,
};

#endif
