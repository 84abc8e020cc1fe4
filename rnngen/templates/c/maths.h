/* Elementwise functions of a vec, in both precisions. docs/accuracy.md has their measured errors.
 *
 * Each reduces its argument to a short interval, applies a polynomial and undoes the reduction. Lanes are
 * independent, any bit pattern is a safe input, and NaN stays NaN. The polynomials are minimax fits for
 * the relative error of the final result, with the coefficients rounded one at a time and the rest fitted
 * again. Each table runs from the constant term up, and its comment gives the function, the interval and
 * the error of the fit in float32 and float64. */
#ifndef RNNGEN_MATHS_H
#define RNNGEN_MATHS_H

#include "simd.h"

/* ---- Constants ---- */

#if REAL_BITS == 32
#define VEC_REAL(literal) literal##f
#else
#define VEC_REAL(literal) literal
#endif
#define VEC_CONSTANT(float32, float64) vec_splat(VEC_BY_PRECISION(float32##f, float64))
#define VEC_LIST(...) {__VA_ARGS__}
#define VEC_TABLE(name, float32, float64) \
    static const real name[] = VEC_BY_PRECISION(VEC_LIST float32, VEC_LIST float64)

#define VEC_MANTISSA VEC_BY_PRECISION(23, 52) /* stored bits */
#define VEC_BIAS VEC_BY_PRECISION(127, 1023)
#define VEC_SIGN ((vec_lane_bits)1 << (REAL_BITS - 1))
#define VEC_INFINITY vec_power_of_two(vec_to_bits(vec_splat(0)) + (2 * VEC_BIAS + 1))
#define VEC_LOG2_E VEC_REAL(1.4426950408889634)
/* From here up every real is an integer. */
#define VEC_INTEGERS ((real)((vec_lane_bits)1 << VEC_MANTISSA))
/* Adding this rounds to an integer, which lands in the low bits of the sum. */
#define VEC_ROUNDER (VEC_REAL(1.5) * VEC_INTEGERS)
/* ln 2 in two parts. The head ends in zeros, so that its product with any exponent is exact. */
#define VEC_LN2_HEAD VEC_CONSTANT(0x1.62e4p-1, 0x1.62e42fefa4p-1)
#define VEC_LN2_TAIL VEC_CONSTANT(0x1.7f7d1cp-20, -0x1.8432a1b0e2634p-43)

/* (exp(r) - 1) / r for r in [-0.007, 1.003] ln 2: 8e-8, 4e-18. */
VEC_TABLE(VEC_EXP, (1.0000061f, 0.49986872f, 0.16756603f, 0.039040286f, 0.0116845025f),
          (1.0000000000000004, 0.49999999999994615, 0.16666666666852828, 0.041666666636689664,
           0.008333333604529463, 0.001388887376974277, 0.00019841814256834784, 2.478870199710009e-05,
           2.7755955855107987e-06, 2.564935934469725e-07, 3.5230369563995016e-08));
/* (exp(r) - 1 - r) / r^2 for |r| <= ln 2 / 2: 1e-8, 3e-19. */
VEC_TABLE(VEC_EXPM1, (0.49999997f, 0.16666546f, 0.041667443f, 0.008366257f, 0.0013869815f),
          (0.5, 0.16666666666666677, 0.04166666666666669, 0.008333333333321778, 0.0013888888888886907,
           0.00019841269885337526, 2.4801587294485296e-05, 2.755724521435537e-06, 2.755731617201681e-07,
           2.510864786167469e-08, 2.0897869786769133e-09));
/* (r coth(r / 2) - 2) / r^2 in r^2, for |r| <= ln 2 / 2: 5e-10, 2e-19. */
VEC_TABLE(VEC_SIGMOID, (0.16666618f, -0.0027660124f),
          (0.16666666666666555, -0.0027777777776696144, 6.613756250009375e-05, -1.6533836990799167e-06,
           4.136039973545469e-08));
/* (1 - r coth r) / 2r^2 in r^2, for |r| <= ln 2 / 4: 2e-9, 9e-19. */
VEC_TABLE(VEC_TANH, (-0.16666625f, 0.011066851f),
          (-0.16666666666666602, 0.011111111110805483, -0.001058201011354094, 0.00010581697091691252,
           -1.0593582882521904e-05));
