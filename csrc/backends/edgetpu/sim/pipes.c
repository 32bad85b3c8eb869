/* The simulated device as a transport: its endpoints, its timing model and its twin thread.
 *
 * Data moves as soon as it can. The timing model only decides when a transfer returns. */
#include "backends/edgetpu/sim/device.h"
#include "base/log.h"
#include "base/os/clock.h"

/* Far shorter than a real stick's, so that tests are quick. */
#define RESET_SPACING_NS (5 * ELK_MILLISECOND)
#define SILENCE_AFTER_RESET_NS ELK_MILLISECOND

static const uint8_t stand_in_firmware[ELK_SIM_DFU_BLOCK + 44] = "not firmware";

static elk_sim_device *enter(elk_usb_transport *transport)
{
    elk_sim_device *sim = ELK_CONTAINER(transport, elk_sim_device, transport);
    elk_mutex_lock(&sim->lock);
    return sim;
}

static void leave(elk_sim_device *sim)
{
    elk_mutex_unlock(&sim->lock);
}

static elk_sim_transfer *slot_at(elk_sim_pipe *pipe, uint64_t position)
{
    return &pipe->ring[position % ELK_COUNT_OF(pipe->ring)];
}

/* Serving transfers. Each function works on a pipe's oldest, and says whether anything moved. */

static void use_link(elk_sim_device *sim, elk_sim_transfer *slot, size_t bytes)
{
    const double bandwidth = sim->settings.bandwidth;
    if (sim->busy_until_ns < slot->arrives_ns) sim->busy_until_ns = slot->arrives_ns;
    if (bandwidth > 0)
        sim->busy_until_ns =
            elk_time_add(sim->busy_until_ns, (int64_t)((double)bytes / bandwidth * ELK_SECOND));
    slot->transfer->moved += bytes;
}

static bool finish(elk_sim_device *sim, elk_sim_pipe *pipe, elk_usb_result result)
{
    elk_sim_transfer *slot = slot_at(pipe, pipe->finished++);
    slot->transfer->result = result;
    if (result == ELK_USB_OK && pipe != &sim->pipes[ELK_SIM_ALARMS])
        slot->returns_ns = elk_time_add(sim->busy_until_ns, sim->settings.turnaround_ns / 2);
    return true;
}

static bool serve_message(elk_sim_device *sim, elk_sim_pipe *pipe, elk_sim_transfer *slot)
{
    const elk_usb_transfer *transfer = slot->transfer;
    if (!elk_sim_wants(sim, ELK_DMA_SEND)) return false;
    if (slot->outputs_seen < sim->outputs_sent) {
        elk_sim_violation(sim, "a message was submitted before earlier output had been received");
        return true;
    }
    use_link(
        sim, slot,
        elk_sim_take(sim, transfer->data + transfer->moved, transfer->length - transfer->moved));
    if (transfer->moved < transfer->length && sim->board.core.run.position == 0)
        elk_sim_violation(sim, "two messages came in one transfer");
    if (transfer->moved == transfer->length && !sim->board.stalled) finish(sim, pipe, ELK_USB_OK);
    return true;
}

/* A read ends when it is full or on a short packet. There are no zero-length packets. */
static bool serve_output(elk_sim_device *sim, elk_sim_pipe *pipe, elk_sim_transfer *slot)
{
    const elk_usb_transfer *transfer = slot->transfer;
    if (!elk_sim_wants(sim, ELK_DMA_RECEIVE)) return false;
    const size_t room = transfer->length - transfer->moved, left = elk_sim_output_left(sim);
    if (room < left && room % ELK_USB_SUPER_PACKET != 0) {
        elk_sim_violation(sim, "a read had less room than the next packet");
        return finish(sim, pipe, ELK_USB_OVERFLOWED);
    }
    const size_t bytes = elk_sim_give(sim, transfer->data + transfer->moved, room);
    use_link(sim, slot, bytes);
    sim->outputs_sent += bytes;
    if (bytes == room || bytes % ELK_USB_SUPER_PACKET != 0) finish(sim, pipe, ELK_USB_OK);
    return true;
}

