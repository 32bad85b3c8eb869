/* Collects the operators of a model that elkhorn lacks, and says what to do about them. */
#ifndef ELK_GRAPH_MISSING_OPERATORS_H
#define ELK_GRAPH_MISSING_OPERATORS_H

#include "graph/registry.h"

/* Starts as {0}. */
typedef struct elk_missing_operators {
    elk_name_list names;
    unsigned kind; /* of the one whose advice matters most */
} elk_missing_operators;

void elk_missing_operators_add(elk_missing_operators *missing, const elk_operator *op);

/* ELK_UNSUPPORTED, with their names and the advice. */
elk_status elk_missing_operators_fail(const elk_missing_operators *missing);

#endif
