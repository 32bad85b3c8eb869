/* Boxes, and how far two of them overlap. */
#ifndef ELK_GRAPH_OPERATORS_DECODERS_BOX_H
#define ELK_GRAPH_OPERATORS_DECODERS_BOX_H

typedef struct elk_box {
    float low[2], high[2]; /* (y, x) */
} elk_box;

static inline float elk_box_area(const elk_box *box)
{
    return (box->high[0] - box->low[0]) * (box->high[1] - box->low[1]);
}

/* The intersection over the union. A box without area overlaps nothing. */
static inline float elk_box_overlap(const elk_box *a, const elk_box *b)
{
    if (elk_box_area(a) <= 0 || elk_box_area(b) <= 0) return 0;
    float shared = 1;
    for (int axis = 0; axis < 2; axis++) {
        const float low = a->low[axis] > b->low[axis] ? a->low[axis] : b->low[axis];
        const float high = a->high[axis] < b->high[axis] ? a->high[axis] : b->high[axis];
        shared *= high > low ? high - low : 0;
    }
    return shared / (elk_box_area(a) + elk_box_area(b) - shared);
}

#endif