static bool serve_packet(elk_sim_device *sim, elk_sim_pipe *pipe, const uint8_t *packet,
                         size_t bytes)
{
    elk_sim_transfer *slot = slot_at(pipe, pipe->finished);
    if (slot->transfer->length < bytes) return finish(sim, pipe, ELK_USB_OVERFLOWED);
    memcpy(slot->transfer->data, packet, bytes);
    use_link(sim, slot, bytes);
    return finish(sim, pipe, ELK_USB_OK);
}

static bool serve(elk_sim_device *sim, elk_sim_pipe_id id)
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

static void move_all(elk_sim_device *sim)
{
    for (bool moved = true; moved;) {
        moved = elk_sim_step(sim);
        for (int id = 0; id < ELK_SIM_PIPES; id++) moved |= serve(sim, (elk_sim_pipe_id)id);
    }
}

/* Hands back the finished transfers whose time has come. Returns 0 if there were some, else the
 * time of the next. */
static int64_t return_transfers(elk_sim_device *sim, int64_t now_ns)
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

/* The twin thread. */

static elk_status unless_stopped(void *user_data, size_t step)
{
    (void)step;
    const elk_sim_device *sim = user_data;
    return sim->stop_computing ? ELK_CANCELLED : ELK_OK;
}

static void *compute_twins(void *argument)
{
    elk_sim_device *sim = argument;
    const elk_run_context context = {.after_step = unless_stopped, .user_data = sim};
    elk_mutex_lock(&sim->lock);
    while (!sim->closing) {
        elk_sim_script *script = sim->computing;
        if (!script) {
            elk_condition_wait(&sim->twin_wanted, &sim->lock);
            continue;
        }
        elk_mutex_unlock(&sim->lock);
        const elk_status status = elk_twin_step_compute(&script->twin, &script->memory, &context);
        elk_mutex_lock(&sim->lock);
        if (status != ELK_OK && status != ELK_CANCELLED) {
            elk_log(ELK_LOG_ERROR, "%s: the twin failed: %s", sim->uri, elk_last_error());
            sim->board.stalled = true;
        }
        if (sim->busy_until_ns < elk_now_ns()) sim->busy_until_ns = elk_now_ns();
        sim->board.core.run.compute = ELK_SIM_COMPUTED;
        sim->computing = NULL;
        elk_condition_broadcast(&sim->changed);
    }
    elk_mutex_unlock(&sim->lock);
    return NULL;
}

/* The transport. */

static elk_status sim_connect(elk_usb_transport *transport, elk_usb_facts *out_facts)
{
    elk_sim_device *sim = enter(transport);
    const bool found = sim->connected = sim->plugged_in;
    *out_facts = (elk_usb_facts){.in_bootloader = sim->board.in_bootloader,
                                 .dfu_block_bytes = ELK_SIM_DFU_BLOCK,
                                 .packet_bytes = ELK_USB_SUPER_PACKET,
                                 .bits_per_second = 5e9};
    leave(sim);
    return found ? ELK_OK
                 : elk_fail(ELK_DEVICE_NOT_FOUND, "it is off the bus until it is replugged");
}

static void sim_disconnect(elk_usb_transport *transport)
{
    elk_sim_device *sim = enter(transport);
    sim->connected = false;
    leave(sim);
}

static bool sim_reset_port(elk_usb_transport *transport)
{
    elk_sim_device *sim = enter(transport);
    elk_sim_board *board = &sim->board;
    const bool is_stuck = board->dead || board->core.frozen || board->core.run.script;
    if (sim->connected && is_stuck)
        sim->plugged_in = sim->connected = false;
    else if (sim->connected && (board->has_image || board->detach_asked))
        elk_sim_power_on(sim, board->detach_asked);
    board->stalled = board->downloading = board->used_scratch = board->computes_nothing = false;
    board->answers_from_ns = elk_deadline_in(SILENCE_AFTER_RESET_NS);
    const bool stays = sim->connected;
    leave(sim);
    return stays;
}

