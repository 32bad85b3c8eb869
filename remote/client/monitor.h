/* Asks the servers about a channel's overdue calls. */
#ifndef ELK_CLIENT_MONITOR_H
#define ELK_CLIENT_MONITOR_H

#include "client/rpc.h"

/* The work of a thread. Returns once the channel's list is stopped and `waiter` has failed. */
void elk_monitor_run(const elk_channel *channel, elk_waiter waiter);

#endif
