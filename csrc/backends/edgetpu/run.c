/* Laying out, guarding and linking the host memory of a run. */
#include "backends/edgetpu/run.h"

#include "base/os/pages.h"

enum { GUARD_BYTE = 0xc3, LEAST_GUARD_BYTES = 64 };

static size_t mapped_bytes(size_t block_bytes)
{
    return elk_max_size(block_bytes, ELK_TPU_PAGE);
}

elk_status elk_tpu_block_allocate(elk_tpu_block *out_block, size_t bytes)
{
    bytes = elk_round_up(bytes, ELK_TPU_PAGE);
    void *memory = elk_allocate_dma_pages(mapped_bytes(bytes));
    if (!memory) return elk_out_of_memory();
    *out_block = (elk_tpu_block){memory, bytes};
    return ELK_OK;
}

void elk_tpu_block_free(elk_tpu_block block)
{
    elk_free_dma_pages(block.data, mapped_bytes(block.bytes));
}

static size_t slot_bytes(const elk_dwn1_layer *layer, bool is_output)
{
    return elk_round_up(layer->raw_bytes + (is_output ? LEAST_GUARD_BYTES : 0), ELK_TPU_PAGE);
}

static size_t total_bytes(const elk_tpu_run *run)
{
    return run->inputs.bytes + run->outputs.bytes + run->scratch.bytes;
}

elk_status elk_tpu_run_init(elk_tpu_run *run, const elk_executable *executable)
{
    const size_t inputs = executable->input_count;
    *run = (elk_tpu_run){.executable = executable};
    run->offsets = calloc(inputs + executable->output_count + 1, sizeof *run->offsets);
    if (!run->offsets) return elk_out_of_memory();

    for (size_t i = 0; i < inputs; i++) {
        run->offsets[i] = run->inputs.bytes;
        run->inputs.bytes += executable->batch * slot_bytes(&executable->inputs[i], false);
    }
    run->outputs.bytes = ELK_TPU_PAGE; /* the guard before the first */
    for (size_t i = 0; i < executable->output_count; i++) {
        run->offsets[inputs + i] = run->outputs.bytes;
        run->outputs.bytes += executable->batch * slot_bytes(&executable->outputs[i], true);
    }
    run->scratch.bytes = elk_round_up(executable->scratch_bytes, ELK_TPU_PAGE);

    elk_tpu_block whole;
    ELK_TRY(elk_tpu_block_allocate(&whole, total_bytes(run)));
    run->inputs.data = whole.data;
    run->outputs.data = run->inputs.data + run->inputs.bytes;
    run->scratch.data = run->outputs.data + run->outputs.bytes;
    return ELK_OK;
}

void elk_tpu_run_release(elk_tpu_run *run)
{
    elk_tpu_block_free((elk_tpu_block){run->inputs.data, total_bytes(run)});
    free(run->offsets);
    *run = (elk_tpu_run){0};
}

uint8_t *elk_tpu_run_buffer(const elk_tpu_run *run, elk_dma_buffer buffer)
{
    const elk_executable *executable = run->executable;
    if (buffer.kind == ELK_DMA_INPUT)
        return run->inputs.data + run->offsets[buffer.index] +
               buffer.slot * slot_bytes(&executable->inputs[buffer.index], false);
    if (buffer.kind == ELK_DMA_OUTPUT)
        return run->outputs.data + run->offsets[executable->input_count + buffer.index] +
               buffer.slot * slot_bytes(&executable->outputs[buffer.index], true);
    return run->scratch.data;
}

const uint8_t *elk_tpu_run_source(const elk_tpu_run *run, elk_dma_buffer buffer)
{
    if (buffer.kind == ELK_DMA_PARAMETERS) return run->executable->parameters.data;
    if (buffer.kind == ELK_DMA_INSTRUCTIONS) return run->executable->chunks[buffer.index].code.data;
    return elk_tpu_run_buffer(run, buffer);
}

void elk_tpu_run_set_guards(elk_tpu_run *run, uint8_t prefill)
{
    const elk_executable *executable = run->executable;
    memset(run->outputs.data, GUARD_BYTE, run->outputs.bytes);
    for (uint32_t i = 0; i < executable->output_count; i++)
        for (uint32_t slot = 0; slot < executable->batch; slot++)
            memset(elk_tpu_run_buffer(run, (elk_dma_buffer){ELK_DMA_OUTPUT, i, slot}), prefill,
                   executable->outputs[i].raw_bytes);
}

static bool is_intact(const uint8_t *guard, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        if (guard[i] != GUARD_BYTE) return false;
    return true;
}

elk_status elk_tpu_run_check_guards(const elk_tpu_run *run)
{
    const elk_executable *executable = run->executable;
    if (!is_intact(run->outputs.data, ELK_TPU_PAGE))
        return elk_fail(ELK_DEVICE_FAULT, "the device wrote into the guard before its outputs");
    for (uint32_t i = 0; i < executable->output_count; i++) {
        const elk_dwn1_layer *layer = &executable->outputs[i];
        for (uint32_t slot = 0; slot < executable->batch; slot++) {
            const uint8_t *raw = elk_tpu_run_buffer(run, (elk_dma_buffer){ELK_DMA_OUTPUT, i, slot});
            if (!is_intact(raw + layer->raw_bytes, slot_bytes(layer, true) - layer->raw_bytes))
                return elk_fail(ELK_DEVICE_FAULT,
                                "the device wrote into the guard after its output '%.200s'",
                                layer->name);
        }
    }
    return ELK_OK;
}

void elk_tpu_link(const elk_chunk *chunk, elk_tpu_address_of address_of, const void *context,
                  uint8_t *out_code)
{
    memcpy(out_code, chunk->code.data, chunk->code.size);
    for (size_t i = 0; i < chunk->field_count; i++) {
        const elk_address_field *field = &chunk->fields[i];
        const uint64_t address = address_of(context, field->buffer);
        const unsigned shift = field->bit % 8;
        uint64_t bits = (uint64_t)(uint32_t)(field->high ? address >> 32 : address) << shift;
        uint8_t *byte = out_code + field->bit / 8;
        for (uint64_t mask = (uint64_t)UINT32_MAX << shift; mask; mask >>= 8, bits >>= 8, byte++)
            *byte = (uint8_t)((*byte & ~mask) | bits);
    }
}