/* (2 atanh s - 2s) / s^3 in s^2, for |s| <= 0.1716: 8e-10, 1e-18. */
VEC_TABLE(VEC_LOG, (0.66666776f, 0.39977583f, 0.29870808f),
          (0.6666666666666734, 0.39999999999416574, 0.2857142874205523, 0.2222219860128839,
           0.18183563089636243, 0.1531407779324364, 0.14795712483965215));
/* The same for |s| <= 1/3: 5e-9, 1e-18. */
VEC_TABLE(VEC_SOFTPLUS, (0.6666641f, 0.4002175f, 0.27998212f, 0.2802943f),
          (0.6666666666666631, 0.4000000000015621, 0.2857142854795732, 0.22222223964352086,
           0.18181744089076618, 0.1538655682054787, 0.13301010372248934, 0.12105819834824233,
           0.08341179015402309, 0.1701671012585654));
/* (2 atanh s - 2s - 2s^3 / 3) / s^5 in s^2, for |s| <= 0.1716: 9e-12, 1e-20. */
VEC_TABLE(VEC_POW, (0.40000153f, 0.2854709f, 0.23419628f),
          (0.40000000000002256, 0.2857142857009961, 0.22222222519916032, 0.18181784367703038,
           0.153867573069333, 0.13256818242030724, 0.1319632477996796));
/* (sin r - r) / r^3 in r^2, for |r| <= pi / 4: 4e-9, 4e-18. */
VEC_TABLE(VEC_SIN, (-0.16666655f, 0.008332187f, -0.00019517897f),
          (-0.1666666666666663, 0.008333333333321842, -0.0001984126982936115, 2.755731353983375e-06,
           -2.5050734661588945e-08, 1.5895453145552812e-10));
/* (cos r - 1) / r^2 in r^2, for |r| <= pi / 4: 1e-10, 6e-20. */
VEC_TABLE(VEC_COS, (-0.5f, 0.041666646f, -0.001388731f, 2.4432327e-05f),
          (-0.5, 0.041666666666666595, -0.0013888888888873307, 2.4801587288965298e-05,
           -2.7557314203122247e-07, 2.0875703148444622e-09, -1.1358617611045983e-11));
/* erf(x) / x - 1 in x^2, for |x| <= 1: 2e-9, 2e-17. This and the next are least-squares fits. */
VEC_TABLE(VEC_ERF, (0.12837917f, -0.37612626f, 0.112835824f, -0.026853643f, 0.0051879627f, -0.0008006793f,
                    7.842288e-05f),
          (0.12837916709551256, -0.37612638903183454, 0.11283791670942442, -0.02686617064289931,
           0.005223977604689966, -0.0008548325870703971, 0.00012055292035174393, -1.4924685750072198e-05,
           1.6446833684025832e-06, -1.6204216644959769e-07, 1.370256913134439e-08, -7.764805895007783e-10));
/* log(1 - erf(1 + z)) for z in [0, 3] or [0, 5]: 1e-8, 4e-17. */
VEC_TABLE(VEC_ERF_TAIL, (-1.8496056f, -2.6389654f, -0.8431304f, -0.041461296f, 0.009833017f, -0.0017879994f,
                         0.00017646054f),
          (-1.8496055099332485, -2.638967514234723, -0.8431072563622767, -0.04156109796499042,
           0.010033824533055876, -0.001977897114208009, 0.00023729971199278117, 2.634253198021274e-05,
           -2.728860780886499e-05, 9.796292993143562e-06, -2.2586680012162563e-06, 2.988585392046293e-07,
           7.150045812105918e-09, -1.3627355235408797e-08, 3.158138756682315e-09, -3.579299975372783e-10,
           1.716306690739468e-11));
/* Parts that add up to pi / 2. All but the last have 12 or 33 bits, so their products with a count of
 * quadrants are exact up to VEC_HUGE_ANGLE. */
VEC_TABLE(VEC_HALF_PI, (0x1.922p+0f, -0x1.2aep-18f, -0x1.deap-31f, 0x1.184p-44f, 0x1.a62634p-58f),
          (0x1.921fb544p+0, 0x1.0b4611a6p-34, 0x1.3198a2ep-69, 0x1.b839a252049c1p-104));
