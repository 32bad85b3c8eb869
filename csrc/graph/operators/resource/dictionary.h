/* A map from int64 to strings, or from strings to int64, that is built once.
 *
 * It is one block with no pointers, so it can be copied as bytes. Keys are hashed into buckets, and
 * each bucket is sorted, so a look-up takes logarithmic time even if every key collides. */
#ifndef ELK_GRAPH_OPERATORS_RESOURCE_DICTIONARY_H
#define ELK_GRAPH_OPERATORS_RESOURCE_DICTIONARY_H

#include "base/status.h"

typedef struct elk_dictionary elk_dictionary;

/* Of pairs with equal keys, the first counts. */
typedef struct elk_dictionary_pairs {
    const int64_t *numbers;
    const elk_string *strings;
    size_t count;
    bool has_string_keys;
} elk_dictionary_pairs;

/* Fails with ELK_UNSUPPORTED beyond ELK_MAX_TENSOR_BYTES. */
elk_status elk_dictionary_measure(const elk_dictionary_pairs *pairs, size_t *out_bytes);

/* `memory` has that many bytes, and is aligned for int64. */
const elk_dictionary *elk_dictionary_build(const elk_dictionary_pairs *pairs, void *memory);

size_t elk_dictionary_key_count(const elk_dictionary *dictionary);
bool elk_dictionary_has_string_keys(const elk_dictionary *dictionary);

/* Each is for one kind of key, and gives `fallback` for a missing one. A string that is found
 * refers to the dictionary's memory. */
int64_t elk_dictionary_find_number(const elk_dictionary *dictionary, elk_string key,
                                   int64_t fallback);
elk_string elk_dictionary_find_string(const elk_dictionary *dictionary, int64_t key,
                                      elk_string fallback);

#endif
