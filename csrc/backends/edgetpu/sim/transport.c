/* The USB transport's entries for the simulated device, and the thread that runs its twins. */
#include "backends/edgetpu/sim/transport.h"

#include "backends/edgetpu/sim/board.h"
#include "backends/edgetpu/sim/control.h"
#include "backends/edgetpu/sim/core.h"
#include "backends/edgetpu/sim/open_devices.h"
#include "backends/edgetpu/sim/pipes.h"
#include "base/log.h"
#include "base/os/clock.h"

/* Far shorter than a real stick's, so that tests are quick. */
#define RESET_SPACING_NS (5 * ELK_MILLISECOND)
#define SILENCE_AFTER_RESET_NS ELK_MILLISECOND

static const uint8_t stand_in_firmware[ELK_SIM_DFU_BLOCK + 44] = "not firmware";

static elk_sim_device *sim_of(elk_usb_transport *transport)
{
    return ELK_CONTAINER(transport, elk_sim_device, transport);
}

/* The twin thread. */

static elk_status unless_stopped(void *user_data, int32_t step)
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
    elk_sim_device *sim = sim_of(transport);
    elk_mutex_lock(&sim->lock);
    const bool found = sim->connected = sim->plugged_in;
    *out_facts = (elk_usb_facts){.in_bootloader = sim->board.in_bootloader,
                                 .dfu_block_bytes = ELK_SIM_DFU_BLOCK,
                                 .packet_bytes = ELK_USB_SUPER_PACKET,
                                 .bits_per_second = 5e9};
    elk_mutex_unlock(&sim->lock);
    return found ? ELK_OK
                 : elk_fail(ELK_DEVICE_NOT_FOUND, "it is off the bus until it is replugged");
}

static void sim_disconnect(elk_usb_transport *transport)
{
    elk_sim_device *sim = sim_of(transport);
    elk_mutex_lock(&sim->lock);
    sim->connected = false;
    elk_mutex_unlock(&sim->lock);
}

static bool sim_reset_port(elk_usb_transport *transport)
{
    elk_sim_device *sim = sim_of(transport);
    elk_mutex_lock(&sim->lock);
    elk_sim_board *board = &sim->board;
    const bool is_stuck = board->dead || board->core.frozen || board->core.run.script;
    if (sim->connected && is_stuck)
        sim->plugged_in = sim->connected = false;
    else if (sim->connected && (board->has_image || board->detach_asked))
        elk_sim_power_on(sim, board->detach_asked);
    board->stalled = board->downloading = board->used_scratch = board->computes_nothing = false;
    board->answers_from_ns = elk_deadline_in(SILENCE_AFTER_RESET_NS);
    const bool stays = sim->connected;
    elk_mutex_unlock(&sim->lock);
    return stays;
}

/* ELK_USB_OK if a control request gets through. The outcome is known at once, so a silent device
 * need not keep a test waiting. */
static elk_usb_result reach_firmware(const elk_sim_device *sim) ELK_REQUIRES(sim->lock)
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
    elk_sim_device *sim = sim_of(transport);
    elk_mutex_lock(&sim->lock);
    const elk_usb_result result = reach_firmware(sim);
    if (result == ELK_USB_OK && endpoint == ELK_USB_MESSAGES) sim->board.stalled = false;
    elk_mutex_unlock(&sim->lock);
    return result;
}

static elk_usb_result sim_control(elk_usb_transport *transport, elk_usb_setup setup, uint8_t *data,
                                  int64_t timeout_ns, size_t *out_moved)
{
    (void)timeout_ns;
    elk_sim_device *sim = sim_of(transport);
    elk_mutex_lock(&sim->lock);
    elk_usb_result result = reach_firmware(sim);
    if (result == ELK_USB_OK && !elk_sim_control(sim, setup, data, out_moved))
        result = ELK_USB_STALLED;
    elk_mutex_unlock(&sim->lock);
    return result;
}

static elk_usb_result sim_submit(elk_usb_transport *transport, elk_usb_transfer *transfer)
{
    elk_sim_device *sim = sim_of(transport);
    elk_mutex_lock(&sim->lock);
    const bool has_room = elk_sim_pipes_submit(sim, transfer);
    elk_mutex_unlock(&sim->lock);
    return has_room ? ELK_USB_OK : ELK_USB_FAILED;
}

