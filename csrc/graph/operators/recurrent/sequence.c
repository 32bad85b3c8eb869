/* Runs recurrent layers over time.
 *
 * A task takes a few sequences in one direction. The products with the inputs do not depend on the
 * state, so it computes those for many time steps at once, which reads their weights once. */
#include "graph/operators/recurrent/sequence.h"

#include "base/memory.h"

enum {
    MOST_TASK_SEQUENCES = 8,
    STEP_WORK = 256, /* what the calls of one time step cost, in values */
    NARROW_CELL_INTERMEDIATES = 12,
    FEWEST_SHARED_MULTIPLY_ADDS = 1 << 19, /* less work is not worth waking a thread for */
};

typedef struct sequence_plan {
    const elk_sequence *sequence;
    elk_recurrent_layer layers[ELK_DIRECTIONS];
    elk_product_limits limits[ELK_DIRECTIONS];
    size_t batches, times;
    size_t batch_stride, time_stride;   /* in rows of the inputs and of the outputs */
    size_t task_sequences, block_times; /* the most that are taken at once */
    bool uses_threads;
} sequence_plan;

/* Some time steps of a task's sequences. */
typedef struct block {
    const sequence_plan *plan;
    int direction;
    size_t first_sequence, sequences;
    size_t first_step, steps; /* counted in the layer's own direction */
} block;

static size_t row_of(const block *b, size_t step, size_t sequence)
{
    const size_t done = b->first_step + step;
    const size_t time = b->direction == ELK_FORWARD ? done : b->plan->times - 1 - done;
    return (b->first_sequence + sequence) * b->plan->batch_stride + time * b->plan->time_stride;
}

static void load_inputs(const block *b, int input, size_t depth, elk_vectors *vectors)
{
    const elk_recurrent_layer *layer = &b->plan->layers[b->direction];
    const uint8_t *rows = vectors->run->inputs[input];
    const size_t bytes = depth * elk_layer_value_bytes(layer);
    elk_vectors_restart(vectors, depth);
    for (size_t step = 0; step < b->steps; step++)
        for (size_t i = 0; i < b->sequences; i++)
            elk_vectors_append(vectors, rows + row_of(b, step, i) * bytes, layer->input_zero_point);
}

/* Starts the gates of each step of the block, as elk_time_step describes. */
static void multiply_inputs(const block *b, elk_vectors *vectors, uint8_t *gates)
{
    const elk_recurrent_layer *layer = &b->plan->layers[b->direction];
    const size_t cells = layer->cells, width = elk_gates_width(layer);
    const size_t bytes = elk_layer_gate_bytes(layer);
    const bool is_integer = layer->arithmetic == ELK_ARITHMETIC_INTEGER;
    load_inputs(b, layer->input, layer->inputs, vectors);
    if (is_integer) memset(gates, 0, vectors->count * width * bytes);
    for (int index = layer->first_gate; index < ELK_GATES; index++) {
        const elk_gate *gate = &layer->gates[index];
        const void *biases = gate->norm.input ? NULL : vectors->run->inputs[gate->bias];
        uint8_t *values = gates + elk_gate_offset(layer, 0, index) * bytes;
        for (size_t v = 0; !is_integer && v < vectors->count; v++)
            elk_start_sums(values + v * width * bytes, biases, cells);
        elk_add_products(vectors, &gate->from_input, is_integer ? biases : NULL, cells, values,
                         width);
    }
    if (!layer->aux_input) return;
    load_inputs(b, layer->aux_input, layer->aux_inputs, vectors);
    for (int index = layer->first_gate; index < ELK_GATES; index++)
        elk_add_products(vectors, &layer->gates[index].from_aux, NULL, cells,
                         gates + elk_gate_offset(layer, 0, index) * bytes, width);
}

static void store_outputs(const block *b, size_t step, const elk_time_step *now)
{
    const elk_recurrent_layer *layers = b->plan->layers;
    const size_t size = elk_layer_value_bytes(layers), bytes = layers[b->direction].outputs * size;
    const bool merges = b->plan->sequence->merges_outputs;
    const size_t forward_bytes = layers[ELK_FORWARD].outputs * size;
    const size_t stride = merges ? forward_bytes + layers[ELK_BACKWARD].outputs * size : bytes;
    uint8_t *output = merges ? (uint8_t *)now->run->outputs[0] + b->direction * forward_bytes
                             : now->run->outputs[b->direction];
    for (size_t i = 0; i < b->sequences; i++)
        memcpy(output + row_of(b, step, i) * stride, (uint8_t *)now->hidden_states + i * bytes,
               bytes);
}

