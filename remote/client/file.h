/* A model's file on the servers: finding it, uploading it and asking about it. */
#ifndef ELK_CLIENT_FILE_H
#define ELK_CLIENT_FILE_H

#include <stdatomic.h>

#include "base/refcount.h"
#include "client/question.h"
#include "runtime/backend.h"
#include "wire/protocol.h"

/* Shared by a package and its instances. */
typedef struct elk_served_file {
    elk_refcount references;
    const elk_channel *channel;
    char id[ELK_MODEL_ID_BYTES];
    bool accepts_calls; /* its server knows shapes and entry points */

    /* The model's bytes are the runtime's, and are empty for one loaded by name. The rest is owned.
     */
    Elkhorn__V1__UploadRequest upload;
    elk_question upload_question;
    atomic_bool uploading;
    atomic_uint uploads; /* rounds of them that have succeeded since the load */
} elk_served_file;

/* Finds the model on a server, or uploads it. The server's description is in `arena`. */
elk_status elk_served_file_open(const elk_channel *channel, const elk_model_source *source,
                                elk_arena *arena, elk_served_file **out_file,
                                Elkhorn__V1__ModelDescription **out_found);

void elk_served_file_release(elk_served_file *file);

/* ELK_UNSUPPORTED, saying that the server is too old. */
elk_status elk_refuse_calls(const elk_channel *channel);

/* For a request that has reached a server without the file `misses` times before, and has now done
 * so again: how many uploads to send before it is repeated. Fails if it is time to give up. */
elk_status elk_served_file_plan_uploads(const elk_served_file *file, int misses, int *out_count);

/* As a backend's `describe`. The reply has been checked against `entry` and the shapes. */
elk_status elk_served_file_describe(const elk_served_file *file, const elk_description *entry,
                                    const elk_shape *input_shapes,
                                    elk_description **out_description);

#endif