/* ELK_USB_OK if a control request gets through. The outcome is known at once, so a silent device
 * need not keep a test waiting. */
static elk_usb_result reach_firmware(const elk_sim_device *sim)
{
    if (!sim->connected) return ELK_USB_GONE;
    const elk_sim_pipe *messages = &sim->pipes[ELK_SIM_MESSAGES];
    const bool is_blocked_by_write = messages->finished < messages->submitted;
    return sim->board.dead || is_blocked_by_write || elk_now_ns() < sim->board.answers_from_ns
               ? ELK_USB_TIMED_OUT
               : ELK_USB_OK;
}

static elk_usb_result sim_clear_halt(elk_usb_transport *transport, uint8_t endpoint)
{
    elk_sim_device *sim = enter(transport);
    const elk_usb_result result = reach_firmware(sim);
    if (result == ELK_USB_OK && endpoint == ELK_USB_MESSAGES) sim->board.stalled = false;
    leave(sim);
    return result;
}

static elk_usb_result sim_control(elk_usb_transport *transport, elk_usb_setup setup, uint8_t *data,
                                  int64_t timeout_ns, size_t *out_moved)
{
    (void)timeout_ns;
    elk_sim_device *sim = enter(transport);
    elk_usb_result result = reach_firmware(sim);
    if (result == ELK_USB_OK && !elk_sim_control(sim, setup, data, out_moved))
        result = ELK_USB_STALLED;
    leave(sim);
    return result;
}

static elk_usb_result sim_submit(elk_usb_transport *transport, elk_usb_transfer *transfer)
{
    elk_sim_device *sim = enter(transport);
    elk_sim_pipe *pipe = &sim->pipes[transfer->endpoint == ELK_USB_MESSAGES  ? ELK_SIM_MESSAGES
                                     : transfer->endpoint == ELK_USB_OUTPUTS ? ELK_SIM_OUTPUTS
                                     : transfer->endpoint == ELK_USB_EVENTS  ? ELK_SIM_EVENTS
                                                                             : ELK_SIM_ALARMS];
    const bool has_room = pipe->submitted - pipe->returned < ELK_COUNT_OF(pipe->ring);
    if (has_room) {
        transfer->pending = true;
        *slot_at(pipe, pipe->submitted++) =
            (elk_sim_transfer){.transfer = transfer,
                               .arrives_ns = elk_deadline_in(sim->settings.turnaround_ns / 2),
                               .outputs_seen = sim->outputs_seen};
        move_all(sim);
    }
    leave(sim);
    return has_room ? ELK_USB_OK : ELK_USB_FAILED;
}

static bool sim_cancel_all(elk_usb_transport *transport)
{
    elk_sim_device *sim = enter(transport);
    /* The run's model may be unloaded next. A chip that is left in mid-run needs a reset. */
    sim->stop_computing = true;
    while (sim->computing) elk_condition_wait(&sim->changed, &sim->lock);
    elk_sim_core *core = &sim->board.core;
    core->frozen |= core->run.script != NULL;
    core->run = (elk_sim_run){0};

    for (elk_sim_pipe *pipe = sim->pipes; pipe < sim->pipes + ELK_SIM_PIPES; pipe++)
        while (pipe->finished < pipe->submitted) finish(sim, pipe, ELK_USB_FAILED);
    (void)return_transfers(sim, ELK_FOREVER);
    sim->busy_until_ns = 0;
    leave(sim);
    return true;
}

static void sim_poll(elk_usb_transport *transport, int64_t until_ns)
{
    elk_sim_device *sim = enter(transport);
    for (;;) {
        move_all(sim);
        const int64_t now_ns = elk_now_ns();
        const int64_t next_ns = elk_earlier(return_transfers(sim, now_ns), until_ns);
        if (next_ns <= now_ns) break;
        elk_condition_wait_until(&sim->changed, &sim->lock, next_ns);
    }
    leave(sim);
}