static void run_task(void *context, size_t task, int worker)
{
    const elk_run *run = context;
    const sequence_plan *plan = run->parameters;
    const size_t directions = (size_t)plan->sequence->directions;
    block b = {.plan = plan,
               .direction = (int)(task % directions),
               .first_sequence = task / directions * plan->task_sequences};
    b.sequences = elk_min_size(plan->task_sequences, plan->batches - b.first_sequence);
    const elk_recurrent_layer *layer = &plan->layers[b.direction];
    const elk_product_limits *limits = &plan->limits[b.direction];
    const size_t row_bytes = elk_gates_width(layer) * elk_layer_gate_bytes(layer);

    elk_time_step now = {.run = run, .sequences = b.sequences};
    void *scratch = plan->uses_threads ? elk_run_scratch(run, worker) : run->shared_scratch;
    uint8_t *gates = elk_vectors_open(&now.vectors, run, limits, scratch);
    now.spare = gates + limits->vectors * row_bytes;
    now.hidden_states = (uint8_t *)elk_run_variable(run, (size_t)layer->hidden_state) +
                        b.first_sequence * layer->outputs * elk_layer_value_bytes(layer);
    if (layer->cell_state)
        now.cell_states = (uint8_t *)elk_run_variable(run, (size_t)layer->cell_state) +
                          b.first_sequence * layer->cells * elk_layer_gate_bytes(layer);
    for (; b.first_step < plan->times; b.first_step += b.steps) {
        b.steps = elk_min_size(plan->block_times, plan->times - b.first_step);
        multiply_inputs(&b, &now.vectors, gates);
        for (size_t step = 0; step < b.steps; step++) {
            now.gates = gates + step * b.sequences * row_bytes;
            layer->advance(layer, &now);
            store_outputs(&b, step, &now);
        }
    }
}

static size_t count_tasks(const sequence_plan *plan)
{
    return elk_divide_up(plan->batches, plan->task_sequences) * (size_t)plan->sequence->directions;
}

static elk_status run_sequence(const elk_run *run)
{
    const sequence_plan *plan = run->parameters;
    elk_thread_pool_run(plan->uses_threads ? run->pool : NULL, count_tasks(plan), run_task,
                        (void *)run);
    return ELK_OK;
}

elk_status elk_connect_aux_input(const elk_step *step, int aux_input, elk_sequence *sequence)
{
    elk_recurrent_layer *forward = &sequence->layers[ELK_FORWARD];
    elk_recurrent_layer *backward = &sequence->layers[ELK_BACKWARD];
    if (step->inputs[forward->gates[ELK_GATE_OUTPUT].from_aux.input] ||
        step->inputs[backward->gates[ELK_GATE_OUTPUT].from_aux.input]) {
        ELK_REQUIRE(step->inputs[aux_input], "it has auxiliary weights, but no auxiliary input");
        forward->aux_input = backward->aux_input = aux_input;
    } else if (step->inputs[aux_input]) {
        backward->input = aux_input;
    } else {
        return ELK_OK;
    }
    return elk_expect_type(step->inputs[aux_input], ELK_TYPE(ELK_FLOAT32));
}

static elk_status create_cell(elk_step *step, const elk_cell_options *options,
                              elk_recurrent_layer *layer)
{
    if (layer->arithmetic != ELK_ARITHMETIC_INTEGER)
        return elk_create_float_cell(step, options, layer);
    return step->intermediate_count == NARROW_CELL_INTERMEDIATES
               ? elk_create_narrow_cell(step, options, layer)
               : elk_create_integer_cell(step, options, layer);
}

elk_status elk_create_sequence(elk_step *step, const elk_cell_options *options,
                               int asymmetric_field, elk_sequence *sequence)
{
    const int outputs = sequence->merges_outputs ? 1 : sequence->directions;
    ELK_REQUIRE(step->output_count == (size_t)outputs, "it has %zu outputs, and must have %d",
                step->output_count, outputs);
    ELK_REQUIRE(options->cell_clip >= 0 && options->projection_clip >= 0,
                "the clipping limits are %g and %g, and must not be negative",
                (double)options->cell_clip, (double)options->projection_clip);
    ELK_TRY(elk_expect_type_kept(step, 0));
    for (int i = 0; i < sequence->directions; i++) {
        ELK_TRY(elk_check_layer(step, asymmetric_field, &sequence->layers[i]));
        ELK_TRY(create_cell(step, options, &sequence->layers[i]));
    }
    return elk_step_keep(step, sequence, sizeof *sequence);
}

/* Gives the sizes of input 0 for batch and time, in its order. */
static elk_status measure_time(const elk_step *step, sequence_plan *plan, elk_shape *out_shape)
{
    const elk_sequence *sequence = plan->sequence;
    const int rank = sequence->is_one_step ? 2 : 3;
    const bool time_major = sequence->is_time_major;
    ELK_TRY(elk_expect_rank(step->inputs[0], rank, sequence->is_one_step ? ELK_MAX_RANK : rank));
    *out_shape = step->inputs[0]->shape;
    out_shape->rank = rank - 1;
    plan->batches = (size_t)out_shape->dims[time_major];
    plan->times = sequence->is_one_step ? 1 : (size_t)out_shape->dims[!time_major];
    plan->batch_stride = time_major ? 1 : plan->times;
    plan->time_stride = time_major ? plan->batches : 1;
    plan->task_sequences = elk_max_size(elk_min_size(plan->batches, MOST_TASK_SEQUENCES), 1);
    plan->block_times = elk_min_size(plan->times, ELK_MOST_VECTORS / plan->task_sequences);
    return ELK_OK;
}

