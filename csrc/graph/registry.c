/* The families of operators as one list. */
#include "graph/registry.h"

#include <stdio.h>

#include "base/os/thread.h"
#include "graph/operators/families.h"

static const elk_operator_definition *const *const families[] = {
    elk_matrix_operators,   elk_narrow_operators,   elk_elementwise_operators,
    elk_reduce_operators,   elk_image_operators,    elk_recurrent_operators,
    elk_movement_operators, elk_decoder_operators,  elk_control_operators,
    elk_resource_operators, elk_signal_operators,   elk_random_operators,
    elk_lookup_operators,   elk_indexing_operators,
};

const elk_operator_definition *elk_registry_entry(size_t index)
{
    for (size_t family = 0; family < ELK_COUNT_OF(families); family++)
        for (const elk_operator_definition *const *entry = families[family]; *entry; entry++)
            if (index-- == 0) return *entry;
    return NULL;
}

/* Above every builtin operator's code. */
enum { CODE_COUNT = 256 };

static const elk_operator_definition *by_code[CODE_COUNT];

static void index_by_code(void)
{
    for (size_t family = 0; family < ELK_COUNT_OF(families); family++)
        for (const elk_operator_definition *const *entry = families[family]; *entry; entry++)
            by_code[(*entry)->code] = *entry;
}

const elk_operator_definition *elk_registry_find(const elk_operator *op)
{
    static elk_once once = ELK_ONCE_INITIALIZER;
    elk_call_once(&once, index_by_code);
    if (op->code != ELK_OP_CUSTOM)
        return op->code >= 0 && op->code < CODE_COUNT ? by_code[op->code] : NULL;
    for (size_t family = 0; family < ELK_COUNT_OF(families); family++)
        for (const elk_operator_definition *const *entry = families[family]; *entry; entry++)
            if (elk_operator_is_custom(op, (*entry)->custom_name)) return *entry;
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
