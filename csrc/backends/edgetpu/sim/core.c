/* Steps through a script, checks what the driver sends, and applies injected faults. */
#include "backends/edgetpu/sim/core.h"

#include "backends/edgetpu/sim/board.h"
#include "base/os/clock.h"

enum { REGISTER_PARITY_ERROR = 1 << 2, SHORT_BY = 8 };

static const elk_dma *current(const elk_sim_run *run)
{
    return &run->script->dmas[run->next];
}

/* Faults. */

/* Where byte `offset` of an output's dense form lies in the chip's memory. */
static const uint8_t *locate(const elk_sim_script *script, const elk_sim_fault *fault)
{
    const size_t outputs = script->step->op->output_count;
    uint32_t index = (uint32_t)(fault->output % outputs);
    for (uint32_t i = 0; i < outputs; i++)
        if (script->step->outputs[i].exposed == (int64_t)fault->output) index = i;
    const elk_dwn1_layer *layer = &script->executable->outputs[index];
    const uint8_t *raw =
        elk_tpu_run_buffer(&script->memory, (elk_dma_buffer){ELK_DMA_OUTPUT, index, 0});
    const size_t offset = fault->offset % layer->dense_bytes;
    for (const elk_layout_run *run = layer->runs; run < layer->runs + layer->run_count; run++)
        for (size_t piece = 0; piece < run->count; piece++) {
            const size_t within = offset - (run->dense + piece * run->dense_stride);
            if (within < run->bytes) return raw + run->raw + piece * run->raw_stride + within;
        }
    return NULL;
}

void elk_sim_apply_fault(elk_sim_device *sim, const elk_sim_fault *fault)
{
    elk_sim_core *core = &sim->board.core;
    switch (fault->kind) {
    case ELK_SIM_HANG: core->frozen = true; break;
    case ELK_SIM_SPIN: core->run.spins = true; break;
    case ELK_SIM_STALL: sim->board.stalled = true; break;
    case ELK_SIM_SHORT: core->run.dropped = SHORT_BY; break;
    case ELK_SIM_FATAL:
        core->frozen = true;
        *elk_sim_register(sim, ELK_REG_ERROR_STATUS) = REGISTER_PARITY_ERROR;
        *elk_sim_register(sim, ELK_REG_FIRST_ERROR) = REGISTER_PARITY_ERROR;
        elk_sim_raise_alarm(sim, ELK_ALARM_FATAL);
        break;
    case ELK_SIM_THERMAL_SHUTDOWN:
        core->frozen = true;
        *elk_sim_register(sim, ELK_REG_THERMAL_STATUS) |= ELK_THERMAL_SHUT_DOWN;
        elk_sim_raise_alarm(sim, ELK_ALARM_THERMAL_SHUTDOWN);
        break;
    case ELK_SIM_UNPLUG: sim->plugged_in = sim->connected = false; break;
    case ELK_SIM_DEAD: sim->board.dead = true; break;
    case ELK_SIM_CORRUPT: core->run.corrupt = locate(core->run.script, fault); break;
    case ELK_SIM_THERMAL_WARNING:
        *elk_sim_register(sim, ELK_REG_THERMAL_STATUS) |= ELK_THERMAL_WARNED;
        elk_sim_raise_alarm(sim, ELK_ALARM_THERMAL_WARNING);
        break;
    case ELK_SIM_STUCK_REGISTER: core->register_stuck = true; break;
    }
}

static void apply_due_faults(elk_sim_device *sim) ELK_REQUIRES(sim->lock)
{
    for (int kind = 0; kind < ELK_SIM_FAULT_KINDS; kind++) {
        if (!sim->faults[kind].armed || sim->faults[kind].fault.after-- > 0) continue;
        sim->faults[kind].armed = false;
        elk_sim_apply_fault(sim, &sim->faults[kind].fault);
    }
}

/* Runs. */

/* Whatever another package has cached in the rows that `script` writes is lost. */
static void overwrite_parameters(elk_sim_device *sim, const elk_sim_script *script)
    ELK_REQUIRES(sim->lock)
{
    ELK_FOR_EACH (link, &sim->models) {
        elk_sim_model *model = ELK_CONTAINER(link, elk_sim_model, link);
        for (size_t i = 0; i < model->model->step_count; i++) {
            elk_sim_script *other = &model->scripts[2 * i];
            if (other->is_upload && other->resident_epoch == sim->cache_epoch &&
                other->step != script->step &&
                elk_footprints_collide(other->footprint, script->footprint) &&
                !elk_dwn1_equal(&other->step->package, &script->step->package))
                other->resident_epoch = 0;
        }
    }
}

