/* Each operator is in a seed of the .tflite target that loads, so that the search can reach it. */
#include <glob.h>

#include "base/os/file.h"
#include "check.h"
#include "graph/module.h"
#include "graph/registry.h"

enum { MOST_OPERATORS = 256 };

static void note_operators(const char *path, bool *is_seeded)
{
    uint8_t *data;
    size_t size;
    elk_model *model;
    elk_module *module;
    CHECK_OK(elk_read_file(path, ELK_MAX_MODEL_BYTES, &data, &size));
    CHECK_OK(elk_model_parse(data, size, &model));
    CHECK_OK(elk_module_create(model, &(elk_module_options){0}, &module));
    const elk_subgraph *graph = &model->subgraphs[0];
    for (size_t i = 0; i < graph->operator_count; i++)
        for (size_t entry = 0; entry < MOST_OPERATORS && elk_registry_entry(entry); entry++)
            is_seeded[entry] |=
                elk_registry_entry(entry) == elk_registry_find(&graph->operators[i]);
    elk_module_destroy(module);
    elk_model_destroy(model);
    elk_free_aligned(data);
}

int main(void)
{
    bool is_seeded[MOST_OPERATORS] = {false};
    CHECK(!elk_registry_entry(MOST_OPERATORS));
    glob_t seeds;
    CHECK_EQUAL(glob("seeds/tflite/*", 0, NULL, &seeds), 0);
    for (size_t i = 0; i < seeds.gl_pathc; i++) note_operators(seeds.gl_pathv[i], is_seeded);
    globfree(&seeds);
    for (size_t entry = 0; entry < MOST_OPERATORS && elk_registry_entry(entry); entry++) {
        if (!is_seeded[entry])
            fprintf(stderr, "model_seeds.py lacks %s\n",
                    elk_builtin_name(elk_registry_entry(entry)->code));
        CHECK(is_seeded[entry]);
    }
    return 0;
}
