/* AudioSpectrogram: from (samples, channels) to (channels, frames, bins). Each frame is multiplied
 * by a periodic Hann window, and padded with zeros to a power of two. */
#include <math.h>

#include "graph/operators/decoders/decoders.h"
#include "graph/operators/parallel.h"
#include "graph/operators/signal/signal.h"

typedef struct spectrogram {
    elk_fft fft;
    const double *window;
    size_t window_size, stride, bins;
    elk_complex_part part;
    size_t channels, frames; /* set by `reshape` */
} spectrogram;

static const char *compute_frames(const elk_run *run, size_t first, size_t end, int worker)
{
    const spectrogram *plan = run->parameters;
    const elk_signal_kernels *kernels = &run->kernels->signal;
    uint8_t *scratch = elk_run_scratch(run, worker);
    float *spectrum = (float *)(scratch + elk_real_fft_scratch_bytes(plan->fft.length));
    float *one_channel = spectrum + 2 * plan->bins;
    for (size_t i = first; i < end; i++) {
        const size_t channel = i / plan->frames, start = i % plan->frames * plan->stride;
        const float *samples = (const float *)run->inputs[0] + start * plan->channels + channel;
        if (plan->channels > 1) {
            for (size_t k = 0; k < plan->window_size; k++)
                one_channel[k] = samples[k * plan->channels];
            samples = one_channel;
        }
        kernels->real_fft(&plan->fft, samples, plan->window, plan->window_size, spectrum, scratch);
        kernels->take_part(plan->part, spectrum, (float *)run->outputs[0] + i * plan->bins,
                           plan->bins);
    }
    return NULL;
}

static elk_status run_spectrogram(const elk_run *run)
{
    const spectrogram *plan = run->parameters;
    return elk_parallel_for(run, plan->channels * plan->frames, elk_fft_work(&plan->fft),
                            compute_frames);
}

static elk_status read_options(const elk_step *step, spectrogram *plan)
{
    elk_custom_options options;
    elk_custom_options_open(&options, step->op);
    float is_squared;
    ELK_TRY(elk_count_option(&options, "window_size", NAN, &plan->window_size));
    ELK_TRY(elk_count_option(&options, "stride", NAN, &plan->stride));
    ELK_TRY(elk_real_option(&options, "magnitude_squared", 0, &is_squared));
    plan->part = is_squared != 0 ? ELK_PART_SQUARED_MAGNITUDE : ELK_PART_MAGNITUDE;
    ELK_SUPPORT(plan->window_size >= 2 && plan->window_size <= ELK_MAX_FFT_LENGTH,
                "its option 'window_size' is %zu, and must be from 2 to %d", plan->window_size,
                ELK_MAX_FFT_LENGTH);
    return ELK_OK;
}

static elk_status create_spectrogram(elk_step *step)
{
    spectrogram plan = {0};
    ELK_TRY(elk_expect_output(step, 0, ELK_FLOAT32));
    ELK_TRY(read_options(step, &plan));
    int32_t length = 2;
    while ((size_t)length < plan.window_size) length *= 2;
    ELK_TRY(elk_step_fft(step, length, &plan.fft));
    plan.bins = plan.fft.length / 2 + 1;

    double *window = elk_step_allocate(step, plan.window_size, sizeof *window);
    if (!window) return elk_out_of_memory();
    for (size_t i = 0; i < plan.window_size; i++)
        window[i] = (1 - cos(2 * M_PI * (double)i / (double)plan.window_size)) / 2;
    plan.window = window;
    return elk_step_keep(step, &plan, sizeof plan);
}

static elk_status reshape_spectrogram(elk_step *step)
{
    spectrogram plan = *(const spectrogram *)step->created;
    ELK_TRY(elk_expect_rank(step->inputs[0], 2, 2));
    const int32_t *dims = step->inputs[0]->shape.dims;
    const size_t samples = (size_t)dims[0];
    plan.channels = (size_t)dims[1];
    plan.frames = samples < plan.window_size ? 0 : (samples - plan.window_size) / plan.stride + 1;
    ELK_TRY(elk_step_output(step, 0, ELK_FLOAT32,
                            &(elk_shape){3, {dims[1], (int32_t)plan.frames, (int32_t)plan.bins}}));
    step->multiply_adds = (uint64_t)plan.channels * plan.frames * elk_fft_work(&plan.fft);
    step->worker_scratch_bytes = elk_real_fft_scratch_bytes(plan.fft.length) +
                                 (2 * plan.bins + plan.window_size) * sizeof(float);
    return elk_step_finish(step, run_spectrogram, &plan, sizeof plan);
}

const elk_operator_definition elk_spectrogram_operator = {
    .code = ELK_OP_CUSTOM,
    .custom_name = "AudioSpectrogram",
    .create = create_spectrogram,
    .reshape = reshape_spectrogram,
    .min_inputs = 1,
    .types = ELK_TYPE(ELK_FLOAT32),
    .accepts_empty = true,
};
