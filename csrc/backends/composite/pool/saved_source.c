/* Copies everything that a load's options point to. */
#include "backends/composite/pool/saved_source.h"

#include <string.h>

static bool keep_text(elk_region *memory, const char **text)
{
    if (!*text) return true;
    *text = elk_region_string(memory, *text, strlen(*text));
    return *text != NULL;
}

static bool keep_twin(elk_region *memory, elk_load_options *options)
{
    if (!options->twin) return true;
    void *twin = elk_region_allocate(memory, options->twin_size, 1);
    if (twin) options->twin = memcpy(twin, options->twin, options->twin_size);
    return twin != NULL;
}

static bool keep_shapes(elk_region *memory, elk_load_options *options)
{
    elk_input_shape *shapes = elk_region_allocate(memory, options->shape_count, sizeof *shapes);
    if (!shapes) return false;
    for (size_t i = 0; i < options->shape_count; i++) {
        shapes[i] = options->shapes[i];
        if (!keep_text(memory, &shapes[i].name)) return false;
    }
    options->shapes = shapes;
    return true;
}

elk_status elk_source_save(const elk_model_source *source, elk_saved_source *saved)
{
    elk_load_options *options = &saved->options;
    *options = *source->options;
    saved->source = *source;
    saved->source.options = options;
    bool kept = keep_twin(&saved->memory, options) && keep_shapes(&saved->memory, options);
    const char **texts[] = {&saved->source.path, &options->twin_path, &options->public_key,
                            &options->signature, &options->name};
    for (size_t i = 0; kept && i < ELK_COUNT_OF(texts); i++)
        kept = keep_text(&saved->memory, texts[i]);
    return kept ? ELK_OK : elk_out_of_memory();
}
