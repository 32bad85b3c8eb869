/* Keeps a connection's count of buffered bytes in step with its calls. */
#include "server/transport/inflow.h"

/* Generous allowances for headers and framing, so that those never add up in the estimate. */
enum { OVERHEAD_BYTES_PER_REQUEST = 1024, REQUEST_BYTES_PER_OVERHEAD_BYTE = 128 };

int64_t inflow_buffered(const struct connection *connection)
{
    return connection->received_bytes - connection->released_bytes;
}

void inflow_deduct(struct connection *connection, int64_t bytes)
{
    const int64_t buffered = inflow_buffered(connection);
    connection->released_bytes += bytes < buffered ? bytes : buffered;
}

void inflow_open(struct inflow *inflow, struct connection *connection)
{
    *inflow = (struct inflow){.connection = connection};
    if (connection) connection->open_inflows++;
}

void inflow_note_receiving(struct inflow *inflow)
{
    if (!inflow->connection) return;
    connection_update_count(inflow->connection);
    inflow->received_before = inflow->connection->received_bytes;
}

void inflow_note_request(struct inflow *inflow, size_t bytes)
{
    if (!inflow->connection) return;
    const size_t overhead = OVERHEAD_BYTES_PER_REQUEST + bytes / REQUEST_BYTES_PER_OVERHEAD_BYTE;
    connection_update_count(inflow->connection);
    inflow_deduct(inflow->connection, (int64_t)(bytes + overhead));
}

void inflow_close(struct inflow *inflow, bool drops_data)
{
    if (!inflow->connection) return;
    inflow->connection->dropped_a_call |= drops_data;
    inflow->connection->open_inflows--;
    inflow->connection = NULL;
}
