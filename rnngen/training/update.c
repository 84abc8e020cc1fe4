/* The arithmetic of `Numpy` in updates.py, with the same bits, in one pass over memory.
 *
 * A far store does not first read the cache line that it replaces, which saves a third of the traffic. But a load soon
 * after it from the same place in another page waits for it, at ten times the cost. So all vectors start at a page,
 * each place is loaded before it is stored, and the pass goes in the direction in which the gradient is ahead. */
#include <stdbool.h>

#include "maths.h"

#define PAGE_BYTES 4096
#define BLOCK 1024 /* elements whose squares are added up in `real` */

struct rule {
    double factor, momentum, decay, epsilon, rate, penalty, shrink, negligible;
};

struct moments {
    real *params, *velocity, *squares; /* there are no squares without Adam */
};

struct pass {
    vec factor, momentum, decay, epsilon, rate, penalty, shrink, negligible;
    struct moments old, new;
    const real *gradient;
    int64_t first; /* the element that the gradient starts at */
    vec sum;       /* of the gradient's squares */
    vec faults;    /* NaN if a new parameter is not finite, and else 0 */
};

ALWAYS_INLINE int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

ALWAYS_INLINE void store(real *to, vec value, int64_t n, bool far) {
    if (far) {
        vec_store_far(to, value);
    } else {
        vec_store_first(to, value, n);
    }
}

ALWAYS_INLINE vec unless_below(vec value, vec limit) {
    return vec_select(vec_lt(vec_abs(value), limit), vec_splat(0), value);
}

/* Updates n elements from `i` on. */
ALWAYS_INLINE void update_lanes(struct pass *p, int64_t i, int64_t n, bool flush, bool far) {
    const vec given = vec_load_first(p->gradient + (i - p->first), n), before = vec_load_first(p->old.params + i, n);
    const vec gradient = given * p->factor + before * p->penalty;
    const vec velocity = vec_load_first(p->old.velocity + i, n) * p->momentum + gradient;
    vec change = velocity, squares = vec_splat(0);
    if (p->old.squares) {
        squares = vec_load_first(p->old.squares + i, n) * p->decay + gradient * gradient;
        change /= vec_sqrt(squares) + p->epsilon;
    }
    const vec params = before * p->shrink - change * p->rate;
    store(p->new.params + i, params, n, far);
    store(p->new.velocity + i, flush ? unless_below(velocity, p->negligible) : velocity, n, far);
    if (p->old.squares) store(p->new.squares + i, flush ? unless_below(squares, p->negligible) : squares, n, far);
    p->sum += given * given;
    p->faults += vec_select(vec_first(n), params - params, vec_splat(0));
}

/* Writes `count` new elements from `first` on, and says whether the parameters are finite. Adds the gradient's squares
 * to `total`, in an order that depends on where it lies. */
RNNGEN_EXPORTED
bool update(const struct rule *rule, const struct moments *old, const struct moments *new, int64_t first,
            const real *gradient, int64_t count, bool far, double *total) {
    struct pass p = {
        vec_splat((real)rule->factor), vec_splat((real)rule->momentum), vec_splat((real)rule->decay),
        vec_splat((real)rule->epsilon), vec_splat((real)rule->rate), vec_splat((real)rule->penalty),
        vec_splat((real)rule->shrink), vec_splat((real)rule->negligible),
        *old, *new, gradient, first, vec_splat(0), vec_splat(0),
    };
    far = far && ((uintptr_t)new->params | (uintptr_t)new->velocity | (uintptr_t)new->squares) % PAGE_BYTES == 0;
    const bool flush = rule->negligible > 0;
    const int64_t end = first + count, low = least(PAD(first), end), high = low + (end - low) / LANES * LANES;
    if (first < low) update_lanes(&p, first, low - first, flush, false);
    if (high < end) update_lanes(&p, high, end - high, flush, false);
    const bool forward = ((uintptr_t)gradient - (uintptr_t)(new->params + first)) % PAGE_BYTES < PAGE_BYTES / 2;
    const int64_t step = forward ? LANES : -LANES;
    for (int64_t left = high - low, i = forward ? low : high - LANES; left > 0; left -= BLOCK) {
        const int64_t stop = i + least(left, BLOCK) / LANES * step;
        for (; i != stop; i += step) update_lanes(&p, i, LANES, flush, far);
        *total += (double)vec_sum(p.sum);
        p.sum = vec_splat(0);
    }
    *total += (double)vec_sum(p.sum);
    vec_far_stores_done();
    return vec_sum(p.faults) == 0;
}

RNNGEN_EXPORTED
double sum_of_squares(const real *gradient, int64_t count) {
    double total = 0;
    int64_t i = 0;
    for (; i + BLOCK <= count; i += BLOCK) {
        vec even = vec_splat(0), odd = vec_splat(0);
        for (const real *at = gradient + i; at < gradient + i + BLOCK; at += 2 * LANES) {
            even += vec_load(at) * vec_load(at);
            odd += vec_load(at + LANES) * vec_load(at + LANES);
        }
        total += (double)vec_sum(even + odd);
    }
    for (; i < count; i++) total += (double)(gradient[i] * gradient[i]);
    return total;
}