#define VEC_HUGE_ANGLE VEC_CONSTANT(0x1p12, 0x1p20)

/* ---- Building blocks ---- */

#define VEC_COUNT(table) ((int)(sizeof(table) / sizeof(real)))
#define VEC_POLYNOMIAL(table, x) vec_horner(table, VEC_COUNT(table), x)

ALWAYS_INLINE vec vec_horner(const real *coefficients, int count, vec x) {
    vec sum = vec_splat(coefficients[count - 1]);
    VEC_UNROLL
    for (int i = count - 2; i >= 0; i--) sum = vec_fma(sum, x, vec_splat(coefficients[i]));
    return sum;
}

/* A lane of all ones is a NaN. */
ALWAYS_INLINE vec vec_nan_where(vec_mask mask, vec x) { return vec_from_bits(vec_to_bits(x) | mask); }

/* Keeps a NaN in x. */
ALWAYS_INLINE vec vec_clamp(vec x, vec low, vec high) { return vec_smaller(high, vec_larger(low, x)); }

/* 2^n, from n + VEC_BIAS in the low bits. n = -VEC_BIAS gives 0 and n = VEC_BIAS + 1 gives infinity. */
ALWAYS_INLINE vec vec_power_of_two(vec_bits biased) { return vec_from_bits(biased << VEC_MANTISSA); }

/* x - n ln 2, for an integer n. */
ALWAYS_INLINE vec vec_minus_ln2s(vec x, vec n) {
    return vec_fma(n, -VEC_LN2_TAIL, vec_fma(n, -VEC_LN2_HEAD, x));
}

/* exp(r) - 1 for |r| <= ln 2 / 2. */
ALWAYS_INLINE vec vec_expm1_near_zero(vec r) { return vec_fma(r * r, VEC_POLYNOMIAL(VEC_EXPM1, r), r); }

/* ---- Exact functions ---- */

ALWAYS_INLINE vec vec_abs(vec x) { return vec_from_bits(vec_to_bits(x) & ~VEC_SIGN); }
ALWAYS_INLINE vec vec_relu(vec x) { return vec_larger(vec_splat(0), x); }

/* The instructions alone may drop a NaN in a. */
ALWAYS_INLINE vec vec_max(vec a, vec b) { return vec_nan_where(~vec_eq(a, a), vec_larger(a, b)); }
ALWAYS_INLINE vec vec_min(vec a, vec b) { return vec_nan_where(~vec_eq(a, a), vec_smaller(a, b)); }

ALWAYS_INLINE vec vec_sqrt(vec x) {
#ifdef VEC_UNARY
    vec out;
    VEC_UNARY("sqrt", out, x);
#elif defined(VEC_WARY) && defined(__SSE2_MATH__) && LANES == 1
    vec out = x; /* the compiler would use an estimate */
    __asm__(VEC_BY_PRECISION("sqrtss", "sqrtsd") " %0,%0" : "+x"(out));
#else
#define VEC_LANE_SQRT(i, x) VEC_BY_PRECISION(sqrtf, sqrt)(vec_lane(x, i))
    const vec out = {VEC_EACH(VEC_LANE_SQRT, x)};
#endif
    return out;
}

/* ---- Exponentials ---- */

/* 2^n exp(r), with n = floor(x / ln 2) so that 2^n is normal exactly when the result is. The floor is a
 * rounding to 256ths with the fraction masked off. The slope is a little low, which keeps that rounding
 * from reaching the next n at either end of the range. The clamp stops where 2^n is 0 or infinity. */
ALWAYS_INLINE vec vec_exp(vec x) {
    const vec rounder = vec_splat(VEC_ROUNDER / 256 + VEC_BIAS);
    const vec slope = vec_splat(VEC_LOG2_E - VEC_LOG2_E / (256 * VEC_BIAS));
    x = vec_clamp(x, VEC_CONSTANT(-87.5, -708.5), VEC_CONSTANT(89.0, 710.0));
    const vec_bits whole = vec_to_bits(vec_fma(x, slope, rounder)) & ~(vec_lane_bits)255;
    const vec r = vec_minus_ln2s(x, vec_from_bits(whole) - rounder);
    return vec_from_bits(whole << (VEC_MANTISSA - 8)) * vec_fma(VEC_POLYNOMIAL(VEC_EXP, r), r, vec_splat(1));
}

