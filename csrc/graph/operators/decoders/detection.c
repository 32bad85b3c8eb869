/* TFLite_Detection_PostProcess: the boxes of an SSD, after non-maximum suppression.
 *
 * Only the anchors that pass the score threshold are ranked, and only those that are reached before
 * the results are full are decoded. */
#include <math.h>

#include "graph/operators/decoders/box.h"
#include "graph/operators/decoders/decoders.h"
#include "graph/operators/ranking.h"

enum { IN_CODES, IN_SCORES, IN_ANCHORS, INPUT_COUNT };
enum { OUT_BOXES, OUT_CLASSES, OUT_SCORES, OUT_COUNT, OUTPUT_COUNT };
enum { Y, X, HEIGHT, WIDTH, CODE_VALUES };
enum { DEFAULT_DETECTIONS_PER_CLASS = 100 };

typedef struct detection {
    elk_box corners;
    float score;
    size_t anchor, label;
} detection;

typedef struct detector {
    elk_real_format formats[INPUT_COUNT];
    size_t anchors, code_stride, score_stride;
    size_t classes, first_class; /* the columns before it are background */
    size_t max_detections, classes_per_detection, detections_per_class;
    float score_threshold, iou_threshold, code_divisors[CODE_VALUES];
    bool is_regular;
    size_t ranking_bytes; /* the scratch memory holds the ranking, then detections */
} detector;

static float score_at(const elk_run *run, size_t anchor, size_t label)
{
    const detector *plan = run->parameters;
    return elk_real_at(plan->formats[IN_SCORES], run->inputs[IN_SCORES],
                       anchor * plan->score_stride + plan->first_class + label);
}

static float best_score(const elk_run *run, size_t anchor)
{
    const detector *plan = run->parameters;
    const elk_real_format format = plan->formats[IN_SCORES];
    const size_t first = anchor * plan->score_stride + plan->first_class;
    if (format.dtype == ELK_FLOAT32) {
        const float *scores = (const float *)run->inputs[IN_SCORES] + first;
        float best = scores[0];
        for (size_t i = 1; i < plan->classes; i++) best = scores[i] > best ? scores[i] : best;
        return best;
    }
    /* Flipping the sign bit orders int8 as uint8, in a loop that compilers vectorise. */
    const uint8_t *scores = (const uint8_t *)run->inputs[IN_SCORES] + first;
    const uint8_t flip = format.dtype == ELK_INT8 ? 0x80 : 0;
    uint8_t best = 0;
    for (size_t i = 0; i < plan->classes; i++) {
        const uint8_t score = scores[i] ^ flip;
        best = score > best ? score : best;
    }
    best ^= flip;
    return elk_real_at(format, &best, 0);
}

/* In double, rounded to float32 before the corners are summed, as the original does. */
static elk_box decode_box(const elk_run *run, size_t index)
{
    const detector *plan = run->parameters;
    double code[CODE_VALUES], anchor[CODE_VALUES];
    for (size_t i = 0; i < CODE_VALUES; i++) {
        code[i] = (double)elk_real_at(plan->formats[IN_CODES], run->inputs[IN_CODES],
                                      index * plan->code_stride + i) /
                  plan->code_divisors[i];
        anchor[i] = elk_real_at(plan->formats[IN_ANCHORS], run->inputs[IN_ANCHORS],
                                index * CODE_VALUES + i);
    }
    elk_box corners;
    for (int axis = Y; axis <= X; axis++) {
        const float centre = (float)(code[axis] * anchor[HEIGHT + axis] + anchor[axis]);
        const float half = (float)(0.5 * exp(code[HEIGHT + axis]) * anchor[HEIGHT + axis]);
        corners.low[axis] = centre - half;
        corners.high[axis] = centre + half;
    }
    return corners;
}

/* Keeps each anchor in turn, up to `limit`, unless it overlaps one that was kept. Sets only the
 * corners and the anchor of each, and returns how many. */
static size_t suppress(const elk_run *run, elk_ranking *anchors, size_t limit, detection *kept)
{
    const detector *plan = run->parameters;
    size_t count = 0;
    elk_ranking_order(anchors);
    while (count < limit && anchors->count > 0) {
        const size_t anchor = elk_ranking_take(anchors);
        const elk_box corners = decode_box(run, anchor);
        bool overlaps = false;
        for (size_t i = 0; i < count && !overlaps; i++)
            overlaps = elk_box_overlap(&kept[i].corners, &corners) > plan->iou_threshold;
        if (!overlaps) kept[count++] = (detection){.corners = corners, .anchor = anchor};
    }
    return count;
}

