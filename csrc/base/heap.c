/* The pairing heap. */
#include "base/heap.h"

#include <stddef.h>

/* Joins two trees, either of which may be NULL. The result has no siblings. */
static elk_heap_node *meld(const elk_heap *heap, elk_heap_node *a, elk_heap_node *b)
{
    elk_heap_node *root = !a || (b && heap->precedes(b, a)) ? b : a;
    elk_heap_node *child = root == a ? b : a;
    if (!root) return NULL;
    root->previous = root->sibling = NULL;
    if (!child) return root;
    child->previous = root;
    child->sibling = root->child;
    if (root->child) root->child->previous = child;
    root->child = child;
    return root;
}

/* Melding in pairs and then from the right is what keeps the trees shallow. */
static elk_heap_node *meld_siblings(const elk_heap *heap, elk_heap_node *node)
{
    elk_heap_node *pairs = NULL;
    while (node) {
        elk_heap_node *rest = node->sibling ? node->sibling->sibling : NULL;
        elk_heap_node *pair = meld(heap, node, node->sibling);
        pair->sibling = pairs;
        pairs = pair;
        node = rest;
    }
    elk_heap_node *root = NULL;
    while (pairs) {
        elk_heap_node *rest = pairs->sibling;
        root = meld(heap, root, pairs);
        pairs = rest;
    }
    return root;
}

void elk_heap_insert(elk_heap *heap, elk_heap_node *node)
{
    *node = (elk_heap_node){0};
    heap->first = meld(heap, heap->first, node);
}

void elk_heap_remove(elk_heap *heap, elk_heap_node *node)
{
    if (node == heap->first) {
        heap->first = NULL;
    } else if (node->previous) {
        elk_heap_node *before = node->previous;
        *(before->child == node ? &before->child : &before->sibling) = node->sibling;
        if (node->sibling) node->sibling->previous = before;
    } else {
        return;
    }
    heap->first = meld(heap, heap->first, meld_siblings(heap, node->child));
    *node = (elk_heap_node){0};
}