/* 2 (h expm1(r) + h - 1/2) with h = 2^(n - 1), which is finite even where 2^n is not. The result is -1
 * below the clamp, and x below 2^-60, where halving might underflow. */
ALWAYS_INLINE vec vec_expm1(vec x) {
    const vec rounder = vec_splat(VEC_ROUNDER + (VEC_BIAS - 1));
    const vec clamped = vec_clamp(x, vec_splat(-40), VEC_CONSTANT(89.0, 710.0));
    const vec rounded = vec_rounded(vec_fma(clamped, vec_splat(VEC_LOG2_E), rounder));
    const vec h = vec_power_of_two(vec_to_bits(rounded));
    const vec r = vec_minus_ln2s(clamped, rounded - rounder);
    const vec half = vec_fma(h, vec_expm1_near_zero(r), h - vec_splat(VEC_REAL(0.5)));
    return vec_select(vec_lt(vec_abs(x), vec_splat(VEC_REAL(0x1p-60))), x, half + half);
}

/* With x = n ln 2 + r and e = r coth(r / 2), exp(-x) = 2^-n (e - r) / (e + r). As e is even and nearly
 * flat it needs few terms, and the quotient shares the sigmoid's one division. The clamp stops where 2^-n
 * is infinity and where the result has rounded to 1. */
ALWAYS_INLINE vec vec_sigmoid(vec x) {
    const vec rounder = vec_splat(VEC_ROUNDER + VEC_BIAS);
    x = vec_clamp(x, VEC_CONSTANT(-88.7, -709.7), vec_splat(40));
    const vec rounded = vec_rounded(vec_fma(x, vec_splat(-VEC_LOG2_E), rounder));
    const vec n = rounder - rounded;
#if VEC_FUSED && REAL_BITS == 32
    /* A fused product can take all 24 bits of ln 2. That is enough for e, which then starts sooner. */
    const vec rough = vec_fma(n, vec_splat(-0x1.62e43p-1f), x), square = rough * rough;
    const vec r = vec_fma(n, vec_splat(0x1.05c61p-29f), rough);
#else
    const vec r = vec_minus_ln2s(x, n), square = r * r;
#endif
    const vec e = vec_fma(square, VEC_POLYNOMIAL(VEC_SIGMOID, square), vec_splat(2));
    return (e + r) / vec_fma(vec_power_of_two(vec_to_bits(rounded)), e - r, e + r);
}

/* With 2x = n ln 2 + 2r, s = 2^n and a = -r (1 + coth r) / 2, tanh x = ((1 - s) a + r) / ((-1 - s) a - r).
 * Nothing cancels near zero, where s = 1, and a negative a keeps the sign of -0. One part of ln 2 / 2 is
 * enough, as tanh flattens faster than the error in r grows. The result has rounded to 1 at the clamp. */
ALWAYS_INLINE vec vec_tanh(vec x) {
    const vec rounder = vec_splat(VEC_ROUNDER + VEC_BIAS);
    x = vec_clamp(x, vec_splat(-20), vec_splat(20));
    const vec rounded = vec_rounded(vec_fma(x, vec_splat(2 * VEC_LOG2_E), rounder));
    const vec s = vec_power_of_two(vec_to_bits(rounded));
    const vec r = vec_fma(rounded - rounder, vec_splat(VEC_REAL(-0.34657359027997264)), x), square = r * r;
    const vec below = vec_splat(1) - s, above = vec_splat(-1) - s, p = VEC_POLYNOMIAL(VEC_TANH, square);
#if VEC_FUSED
    const vec a = vec_fma(square, p, vec_fma(r, vec_splat(VEC_REAL(-0.5)), vec_splat(VEC_REAL(-0.5))));
    return vec_fma(below, a, r) / vec_fma(above, a, -r);
#else
    /* Rounded products would pass 4 ulp, so a is multiplied out and its constant term is added last. */
    const vec rest = square * (p + p);
    return (below * rest - above * r - below) / (above * rest - below * r - above);
#endif
}

