/* An intrusive hash table with chaining. Its users compare their own keys. */
#ifndef ELK_GRAPH_HASH_TABLE_H
#define ELK_GRAPH_HASH_TABLE_H

#include "base/status.h"

typedef struct elk_hash_item {
    struct elk_hash_item *next; /* in its chain */
    uint64_t hash;
} elk_hash_item;

/* Starts as {0}. */
typedef struct elk_hash_table {
    elk_hash_item **chains;
    size_t chain_count, item_count;
} elk_hash_table;

/* Continues `hash` over more bytes. Start it from an address, which a model file cannot predict. */
uint64_t elk_hash_bytes(uint64_t hash, const void *data, size_t size);

/* The first item of the chain that holds every item with this hash, and others; or NULL. */
elk_hash_item *elk_hash_table_chain(const elk_hash_table *table, uint64_t hash);

elk_status elk_hash_table_insert(elk_hash_table *table, elk_hash_item *item, uint64_t hash);
void elk_hash_table_remove(elk_hash_table *table, elk_hash_item *item);

/* Leaves the table empty, and the items to their owner. */
void elk_hash_table_clear(elk_hash_table *table);

#endif
