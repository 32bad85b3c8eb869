/* SKIP_GRAM: the n-grams of a sentence, in which words may be skipped. */
#include "graph/dynamic_step.h"
#include "graph/operators/lookup/lookup.h"

enum { FIELD_NGRAM_SIZE, FIELD_MAX_SKIP_SIZE, FIELD_INCLUDE_ALL_NGRAMS };

/* Their number can be exponential in the options. This counts their text and their references, and
 * also bounds the sentence. */
enum { MAX_GRAM_BYTES = 1 << 26 };

typedef struct gram_options {
    int32_t size, most_skipped;
    bool includes_shorter;
} gram_options;

/* A depth-first walk over the grams, which meets each one after those that extend it. */
typedef struct walk {
    gram_options options;
    const elk_string *words;
    int64_t word_count;
    int32_t *chosen; /* the number of each word of the current gram */

    /* What it has met so far. It only counts while `grams` is NULL. */
    size_t gram_count, text_bytes;
    elk_string *grams;
    char *text;
} walk;

static bool is_space(char byte)
{
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

/* As in LiteRT, a space in the first byte ends no word. It becomes part of the next, which is then
 * lost unless it is the last. `words` may be NULL, to count them. */
static size_t split(elk_string sentence, elk_string *words)
{
    size_t count = 0, start = 0;
    for (size_t end = 1; end <= sentence.size; end++) {
        const bool is_last = end == sentence.size;
        if (!is_last && !is_space(sentence.data[end])) continue;
        if (end > start && (is_last || !is_space(sentence.data[start]))) {
            if (words) words[count] = (elk_string){sentence.data + start, end - start};
            count++;
        }
        start = end + 1;
    }
    return count;
}

/* `bytes` counts a space after each word. */
static elk_status emit(walk *w, int32_t length, size_t bytes)
{
    if (w->grams) {
        char *to = w->text + w->text_bytes;
        w->grams[w->gram_count] = (elk_string){to, bytes - 1};
        for (int32_t i = 0; i < length; i++) {
            const elk_string word = w->words[w->chosen[i]];
            memcpy(to, word.data, word.size);
            to += word.size;
            *to++ = ' ';
        }
    }
    w->gram_count++;
    w->text_bytes += bytes;
    ELK_SUPPORT(w->text_bytes + w->gram_count * sizeof(elk_string) <= MAX_GRAM_BYTES,
                "its n-grams take more than the limit of %d bytes", MAX_GRAM_BYTES);
    return ELK_OK;
}

/* A gram that cannot grow long enough to be output is not begun, so the output bounds the time. */
static bool can_append(const walk *w, int32_t length, int32_t word)
{
    const int32_t needed = w->options.includes_shorter ? 1 : w->options.size - length;
    if (length == w->options.size || (int64_t)word + needed > w->word_count) return false;
    return length == 0 || word - w->chosen[length - 1] - 1 <= w->options.most_skipped;
}

static elk_status visit_grams(walk *w)
{
    w->gram_count = w->text_bytes = 0;
    size_t bytes = 0;
    for (int32_t length = 0, next = 0;; next++) {
        if (can_append(w, length, next)) {
            w->chosen[length++] = next;
            bytes += w->words[next].size + 1;
            continue;
        }
        if (length == 0) return ELK_OK;
        if (w->options.includes_shorter || length == w->options.size)
            ELK_TRY(emit(w, length, bytes));
        next = w->chosen[--length];
        bytes -= w->words[next].size + 1;
    }
}

static elk_status allocate_grams(elk_dynamic_step *step, size_t count)
{
    return elk_array_allocate(step->store, &step->outputs[0], ELK_STRING,
                              &(elk_shape){1, {(int32_t)count}});
}

static elk_status write_grams(elk_dynamic_step *step, walk *w)
{
    ELK_TRY(visit_grams(w));
    ELK_TRY(allocate_grams(step, w->gram_count));
    if (w->gram_count == 0) return ELK_OK;
    ELK_TRY(elk_step_string_bytes(step, w->text_bytes, &w->text));
    w->grams = (elk_string *)step->outputs[0].data;
    return visit_grams(w);
}

static elk_status perform_skip_gram(elk_dynamic_step *step)
{
    if (step->inputs[0].bytes == 0) return elk_fail(ELK_INVALID_ARGUMENT, "it has no sentence");
    const elk_string sentence = *(const elk_string *)step->inputs[0].data;
    ELK_SUPPORT(sentence.size <= MAX_GRAM_BYTES, "its sentence has %zu bytes, and the limit is %d",
                sentence.size, MAX_GRAM_BYTES);
    const size_t count = split(sentence, NULL);
    step->text_bytes = sentence.size;
    walk w = {.options = *(const gram_options *)step->created, .word_count = (int64_t)count};
    if (w.options.size <= 0 || w.options.size > w.word_count) return allocate_grams(step, 0);

    elk_array memory = {0};
    const size_t bytes = count * sizeof *w.words + (size_t)w.options.size * sizeof *w.chosen;
    ELK_TRY(elk_array_allocate(step->store, &memory, ELK_UINT8, &(elk_shape){1, {(int32_t)bytes}}));
    elk_string *words = (elk_string *)memory.data;
    w.words = words;
    w.chosen = (int32_t *)(words + split(sentence, words));
    const elk_status status = write_grams(step, &w);
    step->text_bytes += bytes + w.text_bytes;
    elk_array_release(step->store, &memory);
    return status;
}

static elk_status create_skip_gram(elk_step *step)
{
    ELK_TRY(elk_expect_output(step, 0, ELK_STRING));
    const gram_options options = {
        elk_table_int32(step->options, FIELD_NGRAM_SIZE, 0),
        elk_table_int32(step->options, FIELD_MAX_SKIP_SIZE, 0),
        elk_table_bool(step->options, FIELD_INCLUDE_ALL_NGRAMS, false),
    };
    return elk_step_keep(step, &options, sizeof options);
}

const elk_operator_definition elk_skip_gram_operator = {
    .code = ELK_OP_SKIP_GRAM,
    .create = create_skip_gram,
    .perform = perform_skip_gram,
    .min_inputs = 1,
    .types = ELK_TYPE(ELK_STRING),
    .note = "of the first string",
};
