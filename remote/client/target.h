/* What a remote device's URI means, and how gRPC is told of it. */
#ifndef ELK_CLIENT_TARGET_H
#define ELK_CLIENT_TARGET_H

#include "elkhorn/device.h"

enum { ELK_MAX_SERVERS = 64 };

typedef struct elk_target {
    bool secure;
    bool is_local; /* a Unix socket, or only addresses that stay on this machine */
    int servers;   /* how many the URI's names stand for now; a proxy counts as one */
    char authority[ELK_URI_BYTES];    /* what certificates are checked against */
    char text[ELK_MAX_SERVERS * 128]; /* in gRPC's syntax */
} elk_target;

/* An elk_driver's `find`. It checks the spelling, and asks nothing of the network. */
elk_status elk_target_find(const char *scheme, const char *address, elk_device_visitor visit,
                           void *user_data);

/* Looks up the names in a URI that elk_target_find() gave. With `keep_local`, a name that means
 * this machine now is never looked up again, since it might then mean another. */
elk_status elk_target_resolve(const char *uri, bool keep_local, elk_target *out_target);

#endif
