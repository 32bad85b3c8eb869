/* The list of operators that give random numbers. */
#include "graph/operators/families.h"
#include "graph/operators/random/random.h"

const elk_operator_definition *const elk_random_operators[] = {
    &elk_uniform_operator,
    &elk_normal_operator,
    &elk_multinomial_operator,
    &elk_bit_generator_operator,
    NULL,
};
