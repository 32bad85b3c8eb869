/* Recognises a model whose hash tables are as good as constants. */
#ifndef ELK_GRAPH_OPERATORS_RESOURCE_CONSTANT_TABLES_H
#define ELK_GRAPH_OPERATORS_RESOURCE_CONSTANT_TABLES_H

#include "format/tflite/model.h"

/* Whether every entry point starts with the same CALL_ONCE operators, which do nothing but import
 * constants into tables, and nothing else imports. If the model has no other variables, a run from
 * the initial state then gives the same as any other, and takes hardly longer. */
bool elk_has_only_constant_tables(const elk_model *model);

#endif
