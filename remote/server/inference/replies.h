/* Writes the reply to an inference that is done. Each function gives NULL if there is no memory. */
#ifndef ELK_SERVER_INFERENCE_REPLIES_H
#define ELK_SERVER_INFERENCE_REPLIES_H

#include "server/inference/inference.h"

/* A ModelInferResponse, which refers to the outputs instead of copying them. If `envelope_field` is
 * not 0, it is sent as that field of an outer message. */
grpc_byte_buffer *reply_write_success(struct inference *inference, uint32_t envelope_field);

/* A ModelStreamInferResponse with the inference's problem. */
grpc_byte_buffer *reply_write_stream_failure(struct inference *inference);

#endif
