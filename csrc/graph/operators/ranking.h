/* A priority queue of candidates, for taking the best few without sorting all. */
#ifndef ELK_GRAPH_OPERATORS_RANKING_H
#define ELK_GRAPH_OPERATORS_RANKING_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* A higher key is better; among equal keys, a lower index is. */
typedef struct elk_candidate {
    int64_t key;
    size_t index;
} elk_candidate;

/* Starts as {memory}, with room for all that will be added. */
typedef struct elk_ranking {
    elk_candidate *heap;
    size_t count;
} elk_ranking;

/* Stops at half of SIZE_MAX, which no graph allows, so that a sum does not wrap either. */
static inline size_t elk_ranking_bytes(size_t capacity)
{
    const size_t most = SIZE_MAX / 2 / sizeof(elk_candidate) + 1;
    return (capacity < most ? capacity : most) * sizeof(elk_candidate);
}

/* A key that orders floats by value, with the two zeros equal. */
static inline int64_t elk_float_key(float value)
{
    int32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits < 0 ? -(int64_t)(bits & INT32_MAX) : bits;
}

static inline void elk_ranking_add(elk_ranking *ranking, int64_t key, size_t index)
{
    ranking->heap[ranking->count++] = (elk_candidate){key, index};
}

/* Comes between the last elk_ranking_add() and the first elk_ranking_take(). */
void elk_ranking_order(elk_ranking *ranking);

/* Removes the best candidate, of which there must be one, and returns its index. */
size_t elk_ranking_take(elk_ranking *ranking);

/* Removes the best candidate, of which there must be one, and adds another. */
void elk_ranking_replace(elk_ranking *ranking, int64_t key, size_t index);

#endif
