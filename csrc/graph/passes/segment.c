/* The ports of segments, and the slots between them. */
#include "graph/passes/segment.h"

elk_status elk_segment_builder_init(elk_segment_builder *builder, const elk_function *function,
                                    elk_region *memory, elk_region *temporary)
{
    const size_t count = function->subgraph->tensor_count;
    *builder = (elk_segment_builder){
        .function = function,
        .memory = memory,
        .numbers = elk_region_allocate(temporary, count, sizeof(int32_t)),
        .members = elk_region_allocate(temporary, count, sizeof(int32_t)),
        .is_computed = elk_region_allocate(temporary, count, sizeof(bool)),
    };
    if (!builder->numbers || !builder->members || !builder->is_computed) return elk_out_of_memory();
    for (size_t i = 0; i < count; i++) builder->numbers[i] = ELK_NONE;
    return ELK_OK;
}

/* Replaces a list of the function's tensors by one of the segment's, which is written at `*room`.
 */
static void renumber(elk_segment_builder *builder, const int32_t **list, size_t count,
                     int32_t **room)
{
    for (size_t i = 0; i < count; i++) {
        const int32_t tensor = (*list)[i];
        if (tensor != ELK_NO_TENSOR && builder->numbers[tensor] == ELK_NONE) {
            builder->numbers[tensor] = (int32_t)builder->member_count;
            builder->is_computed[builder->member_count] = false;
            builder->members[builder->member_count++] = tensor;
        }
        (*room)[i] = tensor == ELK_NO_TENSOR ? ELK_NO_TENSOR : builder->numbers[tensor];
    }
    *list = *room;
    *room += count;
}

static elk_status copy_operations(elk_segment_builder *builder,
                                  const elk_created_op *const *operations, elk_segment *segment)
{
    size_t operand_count = 0;
    for (size_t i = 0; i < segment->operation_count; i++) {
        const elk_operator *op = &operations[i]->op;
        operand_count += op->input_count + op->output_count + op->intermediate_count;
    }
    segment->operations =
        elk_region_allocate(builder->memory, segment->operation_count, sizeof(elk_created_op));
    int32_t *room = elk_region_allocate(builder->memory, operand_count, sizeof *room);
    if (!segment->operations || !room) return elk_out_of_memory();
    for (size_t i = 0; i < segment->operation_count; i++) {
        segment->operations[i] = *operations[i];
        elk_operator *op = &segment->operations[i].op;
        renumber(builder, &op->inputs, op->input_count, &room);
        renumber(builder, &op->outputs, op->output_count, &room);
        for (size_t k = 0; k < op->output_count; k++) builder->is_computed[op->outputs[k]] = true;
    }
    return ELK_OK;
}

/* These come last, since a tensor that only carries scales is neither an input nor computed. */
static void renumber_intermediates(elk_segment_builder *builder, elk_segment *segment)
{
    const elk_operator *last = &segment->operations[segment->operation_count - 1].op;
    int32_t *room = (int32_t *)last->outputs + last->output_count;
    for (size_t i = 0; i < segment->operation_count; i++) {
        elk_operator *op = &segment->operations[i].op;
        renumber(builder, &op->intermediates, op->intermediate_count, &room);
    }
}

/* The list that a tensor of the segment belongs in, or NULL. Every result counts as an output. */
static elk_port_list *list_for(const elk_segment_builder *builder, elk_segment *segment,
                               size_t number)
{
    const int32_t tensor = builder->members[number];
    if (builder->is_computed[number]) return &segment->outputs;
    if (builder->function->places[tensor].variable != ELK_NONE) return &segment->variables;
    return builder->function->tensors[tensor].constant_id ? NULL : &segment->inputs;
}

/* Until elk_assign_slots(), the `place` of an input or an output is the function's tensor. */
static elk_status list_ports(const elk_segment_builder *builder, elk_segment *segment, bool *is_key)
{
    for (size_t i = 0; i < builder->member_count; i++) {
        elk_port_list *list = list_for(builder, segment, i);
        if (list) list->count++;
    }
    elk_port_list *const lists[] = {&segment->inputs, &segment->outputs, &segment->variables};
    for (size_t i = 0; i < ELK_COUNT_OF(lists); i++) {
        lists[i]->ports = elk_region_allocate(builder->memory, lists[i]->count, sizeof(elk_port));
        if (!lists[i]->ports) return elk_out_of_memory();
        lists[i]->count = 0;
    }
    for (size_t i = 0; i < builder->member_count; i++) {
        elk_port_list *list = list_for(builder, segment, i);
        if (!list) continue;
        const int32_t tensor = builder->members[i],
                      variable = builder->function->places[tensor].variable;
        list->ports[list->count++] =
            (elk_port){(int32_t)i, variable == ELK_NONE ? tensor : variable, is_key[tensor]};
        is_key[tensor] = false;
    }
    return ELK_OK;
}