/* From 1 on, the distance from 1 is an exponential. The result has rounded to 1 at the clamp. */
ALWAYS_INLINE vec vec_erf(vec x) {
    const vec size = vec_smaller(VEC_CONSTANT(4.0, 6.0), vec_abs(x)), one = vec_splat(1);
    const vec excess = VEC_POLYNOMIAL(VEC_ERF, size * size);
#if VEC_FUSED
    const vec near_zero = vec_fma(size, excess, size);
#else
    const vec near_zero = size * (one + excess); /* the smaller product could underflow */
#endif
    const vec near_one = one - vec_exp(VEC_POLYNOMIAL(VEC_ERF_TAIL, size - one));
    const vec result = vec_select(vec_ge(size, one), near_one, near_zero);
    return vec_from_bits(vec_to_bits(result) | (vec_to_bits(x) & VEC_SIGN));
}

/* ---- Logarithms: log(1 + f) = 2 atanh s with s = f / (2 + f), and 2s = f - s f ---- */

#define VEC_LEAST_NORMAL VEC_CONSTANT(0x1p-126, 0x1p-1022)

/* Splits a normal x as 2^exponent (1 + f), with 1 + f between sqrt(1/2) and sqrt(2), and returns f.
 * `offset` is VEC_ROUNDER + VEC_BIAS, and more by whatever is to be taken off the exponent. */
ALWAYS_INLINE vec vec_log_split(vec x, vec offset, vec *exponent) {
    const vec_bits lowest = vec_to_bits(vec_splat(VEC_REAL(0.70710678118654752)));
    const vec_bits shifted = vec_to_bits(x) + (vec_to_bits(vec_splat(1)) - lowest); /* carries from sqrt(2) up */
    *exponent = vec_from_bits(shifted >> VEC_MANTISSA | vec_to_bits(vec_splat(VEC_ROUNDER))) - offset;
    return vec_from_bits((shifted & (((vec_lane_bits)1 << VEC_MANTISSA) - 1)) + lowest) - vec_splat(1);
}

/* The same for any positive x. */
ALWAYS_INLINE vec vec_log_reduce(vec x, vec *exponent) {
    const vec_mask denormal = vec_lt(x, VEC_LEAST_NORMAL);
    const vec offset = vec_select(denormal, vec_splat(VEC_ROUNDER + (VEC_BIAS + VEC_MANTISSA)),
                                  vec_splat(VEC_ROUNDER + VEC_BIAS));
    return vec_log_split(vec_select(denormal, x * vec_splat(VEC_INTEGERS), x), offset, exponent);
}

/* `result` where x is positive and finite, and the logarithm's special values elsewhere. */
ALWAYS_INLINE vec vec_log_limits(vec x, vec result) {
    result = vec_select(vec_lt(x, VEC_INFINITY), result, x);
    result = vec_select(vec_eq(x, vec_splat(0)), -VEC_INFINITY, result);
    return vec_nan_where(vec_lt(x, vec_splat(0)), result);
}

/* log(x) + extra, where `extra` is added before the last roundings. */
ALWAYS_INLINE vec vec_log_plus(vec x, vec extra) {
    const int is_usual = __builtin_expect(vec_surely_all(vec_ge(x, VEC_LEAST_NORMAL) & vec_lt(x, VEC_INFINITY)), 1);
    vec exponent;
    const vec offset = vec_splat(VEC_ROUNDER + VEC_BIAS);
    const vec f = is_usual ? vec_log_split(x, offset, &exponent) : vec_log_reduce(x, &exponent);
    const vec s = f / (vec_splat(2) + f), square = s * s;
    const vec rest = vec_fma(s, vec_fma(square, VEC_POLYNOMIAL(VEC_LOG, square), -f),
                             vec_fma(exponent, VEC_LN2_TAIL, extra));
    const vec result = vec_fma(exponent, VEC_LN2_HEAD, f + rest);
    return is_usual ? result : vec_log_limits(x, result);
}

ALWAYS_INLINE vec vec_log(vec x) { return vec_log_plus(x, vec_splat(0)); }

