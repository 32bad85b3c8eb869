/* PosenetDecoderOp: people's poses from PoseNet's heat maps and offsets, and BodyPix's masks.
 *
 * Positions are in cells of the grid until they are written out. */
#include <math.h>

#include "graph/operators/decoders/decoders.h"
#include "graph/operators/parallel.h"
#include "graph/operators/ranking.h"

/* Only BodyPix has the last input and the last output. */
enum { IN_HEAT, IN_SHORT_OFFSETS, IN_MID_OFFSETS, IN_LONG_OFFSETS, INPUT_COUNT };
enum { OUT_KEYPOINTS, OUT_KEYPOINT_SCORES, OUT_POSE_SCORES, OUT_COUNT, OUT_MASKS, OUTPUT_COUNT };
enum { KEYPOINTS = 17, EDGES = KEYPOINTS - 1, REFINEMENTS = 5, LONG_MOVES = 3 };

/* Each move reads y and x at four corners. */
enum {
    READS_FOR_A_POSE = EDGES * (1 + REFINEMENTS) * 2 * 4,
    READS_FOR_A_CELL = KEYPOINTS * LONG_MOVES * 2 * 4,
};

static const int32_t channels[INPUT_COUNT] = {KEYPOINTS, 2 * KEYPOINTS, 4 * EDGES, 2 * KEYPOINTS};

/* The skeleton as a tree from the nose, each edge after the one that leads to it. */
static const struct {
    uint8_t parent, child;
} edges[EDGES] = {{0, 1},   {1, 3},   {0, 2}, {2, 4}, {0, 5},  {5, 7},  {7, 9},   {5, 11},
                  {11, 13}, {13, 15}, {0, 6}, {6, 8}, {8, 10}, {6, 12}, {12, 14}, {14, 16}};

typedef struct point {
    float y, x;
} point;

typedef struct pose {
    point keypoints[KEYPOINTS];
    float scores[KEYPOINTS];
} pose;

typedef struct decoder {
    elk_real_format formats[INPUT_COUNT];
    size_t height, width, max_poses;
    float stride, radius, threshold, threshold_logit;
    bool has_masks;
    size_t ranking_bytes; /* the scratch memory holds the ranking, then poses, then their scores */
} decoder;

static float cell(const elk_run *run, int input, size_t y, size_t x, size_t channel)
{
    const decoder *plan = run->parameters;
    return elk_real_at(plan->formats[input], run->inputs[input],
                       (y * plan->width + x) * (size_t)channels[input] + channel);
}

/* Bilinear. `at` lies on the grid. */
static float sample(const elk_run *run, int input, point at, size_t channel)
{
    const decoder *plan = run->parameters;
    const size_t top = elk_min_size((size_t)at.y, plan->height - 1);
    const size_t left = elk_min_size((size_t)at.x, plan->width - 1);
    const size_t bottom = elk_min_size(top + 1, plan->height - 1);
    const size_t right = elk_min_size(left + 1, plan->width - 1);
    const float down = at.y - (float)top, across = at.x - (float)left;
    const float upper = (1 - across) * cell(run, input, top, left, channel) +
                        across * cell(run, input, top, right, channel);
    const float lower = (1 - across) * cell(run, input, bottom, left, channel) +
                        across * cell(run, input, bottom, right, channel);
    return (1 - down) * upper + down * lower;
}

/* NaN becomes 0. */
static float clamp_to_grid(float position, size_t size)
{
    return position > 0 ? fminf(position, (float)(size - 1)) : 0;
}

/* Adds the offset in pixels whose y is in `channel`, and whose x is `spacing` channels on. */
static point displace(const elk_run *run, int input, point at, size_t channel, size_t spacing)
{
    const decoder *plan = run->parameters;
    return (point){
        clamp_to_grid(at.y + sample(run, input, at, channel) / plan->stride, plan->height),
        clamp_to_grid(at.x + sample(run, input, at, channel + spacing) / plan->stride, plan->width),
    };
}

static point refine(const elk_run *run, point at, size_t keypoint)
{
    return displace(run, IN_SHORT_OFFSETS, at, keypoint, KEYPOINTS);
}

