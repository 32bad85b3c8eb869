/* Mfcc: the mel-frequency cepstral coefficients of each frame of a power spectrogram. Triangular
 * filters sum the magnitudes into bands, and a cosine transform of the bands' logarithms follows.
 */
#include <math.h>

#include "graph/operators/decoders/decoders.h"
#include "graph/operators/parallel.h"
#include "graph/operators/signal/signal.h"

enum { INPUT_RATE = 1, MAX_BANDS = 4096 };

/* A quieter band counts as this, so that its logarithm is finite. */
#define QUIETEST_BAND 1e-12

typedef struct cepstrum {
    double lowest_hz, highest_hz;
    size_t bands, coefficients;
    const double *cosines; /* a row of coefficients for each band */
    size_t frames, bins;   /* set by `reshape` */
} cepstrum;

/* The filters for one sample rate, in the shared scratch memory. Their corners divide the mel scale
 * into bands + 1 equal intervals. Band i rises through interval i, and falls through the next. */
typedef struct filter_bank {
    uint32_t edges[MAX_BANDS + 2]; /* the first bin of each interval, and the end of the last */
    double falling[];              /* by bin: its share in the band that falls there */
} filter_bank;

static double mel(double hz)
{
    return 1127 * log1p(hz / 700);
}

/* False if the filters reach beyond the spectrum. */
static bool design_filters(const cepstrum *plan, int32_t rate, filter_bank *bank)
{
    const double bin_hz = 0.5 * rate / (double)(plan->bins - 1);
    if (plan->highest_hz / bin_hz >= (double)plan->bins) return false;
    const size_t last = (size_t)(plan->highest_hz / bin_hz);
    const double lowest = mel(plan->lowest_hz);
    const double spacing = (mel(plan->highest_hz) - lowest) / (double)(plan->bands + 1);

    /* The bin nearest to the lowest frequency is left out, and so the constant term always is. */
    size_t bin = elk_min_size((size_t)(1.5 + plan->lowest_hz / bin_hz), last + 1);
    double pitch = mel((double)bin * bin_hz);
    for (size_t interval = 0; interval <= plan->bands; interval++) {
        const double top = lowest + spacing * (double)(interval + 1);
        bank->edges[interval] = (uint32_t)bin;
        while (bin <= last && (pitch <= top || interval == plan->bands)) {
            bank->falling[bin++] = (top - pitch) / spacing;
            pitch = mel((double)bin * bin_hz);
        }
    }
    bank->edges[plan->bands + 1] = (uint32_t)bin;
    return true;
}

static void add_band(const cepstrum *plan, size_t band, double sum, double *restrict totals)
{
    const double level = log(sum < QUIETEST_BAND ? QUIETEST_BAND : sum);
    const double *cosines = plan->cosines + band * plan->coefficients;
    for (size_t i = 0; i < plan->coefficients; i++) totals[i] += level * cosines[i];
}

static void sum_bands(const cepstrum *plan, const filter_bank *bank, const float *magnitudes,
                      double *totals)
{
    double rising = 0;
    for (size_t interval = 0; interval <= plan->bands; interval++) {
        double whole = 0, falling = 0;
        for (size_t bin = bank->edges[interval]; bin < bank->edges[interval + 1]; bin++) {
            whole += magnitudes[bin];
            falling += magnitudes[bin] * bank->falling[bin];
        }
        if (interval > 0) add_band(plan, interval - 1, rising + falling, totals);
        rising = whole - falling;
    }
}

static const char *compute_frames(const elk_run *run, size_t first, size_t end, int worker)
{
    const cepstrum *plan = run->parameters;
    const filter_bank *bank = run->shared_scratch;
    double *totals = elk_run_scratch(run, worker);
    float *magnitudes = (float *)(totals + plan->coefficients);
    for (size_t frame = first; frame < end; frame++) {
        run->kernels->elementwise.map_floats(&(elk_float_map){.function = ELK_FLOAT_SQRT},
                                             (const float *)run->inputs[0] + frame * plan->bins,
                                             magnitudes, bank->edges[plan->bands + 1]);
        memset(totals, 0, plan->coefficients * sizeof *totals);
        sum_bands(plan, bank, magnitudes, totals);
        float *output = (float *)run->outputs[0] + frame * plan->coefficients;
        for (size_t i = 0; i < plan->coefficients; i++) output[i] = (float)totals[i];
    }
    return NULL;
}

static size_t frame_work(const cepstrum *plan)
{
    enum { WORK_OF_A_LOGARITHM = 128 };
    return 2 * plan->bins + plan->bands * (WORK_OF_A_LOGARITHM + plan->coefficients);
}

