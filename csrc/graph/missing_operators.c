/* Tells from an operator's code and name why no stock runtime has it. */
#include "graph/missing_operators.h"

/* The later ones matter more. */
enum { CUSTOM, NO_KERNEL, TOO_NEW, FLEX, FLEX_LIST, EDGE_TPU, OTHER_ACCELERATOR };

static const char *const advice[] = {
    [CUSTOM] = "A custom operator's code comes with the program that the model was made for. "
               "Convert the model again without allow_custom_ops, or do that step outside it",
    [NO_KERNEL] = "LiteRT has no CPU kernel for this either. Convert the model again to the "
                  "operators that docs/operators.md lists",
    [TOO_NEW] =
        "The file is newer than this elkhorn. Upgrade elkhorn, or convert the model with an "
        "older converter",
    [FLEX] = "Flex operators need TensorFlow itself. Convert the model again without "
             "SELECT_TF_OPS, replacing the layers that the converter then names",
    [FLEX_LIST] = "Flex operators need TensorFlow itself. These come from a loop or a recurrent "
                  "layer: give the model a fixed batch size and length, and convert it again "
                  "without SELECT_TF_OPS",
    [EDGE_TPU] = "Only the main graph may have a step for an Edge TPU. Use the .tflite file that "
                 "it was compiled from",
    [OTHER_ACCELERATOR] =
        "The model is compiled for another accelerator. Use the .tflite file that "
        "it was compiled from",
};

static bool starts_with(const char *text, const char *start)
{
    return !strncmp(text, start, strlen(start));
}

static unsigned kind_of(const elk_operator *op)
{
    if (op->code != ELK_OP_CUSTOM) return elk_builtin_name(op->code) ? NO_KERNEL : TOO_NEW;
    if (starts_with(op->name, "FlexTensorList")) return FLEX_LIST;
    if (starts_with(op->name, "Flex")) return FLEX;
    if (elk_operator_is_custom(op, ELK_EDGETPU_OPERATOR)) return EDGE_TPU;
    /* As Arm's Vela, NXP's converter and LiteRT's own compilers name a compiled part. */
    const bool is_compiled = elk_operator_is_custom(op, "ethos-u") ||
                             elk_operator_is_custom(op, "NeutronGraph") ||
                             elk_operator_is_custom(op, "DISPATCH_OP");
    return is_compiled ? OTHER_ACCELERATOR : CUSTOM;
}

void elk_missing_operators_add(elk_missing_operators *missing, const elk_operator *op)
{
    elk_name_list_add(&missing->names, op->name);
    if (kind_of(op) > missing->kind) missing->kind = kind_of(op);
}

elk_status elk_missing_operators_fail(const elk_missing_operators *missing)
{
    return elk_fail(ELK_UNSUPPORTED, "the model uses operators that elkhorn lacks: %s. %s",
                    missing->names.text, advice[missing->kind]);
}
