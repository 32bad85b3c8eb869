/* The built-in known-answer test. */
#include "backends/cpu/selftest.h"

#include "backends/cpu/program.h"
#include "backends/cpu/selftest_model.h"

static elk_status compare(const uint8_t *output)
{
    for (size_t i = 0; i < sizeof selftest_output; i++)
        if (output[i] != selftest_output[i])
            return elk_fail(ELK_DEVICE_FAULT,
                            "byte %zu of the built-in model's output is %d, and should be %d: try "
                            "ELKHORN_KERNELS=c, and report this",
                            i, output[i], selftest_output[i]);
    return ELK_OK;
}

elk_status elk_cpu_selftest(void)
{
    elk_cpu_program *program;
    ELK_TRY(elk_cpu_program_create(selftest_model, sizeof selftest_model,
                                   &(elk_module_options){.threads = 1}, &program));
    uint8_t output[sizeof selftest_output] = {0};
    const void *inputs[] = {selftest_input};
    void *outputs[] = {output};
    const elk_operator *external;
    elk_frame *frame = program->model->frame;
    elk_status status = elk_frame_begin(
        frame, &(elk_invocation){.entry = ELK_MAIN_ENTRY, .inputs = inputs, .outputs = outputs});
    if (status == ELK_OK) status = elk_frame_advance(frame, &(elk_run_context){0}, &external);
    elk_description_free(program->host.base.description);
    elk_cpu_program_destroy(program);
    return status == ELK_OK ? compare(output) : status;
}