static point cross_edge(const elk_run *run, point from, size_t channel, size_t keypoint)
{
    point at = displace(run, IN_MID_OFFSETS, from, channel, EDGES);
    for (int i = 0; i < REFINEMENTS; i++) at = refine(run, at, keypoint);
    return at;
}

/* Climbs from the root to the nose, then descends to every other keypoint. */
static void grow_pose(const elk_run *run, size_t root, point root_position, pose *grown)
{
    point *keypoints = grown->keypoints;
    bool is_known[KEYPOINTS] = {false};
    keypoints[root] = root_position;
    is_known[root] = true;
    for (size_t edge = EDGES; edge-- > 0;) {
        const size_t parent = edges[edge].parent, child = edges[edge].child;
        if (!is_known[child]) continue;
        keypoints[parent] = cross_edge(run, keypoints[child], 2 * EDGES + edge, parent);
        is_known[parent] = true;
    }
    for (size_t edge = 0; edge < EDGES; edge++) {
        const size_t parent = edges[edge].parent, child = edges[edge].child;
        if (!is_known[child]) keypoints[child] = cross_edge(run, keypoints[parent], edge, child);
    }
    for (size_t k = 0; k < KEYPOINTS; k++)
        grown->scores[k] = 1 / (1 + expf(-sample(run, IN_HEAT, keypoints[k], k)));
}

static bool is_local_maximum(const elk_run *run, size_t y, size_t x, size_t keypoint, float logit)
{
    const decoder *plan = run->parameters;
    for (size_t row = y ? y - 1 : 0; row < elk_min_size(y + 2, plan->height); row++)
        for (size_t column = x ? x - 1 : 0; column < elk_min_size(x + 2, plan->width); column++)
            if (cell(run, IN_HEAT, row, column, keypoint) > logit) return false;
    return true;
}

/* A root's index is that of its element in the heat map. */
static void rank_roots(const elk_run *run, elk_ranking *roots)
{
    const decoder *plan = run->parameters;
    size_t index = 0;
    for (size_t y = 0; y < plan->height; y++) {
        for (size_t x = 0; x < plan->width; x++) {
            for (size_t k = 0; k < KEYPOINTS; k++, index++) {
                const float logit = cell(run, IN_HEAT, y, x, k);
                if (logit >= plan->threshold_logit && is_local_maximum(run, y, x, k, logit))
                    elk_ranking_add(roots, elk_float_key(logit), index);
            }
        }
    }
    elk_ranking_order(roots);
}

static float squared_distance(point a, point b)
{
    const float down = a.y - b.y, across = a.x - b.x;
    return down * down + across * across;
}

/* Whether one of `count` poses has this keypoint within the radius of `at`. */
static bool is_taken(const decoder *plan, const pose *poses, size_t count, size_t keypoint,
                     point at)
{
    for (size_t i = 0; i < count; i++)
        if (squared_distance(poses[i].keypoints[keypoint], at) <= plan->radius * plan->radius)
            return true;
    return false;
}

/* The mean of the keypoints' scores, in which those that an earlier pose has taken count as 0. */
static float score_pose(const decoder *plan, const pose *scored, const pose *earlier, size_t count)
{
    float sum = 0;
    for (size_t k = 0; k < KEYPOINTS; k++)
        if (!is_taken(plan, earlier, count, k, scored->keypoints[k])) sum += scored->scores[k];
    return sum / KEYPOINTS;
}

/* Fills `poses` in order of their mean score, and returns how many there are. */
static size_t find_poses(const elk_run *run, pose *poses)
{
    const decoder *plan = run->parameters;
    elk_ranking roots = {run->shared_scratch, 0};
    rank_roots(run, &roots);
    size_t count = 0;
    while (count < plan->max_poses && roots.count > 0) {
        const size_t index = elk_ranking_take(&roots), root = index % KEYPOINTS;
        const size_t y = index / KEYPOINTS / plan->width, x = index / KEYPOINTS % plan->width;
        const point position = refine(run, (point){(float)y, (float)x}, root);
        if (is_taken(plan, poses, count, root, position)) continue;
        pose grown = {0};
        grow_pose(run, root, position, &grown);
        const float score = score_pose(plan, &grown, NULL, 0);
        if (!(score >= plan->threshold)) continue;
        size_t at = count++;
        for (; at > 0 && score_pose(plan, &poses[at - 1], NULL, 0) < score; at--)
            poses[at] = poses[at - 1];
        poses[at] = grown;
    }
    return count;
}

