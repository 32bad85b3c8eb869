/* Runs a fuzz target without libFuzzer: on each file of some folders, and on seeded mutations.
 *
 *     replay_TARGET MUTATIONS FOLDER... */
#include <glob.h>

#include "base/os/file.h"
#include "target.h"

#pragma weak LLVMFuzzerCustomMutator

enum { MAX_INPUT_BYTES = 1 << 24 };

static uint64_t state;

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity)
{
    (void)capacity;
    if (size == 0) return 0;
    const size_t at = random_next(&state) % size;
    if (random_between(&state, 0, 3) == 0) return at;
    data[at] = (uint8_t)random_next(&state);
    return size;
}

static void try(const uint8_t *data, size_t size)
{
    uint8_t *copy = exact_copy(data, size);
    LLVMFuzzerTestOneInput(copy, size);
    free(copy);
}

static void replay(const char *path, long mutations)
{
    uint8_t *data;
    size_t size;
    fprintf(stderr, "%s\n", path);
    CHECK_OK(elk_read_file(path, MAX_INPUT_BYTES, &data, &size));
    try(data, size);
    state = hash_of(data, size);
    for (long i = 0; i < mutations; i++) {
        uint8_t *copy = exact_copy(data, size);
        try(copy, LLVMFuzzerCustomMutator
                      ? LLVMFuzzerCustomMutator(copy, size, size, (unsigned)random_next(&state))
                      : LLVMFuzzerMutate(copy, size, size));
        free(copy);
    }
    elk_free_aligned(data);
}

int main(int argc, char **argv)
{
    glob_t files = {0};
    for (int i = 2; i < argc; i++) {
        char pattern[4096];
        snprintf(pattern, sizeof pattern, "%s/*", argv[i]);
        glob(pattern, i > 2 ? GLOB_APPEND : 0, NULL, &files);
    }
    CHECK(files.gl_pathc > 0);
    for (size_t i = 0; i < files.gl_pathc; i++)
        replay(files.gl_pathv[i], strtol(argv[1], NULL, 10));
    globfree(&files);
    return 0;
}
