/* Finding the definitions of a model's operators. */
#ifndef ELK_GRAPH_REGISTRY_H
#define ELK_GRAPH_REGISTRY_H

#include "graph/operator.h"

/* Every definition in turn, then NULL. */
const elk_operator_definition *elk_registry_entry(size_t index);

/* NULL if elkhorn lacks the operator. */
const elk_operator_definition *elk_registry_find(const elk_operator *op);

/* Operators' names, each once, separated by ", ". Starts as {0}. */
typedef struct elk_name_list {
    char text[ELK_MESSAGE_BYTES - 384]; /* fits a message, with room for the advice */
    size_t length;
    bool is_cut; /* ends with "..." in place of what did not fit */
} elk_name_list;

void elk_name_list_add(elk_name_list *list, const char *name);

#endif