static void write_pose(const elk_run *run, size_t row, const pose *found, float score)
{
    const decoder *plan = run->parameters;
    point *keypoints = (point *)run->outputs[OUT_KEYPOINTS] + row * KEYPOINTS;
    for (size_t k = 0; k < KEYPOINTS; k++)
        keypoints[k] =
            (point){found->keypoints[k].y * plan->stride, found->keypoints[k].x * plan->stride};
    memcpy((float *)run->outputs[OUT_KEYPOINT_SCORES] + row * KEYPOINTS, found->scores,
           sizeof found->scores);
    ((float *)run->outputs[OUT_POSE_SCORES])[row] = score;
}

/* Where the long offsets say that the keypoints of the person in this cell are, in pixels. */
static void vote(const elk_run *run, point from, point *votes)
{
    const decoder *plan = run->parameters;
    for (size_t k = 0; k < KEYPOINTS; k++) votes[k] = from;
    for (int i = 0; i < LONG_MOVES; i++)
        for (size_t k = 0; k < KEYPOINTS; k++)
            votes[k] = displace(run, IN_LONG_OFFSETS, votes[k], k, KEYPOINTS);
    for (size_t k = 0; k < KEYPOINTS; k++)
        votes[k] = (point){votes[k].y * plan->stride, votes[k].x * plan->stride};
}

/* The first of the written poses with the least sum of squared distances from the votes. */
static size_t nearest_pose(const elk_run *run, const point *votes, size_t count)
{
    const point *keypoints = run->outputs[OUT_KEYPOINTS];
    size_t nearest = 0;
    float least = INFINITY;
    for (size_t i = 0; i < count; i++, keypoints += KEYPOINTS) {
        float sum = 0;
        for (size_t k = 0; k < KEYPOINTS; k++) sum += squared_distance(votes[k], keypoints[k]);
        if (sum >= least) continue;
        least = sum;
        nearest = i;
    }
    return nearest;
}

/* Every cell, background too, goes into one mask. With no poses that is the first, as in libcoral.
 */
static const char *assign_cells(const elk_run *run, size_t first, size_t end, int worker)
{
    (void)worker;
    const decoder *plan = run->parameters;
    const size_t count = (size_t)((const float *)run->outputs[OUT_COUNT])[0];
    float *masks = run->outputs[OUT_MASKS];
    for (size_t index = first; index < end; index++) {
        size_t owner = 0;
        if (count > 1) {
            const size_t y = index / plan->width, x = index % plan->width;
            point votes[KEYPOINTS];
            vote(run, (point){(float)y, (float)x}, votes);
            owner = nearest_pose(run, votes, count);
        }
        masks[owner * plan->height * plan->width + index] = 1;
    }
    return NULL;
}

static elk_status draw_masks(const elk_run *run)
{
    const decoder *plan = run->parameters;
    const size_t cells = plan->height * plan->width;
    memset(run->outputs[OUT_MASKS], 0, plan->max_poses * cells * sizeof(float));
    return elk_parallel_for(run, cells, READS_FOR_A_CELL, assign_cells);
}

static elk_status run_posenet(const elk_run *run)
{
    const decoder *plan = run->parameters;
    pose *poses = (void *)((uint8_t *)run->shared_scratch + plan->ranking_bytes);
    float *scores = (void *)(poses + plan->max_poses);
    const size_t found = find_poses(run, poses);

    elk_ranking kept = {run->shared_scratch, 0};
    for (size_t i = 0; i < found; i++) {
        scores[i] = score_pose(plan, &poses[i], poses, i);
        if (scores[i] >= plan->threshold) elk_ranking_add(&kept, elk_float_key(scores[i]), i);
    }
    elk_ranking_order(&kept);
    *(float *)run->outputs[OUT_COUNT] = (float)kept.count;
    size_t row = 0;
    for (; kept.count > 0; row++) {
        const size_t i = elk_ranking_take(&kept);
        write_pose(run, row, &poses[i], scores[i]);
    }
    for (; row < plan->max_poses; row++) write_pose(run, row, &(pose){0}, 0);
    return plan->has_masks ? draw_masks(run) : ELK_OK;
}

