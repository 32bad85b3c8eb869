/* The decoder against every compiled model in the test data. */
#include <glob.h>
#include <limits.h>

#include "base/os/file.h"
#include "check.h"
#include "format/dwn1/model.h"
#include "format/isa/footprint.h"

enum { ROW_BYTES = 256, NARROWEST_ROW_BYTES = 64, SKIPPED = 77 };

static void check_package(const elk_dwn1 *package)
{
    elk_footprint footprint;
    elk_footprint_read(package, &footprint);
    CHECK(footprint.known);

    /* The rows hold all the parameters, of which each takes at least a quarter of a row. */
    size_t rows = 0;
    for (uint32_t row = 0; row < ELK_WIDE_ROWS; row++) {
        rows += (size_t)__builtin_popcount(footprint.cached[row]);
        CHECK(!(elk_footprint_has_buffer(&footprint, row) && footprint.cached[row]));
    }
    const size_t bytes = package->caching ? package->caching->parameters.size : 0;
    CHECK(rows * NARROWEST_ROW_BYTES <= bytes && bytes <= rows * ROW_BYTES);
}

static void check_model(const char *path)
{
    uint8_t *data;
    size_t size;
    elk_tpu_model *model;
    puts(path);
    CHECK_OK(elk_read_file(path, INT32_MAX, &data, &size));
    CHECK_OK(elk_tpu_model_parse(data, size, &model));
    CHECK(model->step_count > 0);
    for (size_t step = 0; step < model->step_count; step++)
        check_package(&model->steps[step].package);
    elk_tpu_model_destroy(model);
    elk_free_aligned(data);
}

int main(void)
{
    const char *data = getenv("ELKHORN_TEST_DATA");
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, "%s/{*,*/models}/*edgetpu.tflite", data ? data : "");
    glob_t found;
    if (!data || glob(pattern, GLOB_BRACE, NULL, &found) != 0) return SKIPPED;
    for (size_t i = 0; i < found.gl_pathc; i++) check_model(found.gl_pathv[i]);
    globfree(&found);
    return 0;
}
