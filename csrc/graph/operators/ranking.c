/* A binary heap of candidates. */
#include "graph/operators/ranking.h"

#include <stdbool.h>

static bool is_better(elk_candidate a, elk_candidate b)
{
    return a.key != b.key ? a.key > b.key : a.index < b.index;
}

static void sift_down(elk_ranking *ranking, size_t at, elk_candidate sinking)
{
    elk_candidate *heap = ranking->heap;
    for (size_t child = 2 * at + 1; child < ranking->count; at = child, child = 2 * at + 1) {
        if (child + 1 < ranking->count && is_better(heap[child + 1], heap[child])) child++;
        if (!is_better(heap[child], sinking)) break;
        heap[at] = heap[child];
    }
    heap[at] = sinking;
}

void elk_ranking_order(elk_ranking *ranking)
{
    for (size_t at = ranking->count / 2; at-- > 0;) sift_down(ranking, at, ranking->heap[at]);
}

size_t elk_ranking_take(elk_ranking *ranking)
{
    const size_t best = ranking->heap[0].index;
    ranking->count--;
    sift_down(ranking, 0, ranking->heap[ranking->count]);
    return best;
}

void elk_ranking_replace(elk_ranking *ranking, int64_t key, size_t index)
{
    sift_down(ranking, 0, (elk_candidate){key, index});
}
