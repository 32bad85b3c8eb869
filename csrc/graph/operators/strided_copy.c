/* Simplifying strided copies, and the loops that perform them. */
#include "graph/operators/strided_copy.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

enum {
    TASK_BYTES = 64 << 10, /* less takes no longer than waking a thread */
    TILE = 16,             /* rows and columns of bytes that are transposed in registers */
    STRIP = 64,            /* columns transposed at a time, so that their lines stay in the cache */
};

size_t elk_copy_bytes(const elk_copy *copy)
{
    size_t bytes = copy->unit;
    for (int i = 0; i < copy->rank; i++) bytes *= copy->axes[i].count;
    return bytes;
}

static bool continues(elk_copy_axis outer, elk_copy_axis inner)
{
    return outer.from_stride == inner.from_stride * (int64_t)inner.count &&
           outer.to_stride == inner.to_stride * (int64_t)inner.count;
}

void elk_copy_optimize(elk_copy *copy)
{
    elk_copy_axis *axes = copy->axes;
    int rank = 0;
    for (int i = 0; i < copy->rank; i++) {
        elk_copy_axis axis = axes[i];
        if (axis.count == 1) continue;
        if (rank > 0 && continues(axes[rank - 1], axis)) axis.count *= axes[--rank].count;
        axes[rank++] = axis;
    }
    const ptrdiff_t unit = (ptrdiff_t)copy->unit;
    if (rank > 0 && axes[rank - 1].from_stride == unit && axes[rank - 1].to_stride == unit)
        copy->unit *= axes[--rank].count;

    /* The axis that is contiguous in the source joins the last in the two-dimensional loops. */
    for (int i = 0; i < rank - 2; i++) {
        if (axes[i].from_stride != (ptrdiff_t)copy->unit) continue;
        const elk_copy_axis contiguous = axes[i];
        axes[i] = axes[i + 1];
        axes[i + 1] = contiguous;
    }
    copy->rank = rank;
}

/* With a constant `piece` of at least half of `unit`, two moves that overlap replace a call. */
ALWAYS_INLINE void copy_units(const uint8_t *from, uint8_t *to, elk_copy_axis rows,
                              elk_copy_axis columns, size_t unit, size_t piece)
{
    for (ptrdiff_t row = 0; row < (ptrdiff_t)rows.count; row++) {
        for (ptrdiff_t column = 0; column < (ptrdiff_t)columns.count; column++) {
            const uint8_t *source = from + row * rows.from_stride + column * columns.from_stride;
            uint8_t *target = to + row * rows.to_stride + column * columns.to_stride;
            memcpy(target, source, piece);
            if (unit != piece) memcpy(target + unit - piece, source + unit - piece, piece);
        }
    }
}

static void copy_plane(const uint8_t *from, uint8_t *to, elk_copy_axis rows, elk_copy_axis columns,
                       size_t unit)
{
    if (unit == 1)
        copy_units(from, to, rows, columns, 1, 1);
    else if (unit == 2)
        copy_units(from, to, rows, columns, 2, 2);
    else if (unit < 4)
        copy_units(from, to, rows, columns, unit, 2);
    else if (unit == 4)
        copy_units(from, to, rows, columns, 4, 4);
    else if (unit <= 8)
        copy_units(from, to, rows, columns, unit, 4);
    else if (unit <= 16)
        copy_units(from, to, rows, columns, unit, 8);
    else if (unit <= 32)
        copy_units(from, to, rows, columns, unit, 16);
    else if (unit <= 64)
        copy_units(from, to, rows, columns, unit, 32);
    else
        copy_units(from, to, rows, columns, unit, unit);
}

/* Every target has a register of this size, and one instruction for each of these shuffles. */
typedef uint8_t tile_row __attribute__((vector_size(TILE)));
#define LOW_HALVES 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define HIGH_HALVES 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
#ifdef __clang__
#define INTERLEAVE(a, b, halves) __builtin_shufflevector(a, b, halves)
#else
#define INTERLEAVE(a, b, halves) __builtin_shuffle(a, b, (tile_row){halves})
#endif

/* Rotates the eight bits of each byte's (row, column) by one, so four of these transpose. */
ALWAYS_INLINE void interleave_rows(const tile_row *from, tile_row *to)
{
    for (int i = 0; i < TILE / 2; i++) {
        to[2 * i] = INTERLEAVE(from[i], from[i + TILE / 2], LOW_HALVES);
        to[2 * i + 1] = INTERLEAVE(from[i], from[i + TILE / 2], HIGH_HALVES);
    }
}

ALWAYS_INLINE void transpose_tile(const uint8_t *from, ptrdiff_t from_stride, uint8_t *to,
                                  ptrdiff_t to_stride)
{
    tile_row rows[TILE], mixed[TILE];
    for (int i = 0; i < TILE; i++) memcpy(&rows[i], from + i * from_stride, sizeof rows[i]);
    interleave_rows(rows, mixed);
    interleave_rows(mixed, rows);
    interleave_rows(rows, mixed);
    interleave_rows(mixed, rows);
    for (int i = 0; i < TILE; i++) memcpy(to + i * to_stride, &rows[i], sizeof rows[i]);
}