elk_status elk_build_segment(elk_segment_builder *builder, const elk_created_op *const *operations,
                             size_t count, bool *is_key, elk_segment **out_segment)
{
    elk_segment *segment = elk_region_allocate(builder->memory, 1, sizeof *segment);
    if (!segment) return elk_out_of_memory();
    segment->operation_count = count;
    builder->member_count = 0;
    ELK_TRY(copy_operations(builder, operations, segment));
    ELK_TRY(list_ports(builder, segment, is_key));
    renumber_intermediates(builder, segment);

    segment->tensor_count = builder->member_count;
    segment->tensors =
        elk_region_allocate(builder->memory, segment->tensor_count, sizeof(elk_tensor *));
    if (!segment->tensors) return elk_out_of_memory();
    for (size_t i = 0; i < segment->tensor_count; i++) {
        segment->tensors[i] = &builder->function->tensors[builder->members[i]];
        builder->numbers[builder->members[i]] = ELK_NONE;
    }
    *out_segment = segment;
    return ELK_OK;
}

typedef struct slot_table {
    elk_function *function;
    size_t *last_stage; /* by slot; the number of stages for one that outlives them all */
} slot_table;

/* Constants and variables need none. */
static int32_t use_slot(const slot_table *table, int32_t tensor, size_t stage)
{
    elk_function *function = table->function;
    elk_tensor_place *place = &function->places[tensor];
    if (function->tensors[tensor].constant_id || place->variable != ELK_NONE) return ELK_NONE;
    if (place->slot == ELK_NONE) place->slot = (int32_t)function->slot_count++;
    table->last_stage[place->slot] = elk_max_size(table->last_stage[place->slot], stage);
    return place->slot;
}

static void use_slots(const slot_table *table, const int32_t *tensors, size_t count, size_t stage)
{
    for (size_t i = 0; i < count; i++) use_slot(table, tensors[i], stage);
}

/* Later stages have taken their slots, so a result that has none is not an output. */
static void connect_segment(const slot_table *table, elk_segment *segment, size_t stage)
{
    size_t kept = 0;
    for (size_t i = 0; i < segment->outputs.count; i++) {
        elk_port port = segment->outputs.ports[i];
        port.place = table->function->places[port.place].slot;
        if (port.place != ELK_NONE) segment->outputs.ports[kept++] = port;
    }
    segment->outputs.count = kept;
    for (size_t i = 0; i < segment->inputs.count; i++)
        segment->inputs.ports[i].place = use_slot(table, segment->inputs.ports[i].place, stage);
}

elk_status elk_assign_slots(elk_function *function, elk_region *memory, elk_region *temporary)
{
    const slot_table table = {
        function, elk_region_allocate(temporary, function->subgraph->tensor_count, sizeof(size_t))};
    if (!table.last_stage) return elk_out_of_memory();
    use_slots(&table, function->inputs, function->input_count, 0);
    use_slots(&table, function->outputs, function->output_count, function->stage_count);
    for (size_t i = function->stage_count; i-- > 0;) {
        elk_stage *stage = &function->stages[i];
        stage->first_dead_slot = ELK_NONE;
        if (stage->segment) {
            connect_segment(&table, stage->segment, i);
            continue;
        }
        use_slots(&table, stage->dynamic->op.inputs, stage->dynamic->op.input_count, i);
        use_slots(&table, stage->dynamic->op.outputs, stage->dynamic->op.output_count, i);
    }

    function->next_dead_slot = elk_region_allocate(memory, function->slot_count, sizeof(int32_t));
    if (!function->next_dead_slot) return elk_out_of_memory();
    for (size_t slot = 0; slot < function->slot_count; slot++) {
        if (table.last_stage[slot] == function->stage_count) continue;
        elk_stage *stage = &function->stages[table.last_stage[slot]];
        function->next_dead_slot[slot] = stage->first_dead_slot;
        stage->first_dead_slot = (int32_t)slot;
    }
    return ELK_OK;
}
