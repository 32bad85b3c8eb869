/* A treap: a search tree that stays shallow because it is also a heap of random weights. */
#include "runtime/scheduling/scheduler.h"

bool elk_ticket_precedes(const elk_ticket *a, const elk_ticket *b)
{
    if (a->priority != b->priority) return a->priority > b->priority;
    return a->round != b->round ? a->round < b->round : a->sequence < b->sequence;
}

/* Mixes in the address, so that no client can foresee the weights and choose priorities to match.
 */
static uint64_t weight_of(const elk_ticket *ticket)
{
    const uint64_t golden_ratio = UINT64_C(0x9E3779B97F4A7C15);
    const uint64_t mixed = (ticket->sequence + (uintptr_t)ticket) * golden_ratio;
    return (mixed ^ mixed >> 32) * golden_ratio;
}

uint64_t elk_tree_runs(const elk_ticket *tree)
{
    return tree ? tree->node.runs : 0;
}

static elk_ticket *recount(elk_ticket *root)
{
    root->node.runs =
        elk_tree_runs(root->node.before) + root->runs + elk_tree_runs(root->node.after);
    return root;
}

static void split(elk_ticket *tree, const elk_ticket *at, elk_ticket **out_before,
                  elk_ticket **out_after)
{
    if (!tree) {
        *out_before = *out_after = NULL;
    } else if (elk_ticket_precedes(tree, at)) {
        split(tree->node.after, at, &tree->node.after, out_after);
        *out_before = recount(tree);
    } else {
        split(tree->node.before, at, out_before, &tree->node.before);
        *out_after = recount(tree);
    }
}

static elk_ticket *join(elk_ticket *before, elk_ticket *after)
{
    if (!before || !after) return before ? before : after;
    if (weight_of(before) > weight_of(after)) {
        before->node.after = join(before->node.after, after);
        return recount(before);
    }
    after->node.before = join(before, after->node.before);
    return recount(after);
}

static elk_ticket **side_for(elk_ticket *root, const elk_ticket *ticket)
{
    return elk_ticket_precedes(ticket, root) ? &root->node.before : &root->node.after;
}

elk_ticket *elk_tree_insert(elk_ticket *tree, elk_ticket *ticket)
{
    if (!tree || weight_of(ticket) > weight_of(tree)) {
        split(tree, ticket, &ticket->node.before, &ticket->node.after);
        return recount(ticket);
    }
    elk_ticket **side = side_for(tree, ticket);
    *side = elk_tree_insert(*side, ticket);
    return recount(tree);
}

elk_ticket *elk_tree_remove(elk_ticket *tree, const elk_ticket *ticket)
{
    if (tree == ticket) return join(tree->node.before, tree->node.after);
    elk_ticket **side = side_for(tree, ticket);
    *side = elk_tree_remove(*side, ticket);
    return recount(tree);
}

elk_ticket *elk_tree_first(elk_ticket *tree)
{
    while (tree->node.before) tree = tree->node.before;
    return tree;
}

uint64_t elk_tree_runs_from(const elk_ticket *tree, int32_t priority)
{
    uint64_t runs = 0;
    while (tree) {
        const bool counts = tree->priority >= priority;
        if (counts) runs += elk_tree_runs(tree->node.before) + tree->runs;
        tree = counts ? tree->node.after : tree->node.before;
    }
    return runs;
}
