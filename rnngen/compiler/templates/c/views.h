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
#define LABEL(name) ((real)at->arrays->name[ONE_SEQUENCE ? at->place[0] + row : at->place[row]])
#define THIS_STEP (ONE_SEQUENCE ? at->step + row : at->place[row] % at->longest) /* of the call, counted from 0 */
#define LENGTH ((real)at->lengths[row])

/* Row r is at start + r * stride or, if the rows are `listed`, at start + list[r] * stride. */
struct view {
    real *start;
    int64_t stride;
    const int64_t *list;
    bool listed, optional; /* an optional view may start at NULL */
    bool roomy;            /* whether it is in a buffer, where there is room for a vector past the last row */
};

ALWAYS_INLINE struct view rows_from(const real *start, int64_t first, int64_t stride) {
    return (struct view){(real *)start + first * stride, stride, NULL, false, false, true};
}

ALWAYS_INLINE struct view rows_within(const real *array, int64_t first, int64_t stride) {
    return (struct view){array ? (real *)array + first * stride : NULL, stride, NULL, false, false, false};
}

ALWAYS_INLINE struct view rows_listed(const real *start, const int64_t *list, int64_t stride) {
    return (struct view){(real *)start, stride, list, true, false, false};
}

/* The steps of one sequence lie evenly, and need no list. */
#define rows_by_place(start, stride) \
    (ONE_SEQUENCE ? rows_within(start, at->place[0], stride) : rows_listed(start, at->place, stride))
#define rows_by_sequence(start, stride) (ONE_SEQUENCE ? shared_row(start) : rows_listed(start, at->sequence, stride))
#define NO_ROWS ((struct view){.optional = true})
#define shared_row(start) rows_from(start, 0, 0)
#define rows_of_step(start, step, slots, stride) rows_from(start, delay_slot(at, step, slots), stride)

/* A delay is a ring of `slots` steps, one more than it looks back or ahead unless it is updated in place.
 * This is the first row of a step's slot. */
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

#define load_rows(view) gather_rows(view, row, at->end - row, ONE_SEQUENCE)
#define store_rows(view, v) scatter_rows(view, row, at->end - row, ONE_SEQUENCE, v)

/* The first n lanes, or all of them. These are calls, since a loop may have hundreds of accesses. */
vec gather_slowly(const real *start, int64_t stride, const int64_t *list, int64_t n);
void scatter_slowly(real *start, int64_t stride, const int64_t *list, int64_t n, vec v);

/* Only the last chunk of a sequence ends in part of a vector, so for one sequence nothing lies beyond that. */
ALWAYS_INLINE bool takes_a_vector(const struct view view, int64_t n, bool one_sequence) {
    return view.stride == 1 && !view.listed && ((one_sequence && view.roomy) || __builtin_expect(n >= LANES, 1));
}

ALWAYS_INLINE vec gather_rows(const struct view view, int64_t row, int64_t n, bool one_sequence) {
    if (view.optional && !view.start) return vec_splat(0);
    if (view.stride == 0) return vec_splat(*view.start);
    const real *first = row_of(view, row);
    if (takes_a_vector(view, n, one_sequence)) return vec_load(first);
    if (n == 1) return vec_splat(*first);
    return gather_slowly(view.listed ? view.start : first, view.stride, view.listed ? view.list + row : NULL, n);
}

ALWAYS_INLINE void scatter_rows(const struct view view, int64_t row, int64_t n, bool one_sequence, vec v) {
    real *first = row_of(view, row);
    if (takes_a_vector(view, n, one_sequence)) {
        vec_store(first, v);
    } else if (n == 1 || view.stride == 0) {
        *first = vec_lane(v, 0);
    } else {
        scatter_slowly(view.listed ? view.start : first, view.stride, view.listed ? view.list + row : NULL, n, v);
    }
}

#endif
