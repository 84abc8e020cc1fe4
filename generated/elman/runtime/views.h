/* How generated code finds its values in memory.
 *
 * A program's memory header defines VIEW_x for each of its buffers and of the caller's arrays. With it:
 *
 *     ROW(x)              is x in the current row
 *     ROWS(x)             is x in all the rows `at`, for a routine that takes them at once
 *     SHARED(W)           is what has one value for all rows: a parameter, or the sum of its gradient
 *     ROW(h_delay(t - 1)) is what a delay holds for the step before the current one, t */
#ifndef RNNGEN_VIEWS_H
#define RNNGEN_VIEWS_H

#include "rows.h"

#define ROW(name) row_of(VIEW_##name, row)
#define ROWS(name) VIEW_##name
#define SHARED(name) VIEW_##name.start

#define ARRAY(name) (at->arrays->name) /* all of the caller's array, or NULL */
#define WAS_PASSED(name) (at->arrays->name != NULL)
#define LABEL(name) ((real)at->arrays->name[at->place[row]])
#define LENGTH ((real)at->lengths[row])

/* Row r is at start + r * stride or, if the rows are `listed`, at start + list[r] * stride. */
struct view {
    real *start;
    int64_t stride;
    const int64_t *list;
    bool listed, optional; /* an optional view may start at NULL */
};

ALWAYS_INLINE struct view rows_from(const real *start, int64_t first, int64_t stride) {
    return (struct view){(real *)start + first * stride, stride, NULL, false, false};
}

ALWAYS_INLINE struct view rows_listed(const real *start, const int64_t *list, int64_t stride) {
    return (struct view){(real *)start, stride, list, true, false};
}

#define shared_row(start) rows_from(start, 0, 0)
#define rows_of_step(start, step, slots, stride) rows_from(start, delay_slot(at, step, slots), stride)

/* A delay is a ring of `slots` steps, one more than it looks back or ahead. This is the first row of a step's slot. */
ALWAYS_INLINE int64_t delay_slot(const struct rows *at, int64_t step, int64_t slots) {
    return (int64_t)((uint64_t)(at->step + step + slots) % (uint64_t)slots) * at->width;
}

ALWAYS_INLINE struct view optional_rows(struct view view) {
    view.optional = true;
    return view;
}

/* The same rows, from `offset` elements into each. */
ALWAYS_INLINE struct view shifted(struct view view, int64_t offset) {
    if (!view.optional || view.start) view.start += offset;
    return view;
}

ALWAYS_INLINE real *row_of(struct view view, int64_t row) {
    if (view.optional && !view.start) return NULL;
    return view.start + (view.listed ? view.list[row] : row) * view.stride;
}

/* ---- Within FOR_ROWS_IN_LANES: the first element of each of the next rows, as one vector ---- */

#define load_rows(view) gather_rows(view, row, at->end - row)
#define store_rows(view, v) scatter_rows(view, row, at->end - row, v)

ALWAYS_INLINE vec gather_rows(const struct view view, int64_t row, int64_t n) {
    if (view.optional && !view.start) return vec_splat(0);
    const real *start = view.start;
    if (view.stride == 0) return vec_splat(*start);
    if (n == 1) return vec_splat(start[(view.listed ? view.list[row] : row) * view.stride]);
    if (view.stride == 1 && !view.listed) return vec_load_first(start + row, n);
    real lanes[LANES] = {0};
    for (int64_t i = 0; i < n && i < LANES; i++)
        lanes[i] = start[(view.listed ? view.list[row + i] : row + i) * view.stride];
    return vec_load(lanes);
}

ALWAYS_INLINE void scatter_rows(const struct view view, int64_t row, int64_t n, vec v) {
    if (view.stride == 1 && !view.listed) {
        vec_store_first(view.start + row, v, n);
        return;
    }
    real lanes[LANES];
    vec_store(lanes, v);
    for (int64_t i = 0; i < n && i < LANES; i++)
        view.start[(view.listed ? view.list[row + i] : row + i) * view.stride] = lanes[i];
}

#endif