/* Both counts are at least TILE. The last tile in each direction overlaps the one before. */
static void transpose_bytes(const uint8_t *from, uint8_t *to, elk_copy_axis rows,
                            elk_copy_axis columns)
{
    for (size_t r = 0; r < rows.count; r += TILE) {
        const ptrdiff_t row = (ptrdiff_t)elk_min_size(r, rows.count - TILE);
        for (size_t c = 0; c < columns.count; c += TILE) {
            const ptrdiff_t column = (ptrdiff_t)elk_min_size(c, columns.count - TILE);
            transpose_tile(from + row + column * columns.from_stride, columns.from_stride,
                           to + row * rows.to_stride + column, rows.to_stride);
        }
    }
}

/* The source is contiguous along the rows, and the target along the columns. */
static void transpose_plane(const uint8_t *from, uint8_t *to, elk_copy_axis rows,
                            elk_copy_axis columns, size_t unit)
{
    for (size_t first = 0; first < columns.count; first += STRIP) {
        elk_copy_axis strip = columns;
        strip.count = elk_min_size(STRIP, columns.count - first);
        const uint8_t *source = from + (ptrdiff_t)first * columns.from_stride;
        if (unit == 1 && rows.count >= TILE && strip.count >= TILE)
            transpose_bytes(source, to + first, rows, strip);
        else
            copy_plane(source, to + first * unit, rows, strip, unit);
    }
}

/* Repeats one element along each row. `unit` is a constant, so that the loop becomes vectors. */
ALWAYS_INLINE void fill_rows(const uint8_t *from, uint8_t *to, elk_copy_axis rows, size_t count,
                             size_t unit)
{
    for (ptrdiff_t row = 0; row < (ptrdiff_t)rows.count; row++) {
        uint8_t element[sizeof(uint64_t)], *target = to + row * rows.to_stride;
        memcpy(element, from + row * rows.from_stride, unit);
        for (size_t i = 0; i < count; i++) memcpy(target + i * unit, element, unit);
    }
}

static void run_plane(const uint8_t *from, uint8_t *to, elk_copy_axis rows, elk_copy_axis columns,
                      size_t unit)
{
    const bool is_dense = columns.to_stride == (ptrdiff_t)unit;
    const bool is_fill = is_dense && columns.from_stride == 0;
    if (is_fill && unit == 1) {
        for (ptrdiff_t row = 0; row < (ptrdiff_t)rows.count; row++)
            memset(to + row * rows.to_stride, from[row * rows.from_stride], columns.count);
    } else if (is_fill && unit == 2) {
        fill_rows(from, to, rows, columns.count, 2);
    } else if (is_fill && unit == 4) {
        fill_rows(from, to, rows, columns.count, 4);
    } else if (is_fill && unit == 8) {
        fill_rows(from, to, rows, columns.count, 8);
    } else if (is_dense && rows.from_stride == (ptrdiff_t)unit) {
        transpose_plane(from, to, rows, columns, unit);
    } else {
        copy_plane(from, to, rows, columns, unit);
    }
}

static void run_loops(const uint8_t *from, uint8_t *to, const elk_copy_axis *axes, int rank,
                      size_t unit)
{
    static const elk_copy_axis once = {.count = 1};
    if (rank <= 2) {
        run_plane(from, to, rank > 1 ? axes[0] : once, rank > 0 ? axes[rank - 1] : once, unit);
        return;
    }
    for (ptrdiff_t i = 0; i < (ptrdiff_t)axes->count; i++)
        run_loops(from + i * axes->from_stride, to + i * axes->to_stride, axes + 1, rank - 1, unit);
}

void elk_fill(void *to, const void *element, size_t element_bytes, size_t count)
{
    run_loops(element, to, &(elk_copy_axis){count, 0, (ptrdiff_t)element_bytes}, 1, element_bytes);
}

/* A copy that is cut along its outermost axis. */
typedef struct shared_copy {
    const elk_copy *copy;
    const uint8_t *from;
    uint8_t *to;
    size_t count_per_task;
} shared_copy;

static void run_part(void *context, size_t index, int worker)
{
    (void)worker;
    const shared_copy *shared = context;
    elk_copy part = *shared->copy;
    elk_copy_axis *axis = &part.axes[0];
    const size_t first = index * shared->count_per_task;
    axis->count = elk_min_size(shared->count_per_task, axis->count - first);
    run_loops(shared->from + (ptrdiff_t)first * axis->from_stride,
              shared->to + (ptrdiff_t)first * axis->to_stride, part.axes, part.rank, part.unit);
}

void elk_copy_run(const elk_copy *copy, const void *from, void *to, elk_thread_pool *pool)
{
    shared_copy shared = {copy, (const uint8_t *)from + copy->from_offset,
                          (uint8_t *)to + copy->to_offset, 0};
    const size_t tasks =
        elk_min_size(elk_copy_bytes(copy) / TASK_BYTES, (size_t)elk_thread_pool_width(pool));
    if (tasks < 2 || copy->rank == 0) {
        run_loops(shared.from, shared.to, copy->axes, copy->rank, copy->unit);
        return;
    }
    const size_t count = copy->axes[0].count;
    shared.count_per_task = elk_divide_up(count, tasks);
    elk_thread_pool_run(pool, elk_divide_up(count, shared.count_per_task), run_part, &shared);
}
