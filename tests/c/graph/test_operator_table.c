/* The manual ends with the table of operators that the registry gives. `--update` rewrites it. */
#include "graph/registry.h"
#include "model_file.h"

static const char heading[] = "| Operator | Types | Notes |\n| --- | --- | --- |\n";

static const char *name_of(const elk_operator_definition *definition)
{
    return definition->custom_name ? definition->custom_name : elk_builtin_name(definition->code);
}

/* The definition whose name follows `previous` in the alphabet, or NULL. */
static const elk_operator_definition *next_after(const char *previous)
{
    const elk_operator_definition *next = NULL, *entry;
    for (size_t i = 0; (entry = elk_registry_entry(i)); i++)
        if (strcasecmp(name_of(entry), previous) > 0 &&
            (!next || strcasecmp(name_of(entry), name_of(next)) < 0))
            next = entry;
    return next;
}

static void list_types(FILE *page, uint32_t types)
{
    static const elk_dtype order[] = {
        ELK_UINT8,         ELK_INT8,        ELK_UINT16,    ELK_INT16,      ELK_UINT32,  ELK_INT32,
        ELK_UINT64,        ELK_INT64,       ELK_FLOAT16,   ELK_BFLOAT16,   ELK_FLOAT32, ELK_FLOAT64,
        ELK_FLOAT8_E4M3FN, ELK_FLOAT8_E5M2, ELK_COMPLEX64, ELK_COMPLEX128, ELK_BOOL,    ELK_STRING};
    for (size_t i = 0; i < ELK_COUNT_OF(order); i++) {
        if (!(types & ELK_TYPE(order[i]))) continue;
        types &= ~ELK_TYPE(order[i]);
        fprintf(page, "%s%s", elk_dtype_name(order[i]), types ? ", " : "");
    }
    CHECK_EQUAL(types, 0);
}

static void write_types(FILE *page, uint32_t types)
{
    const uint32_t others = ELK_TYPES_ALL & ~types;
    const bool is_most = __builtin_popcount(others) <= 6;
    if (is_most) fputs(others ? "all but " : "all", page);
    list_types(page, is_most ? others : types);
}

static void write_table(FILE *page)
{
    size_t rows = 0;
    fputs(heading, page);
    for (const elk_operator_definition *entry = next_after(""); entry;
         entry = next_after(name_of(entry)), rows++) {
        fprintf(page, "| `%s` | ", name_of(entry));
        write_types(page, entry->types);
        fprintf(page, " | %s |\n", entry->note ? entry->note : "");
    }
    /* Otherwise two definitions share a name. */
    CHECK(!elk_registry_entry(rows));
}

int main(int argc, char **argv)
{
    size_t size, wanted_size;
    uint8_t *current = read_whole_file(MANUAL_PAGE, &size);
    const uint8_t *table = memmem(current, size, heading, strlen(heading));
    CHECK(table);
    const bool updates = argc > 1 && !strcmp(argv[1], "--update");
    char *wanted = NULL;
    FILE *page = updates ? fopen(MANUAL_PAGE, "w") : open_memstream(&wanted, &wanted_size);
    CHECK(page);
    fwrite(current, 1, (size_t)(table - current), page);
    write_table(page);
    CHECK_EQUAL(fclose(page), 0);

    const bool is_stale = wanted && (wanted_size != size || memcmp(wanted, current, size) != 0);
    if (is_stale) fprintf(stderr, "%s is out of date: run %s --update\n", MANUAL_PAGE, argv[0]);
    free(wanted);
    free(current);
    return is_stale;
}
