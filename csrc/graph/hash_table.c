/* A hash table that doubles when it has as many items as chains. */
#include "graph/hash_table.h"

#include <stdlib.h>

enum { FIRST_CHAIN_COUNT = 16 };

/* FNV-1a. */
uint64_t elk_hash_bytes(uint64_t hash, const void *data, size_t size)
{
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const uint8_t *)data)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

static elk_hash_item **chain_of(const elk_hash_table *table, uint64_t hash)
{
    return &table->chains[(hash ^ hash >> 32) & (table->chain_count - 1)];
}

elk_hash_item *elk_hash_table_chain(const elk_hash_table *table, uint64_t hash)
{
    return table->chain_count ? *chain_of(table, hash) : NULL;
}

static void link_item(elk_hash_table *table, elk_hash_item *item)
{
    elk_hash_item **chain = chain_of(table, item->hash);
    item->next = *chain;
    *chain = item;
    table->item_count++;
}

static elk_status grow(elk_hash_table *table)
{
    elk_hash_table larger = {.chain_count =
                                 table->chain_count ? 2 * table->chain_count : FIRST_CHAIN_COUNT};
    larger.chains = calloc(larger.chain_count, sizeof(elk_hash_item *));
    if (!larger.chains) return elk_out_of_memory();
    for (size_t i = 0; i < table->chain_count; i++) {
        for (elk_hash_item *item = table->chains[i], *next; item; item = next) {
            next = item->next;
            link_item(&larger, item);
        }
    }
    free(table->chains);
    *table = larger;
    return ELK_OK;
}

elk_status elk_hash_table_insert(elk_hash_table *table, elk_hash_item *item, uint64_t hash)
{
    if (table->item_count == table->chain_count) ELK_TRY(grow(table));
    item->hash = hash;
    link_item(table, item);
    return ELK_OK;
}

void elk_hash_table_remove(elk_hash_table *table, elk_hash_item *item)
{
    elk_hash_item **link = chain_of(table, item->hash);
    while (*link != item) link = &(*link)->next;
    *link = item->next;
    table->item_count--;
}

void elk_hash_table_clear(elk_hash_table *table)
{
    free(table->chains);
    *table = (elk_hash_table){0};
}
