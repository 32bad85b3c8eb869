/* The families of operators as one list. */
#include "graph/registry.h"

#include <stdio.h>

#include "graph/operators/families.h"

static const elk_operator_definition *const *const families[] = {
    elk_matrix_operators,    elk_elementwise_operators, elk_reduce_operators,  elk_image_operators,
    elk_recurrent_operators, elk_movement_operators,    elk_decoder_operators,
};

const elk_operator_definition *elk_registry_entry(size_t index)
{
    for (size_t family = 0; family < ELK_COUNT_OF(families); family++)
        for (const elk_operator_definition *const *entry = families[family]; *entry; entry++)
            if (index-- == 0) return *entry;
    return NULL;
}

const elk_operator_definition *elk_registry_find(const elk_operator *op)
{
    for (size_t family = 0; family < ELK_COUNT_OF(families); family++)
        for (const elk_operator_definition *const *entry = families[family]; *entry; entry++)
            if (op->code == ELK_OP_CUSTOM ? elk_operator_is_custom(op, (*entry)->custom_name)
                                          : op->code == (*entry)->code)
                return *entry;
    return NULL;
}

static bool contains(const elk_name_list *list, const char *name, size_t length)
{
    for (const char *at = list->text; (at = strstr(at, name)); at++)
        if ((at == list->text || at[-1] == ' ') && (at[length] == ',' || !at[length])) return true;
    return false;
}

void elk_name_list_add(elk_name_list *list, const char *name)
{
    const size_t length = strlen(name);
    if (list->is_cut || contains(list, name, length)) return;
    const size_t room = sizeof list->text - list->length;
    list->is_cut = length + sizeof ", , ..." > room;
    list->length += (size_t)snprintf(list->text + list->length, room, "%s%s",
                                     list->length ? ", " : "", list->is_cut ? "..." : name);
}
