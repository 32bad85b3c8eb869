/* The table of methods. */
#include "server/methods/methods.h"

#include "server/inference/inference.h"

#define INFERENCE(name, type)                                                                      \
    ELK_METHOD(ELK_INFERENCE_SERVICE, name), &inference__##type##__descriptor
#define REMOTE(name, type) ELK_METHOD(ELK_REMOTE_SERVICE, name), &elkhorn__v1__##type##__descriptor
#define HEALTH(name)                                                                               \
    ELK_METHOD(ELK_HEALTH_SERVICE, name), &grpc__health__v1__health_check_request__descriptor

const struct method methods[] = {
    {INFERENCE("ModelInfer", model_infer_request), inference_start, advance_infer,
     METHOD_LARGE | METHOD_TENSORS},
    {INFERENCE("ModelStreamInfer", model_infer_request), inference_start, advance_stream_infer,
     METHOD_LARGE | METHOD_TENSORS | METHOD_STREAM},
    {INFERENCE("ServerLive", server_live_request), .receive = server_live},
    {INFERENCE("ServerReady", server_ready_request), .receive = server_ready},
    {INFERENCE("ServerMetadata", server_metadata_request), .receive = server_metadata},
    {INFERENCE("ModelReady", model_reference), .receive = model_ready},
    {INFERENCE("ModelMetadata", model_reference), .receive = model_metadata},
    {INFERENCE("ModelConfig", model_reference), .receive = model_config},
    {INFERENCE("ModelStatistics", model_reference), .receive = model_statistics},
    {INFERENCE("RepositoryIndex", repository_index_request), .receive = repository_index},
    {INFERENCE("RepositoryModelLoad", repository_model_request), repository_load,
     .traits = METHOD_LARGE},
    {INFERENCE("RepositoryModelUnload", repository_model_request), .receive = repository_unload},

    {REMOTE("DescribeServer", describe_server_request), .receive = describe_server},
    {REMOTE("GetStatistics", get_statistics_request), .receive = get_statistics},
    {REMOTE("DescribeModel", describe_model_request), .receive = describe_model},
    {REMOTE("DescribeCall", describe_call_request), .receive = describe_call},
    {REMOTE("ListPendingCalls", list_pending_calls_request), .receive = list_pending_calls},
    {REMOTE("Upload", upload_request), upload, .traits = METHOD_LARGE},

    /* Neither gRPC's own health checking nor an orchestrator's probe can send a token. */
    {HEALTH("Check"), health_check, .traits = METHOD_PUBLIC},
    {HEALTH("Watch"), health_watch, advance_health_watch, METHOD_PUBLIC},
    {0},
};