static elk_status read_options(const elk_operator *op, decoder *plan)
{
    elk_custom_options options;
    elk_custom_options_open(&options, op);
    size_t stride;
    ELK_TRY(elk_count_option(&options, "max_detections", NAN, &plan->max_poses));
    ELK_TRY(elk_count_option(&options, "stride", NAN, &stride));
    ELK_TRY(elk_real_option(&options, "score_threshold", NAN, &plan->threshold));
    ELK_TRY(elk_real_option(&options, "nms_radius", NAN, &plan->radius));
    plan->stride = (float)stride;
    plan->radius /= plan->stride;
    plan->threshold_logit = -logf(1 / (plan->threshold + 1e-6F) - 1);
    return ELK_OK;
}

static elk_status create_posenet(elk_step *step)
{
    decoder plan = {.has_masks = step->inputs[IN_LONG_OFFSETS] != NULL};
    ELK_TRY(read_options(step->op, &plan));
    for (int i = 0; i < IN_LONG_OFFSETS + plan.has_masks; i++)
        ELK_TRY(elk_real_format_of(step->inputs[i], &plan.formats[i]));
    ELK_TRY(elk_expect_real_outputs(step, OUT_MASKS + plan.has_masks));
    return elk_step_keep(step, &plan, sizeof plan);
}

static elk_status reshape_posenet(elk_step *step)
{
    decoder plan = *(const decoder *)step->created;
    const elk_tensor *heat = step->inputs[IN_HEAT];
    for (int i = 0; i < IN_LONG_OFFSETS + plan.has_masks; i++) {
        const elk_tensor *input = step->inputs[i];
        const elk_shape wanted = {4, {1, heat->shape.dims[1], heat->shape.dims[2], channels[i]}};
        ELK_REQUIRE(elk_shape_equal(&input->shape, &wanted), "input '%s' is %s, and must be %s",
                    input->name, elk_shape_text(&input->shape).text, elk_shape_text(&wanted).text);
    }
    plan.height = (size_t)heat->shape.dims[1];
    plan.width = (size_t)heat->shape.dims[2];

    const int32_t rows = (int32_t)plan.max_poses;
    const elk_shape shapes[OUTPUT_COUNT] = {
        {4, {1, rows, KEYPOINTS, 2}},
        {3, {1, rows, KEYPOINTS}},
        {2, {1, rows}},
        {1, {1}},
        {4, {1, rows, heat->shape.dims[1], heat->shape.dims[2]}}};
    ELK_TRY(elk_real_outputs(step, shapes));
    ELK_TRY(elk_count_comparisons(step, heat->count, plan.max_poses));
    step->other_work += (uint64_t)heat->count * READS_FOR_A_POSE;
    if (plan.has_masks)
        step->other_work +=
            (uint64_t)plan.height * plan.width * (READS_FOR_A_CELL + KEYPOINTS * plan.max_poses);
    plan.ranking_bytes = elk_ranking_bytes(heat->count);
    step->shared_scratch_bytes =
        plan.ranking_bytes + plan.max_poses * (sizeof(pose) + sizeof(float));
    return elk_step_finish(step, run_posenet, &plan, sizeof plan);
}

const elk_operator_definition elk_posenet_operator = {
    .code = ELK_OP_CUSTOM,
    .custom_name = "PosenetDecoderOp",
    .create = create_posenet,
    .reshape = reshape_posenet,
    .min_inputs = IN_LONG_OFFSETS,
    .max_inputs = INPUT_COUNT,
    .max_outputs = OUTPUT_COUNT,
    .types = ELK_TYPES_REAL,
    .note = "BodyPix's masks too; float32 outputs, whose unused rows are 0",
};
