/* In silence a state decays into denormal numbers, which can be a hundred times slower. */
#include "one_row.h"

struct flushing {
    bool on;
    vec_mode callers;
};

/* Has the processor flush denormals to zero, or gives the caller's mode back. Audio hosts often flush already. */
ALWAYS_INLINE void set_flushing(struct flushing *flushing, bool on) {
    if (on == flushing->on) return;
    if (on) VEC_GET_MODE(flushing->callers);
    if (~flushing->callers & VEC_FLUSH_BITS) vec_restore_mode(flushing->callers | (on ? VEC_FLUSH_BITS : 0u));
    flushing->on = on;
}

/* Counts the values that are not zero, but so faint that their fourth power is nearly denormal. */
ALWAYS_INLINE vec count_faint(vec count, const real *values, ptrdiff_t n) {
    if (VEC_FLUSH_BITS == 0) return count; /* there is no mode to switch */
    VEC_UNROLL
    for (ptrdiff_t j = 0; j < n; j += LANES) {
        const vec size = vec_abs(vec_load_first(values + j, n - j));
#ifdef VEC_NEON32 /* it takes a denormal for zero, but the scalar unit beside it does not */
        const vec_mask faint = vec_lt(size, vec_splat(0x1p-30f)) & VEC_MASK(vec_to_bits(size) != 0);
#else
        const vec_mask faint = vec_lt(size, VEC_CONSTANT(0x1p-30, 0x1p-250)) & vec_gt(size, vec_splat(0));
#endif
        count = count + vec_select(faint, vec_splat(1), vec_splat(0));
    }
    return count;
}

/* Where the processor's mode is out of reach, this keeps a decaying state from staying denormal. */
ALWAYS_INLINE void flush_slot(real *slot, ptrdiff_t n) {
    const real least = VEC_BY_PRECISION(0x1p-126f, 0x1p-1022);
#ifdef __wasm__
    for (ptrdiff_t j = 0; j < n; j += LANES) {
        const vec values = vec_load_first(slot + j, n - j);
        const vec_mask is_normal = VEC_MASK(vec_to_bits(vec_abs(values)) >= vec_to_bits(vec_splat(least))); /* or NaN */
        vec_store_first(slot + j, vec_from_bits(vec_to_bits(values) & is_normal), n - j);
    }
#else
    for (ptrdiff_t j = 0; j < n; j++) slot[j] = slot[j] > -least && slot[j] < least ? 0 : slot[j];
#endif
}
