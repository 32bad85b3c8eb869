/* The weights of a 3-D convolution, packed into the panels of kernels/matrix/matrix.h.
 *
 * Each output of a transposed convolution meets only some of the taps. The outputs that meet the
 * same ones are a phase, which is an ordinary convolution with those taps in reverse. A convolution
 * that is not transposed has one phase. */
#ifndef ELK_GRAPH_OPERATORS_MATRIX_VOLUME_FILTER_H
#define ELK_GRAPH_OPERATORS_MATRIX_VOLUME_FILTER_H

#include "graph/operator.h"

/* Depth, height and width. */
enum { ELK_VOLUME_AXES = 3 };

typedef struct elk_volume_filter {
    /* Given. Along an axis, phase p has every `tap_steps`-th tap from tap p. No size is 0. */
    size_t taps[ELK_VOLUME_AXES], tap_steps[ELK_VOLUME_AXES];
    size_t inputs, outputs;
    bool is_transposed; /* the weights' last axes are outputs and inputs, not inputs and outputs */

    /* Phases follow one another, each with its panels. */
    size_t phase_count, lanes, panel_columns, packed_bytes;
} elk_volume_filter;

/* Sets the fields that are not given. Fails with ELK_UNSUPPORTED if the result is too large. */
elk_status elk_volume_filter_lay_out(elk_volume_filter *filter, const struct elk_kernels *kernels);

typedef struct elk_volume_phase {
    size_t first_taps[ELK_VOLUME_AXES], taps[ELK_VOLUME_AXES];
    size_t column_bytes; /* a panel starts at this times its first column */
    size_t bytes;
} elk_volume_phase;

elk_volume_phase elk_volume_filter_phase(const elk_volume_filter *filter, size_t index);

/* `biases` may be NULL. */
void elk_volume_filter_pack(const elk_volume_filter *filter, const float *weights,
                            const float *biases, void *packed);

#endif