/* What rounding took from 1 + x comes back through the logarithm's slope. Zeros keep their sign. */
ALWAYS_INLINE vec vec_log1p(vec x) {
    const vec u = vec_rounded(vec_splat(1) + x);
    return vec_select(vec_eq(u, vec_splat(1)), x, vec_log_plus(u, (x - (u - vec_splat(1))) / u));
}

/* max(x, 0) + log(1 + exp(-|x|)). Here f is at most 1, so a longer polynomial replaces the reduction. */
ALWAYS_INLINE vec vec_softplus(vec x) {
    const vec f = vec_exp(-vec_abs(x)), s = f / (vec_splat(2) + f), square = s * s;
    return vec_relu(x) + vec_fma(s, vec_fma(square, VEC_POLYNOMIAL(VEC_SOFTPLUS, square), -f), f);
}

ALWAYS_INLINE vec vec_logsigmoid(vec x) { return -vec_softplus(-x); }

/* ---- Sine and cosine ---- */

/* sin(x + quarters * pi / 2) for 0 or 1 quarters. Huge angles are rare, and go to the C library. */
VEC_INLINE vec vec_sine_turned(vec x, vec_lane_bits quarters) {
    const vec two_over_pi = vec_splat(VEC_REAL(0.63661977236758134));
    const vec rounded = vec_rounded(vec_fma(x, two_over_pi, vec_splat(VEC_ROUNDER)));
    const vec n = rounded - vec_splat(VEC_ROUNDER), size = vec_abs(x);
    vec r = x;
    VEC_UNROLL
    for (int i = 0; i < VEC_COUNT(VEC_HALF_PI); i++) r = vec_fma(n, vec_splat(-VEC_HALF_PI[i]), r);
    const vec square = r * r;
    const vec sine = vec_fma(r * square, VEC_POLYNOMIAL(VEC_SIN, square), r);
    const vec cosine = vec_fma(square, VEC_POLYNOMIAL(VEC_COS, square), vec_splat(1));
    const vec_bits quadrant = vec_to_bits(rounded) + quarters;
    const vec either = vec_select(0 - (quadrant & 1), cosine, sine);
    const vec result = vec_from_bits(vec_to_bits(either) ^ (quadrant & 2) << (REAL_BITS - 2));

    const vec_mask too_large = vec_gt(size, VEC_HUGE_ANGLE) & vec_lt(size, VEC_INFINITY);
    const vec huge = vec_select(too_large, size, vec_splat(0));
    if (vec_largest(huge) == 0) return result;
    real lanes[LANES];
    vec_store(lanes, result);
    for (int i = 0; i < LANES; i++) {
        const real angle = vec_lane(x, i);
        if (vec_lane(huge, i) > 0)
            lanes[i] = quarters ? VEC_BY_PRECISION(cosf, cos)(angle) : VEC_BY_PRECISION(sinf, sin)(angle);
    }
    return vec_load(lanes);
}

ALWAYS_INLINE vec vec_sin(vec x) { return vec_select(vec_eq(x, vec_splat(0)), x, vec_sine_turned(x, 0)); }
ALWAYS_INLINE vec vec_cos(vec x) { return vec_sine_turned(x, 1); }

/* ---- Powers: exp(b log a) magnifies the error of b log a, which is therefore kept in two parts ---- */

typedef struct {
    vec head, tail;
} vec_pair;

/* a * b and its rounding error. Without FMA, the products of half-length pieces are exact. */
ALWAYS_INLINE vec_pair vec_exact_product(vec a, vec b) {
    a = vec_rounded(a), b = vec_rounded(b);
    const vec head = vec_rounded(a * b);
#if VEC_FUSED
    const vec_pair product = {head, vec_fma(a, b, -head)};
#else
    const vec_lane_bits upper = ~(vec_lane_bits)0 << (VEC_MANTISSA / 2 + 1);
    const vec a1 = vec_from_bits(vec_to_bits(a) & upper), a2 = a - a1;
    const vec b1 = vec_from_bits(vec_to_bits(b) & upper), b2 = b - b1;
    const vec_pair product = {head, a1 * b1 - head + a1 * b2 + a2 * b1 + a2 * b2};
#endif
    return product;
}

