/* A served model's description, as the runtime holds one. */
#ifndef ELK_CLIENT_DESCRIPTION_H
#define ELK_CLIENT_DESCRIPTION_H

#include "client/channel.h"
#include "elkhorn/description.h"
#include "wire/protocol.h"

/* Checks `message`, which came over `channel`, and copies all of it. */
elk_status elk_remote_describe(const elk_channel *channel,
                               const Elkhorn__V1__ModelDescription *message,
                               elk_description **out_description);

#endif