static void write_row(const elk_run *run, size_t row, const detection *found)
{
    ((elk_box *)run->outputs[OUT_BOXES])[row] = found->corners;
    ((float *)run->outputs[OUT_CLASSES])[row] = (float)found->label;
    ((float *)run->outputs[OUT_SCORES])[row] = found->score;
}

/* Suppresses across classes, by each anchor's best score. */
static size_t detect_fast(const elk_run *run, detection *kept)
{
    const detector *plan = run->parameters;
    elk_ranking anchors = {run->shared_scratch, 0};
    for (size_t anchor = 0; anchor < plan->anchors; anchor++) {
        const float score = best_score(run, anchor);
        if (score >= plan->score_threshold) elk_ranking_add(&anchors, elk_float_key(score), anchor);
    }
    const size_t count = suppress(run, &anchors, plan->max_detections, kept);
    for (size_t i = 0; i < count; i++) {
        detection *found = &kept[i];
        elk_ranking labels = {run->shared_scratch, 0};
        for (size_t label = 0; label < plan->classes; label++)
            elk_ranking_add(&labels, elk_float_key(score_at(run, found->anchor, label)), label);
        elk_ranking_order(&labels);
        for (size_t rank = 0; rank < plan->classes_per_detection && labels.count > 0; rank++) {
            found->label = elk_ranking_take(&labels);
            found->score = score_at(run, found->anchor, found->label);
            write_row(run, i * plan->classes_per_detection + rank, found);
        }
    }
    return count;
}

/* Adds `found` to a list in order of score, after its equals. Returns the new length. */
static size_t insert_by_score(detection *list, size_t count, size_t limit, const detection *found)
{
    size_t at = count;
    for (; at > 0 && list[at - 1].score < found->score; at--)
        if (at < limit) list[at] = list[at - 1];
    if (at < limit) list[at] = *found;
    return elk_min_size(count + 1, limit);
}

/* Suppresses within each class, and keeps the best of all. */
static size_t detect_regular(const elk_run *run, detection *best)
{
    const detector *plan = run->parameters;
    const size_t limit = plan->max_detections;
    detection *of_class = best + limit;
    size_t count = 0;
    for (size_t label = 0; label < plan->classes; label++) {
        /* A score under the last of a full list can neither enter it nor suppress one that does. */
        const float lowest = count == limit ? best[limit - 1].score : plan->score_threshold;
        elk_ranking anchors = {run->shared_scratch, 0};
        for (size_t anchor = 0; anchor < plan->anchors; anchor++) {
            const float score = score_at(run, anchor, label);
            if (score >= lowest) elk_ranking_add(&anchors, elk_float_key(score), anchor);
        }
        const size_t kept =
            suppress(run, &anchors, elk_min_size(plan->detections_per_class, limit), of_class);
        for (detection *found = of_class; found < of_class + kept; found++) {
            found->label = label;
            found->score = score_at(run, found->anchor, label);
            count = insert_by_score(best, count, limit, found);
        }
    }
    for (size_t row = 0; row < count; row++) write_row(run, row, &best[row]);
    return count;
}

static elk_status run_detection(const elk_run *run)
{
    const detector *plan = run->parameters;
    for (size_t row = 0; row < plan->max_detections * plan->classes_per_detection; row++)
        write_row(run, row, &(detection){0});
    void *detections = (uint8_t *)run->shared_scratch + plan->ranking_bytes;
    const size_t count =
        plan->is_regular ? detect_regular(run, detections) : detect_fast(run, detections);
    *(float *)run->outputs[OUT_COUNT] = (float)count;
    return ELK_OK;
}

