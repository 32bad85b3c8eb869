/* Builds and searches a dictionary: a header, the entries by bucket, the buckets, and the text. */
#include "graph/operators/resource/dictionary.h"

#include "format/string_copy.h"
#include "graph/hash_table.h"

/* Each string is followed by a spare byte, so that `start` also gives the order of the pairs. */
typedef struct entry {
    int64_t number;
    uint32_t start, size;
} entry;

struct elk_dictionary {
    uint32_t count, key_count;
    bool has_string_keys;
    entry entries[];
};

/* Only the part that is the key has to be set. */
typedef struct pair {
    int64_t number;
    elk_string string;
} pair;

/* Where each bucket starts among the entries, and then where the last one ends. There are as many
 * buckets as entries. */
static uint32_t *bucket_starts(const elk_dictionary *dictionary)
{
    return (uint32_t *)(dictionary->entries + dictionary->count);
}

static char *text_of(const elk_dictionary *dictionary)
{
    return (char *)(bucket_starts(dictionary) + dictionary->count + 1);
}

static pair pair_of(const elk_dictionary *dictionary, const entry *stored)
{
    return (pair){stored->number, {text_of(dictionary) + stored->start, stored->size}};
}

static size_t bucket_of(const elk_dictionary *dictionary, pair key)
{
    const uint64_t hash = dictionary->has_string_keys
                              ? elk_hash_bytes(key.string.size, key.string.data, key.string.size)
                              : (uint64_t)key.number;
    /* Multiplying by 2^64 over the golden ratio lets every bit affect the high ones. */
    return (size_t)((hash * UINT64_C(0x9e3779b97f4a7c15) >> 32) * dictionary->count >> 32);
}

static int compare_keys(const elk_dictionary *dictionary, const entry *stored, pair key)
{
    const pair own = pair_of(dictionary, stored);
    if (!dictionary->has_string_keys) return (own.number > key.number) - (own.number < key.number);
    if (own.string.size != key.string.size) return own.string.size < key.string.size ? -1 : 1;
    return key.string.size ? memcmp(own.string.data, key.string.data, key.string.size) : 0;
}

static bool comes_before(const elk_dictionary *dictionary, const entry *a, const entry *b)
{
    const int order = compare_keys(dictionary, a, pair_of(dictionary, b));
    return order ? order < 0 : a->start < b->start;
}

static void sift_down(const elk_dictionary *dictionary, entry *heap, size_t count, size_t at)
{
    const entry moved = heap[at];
    for (size_t child = 2 * at + 1; child < count; at = child, child = 2 * at + 1) {
        if (child + 1 < count && comes_before(dictionary, &heap[child], &heap[child + 1])) child++;
        if (!comes_before(dictionary, &moved, &heap[child])) break;
        heap[at] = heap[child];
    }
    heap[at] = moved;
}

/* A heapsort, because qsort() may allocate, or take quadratic time. */
static void sort_bucket(const elk_dictionary *dictionary, entry *entries, size_t count)
{
    for (size_t at = count / 2; at-- > 0;) sift_down(dictionary, entries, count, at);
    while (count-- > 1) {
        const entry last = entries[0];
        entries[0] = entries[count];
        entries[count] = last;
        sift_down(dictionary, entries, count, 0);
    }
}

elk_status elk_dictionary_measure(const elk_dictionary_pairs *pairs, size_t *out_bytes)
{
    const double bytes = (double)(sizeof(elk_dictionary) + sizeof(uint32_t)) +
                         (double)pairs->count * (sizeof(entry) + sizeof(uint32_t) + 1) +
                         (double)elk_strings_size(pairs->strings, pairs->count);
    if (bytes > ELK_MAX_TENSOR_BYTES)
        return elk_fail(ELK_UNSUPPORTED, "its table would take %.0f bytes, and the limit is %d",
                        bytes, ELK_MAX_TENSOR_BYTES);
    *out_bytes = (size_t)bytes;
    return ELK_OK;
}

/* A counting sort: each start is first its bucket's end, and moves down as the bucket fills. */
static void fill_buckets(elk_dictionary *dictionary, const elk_dictionary_pairs *pairs)
{
    uint32_t *starts = memset(bucket_starts(dictionary), 0, (pairs->count + 1) * sizeof *starts);
    for (size_t i = 0; i < pairs->count; i++)
        starts[bucket_of(dictionary, (pair){pairs->numbers[i], pairs->strings[i]})]++;
    for (size_t i = 0; i < pairs->count; i++) starts[i + 1] += starts[i];
    uint32_t used = 0;
    for (size_t i = 0; i < pairs->count; i++) {
        const pair added = {pairs->numbers[i], pairs->strings[i]};
        const uint32_t size = (uint32_t)added.string.size;
        if (size) memcpy(text_of(dictionary) + used, added.string.data, size);
        dictionary->entries[--starts[bucket_of(dictionary, added)]] =
            (entry){added.number, used, size};
        used += size + 1;
    }
}

const elk_dictionary *elk_dictionary_build(const elk_dictionary_pairs *pairs, void *memory)
{
    elk_dictionary *dictionary = memory;
    dictionary->count = (uint32_t)pairs->count;
    dictionary->key_count = 0;
    dictionary->has_string_keys = pairs->has_string_keys;
    fill_buckets(dictionary, pairs);
    const uint32_t *starts = bucket_starts(dictionary);
    for (size_t bucket = 0; bucket < pairs->count; bucket++) {
        entry *entries = dictionary->entries + starts[bucket];
        const size_t count = starts[bucket + 1] - starts[bucket];
        sort_bucket(dictionary, entries, count);
        for (size_t i = 0; i < count; i++)
            dictionary->key_count += i == 0 || compare_keys(dictionary, &entries[i - 1],
                                                            pair_of(dictionary, &entries[i]));
    }
    return dictionary;
}

size_t elk_dictionary_key_count(const elk_dictionary *dictionary)
{
    return dictionary->key_count;
}

bool elk_dictionary_has_string_keys(const elk_dictionary *dictionary)
{
    return dictionary->has_string_keys;
}

/* The first entry with this key, or NULL. */
static const entry *find(const elk_dictionary *dictionary, pair key)
{
    if (dictionary->count == 0) return NULL;
    const uint32_t *bucket = bucket_starts(dictionary) + bucket_of(dictionary, key);
    const entry *found = NULL;
    for (size_t low = bucket[0], high = bucket[1]; low < high;) {
        const size_t middle = (low + high) / 2;
        const int order = compare_keys(dictionary, &dictionary->entries[middle], key);
        if (order == 0) found = &dictionary->entries[middle];
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return found;
}

int64_t elk_dictionary_find_number(const elk_dictionary *dictionary, elk_string key,
                                   int64_t fallback)
{
    const entry *found = find(dictionary, (pair){.string = key});
    return found ? found->number : fallback;
}

elk_string elk_dictionary_find_string(const elk_dictionary *dictionary, int64_t key,
                                      elk_string fallback)
{
    const entry *found = find(dictionary, (pair){.number = key});
    return found ? pair_of(dictionary, found).string : fallback;
}
