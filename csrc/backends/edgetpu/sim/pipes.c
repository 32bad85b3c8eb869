/* Moves data between pending transfers and the simulated core, and models how long that takes. */
#include "backends/edgetpu/sim/pipes.h"

#include "backends/edgetpu/sim/board.h"
#include "backends/edgetpu/sim/core.h"
#include "base/os/clock.h"

static elk_sim_transfer *slot_at(elk_sim_pipe *pipe, uint64_t position)
{
    return &pipe->ring[position % ELK_COUNT_OF(pipe->ring)];
}

/* Serving transfers. Each function works on a pipe's oldest, and says whether anything moved. */

static void use_link(elk_sim_device *sim, elk_sim_transfer *slot, size_t bytes)
    ELK_REQUIRES(sim->lock)
{
    const double bandwidth = sim->settings.bandwidth;
    if (sim->busy_until_ns < slot->arrives_ns) sim->busy_until_ns = slot->arrives_ns;
    if (bandwidth > 0)
        sim->busy_until_ns =
            elk_time_add(sim->busy_until_ns, (int64_t)((double)bytes / bandwidth * ELK_SECOND));
    slot->transfer->moved += bytes;
}

static bool finish(elk_sim_device *sim, elk_sim_pipe *pipe, elk_usb_result result)
    ELK_REQUIRES(sim->lock)
{
    elk_sim_transfer *slot = slot_at(pipe, pipe->finished++);
    slot->transfer->result = result;
    if (result == ELK_USB_OK && pipe != &sim->pipes[ELK_SIM_ALARMS])
        slot->returns_ns = elk_time_add(sim->busy_until_ns, sim->settings.turnaround_ns / 2);
    return true;
}

static bool serve_message(elk_sim_device *sim, elk_sim_pipe *pipe, elk_sim_transfer *slot)
    ELK_REQUIRES(sim->lock)
{
    const elk_usb_transfer *transfer = slot->transfer;
    if (!elk_sim_wants(sim, ELK_DMA_SEND)) return false;
    if (slot->outputs_seen < sim->outputs_sent) {
        elk_sim_violation(sim, "a message was submitted before earlier output had been received");
        return true;
    }
    use_link(
        sim, slot,
        elk_sim_receive(sim, transfer->data + transfer->moved, transfer->length - transfer->moved));
    if (transfer->moved < transfer->length && sim->board.core.run.position == 0)
        elk_sim_violation(sim, "two messages came in one transfer");
    if (transfer->moved == transfer->length && !sim->board.stalled) finish(sim, pipe, ELK_USB_OK);
    return true;
}

/* A read ends when it is full or on a short packet. There are no zero-length packets. */
static bool serve_output(elk_sim_device *sim, elk_sim_pipe *pipe, elk_sim_transfer *slot)
    ELK_REQUIRES(sim->lock)
{
    const elk_usb_transfer *transfer = slot->transfer;
    if (!elk_sim_wants(sim, ELK_DMA_RECEIVE)) return false;
    const size_t room = transfer->length - transfer->moved, left = elk_sim_output_left(sim);
    if (room < left && room % ELK_USB_SUPER_PACKET != 0) {
        elk_sim_violation(sim, "a read had less room than the next packet");
        return finish(sim, pipe, ELK_USB_OVERFLOWED);
    }
    const size_t bytes = elk_sim_send_output(sim, transfer->data + transfer->moved, room);
    use_link(sim, slot, bytes);
    sim->outputs_sent += bytes;
    if (bytes == room || bytes % ELK_USB_SUPER_PACKET != 0) finish(sim, pipe, ELK_USB_OK);
    return true;
}

static bool serve_packet(elk_sim_device *sim, elk_sim_pipe *pipe, const uint8_t *packet,
                         size_t bytes) ELK_REQUIRES(sim->lock)
{
    elk_sim_transfer *slot = slot_at(pipe, pipe->finished);
    if (slot->transfer->length < bytes) return finish(sim, pipe, ELK_USB_OVERFLOWED);
    memcpy(slot->transfer->data, packet, bytes);
    use_link(sim, slot, bytes);
    return finish(sim, pipe, ELK_USB_OK);
}

