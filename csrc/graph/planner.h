/* Makes the plan of a segment. */
#ifndef ELK_GRAPH_PLANNER_H
#define ELK_GRAPH_PLANNER_H

#include "graph/array.h"
#include "graph/plan.h"

/* Of an input whose values decide shapes. */
enum { ELK_MAX_KEY_INPUT_BYTES = 8 * ELK_MAX_OPERANDS };

/* `slots` are the function's. Those of the segment's inputs have their shapes, and those of its key
 * inputs their data too. The plan has one reference. */
elk_status elk_plan_create(const elk_build_context *context, const elk_segment *segment,
                           const elk_array *slots, elk_budget budget, elk_plan **out_plan);

/* NULL is ignored. */
void elk_plan_release(elk_plan *plan);

/* Whether the plan was made for what `slots` hold. */
bool elk_plan_fits(const elk_plan *plan, const elk_array *slots);

#endif
