/* DEQUANTIZE of a tensor with block-wise scales. */
#include "graph/operators/narrow/blocks.h"
#include "graph/operators/narrow/narrow.h"
#include "graph/operators/operands.h"
#include "graph/operators/parallel.h"
#include "kernels/kernels.h"

typedef struct source {
    elk_tensor tensor;
    elk_blocks blocks;
} source;

static const char *dequantize_elements(const elk_run *run, size_t first, size_t end, int worker)
{
    (void)worker;
    const source *from = run->parameters;
    elk_dequantize_blocks(&run->kernels->elementwise, &from->tensor, &from->blocks, run->inputs[0],
                          first, end - first, (float *)run->outputs[0] + first);
    return NULL;
}

static elk_status run_dequantize(const elk_run *run)
{
    const source *from = run->parameters;
    return elk_parallel_for(run, from->tensor.count, 1, dequantize_elements);
}

elk_status elk_create_blockwise_dequantize(elk_step *step)
{
    ELK_TRY(elk_expect_type(step->inputs[0], ELK_TYPES_QUANTIZED));
    if (step->inputs[0]->narrow_data) step->packed_inputs = ELK_INPUT(0);
    return elk_expect_output(step, 0, ELK_FLOAT32);
}

elk_status elk_reshape_blockwise_dequantize(elk_step *step)
{
    const elk_tensor *input = step->inputs[0];
    ELK_TRY(elk_step_output(step, 0, ELK_FLOAT32, &input->shape));
    const source from = {*input, elk_blocks_of(input)};
    return elk_step_finish(step, run_dequantize, &from, sizeof from);
}
