/* Pauses that double, and the limits on them. */
#include "client/attempts.h"

#define FIRST_PAUSE_NS ELK_MILLISECOND
#define LONGEST_PAUSE_NS (50 * ELK_MILLISECOND)

/* Long enough to connect to a server that is there, but not to wait for one that restarts. */
#define RECONNECT_PATIENCE_NS ELK_SECOND

/* As many attempts as gRPC makes for a server that has gone. */
enum { MAX_SILENCES = 4 };

static bool is_worth_waiting(elk_attempts *attempts, elk_remedy remedy)
{
    if (remedy == ELK_REMEDY_OTHER_SERVER) return ++attempts->silences < MAX_SILENCES;
    if (remedy != ELK_REMEDY_RECONNECT) {
        attempts->lost_deadline_ns = 0;
        return remedy == ELK_REMEDY_WAIT && elk_now_ns() < attempts->room_deadline_ns;
    }
    if (!attempts->lost_deadline_ns)
        attempts->lost_deadline_ns = elk_deadline_in(RECONNECT_PATIENCE_NS);
    if (elk_now_ns() >= attempts->lost_deadline_ns) return false;
    grpc_channel_reset_connect_backoff(attempts->channel->grpc);
    return true;
}

bool elk_attempts_continue(elk_attempts *attempts, elk_remedy remedy)
{
    if (!is_worth_waiting(attempts, remedy)) return false;
    attempts->pause_ns = elk_earlier(2 * attempts->pause_ns + FIRST_PAUSE_NS, LONGEST_PAUSE_NS);
    return true;
}
