/* The tree of tickets is a treap: a search tree that stays shallow because it is also a heap of
 * random weights. */
#include "runtime/scheduling/ticket.h"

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

elk_work elk_tree_work(const elk_ticket *tree)
{
    return tree ? tree->node.work : (elk_work){0};
}

static elk_ticket *recount(elk_ticket *root)
{
    const elk_work below =
        elk_work_add(elk_tree_work(root->node.before), elk_tree_work(root->node.after));
    root->node.work = elk_work_add(below, root->work);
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

elk_work elk_tree_work_from(const elk_ticket *tree, int32_t priority)
{
    elk_work work = {0};
    while (tree) {
        const bool counts = tree->priority >= priority;
        if (counts)
            work = elk_work_add(work, elk_work_add(elk_tree_work(tree->node.before), tree->work));
        tree = counts ? tree->node.after : tree->node.before;
    }
    return work;
}