void elk_sim_begin_run(elk_sim_device *sim, elk_sim_script *script, const elk_tpu_run *host)
{
    elk_sim_core *core = &sim->board.core;
    const uint64_t token = script->executable->cache_token;
    if (!sim->board.awake || *elk_sim_register(sim, ELK_REG_SCALAR_RUN) != ELK_CORES_RUN)
        elk_sim_violation(sim, "a run began before the cores were running");
    if (core->run.script) elk_sim_violation(sim, "a run began before the last one had ended");
    if (script->upload && script->upload->resident_epoch != sim->cache_epoch)
        elk_sim_violation(sim, "a run began whose parameters are not cached, or overwritten");
    if (!script->upload && (token == 0 || token != core->token)) {
        sim->cache_epoch++;
        core->token = token;
    }
    if (!script->upload) overwrite_parameters(sim, script);
    sim->board.used_scratch |= script->executable->scratch_bytes > 0;
    memset(script->memory.scratch.data, 0, script->memory.scratch.bytes);
    core->run = (elk_sim_run){.script = script, .host = host, .spins = sim->board.computes_nothing};
    if (!script->is_upload) apply_due_faults(sim);
}

static void post_event(elk_sim_device *sim, elk_usb_tag tag, uint64_t address, uint32_t bytes)
    ELK_REQUIRES(sim->lock)
{
    elk_sim_core *core = &sim->board.core;
    if (!(*elk_sim_register(sim, ELK_REG_EVENT_MASK) >> tag & 1)) return;
    elk_usb_store(core->event, 8, address);
    elk_usb_store(core->event + 8, 4, bytes);
    elk_usb_store(core->event + 12, 4, tag);
    core->has_event = true;
}

static void announce(elk_sim_device *sim, elk_sim_run *run) ELK_REQUIRES(sim->lock)
{
    const elk_dma *dma = current(run);
    run->announced = true;
    if (dma->buffer.kind == ELK_DMA_INSTRUCTIONS) return;
    const size_t buffer = elk_sim_buffer_number(run->script->executable, dma->buffer);
    post_event(sim, elk_usb_tag_of(dma), run->script->addresses[buffer] + dma->offset, dma->bytes);
    if (run->next >= run->script->hinted_count && !sim->board.core.has_event)
        elk_sim_violation(sim, "the hints have run out, and descriptors are off");
}

static void begin_computing(elk_sim_device *sim, elk_sim_run *run) ELK_REQUIRES(sim->lock)
{
    elk_sim_script *script = run->script;
    sim->busy_until_ns = elk_time_add(sim->busy_until_ns, sim->settings.compute_ns);
    run->compute = script->twin.frame ? ELK_SIM_COMPUTING : ELK_SIM_COMPUTED;
    if (!script->twin.frame) return;

    /* A twin needs every input at once, so those not yet sent are read from the host's memory. */
    for (const elk_dma *dma = current(run); dma->action != ELK_DMA_INTERRUPT; dma++)
        if (dma->buffer.kind == ELK_DMA_INPUT)
            memcpy(elk_tpu_run_buffer(&script->memory, dma->buffer) + dma->offset,
                   elk_tpu_run_source(run->host, dma->buffer) + dma->offset, dma->bytes);
    sim->computing = script;
    sim->stop_computing = false;
    elk_condition_signal(&sim->twin_wanted);
}

static bool is_result(const elk_dma *dma)
{
    return dma->action == ELK_DMA_RECEIVE && dma->buffer.kind == ELK_DMA_OUTPUT;
}

static bool is_moving(const elk_sim_core *core)
{
    const elk_sim_run *run = &core->run;
    return run->script && !core->frozen && run->compute != ELK_SIM_COMPUTING &&
           !(run->spins && current(run)->action != ELK_DMA_SEND);
}

bool elk_sim_step(elk_sim_device *sim)
{
    elk_sim_core *core = &sim->board.core;
    elk_sim_run *run = &core->run;
    if (!is_moving(core) || core->has_event || run->announced) return false;
    if (current(run)->action == ELK_DMA_INTERRUPT) {
        post_event(sim, ELK_TAG_RUN_ENDED, 0, 0);
        run->script->resident_epoch = sim->cache_epoch;
        *run = (elk_sim_run){0};
    } else if (is_result(current(run)) && run->compute == ELK_SIM_NOT_YET) {
        begin_computing(sim, run);
    } else {
        announce(sim, run);
    }
    return true;
}

bool elk_sim_wants(const elk_sim_device *sim, elk_dma_action action)
{
    const elk_sim_run *run = &sim->board.core.run;
    return is_moving(&sim->board.core) && run->announced && current(run)->action == action;
}