static elk_status run_cepstrum(const elk_run *run)
{
    const cepstrum *plan = run->parameters;
    const int32_t rate = *(const int32_t *)run->inputs[INPUT_RATE];
    if (rate <= 0)
        return elk_fail(ELK_INVALID_ARGUMENT, "the sample rate is %d, and must be positive", rate);
    if (design_filters(plan, rate, run->shared_scratch))
        return elk_parallel_for(run, plan->frames, frame_work(plan), compute_frames);
    /* LiteRT gives zeros for such filters, and no error. */
    memset(run->outputs[0], 0, plan->frames * plan->coefficients * sizeof(float));
    return ELK_OK;
}

static elk_status read_options(const elk_step *step, cepstrum *plan)
{
    elk_custom_options options;
    elk_custom_options_open(&options, step->op);
    float lowest, highest;
    ELK_TRY(elk_real_option(&options, "lower_frequency_limit", 0, &lowest));
    ELK_TRY(elk_real_option(&options, "upper_frequency_limit", NAN, &highest));
    ELK_TRY(elk_count_option(&options, "filterbank_channel_count", NAN, &plan->bands));
    ELK_TRY(elk_count_option(&options, "dct_coefficient_count", NAN, &plan->coefficients));
    /* LiteRT reads the limits as integers. */
    plan->lowest_hz = truncf(lowest);
    plan->highest_hz = truncf(highest);
    ELK_REQUIRE(plan->lowest_hz >= 0 && plan->lowest_hz < plan->highest_hz,
                "its frequency limits are %g and %g Hz, and must rise from 0 or more",
                plan->lowest_hz, plan->highest_hz);
    ELK_SUPPORT(plan->bands <= MAX_BANDS, "it has %zu filter bank channels, and the limit is %d",
                plan->bands, MAX_BANDS);
    ELK_REQUIRE(plan->coefficients <= plan->bands,
                "it has %zu coefficients, which is more than its %zu filter bank channels",
                plan->coefficients, plan->bands);
    return ELK_OK;
}

static elk_status create_cepstrum(elk_step *step)
{
    cepstrum plan = {0};
    ELK_TRY(elk_expect_type(step->inputs[INPUT_RATE], ELK_TYPE(ELK_INT32)));
    ELK_TRY(elk_expect_output(step, 0, ELK_FLOAT32));
    ELK_TRY(read_options(step, &plan));
    double *cosines = elk_step_allocate(step, plan.bands * plan.coefficients, sizeof *cosines);
    if (!cosines) return elk_out_of_memory();
    plan.cosines = cosines;
    const double bands = (double)plan.bands;
    for (size_t band = 0; band < plan.bands; band++)
        for (size_t i = 0; i < plan.coefficients; i++)
            *cosines++ = sqrt(2 / bands) * cos(M_PI / bands * (double)i * ((double)band + 0.5));
    return elk_step_keep(step, &plan, sizeof plan);
}

static elk_status reshape_cepstrum(elk_step *step)
{
    cepstrum plan = *(const cepstrum *)step->created;
    ELK_TRY(elk_expect_rank(step->inputs[0], 3, 3));
    ELK_TRY(elk_expect_count(step->inputs[INPUT_RATE], 1));
    elk_shape shape = step->inputs[0]->shape;
    plan.frames = elk_shape_product(&shape, 0, 2);
    plan.bins = (size_t)shape.dims[2];
    ELK_SUPPORT(plan.bins >= 2 && plan.bins <= ELK_MAX_FFT_LENGTH,
                "its spectrogram has %zu bins, and must have from 2 to %d", plan.bins,
                ELK_MAX_FFT_LENGTH);
    shape.dims[2] = (int32_t)plan.coefficients;
    ELK_TRY(elk_step_output(step, 0, ELK_FLOAT32, &shape));
    step->multiply_adds = (uint64_t)plan.frames * frame_work(&plan);
    step->shared_scratch_bytes = sizeof(filter_bank) + plan.bins * sizeof(double);
    step->worker_scratch_bytes = plan.coefficients * sizeof(double) + plan.bins * sizeof(float);
    return elk_step_finish(step, run_cepstrum, &plan, sizeof plan);
}

const elk_operator_definition elk_mfcc_operator = {
    .code = ELK_OP_CUSTOM,
    .custom_name = "Mfcc",
    .create = create_cepstrum,
    .reshape = reshape_cepstrum,
    .min_inputs = 2,
    .types = ELK_TYPE(ELK_FLOAT32),
    .note = "zeros if the upper limit is beyond the spectrum, as in LiteRT",
    .accepts_empty = true,
};