static elk_shape with_depth(elk_shape rows, size_t depth)
{
    rows.dims[rows.rank++] = elk_dimension((int64_t)depth);
    return rows;
}

/* Further dimensions of size 1 are ignored. */
static elk_status expect_input(const elk_tensor *input, const elk_shape *rows, size_t depth)
{
    elk_shape wanted = with_depth(*rows, depth);
    while (wanted.rank < input->shape.rank) wanted = with_depth(wanted, 1);
    ELK_REQUIRE(elk_shape_equal(&input->shape, &wanted),
                "input '%s' has the shape %s, and must have %s: its weights take %zu values a step",
                input->name, elk_shape_text(&input->shape).text, elk_shape_text(&wanted).text,
                depth);
    return ELK_OK;
}

/* Adds to the step's work, and raises `*scratch_bytes` to what the layer needs. */
static elk_status plan_layer(elk_step *step, const elk_shape *rows, sequence_plan *plan,
                             int direction, size_t *scratch_bytes)
{
    elk_recurrent_layer *layer = &plan->layers[direction];
    *layer = plan->sequence->layers[direction];
    ELK_TRY(elk_measure_layer(step, plan->batches, layer));
    ELK_TRY(expect_input(step->inputs[layer->input], rows, layer->inputs));
    if (layer->aux_input)
        ELK_TRY(expect_input(step->inputs[layer->aux_input], rows, layer->aux_inputs));

    uint64_t per_cell = layer->projection.input ? layer->outputs : 0;
    for (int gate = layer->first_gate; gate < ELK_GATES; gate++)
        per_cell += (uint64_t)layer->inputs + layer->aux_inputs +
                    (layer->gates[gate].is_diagonal ? 1 : layer->outputs);
    const double work = (double)plan->batches * (double)plan->times * (double)layer->cells;
    ELK_SUPPORT(work * (double)per_cell <= (double)ELK_MAX_MULTIPLY_ADDS,
                "it takes %.0f multiply-adds, and the limit is %.0f", work * (double)per_cell,
                (double)ELK_MAX_MULTIPLY_ADDS);
    step->multiply_adds += (uint64_t)work * per_cell;
    step->other_work +=
        (uint64_t)work * ELK_GATES + (uint64_t)plan->batches * plan->times * STEP_WORK;

    /* A cell may use the products' sums for two values of each of its cells. */
    const size_t widest = elk_max_size(layer->cells, layer->outputs);
    const size_t vectors = plan->task_sequences * plan->block_times;
    plan->limits[direction] = (elk_product_limits){
        .arithmetic = layer->arithmetic,
        .vectors = vectors,
        .depth = elk_max_size(elk_max_size(layer->inputs, layer->aux_inputs), widest),
        .rows = vectors > 1 ? widest : 2 * widest};
    const uint64_t gate_bytes = (uint64_t)layer->cells * elk_layer_gate_bytes(layer);
    return elk_reserve_products(&plan->limits[direction],
                                gate_bytes * vectors * (size_t)(ELK_GATES - layer->first_gate) +
                                    (uint64_t)widest * plan->task_sequences * sizeof(float),
                                scratch_bytes);
}

elk_status elk_reshape_sequence(elk_step *step)
{
    sequence_plan plan = {.sequence = step->created};
    const elk_sequence *sequence = plan.sequence;
    elk_shape rows;
    size_t scratch_bytes = 0;
    ELK_TRY(measure_time(step, &plan, &rows));
    for (int i = 0; i < sequence->directions; i++)
        ELK_TRY(plan_layer(step, &rows, &plan, i, &scratch_bytes));
    for (size_t i = 0; i < step->output_count; i++) {
        const size_t merged = sequence->merges_outputs ? plan.layers[ELK_BACKWARD].outputs : 0;
        const elk_shape shape = with_depth(rows, plan.layers[i].outputs + merged);
        ELK_TRY(elk_step_output(step, i, step->inputs[0]->dtype, &shape));
    }
    plan.uses_threads =
        count_tasks(&plan) > 1 && step->multiply_adds >= FEWEST_SHARED_MULTIPLY_ADDS;
    *(plan.uses_threads ? &step->worker_scratch_bytes : &step->shared_scratch_bytes) =
        scratch_bytes;
    return elk_step_finish(step, run_sequence, &plan, sizeof plan);
}