static bool sim_cancel_all(elk_usb_transport *transport)
{
    elk_sim_device *sim = sim_of(transport);
    elk_mutex_lock(&sim->lock);
    /* The run's model may be unloaded next. A chip that is left in mid-run needs a reset. */
    sim->stop_computing = true;
    while (sim->computing) elk_condition_wait(&sim->changed, &sim->lock);
    elk_sim_core *core = &sim->board.core;
    core->frozen |= core->run.script != NULL;
    core->run = (elk_sim_run){0};
    elk_sim_pipes_cancel(sim);
    elk_mutex_unlock(&sim->lock);
    return true;
}

static void sim_poll(elk_usb_transport *transport, int64_t until_ns)
{
    elk_sim_device *sim = sim_of(transport);
    elk_mutex_lock(&sim->lock);
    for (;;) {
        elk_sim_pipes_serve(sim);
        const int64_t now_ns = elk_now_ns();
        const int64_t next_ns = elk_earlier(elk_sim_pipes_return(sim, now_ns), until_ns);
        if (next_ns <= now_ns) break;
        elk_condition_wait_until(&sim->changed, &sim->lock, next_ns);
    }
    elk_mutex_unlock(&sim->lock);
}

static void sim_expect(elk_usb_transport *transport, const elk_tpu_run *run)
{
    elk_sim_device *sim = sim_of(transport);
    elk_mutex_lock(&sim->lock);
    elk_sim_script *script = NULL;
    for (elk_link *link = sim->models.next; link != &sim->models && !script; link = link->next)
        script = elk_sim_model_find(ELK_CONTAINER(link, elk_sim_model, link), run->executable);
    if (script && sim->connected) elk_sim_begin_run(sim, script, run);
    elk_mutex_unlock(&sim->lock);
}

static bool sim_is_simulating(elk_usb_transport *transport)
{
    elk_sim_device *sim = sim_of(transport);
    elk_mutex_lock(&sim->lock);
    const bool computing = sim->computing != NULL;
    elk_mutex_unlock(&sim->lock);
    return computing;
}

static elk_status sim_load(elk_usb_transport *transport, const elk_tpu_model *model,
                           const elk_model_source *source)
{
    elk_sim_device *sim = sim_of(transport);
    elk_mutex_lock(&sim->lock);
    const bool wants_pattern = sim->settings.pattern_outputs;
    elk_mutex_unlock(&sim->lock);
    elk_sim_model *loaded;
    ELK_TRY(elk_sim_model_create(model, source, wants_pattern, &loaded));
    elk_mutex_lock(&sim->lock);
    elk_list_insert_before(&sim->models, &loaded->link);
    elk_mutex_unlock(&sim->lock);
    return ELK_OK;
}

static void sim_unload(elk_usb_transport *transport, const elk_tpu_model *model)
{
    elk_sim_device *sim = sim_of(transport);
    elk_mutex_lock(&sim->lock);
    elk_link *link = sim->models.next;
    while (ELK_CONTAINER(link, elk_sim_model, link)->model != model) link = link->next;
    elk_list_remove(link);
    elk_mutex_unlock(&sim->lock);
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
    elk_sim_device *sim = sim_of(transport);
    elk_sim_unlist(sim);
    elk_mutex_lock(&sim->lock);
    sim->closing = true;
    elk_condition_signal(&sim->twin_wanted);
    elk_mutex_unlock(&sim->lock);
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
    elk_list_init(&sim->link);
    elk_mutex_init(&sim->lock);
    elk_condition_init(&sim->changed);
    elk_condition_init(&sim->twin_wanted);

    elk_mutex_lock(&sim->lock);
    sim->settings = *settings;
    elk_list_init(&sim->models);
    elk_sim_power_on(sim, false);
    elk_mutex_unlock(&sim->lock);

    const elk_status status =
        elk_thread_start("elk-sim-twin", compute_twins, sim, &sim->twin_thread);
    if (status == ELK_OK)
        *out_device = sim;
    else
        free_device(sim);
    return status;
}
