/* The sockets that the server listens on. */
#ifndef ELK_SERVER_LINUX_LISTENERS_H
#define ELK_SERVER_LINUX_LISTENERS_H

#include "server/options.h"

enum { ADDRESS_BYTES = 272 };

struct listener {
    int descriptor;              /* does not block */
    char address[ADDRESS_BYTES]; /* as --listen takes it, with the real port */
    bool is_alias;               /* a further address of the same host name as the one before */
};

/* Starts as {0}. */
struct listeners {
    struct listener *items;
    size_t count;
};

/* Refuses a misspelt address, or one that other machines could reach with less protection than the
 * operator has agreed to. Opens nothing. */
bool listeners_check(const struct options *options, struct problem *problem);

/* Listens on every --listen address. Call listeners_close() even after a failure. */
bool listeners_open(const struct options *options, struct listeners *listeners,
                    struct problem *problem);

/* Logs the addresses, and with --json prints them. */
bool listeners_announce(const struct options *options, const struct listeners *listeners,
                        struct problem *problem);

/* Removes the files of Unix sockets too, and leaves it as {0}. */
void listeners_close(struct listeners *listeners);

#endif
