/* Prints a classifier's best class for a raw input, using elkhorn's header alone.
 *
 *     cc classify.c $(pkg-config --cflags --libs elkhorn) -o classify
 *     ./classify MODEL.tflite INPUT.raw
 */
#include <elkhorn/elkhorn.h>
#include <stdio.h>
#include <stdlib.h>

static bool read_exactly(const char *path, void *data, size_t size)
{
    FILE *file = fopen(path, "rb");
    const bool whole = file && fread(data, 1, size, file) == size && fgetc(file) == EOF;
    if (file) fclose(file);
    if (!whole) fprintf(stderr, "%s must be a file of %zu bytes\n", path, size);
    return whole;
}

static size_t best_class(const elk_tensor_info *tensor, const uint8_t *scores)
{
    /* Flipping the top bit orders signed bytes like unsigned ones. */
    const uint8_t flip = tensor->dtype == ELK_INT8 ? 0x80 : 0;
    size_t best = 0;
    for (size_t i = 1; i < tensor->element_count; i++)
        if ((scores[i] ^ flip) > (scores[best] ^ flip)) best = i;
    return best;
}

static bool succeeded(elk_status status)
{
    if (status != ELK_OK) fprintf(stderr, "%s\n", elk_last_error());
    return status == ELK_OK;
}

static bool classify(elk_package *package, const char *input_path)
{
    const elk_description *model = elk_package_description(package);
    const elk_summary *summary = elk_description_summary(model);
    const elk_tensor_info *input = elk_description_input(model, 0);
    const elk_tensor_info *output = elk_description_output(model, 0);
    if (summary->input_count != 1 || summary->output_count != 1 ||
        elk_dtype_size(output->dtype) != 1) {
        fprintf(stderr, "the model must have one input and one 8-bit output\n");
        return false;
    }

    void *pixels = malloc(input->bytes), *scores = malloc(output->bytes);
    const elk_request_options options = {.size = sizeof options, .timeout_ns = 10000000000};
    const bool done = pixels && scores && read_exactly(input_path, pixels, input->bytes) &&
                      succeeded(elk_run(package, (const void *[]){pixels}, &scores, &options));
    if (done) printf("%zu\n", best_class(output, scores));
    free(scores);
    free(pixels);
    return done;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "usage: %s MODEL INPUT\n", argv[0]);
        return EXIT_FAILURE;
    }
    elk_device *device = NULL;
    elk_package *package = NULL;
    const bool done = succeeded(elk_device_open(NULL, NULL, &device)) &&
                      succeeded(elk_package_load_file(device, argv[1], NULL, &package)) &&
                      classify(package, argv[2]);
    elk_package_release(package);
    elk_device_release(device);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}
