/* Vectors whose lanes are rows, where those do not lie side by side or do not fill one. */
#include "views.h"

#define LISTED_LANE(i, start) start[list[(i) < n ? (i) : 0] * stride]

vec gather_slowly(const real *start, int64_t stride, const int64_t *list, int64_t n) {
    if (!list) return stride == 1 ? vec_load_first(start, n) : vec_gather(start, stride, n);
    const vec lanes = {VEC_EACH(LISTED_LANE, start)};
    return lanes;
}

void scatter_slowly(real *start, int64_t stride, const int64_t *list, int64_t n, vec v) {
    if (!list && stride == 1) {
        vec_store_first(start, v, n);
        return;
    }
    real lanes[LANES];
    vec_store(lanes, v);
    for (int64_t i = 0; i < n && i < LANES; i++) start[(list ? list[i] : i) * stride] = lanes[i];
}