static void end_dma(elk_sim_run *run)
{
    run->next++;
    run->position = 0;
    run->announced = false;
}

/* Messages. */

static uint64_t linked_address(const void *context, elk_dma_buffer buffer)
{
    const elk_sim_script *script = context;
    return script->addresses[elk_sim_buffer_number(script->executable, buffer)];
}

/* Notes the addresses in the chunk that has arrived. True if nothing else differs from the file. */
static bool read_chunk(elk_sim_script *script, const elk_chunk *chunk)
{
    for (const elk_address_field *field = chunk->fields; field < chunk->fields + chunk->field_count;
         field++) {
        const unsigned shift = field->bit % 8, half = field->high ? 32 : 0;
        const uint32_t bits =
            (uint32_t)(elk_usb_load(script->code + field->bit / 8, shift ? 5 : 4) >> shift);
        uint64_t *address =
            &script->addresses[elk_sim_buffer_number(script->executable, field->buffer)];
        *address = (*address & ~((uint64_t)UINT32_MAX << half)) | (uint64_t)bits << half;
    }
    uint8_t *linked = script->code + chunk->code.size;
    elk_tpu_link(chunk, linked_address, script, linked);
    return !memcmp(linked, script->code, chunk->code.size);
}

static bool scratch_is_unchanged(const uint8_t *written, const uint8_t *returned, size_t bytes)
{
    uint8_t changes = 0;
    for (size_t i = 0; i < bytes; i++) changes |= written[i] ? written[i] ^ returned[i] : 0;
    return changes == 0;
}

/* False if the payload is not what the file or the chip's own memory says it must be. */
static bool receive_payload(elk_sim_script *script, const elk_dma *dma, size_t at,
                            const uint8_t *data, size_t bytes)
{
    const elk_tpu_run *memory = &script->memory;
    at += dma->offset;
    if (dma->buffer.kind == ELK_DMA_PARAMETERS)
        return !memcmp(elk_tpu_run_source(memory, dma->buffer) + at, data, bytes);
    if (dma->buffer.kind == ELK_DMA_SCRATCH)
        return scratch_is_unchanged(memory->scratch.data + at, data, bytes);
    if (dma->buffer.kind == ELK_DMA_INPUT) {
        memcpy(elk_tpu_run_buffer(memory, dma->buffer) + at, data, bytes);
        return true;
    }
    memcpy(script->code + at, data, bytes);
    return at + bytes < dma->bytes ||
           read_chunk(script, &script->executable->chunks[dma->buffer.index]);
}

size_t elk_sim_receive(elk_sim_device *sim, const uint8_t *data, size_t bytes)
{
    elk_sim_run *run = &sim->board.core.run;
    const elk_dma *dma = current(run);
    if (run->position < ELK_USB_HEADER_BYTES) {
        uint8_t header[ELK_USB_HEADER_BYTES];
        elk_usb_make_header(dma, header);
        bytes = elk_min_size(bytes, sizeof header - run->position);
        if (memcmp(header + run->position, data, bytes) != 0)
            elk_sim_violation(sim, "a message has another length or tag than the hints say");
    } else {
        const size_t at = run->position - ELK_USB_HEADER_BYTES;
        bytes = elk_min_size(bytes, dma->bytes - at);
        if (!receive_payload(run->script, dma, at, data, bytes))
            elk_sim_violation(sim, "instructions, parameters or scratch arrived altered");
    }
    run->position += bytes;
    if (run->position == ELK_USB_HEADER_BYTES + dma->bytes) end_dma(run);
    return bytes;
}

/* Outputs. */

size_t elk_sim_output_left(const elk_sim_device *sim)
{
    const elk_sim_run *run = &sim->board.core.run;
    const size_t left = current(run)->bytes - run->position;
    return left - elk_min_size(left, run->dropped);
}

size_t elk_sim_send_output(elk_sim_device *sim, uint8_t *data, size_t bytes)
{
    elk_sim_run *run = &sim->board.core.run;
    const elk_dma *dma = current(run);
    const size_t left = elk_sim_output_left(sim), at = dma->offset + run->position;
    uint8_t *source = elk_tpu_run_buffer(&run->script->memory, dma->buffer) + at;
    bytes = elk_min_size(bytes, left);
    if (!is_result(dma)) elk_sim_fill_pattern(source, bytes, at + run->next);
    memcpy(data, source, bytes);
    if (run->corrupt && run->corrupt >= source && run->corrupt < source + bytes)
        data[run->corrupt - source] ^= 0xff;
    run->position += bytes;
    if (bytes == left) {
        run->dropped = 0;
        end_dma(run);
    }
    return bytes;
}