/* a + b and its rounding error, for |a| >= |b| or a = 0. */
ALWAYS_INLINE vec_pair vec_exact_sum(vec a, vec b) {
    const vec head = vec_rounded(a + b);
    const vec_pair sum = {head, a - head + b};
    return sum;
}

/* log x = exponent ln 2 + 2s + 2s^3 / 3 + s^5 P(s^2), with the rounding errors of the first three terms. */
ALWAYS_INLINE vec_pair vec_long_log(vec x) {
    const vec two = vec_splat(2), two_thirds = vec_splat(VEC_REAL(2.0) / 3);
    const vec two_thirds_tail = VEC_CONSTANT(-0x1.555556p-26, 0x1.5555555555555p-55);
    vec exponent;
    const vec f = vec_log_reduce(x, &exponent);
    const vec_pair divisor = vec_exact_sum(two, f);
    const vec s = vec_rounded(f / divisor.head);
    const vec_pair back = vec_exact_product(s, divisor.head);
    const vec s_tail = (f - back.head - back.tail - s * divisor.tail) / divisor.head;
    const vec_pair square = vec_exact_product(s, s), cube = vec_exact_product(square.head, s);
    const vec_pair third = vec_exact_product(cube.head, two_thirds);
    const vec_pair first = vec_exact_sum(exponent * VEC_LN2_HEAD, s + s);
    const vec_pair sum = vec_exact_sum(first.head, third.head);
    vec tail = first.tail + sum.tail + third.tail + two_thirds * vec_fma(square.tail, s, cube.tail);
    tail = vec_fma(s_tail, two / (vec_splat(1) - square.head), tail); /* the slope of 2 atanh s */
    const vec higher = vec_fma(square.head, VEC_POLYNOMIAL(VEC_POW, square.head), two_thirds_tail);
    tail = vec_fma(cube.head, higher, tail);
    return vec_exact_sum(sum.head, vec_fma(exponent, VEC_LN2_TAIL, tail));
}

/* For x >= 0. */
ALWAYS_INLINE vec_mask vec_is_integer(vec x) {
    const vec integers = vec_splat(VEC_INTEGERS);
    return vec_ge(x, integers) | vec_eq(vec_rounded(x + integers) - integers, x);
}

/* Special cases as in C's pow, by which pow(1, NaN) and pow(NaN, 0) are 1. */
VEC_INLINE vec vec_pow(vec a, vec b) {
    const vec zero = vec_splat(0), one = vec_splat(1), base = vec_abs(a), power = vec_abs(b);
    const vec limit = VEC_CONSTANT(110.0, 760.0); /* exp has reached 0 or infinity by here */
    const vec_pair logarithm = vec_long_log(base);
    const vec_pair y = vec_exact_product(b, vec_log_limits(base, logarithm.head));
    const vec tail = vec_select(vec_lt(vec_abs(y.head), limit), vec_fma(b, logarithm.tail, y.tail), zero);

    /* exp(y), with 2^n in two factors that are both normal. */
    const vec rounder = vec_splat(VEC_ROUNDER + 2 * VEC_BIAS), head = vec_clamp(y.head, -limit, limit);
    const vec rounded = vec_rounded(vec_fma(head, vec_splat(VEC_LOG2_E), rounder));
    const vec_bits n = vec_to_bits(rounded);
    vec size = one + vec_expm1_near_zero(vec_minus_ln2s(head, rounded - rounder) + tail);
    size = size * vec_power_of_two(n >> 1) * vec_power_of_two(n - (n >> 1));
    size = vec_select(vec_eq(b, zero) | vec_eq(a, one) | (vec_eq(base, one) & vec_eq(b, b)), one, size);

    const vec_mask integer = vec_is_integer(power);
    const vec_mask odd = integer & ~vec_is_integer(power * vec_splat(VEC_REAL(0.5)));
    const vec_mask undefined = vec_lt(a, zero) & vec_lt(base, VEC_INFINITY) & ~integer;
    return vec_nan_where(undefined, vec_from_bits(vec_to_bits(size) | (vec_to_bits(a) & odd & VEC_SIGN)));
}

#endif