static elk_status read_options(const elk_operator *op, detector *plan)
{
    static const char *const divisor_keys[] = {"y_scale", "x_scale", "h_scale", "w_scale"};
    elk_custom_options options;
    elk_custom_options_open(&options, op);
    float is_regular, most;
    ELK_TRY(elk_real_option(&options, "use_regular_nms", 0, &is_regular));
    plan->is_regular = is_regular != 0;
    ELK_TRY(elk_real_option(&options, "max_detections", NAN, &most));
    if (most != 0 || plan->is_regular) /* only fast suppression may ask for none */
        ELK_TRY(elk_count_option(&options, "max_detections", NAN, &plan->max_detections));
    ELK_TRY(
        elk_count_option(&options, "max_classes_per_detection", 1, &plan->classes_per_detection));
    if (plan->is_regular)
        ELK_TRY(elk_count_option(&options, "detections_per_class", DEFAULT_DETECTIONS_PER_CLASS,
                                 &plan->detections_per_class));
    ELK_TRY(elk_count_option(&options, "num_classes", NAN, &plan->classes));
    ELK_TRY(elk_real_option(&options, "nms_score_threshold", 0, &plan->score_threshold));
    ELK_TRY(elk_real_option(&options, "nms_iou_threshold", NAN, &plan->iou_threshold));
    for (int i = 0; i < CODE_VALUES; i++)
        ELK_TRY(elk_real_option(&options, divisor_keys[i], NAN, &plan->code_divisors[i]));
    return ELK_OK;
}

static elk_status read_shapes(const elk_step *step, detector *plan)
{
    const elk_shape *codes = &step->inputs[IN_CODES]->shape;
    const elk_shape *scores = &step->inputs[IN_SCORES]->shape;
    const elk_shape *anchors = &step->inputs[IN_ANCHORS]->shape;
    const int32_t count = codes->dims[1];
    ELK_REQUIRE(
        codes->rank == 3 && codes->dims[0] == 1 && codes->dims[2] >= CODE_VALUES &&
            elk_shape_equal(scores, &(elk_shape){3, {1, count, scores->dims[2]}}) &&
            anchors->rank == 2 && anchors->dims[0] >= count && anchors->dims[1] == CODE_VALUES,
        "its inputs are %s, %s and %s, and must be (1, N, 4 or more), (1, N, C) and (N, 4)",
        elk_shape_text(codes).text, elk_shape_text(scores).text, elk_shape_text(anchors).text);
    plan->anchors = (size_t)count;
    plan->code_stride = (size_t)codes->dims[2];
    plan->score_stride = (size_t)scores->dims[2];
    ELK_REQUIRE(plan->score_stride == plan->classes || plan->score_stride == plan->classes + 1,
                "it has %zu scores an anchor for %zu classes", plan->score_stride, plan->classes);
    plan->first_class = plan->score_stride - plan->classes;
    return ELK_OK;
}

static elk_status create_detection(elk_step *step)
{
    detector plan = {0};
    ELK_TRY(read_options(step->op, &plan));
    for (int i = 0; i < INPUT_COUNT; i++)
        ELK_TRY(elk_real_format_of(step->inputs[i], &plan.formats[i]));
    ELK_TRY(elk_expect_real_outputs(step, OUTPUT_COUNT));
    return elk_step_keep(step, &plan, sizeof plan);
}

static elk_status reshape_detection(elk_step *step)
{
    detector plan = *(const detector *)step->created;
    ELK_TRY(read_shapes(step, &plan));
    const int32_t rows =
        elk_dimension((int64_t)plan.max_detections * (int64_t)plan.classes_per_detection);
    const elk_shape shapes[OUTPUT_COUNT] = {
        {3, {1, rows, CODE_VALUES}}, {2, {1, rows}}, {2, {1, rows}}, {1, {1}}};
    ELK_TRY(elk_real_outputs(step, shapes));
    ELK_TRY(elk_count_comparisons(step, plan.anchors * (plan.is_regular ? plan.classes : 1),
                                  plan.max_detections));
    plan.ranking_bytes = elk_ranking_bytes(elk_max_size(plan.anchors, plan.classes));
    step->shared_scratch_bytes = plan.ranking_bytes + 2 * plan.max_detections * sizeof(detection);
    return elk_step_finish(step, run_detection, &plan, sizeof plan);
}

const elk_operator_definition elk_detection_operator = {
    .code = ELK_OP_CUSTOM,
    .custom_name = "TFLite_Detection_PostProcess",
    .create = create_detection,
    .reshape = reshape_detection,
    .min_inputs = INPUT_COUNT,
    .max_outputs = OUTPUT_COUNT,
    .types = ELK_TYPES_REAL,
    .note = "fast and regular suppression; float32 outputs, whose unused rows are 0",
    .accepts_empty = true,
};
