/* What the PCIe bus keeps for each run: linked instructions, parameters and addresses. */
#include "backends/edgetpu/pci/mapping.h"

/* An executable's parameters, copied to pages of their own: in the file they are unaligned. */
typedef struct parameter_copy {
    const elk_executable *executable;
    elk_pci_range range;
    int users;
    elk_link link;
} parameter_copy;

/* A run's `bus_data`. The code is linked for as long as it is mapped: addresses are only ever
 * taken from all ranges at once. */
typedef struct run_mapping {
    const elk_tpu_run *run;
    parameter_copy *parameters;
    elk_pci_range code, inputs, outputs, scratch;
} run_mapping;

void elk_pci_mapper_init(elk_pci_mapper *mapper, elk_pci_node *node, bool keeps_mapped)
{
    elk_pci_space_init(&mapper->space, node);
    elk_list_init(&mapper->parameters);
    mapper->keeps_mapped = keeps_mapped;
}

static uint64_t code_bytes(const elk_executable *executable)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < executable->chunk_count; i++)
        bytes += elk_pci_chunk_span(&executable->chunks[i]);
    return bytes;
}

elk_status elk_pci_check_executable(const elk_executable *executable)
{
    if (!executable || code_bytes(executable) <= ELK_MAX_PCI_CODE_BYTES) return ELK_OK;
    return elk_fail(ELK_UNSUPPORTED,
                    "the model cannot run over PCIe: its %zu instruction chunks take more than "
                    "the limit of %d MiB",
                    executable->chunk_count, ELK_MAX_PCI_CODE_BYTES >> 20);
}

/* NULL if there is no memory. */
static parameter_copy *share_parameters(elk_pci_mapper *mapper, const elk_executable *executable)
{
    ELK_FOR_EACH (link, &mapper->parameters) {
        parameter_copy *shared = ELK_CONTAINER(link, parameter_copy, link);
        if (shared->executable != executable) continue;
        shared->users++;
        return shared;
    }
    parameter_copy *copy = malloc(sizeof *copy);
    if (!copy) return NULL;
    *copy = (parameter_copy){
        .executable = executable, .range.direction = ELK_PCI_CHIP_READS, .users = 1};
    const elk_bytes parameters = executable->parameters;
    if (elk_tpu_block_allocate(&copy->range.block, parameters.size) != ELK_OK) {
        free(copy);
        return NULL;
    }
    if (parameters.size) memcpy(copy->range.block.data, parameters.data, parameters.size);
    elk_list_insert_before(&mapper->parameters, &copy->link);
    return copy;
}

static void release_parameters(elk_pci_mapper *mapper, parameter_copy *copy)
{
    if (!copy || --copy->users > 0) return;
    elk_pci_space_remove(&mapper->space, &copy->range);
    elk_tpu_block_free(copy->range.block);
    elk_list_remove(&copy->link);
    free(copy);
}

void elk_pci_mapper_forget(elk_pci_mapper *mapper, elk_tpu_run *run)
{
    run_mapping *mapping = run->bus_data;
    if (!mapping) return;
    elk_pci_range *own[] = {&mapping->code, &mapping->inputs, &mapping->outputs, &mapping->scratch};
    for (size_t i = 0; i < ELK_COUNT_OF(own); i++) elk_pci_space_remove(&mapper->space, own[i]);
    elk_tpu_block_free(mapping->code.block);
    release_parameters(mapper, mapping->parameters);
    free(mapping);
    run->bus_data = NULL;
}

static elk_status create_mapping(elk_pci_mapper *mapper, elk_tpu_run *run)
{
    run_mapping *mapping = malloc(sizeof *mapping);
    if (!mapping) return elk_out_of_memory();
    /* Where unmapping copies or invalidates whole pages, only this keeps the guards in them. */
    const elk_pci_direction outputs =
        mapper->keeps_mapped ? ELK_PCI_CHIP_WRITES : ELK_PCI_BOTH_WAYS;
    *mapping = (run_mapping){.run = run,
                             .parameters = share_parameters(mapper, run->executable),
                             .code = {.direction = ELK_PCI_CHIP_READS},
                             .inputs = {.block = run->inputs, .direction = ELK_PCI_CHIP_READS},
                             .outputs = {.block = run->outputs, .direction = outputs},
                             .scratch = {.block = run->scratch, .direction = ELK_PCI_BOTH_WAYS}};
    run->bus_data = mapping;
    if (mapping->parameters &&
        elk_tpu_block_allocate(&mapping->code.block, code_bytes(run->executable)) == ELK_OK)
        return ELK_OK;
    elk_pci_mapper_forget(mapper, run);
    return elk_out_of_memory();
}

static uint64_t address_of(const void *context, elk_dma_buffer buffer)
{
    const run_mapping *mapping = context;
    if (buffer.kind == ELK_DMA_PARAMETERS) return mapping->parameters->range.address;
    const elk_pci_range *range = buffer.kind == ELK_DMA_INPUT    ? &mapping->inputs
                                 : buffer.kind == ELK_DMA_OUTPUT ? &mapping->outputs
                                                                 : &mapping->scratch;
    return range->address +
           (uint64_t)(elk_tpu_run_buffer(mapping->run, buffer) - range->block.data);
}

static void link_code(run_mapping *mapping)
{
    const elk_executable *executable = mapping->run->executable;
    uint8_t *code = mapping->code.block.data;
    for (size_t i = 0; i < executable->chunk_count; i++) {
        elk_tpu_link(&executable->chunks[i], address_of, mapping, code);
        code += elk_pci_chunk_span(&executable->chunks[i]);
    }
}

static elk_status map_run(elk_pci_space *space, run_mapping *mapping)
{
    elk_pci_range *ranges[] = {&mapping->parameters->range, &mapping->code, &mapping->scratch,
                               &mapping->inputs, &mapping->outputs};
    for (size_t i = 0; i < ELK_COUNT_OF(ranges); i++)
        ELK_TRY(elk_pci_space_place(space, ranges[i]));
    /* Before mapping: the chip may not see what is written afterwards. */
    if (!mapping->code.mapped) link_code(mapping);
    for (size_t i = 0; i < ELK_COUNT_OF(ranges); i++) ELK_TRY(elk_pci_space_map(space, ranges[i]));
    return ELK_OK;
}

elk_status elk_pci_mapper_lend(elk_pci_mapper *mapper, elk_tpu_run *run, uint64_t *out_code_address)
{
    if (!run->bus_data) ELK_TRY(create_mapping(mapper, run));
    run_mapping *mapping = run->bus_data;
    if (map_run(&mapper->space, mapping) != ELK_OK) {
        /* Other models may have used up the addresses, or the kernel's bounce buffers. */
        elk_pci_space_clear(&mapper->space);
        ELK_TRY(map_run(&mapper->space, mapping));
    }
    *out_code_address = mapping->code.address;
    return ELK_OK;
}

elk_status elk_pci_mapper_take_back(elk_pci_mapper *mapper, elk_tpu_run *run)
{
    run_mapping *mapping = run->bus_data;
    if (mapper->keeps_mapped) return ELK_OK;
    ELK_TRY(elk_pci_space_unmap(&mapper->space, &mapping->outputs));
    return elk_pci_space_unmap(&mapper->space, &mapping->inputs);
}