static void sim_expect(elk_usb_transport *transport, const elk_tpu_run *run)
{
    elk_sim_device *sim = enter(transport);
    elk_sim_script *script = NULL;
    for (elk_link *link = sim->models.next; link != &sim->models && !script; link = link->next)
        script = elk_sim_model_find(ELK_CONTAINER(link, elk_sim_model, link), run->executable);
    if (script && sim->connected) elk_sim_begin_run(sim, script, run);
    leave(sim);
}

static bool sim_is_simulating(elk_usb_transport *transport)
{
    elk_sim_device *sim = enter(transport);
    const bool computing = sim->computing != NULL;
    leave(sim);
    return computing;
}

static elk_status sim_load(elk_usb_transport *transport, const elk_tpu_model *model,
                           const elk_model_source *source)
{
    elk_sim_device *sim = enter(transport);
    const bool wants_pattern = sim->settings.pattern_outputs;
    leave(sim);
    elk_sim_model *loaded;
    ELK_TRY(elk_sim_model_create(model, source, wants_pattern, &loaded));
    enter(transport);
    elk_list_insert_before(&sim->models, &loaded->link);
    leave(sim);
    return ELK_OK;
}

static void sim_unload(elk_usb_transport *transport, const elk_tpu_model *model)
{
    elk_sim_device *sim = enter(transport);
    elk_link *link = sim->models.next;
    while (ELK_CONTAINER(link, elk_sim_model, link)->model != model) link = link->next;
    elk_list_remove(link);
    leave(sim);
    elk_sim_model_destroy(ELK_CONTAINER(link, elk_sim_model, link));
}

static void free_device(elk_sim_device *sim)
{
    elk_condition_destroy(&sim->twin_wanted);
    elk_condition_destroy(&sim->changed);
    elk_mutex_destroy(&sim->lock);
    free(sim);
}

static void sim_destroy(elk_usb_transport *transport)
{
    elk_sim_unlist(ELK_CONTAINER(transport, elk_sim_device, transport));
    elk_sim_device *sim = enter(transport);
    sim->closing = true;
    elk_condition_signal(&sim->twin_wanted);
    leave(sim);
    elk_thread_join(sim->twin_thread);
    free_device(sim);
}

static const elk_usb_transport_ops sim_ops = {
    .destroy = sim_destroy,
    .connect = sim_connect,
    .disconnect = sim_disconnect,
    .reset_port = sim_reset_port,
    .clear_halt = sim_clear_halt,
    .control = sim_control,
    .submit = sim_submit,
    .cancel_all = sim_cancel_all,
    .poll = sim_poll,
    .expect = sim_expect,
    .is_simulating = sim_is_simulating,
    .load = sim_load,
    .unload = sim_unload,
};

elk_status elk_sim_device_create(const elk_sim_settings *settings, elk_sim_device **out_device)
{
    elk_sim_device *sim = calloc(1, sizeof *sim);
    if (!sim) return elk_out_of_memory();
    sim->transport =
        (elk_usb_transport){.ops = &sim_ops,
                            .reset_spacing_ns = RESET_SPACING_NS,
                            .own_firmware = {stand_in_firmware, sizeof stand_in_firmware}};
    sim->settings = *settings;
    elk_list_init(&sim->link);
    elk_list_init(&sim->models);
    elk_sim_power_on(sim, false);
    elk_mutex_init(&sim->lock);
    elk_condition_init(&sim->changed);
    elk_condition_init(&sim->twin_wanted);
    const elk_status status =
        elk_thread_start("elk-sim-twin", compute_twins, sim, &sim->twin_thread);
    if (status == ELK_OK)
        *out_device = sim;
    else
        free_device(sim);
    return status;
}