static bool serve(elk_sim_device *sim, elk_sim_pipe_id id) ELK_REQUIRES(sim->lock)
{
    elk_sim_pipe *pipe = &sim->pipes[id];
    elk_sim_core *core = &sim->board.core;
    if (pipe->finished == pipe->submitted) return false;
    if (!sim->connected) return finish(sim, pipe, ELK_USB_GONE);
    if (sim->board.dead) return false;
    if (id == ELK_SIM_ALARMS) {
        const uint8_t alarms[ELK_USB_ALARM_BYTES] = {(uint8_t)core->alarms};
        core->alarms = 0;
        return alarms[0] && serve_packet(sim, pipe, alarms, sizeof alarms);
    }
    if (sim->board.stalled) return finish(sim, pipe, ELK_USB_STALLED);
    if (id == ELK_SIM_MESSAGES) return serve_message(sim, pipe, slot_at(pipe, pipe->finished));
    if (id == ELK_SIM_OUTPUTS) return serve_output(sim, pipe, slot_at(pipe, pipe->finished));
    if (!core->has_event) return false;
    core->has_event = false;
    return serve_packet(sim, pipe, core->event, sizeof core->event);
}

void elk_sim_pipes_serve(elk_sim_device *sim)
{
    for (bool moved = true; moved;) {
        moved = elk_sim_step(sim);
        for (int id = 0; id < ELK_SIM_PIPES; id++) moved |= serve(sim, (elk_sim_pipe_id)id);
    }
}

int64_t elk_sim_pipes_return(elk_sim_device *sim, int64_t now_ns)
{
    int64_t next_ns = ELK_FOREVER;
    for (elk_sim_pipe *pipe = sim->pipes; pipe < sim->pipes + ELK_SIM_PIPES; pipe++)
        for (; pipe->returned < pipe->finished; pipe->returned++) {
            const elk_sim_transfer *slot = slot_at(pipe, pipe->returned);
            next_ns = elk_earlier(next_ns, slot->returns_ns > now_ns ? slot->returns_ns : 0);
            if (slot->returns_ns > now_ns) break;
            slot->transfer->pending = false;
            if (pipe == &sim->pipes[ELK_SIM_OUTPUTS]) sim->outputs_seen += slot->transfer->moved;
        }
    return next_ns;
}

bool elk_sim_pipes_submit(elk_sim_device *sim, elk_usb_transfer *transfer)
{
    elk_sim_pipe *pipe = &sim->pipes[transfer->endpoint == ELK_USB_MESSAGES  ? ELK_SIM_MESSAGES
                                     : transfer->endpoint == ELK_USB_OUTPUTS ? ELK_SIM_OUTPUTS
                                     : transfer->endpoint == ELK_USB_EVENTS  ? ELK_SIM_EVENTS
                                                                             : ELK_SIM_ALARMS];
    if (pipe->submitted - pipe->returned >= ELK_COUNT_OF(pipe->ring)) return false;
    transfer->pending = true;
    *slot_at(pipe, pipe->submitted++) =
        (elk_sim_transfer){.transfer = transfer,
                           .arrives_ns = elk_deadline_in(sim->settings.turnaround_ns / 2),
                           .outputs_seen = sim->outputs_seen};
    elk_sim_pipes_serve(sim);
    return true;
}

void elk_sim_pipes_cancel(elk_sim_device *sim)
{
    for (elk_sim_pipe *pipe = sim->pipes; pipe < sim->pipes + ELK_SIM_PIPES; pipe++)
        while (pipe->finished < pipe->submitted) finish(sim, pipe, ELK_USB_FAILED);
    (void)elk_sim_pipes_return(sim, ELK_FOREVER);
    sim->busy_until_ns = 0;
}
