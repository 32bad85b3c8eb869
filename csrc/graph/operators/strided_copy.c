/* Simplifying strided copies, and the loops that perform them. */
#include "graph/operators/strided_copy.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

enum {
    TASK_BYTES = 64 << 10, /* less takes no longer than waking a thread */
    TILE = 16,             /* bytes in a row of a square that is transposed in registers */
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
typedef uint16_t row_of_2 __attribute__((vector_size(TILE)));
typedef uint32_t row_of_4 __attribute__((vector_size(TILE)));
#ifdef __clang__
#define SHUFFLE(type, a, b, ...)                                                                   \
    (tile_row) __builtin_shufflevector((type)(a), (type)(b), __VA_ARGS__)
#else
#define SHUFFLE(type, a, b, ...)                                                                   \
    (tile_row) __builtin_shuffle((type)(a), (type)(b), (type){__VA_ARGS__})
#endif

/* Takes elements of `unit` bytes from `a` and `b` in turn, and fills two rows with them. */
ALWAYS_INLINE void interleave(tile_row a, tile_row b, tile_row *to, size_t unit)
{
    if (unit == 1) {
        to[0] = SHUFFLE(tile_row, a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
        to[1] =
            SHUFFLE(tile_row, a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
    } else if (unit == 2) {
        to[0] = SHUFFLE(row_of_2, a, b, 0, 8, 1, 9, 2, 10, 3, 11);
        to[1] = SHUFFLE(row_of_2, a, b, 4, 12, 5, 13, 6, 14, 7, 15);
    } else {
        to[0] = SHUFFLE(row_of_4, a, b, 0, 4, 1, 5);
        to[1] = SHUFFLE(row_of_4, a, b, 2, 6, 3, 7);
    }
}

/* Rotates the bits of each element's (row, column) by one, so one for each bit of a row's number
 * transposes. */
ALWAYS_INLINE void interleave_rows(const tile_row *from, tile_row *to, size_t unit)
{
    const size_t half = TILE / unit / 2;
    for (size_t i = 0; i < half; i++) interleave(from[i], from[i + half], &to[2 * i], unit);
}

ALWAYS_INLINE void transpose_tile(const uint8_t *from, ptrdiff_t from_stride, uint8_t *to,
                                  ptrdiff_t to_stride, size_t unit)
{
    const int side = TILE / (int)unit;
    tile_row rows[TILE], mixed[TILE];
    for (int i = 0; i < side; i++) memcpy(&rows[i], from + i * from_stride, sizeof rows[i]);
    interleave_rows(rows, mixed, unit);
    interleave_rows(mixed, rows, unit);
    if (unit <= 2) interleave_rows(rows, mixed, unit);
    if (unit == 1) interleave_rows(mixed, rows, unit);
    const tile_row *result = unit == 2 ? mixed : rows;
    for (int i = 0; i < side; i++) memcpy(to + i * to_stride, &result[i], sizeof result[i]);
}

/* Both counts fill a tile. The last tile in each direction overlaps the one before. */
ALWAYS_INLINE void transpose_tiles(const uint8_t *from, uint8_t *to, elk_copy_axis rows,
                                   elk_copy_axis columns, size_t unit)
{
    const size_t side = TILE / unit;
    for (size_t r = 0; r < rows.count; r += side) {
        const ptrdiff_t row = (ptrdiff_t)elk_min_size(r, rows.count - side);
        for (size_t c = 0; c < columns.count; c += side) {
            const ptrdiff_t column = (ptrdiff_t)elk_min_size(c, columns.count - side);
            transpose_tile(
                from + row * (ptrdiff_t)unit + column * columns.from_stride, columns.from_stride,
                to + row * rows.to_stride + column * (ptrdiff_t)unit, rows.to_stride, unit);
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
        uint8_t *target = to + first * unit;
        const bool fills_tile = elk_min_size(rows.count, strip.count) * unit >= TILE;
        if (fills_tile && unit == 1)
            transpose_tiles(source, target, rows, strip, 1);
        else if (fills_tile && unit == 2)
            transpose_tiles(source, target, rows, strip, 2);
        else if (fills_tile && unit == 4)
            transpose_tiles(source, target, rows, strip, 4);
        else
            copy_plane(source, target, rows, strip, unit);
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
