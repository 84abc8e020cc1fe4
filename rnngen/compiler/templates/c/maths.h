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
/* erf(x) / x - 1 in x^2, for |x| <= 1: 2e-9, 2e-17. From here on the fits are by least squares. */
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
/* (sinh x - x) / x^3 in x^2, for |x| <= 1: 4e-10, 3e-19. */
VEC_TABLE(VEC_SINH, (0.16666667f, 0.008333315f, 0.00019841666f, 2.789984e-06f),
          (0.16666666666666669, 0.00833333333333297, 0.00019841269841531245, 2.7557319130352524e-06,
           2.5052126861989364e-08, 1.6056999965204122e-10, 7.765916630596675e-13));
/* (tan r - r) / r^3 in r^2, for |r| <= pi / 4: 2e-8, 1e-17. */
VEC_TABLE(VEC_TAN, (0.33333158f, 0.1333875f, 0.05341503f, 0.024418699f, 0.0031347468f, 0.009378717f),
          (0.3333333333333277, 0.13333333333415065, 0.05396825392654552, 0.021869489611376518,
           0.008863219128137501, 0.0035922894770988503, 0.0014547549531026055, 0.000595080246825637,
           0.00022232540317370576, 0.0001366556332624021, -2.659462803544481e-05, 8.966648193982495e-05,
           -4.500399865078009e-05, 2.0896662429307698e-05));
/* (atan q - q) / q^3 in q^2, for |q| <= 1: 3e-9, 6e-18. */
VEC_TABLE(VEC_ATAN, (-0.33333293f, 0.1999836f, -0.1426229f, 0.1094222f, -0.08374951f, 0.057478942f,
                     -0.030709004f, 0.01066674f, -0.0017389732f),
          (-0.3333333333333302, 0.19999999999944268, -0.14285714282181675, 0.11111110995908832,
           -0.09090906812665642, 0.07692277677819165, -0.06666386806559987, 0.058804272191223445,
           -0.052530783065543436, 0.047208494315127504, -0.04215367849911121, 0.03656514353516968,
           -0.02978335206593911, 0.021838074673802617, -0.013763346705652345, 0.007099985521128468,
           -0.0028355190990207095, 0.000813964717957847, -0.00014841831625624026, 1.2851805242397334e-05));
/* (sin(pi f) / pi - f) / f^3 in f^2, for |f| <= 1/2: 6e-9, 3e-19. */
VEC_TABLE(VEC_SIN_PI, (-1.6449333f, 0.81171596f, -0.19044459f, 0.024719618f),
          (-1.6449340668482264, 0.8117424252833462, -0.19075182412167535, 0.026147847807943447,
           -0.0023460809132988605, 0.00014842791661816342, -6.97226742325718e-06, 2.4518340700585633e-07));
/* ((2 + 2.5t) exp(t^2 / 2) ndtr(-t) - 1) / v in v - 1/2, with v = t / (t + 4), for t in [0, 13.27] or
 * [0, 37.66]: 5e-9, 1e-17. */
VEC_TABLE(VEC_NORMAL, (0.2658554f, -1.15795f, 2.0983737f, -2.4790897f, 1.8886213f, -0.63492936f, -0.36498466f,
                       0.45024583f, 0.03665736f, -0.17870739f),
          (0.2658553912472545, -1.1579501126628562, 2.0983758984571588, -2.47907797607042, 1.8884920921936204,
           -0.6354615322068027, -0.36232205754479024, 0.4600771590395032, 0.01723314853366161,
           -0.2528836304179576, 0.02662308554712667, 0.15486870547548365, -0.01303259122935906,
           -0.10772112993277078, -0.009433282877331138, 0.07837721713216253, 0.030197761564521856,
           -0.052519795472082395, -0.04242711039195524, 0.02675484384683904, 0.03755308026962362,
           -0.006885448801277329, -0.016226608510676525));
/* lgamma(z) / (z - 1)(z - 2) in (z - 1.5) / (z + 1.5), for z in [1/2, 4]: 3e-8, 4e-17. */
VEC_TABLE(VEC_LGAMMA, (0.48312894f, -0.43787962f, 0.12832554f, -0.1508119f, 0.08519944f, -0.092936866f,
                       0.065527655f, -0.071364716f, 0.038481157f, -0.03075715f, 0.082469456f, -0.102507666f),
          (0.4831289505409809, -0.43787968774291836, 0.12832292192818, -0.1508036309279927, 0.0853056428115884,
           -0.09321052270383431, 0.0638281206699826, -0.06769490399507382, 0.050915738563438166,
           -0.053194706795449465, 0.04232728047718061, -0.04382613882142009, 0.03620091990945303,
           -0.037279891227557094, 0.03175846417240457, -0.03232146685508601, 0.02691950424365077,
           -0.029540577423690324, 0.03286566873794597, -0.020904999917491843, -0.011088502432121467,
           -0.0420418032499982, 0.12097493797942442, 0.024348757303255048, -0.15779408689408211,
           -0.07866332460446634, 0.17014430881959844));
/* z (lgamma(z) - (z - 1/2) log z + z - log(2 pi) / 2) in 1 / z^2, for z >= 4: 3e-10, 2e-17. */
VEC_TABLE(VEC_STIRLING, (0.08333332f, -0.0027760668f, 0.0007356513f),
          (0.08333333333333107, -0.002777777775998505, 0.0007936503831008347, -0.0005951950760074985,
           0.0008393153872107137, -0.0018366323972988355, 0.004770841871838395, -0.00873319190923999));
/* z digamma(z) / (z - its root) - 1 in (z - 1.25) / (z + 3.25), for z in [0, 4]: 2e-8, 1e-17. */
VEC_TABLE(VEC_DIGAMMA, (0.34344864f, 1.5786041f, -0.018465605f, 0.70489687f, -0.1408694f, 0.55822164f,
                        -0.21009547f, 0.4622255f, -0.1809031f, 0.7029657f, -0.5173762f),
          (0.3434486370812682, 1.5786036332351427, -0.01846209045125862, 0.7049607537722375,
           -0.1411208456312602, 0.5558009317879924, -0.20414673682268597, 0.49901097702600605,
           -0.24087309418179437, 0.4687475694212527, -0.2640743846817426, 0.4495904688201376,
           -0.2797952777122347, 0.4360601412910768, -0.2919076830757798, 0.42890502018164545,
           -0.2923668744129444, 0.3970364105711572, -0.3576042289456563, 0.538126837362713,
           -0.09533705400053007, -0.03322469060316323, -0.8025775678049205, 1.2173756259247792));
/* z^2 (digamma(z) - log z + 1 / 2z) in 1 / z^2, for z >= 4: 4e-10, 4e-18. */
VEC_TABLE(VEC_DIGAMMA_TAIL, (-0.08333318f, 0.00831817f, -0.0035318423f),
          (-0.08333333333332318, 0.008333333326730804, -0.003968252469340191, 0.004166497525461994,
           -0.007564755658253673, 0.02064744451250542, -0.0716152266606392, 0.23622147613612465,
           -0.4615437074410009));
/* (z + 1/2) trigamma(z + 1) in 2 / (z + 2) - 1/2, for z >= 0: 1e-8, 2e-17. */
VEC_TABLE(VEC_TRIGAMMA, (0.98733515f, -0.07719643f, -0.19373368f, -0.2946321f, -0.3495032f, -0.35044637f,
                         -0.30944386f, -0.25254208f, -0.22442615f, -0.21035093f, -0.11116665f),
          (0.9873351671205661, -0.0771964084020398, -0.19373860627765427, -0.29464058753552985,
           -0.3492885974182737, -0.34999595393827193, -0.3125908368327252, -0.2601501206762586,
           -0.2080021804850633, -0.1618948628747993, -0.12332184229361694, -0.0924711984716142,
           -0.06852371625418087, -0.0502454293996774, -0.03650344020237782, -0.026330137414127083,
           -0.0191092875078558, -0.013918748671887424, -0.009139946321447165, -0.005421039718563205,
           -0.00535998350601749, -0.006021752254319166, -0.002903523192211566));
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

/* x, negated where `other` has its sign bit set. */
ALWAYS_INLINE vec vec_times_sign(vec x, vec other) {
    return vec_from_bits(vec_to_bits(x) ^ (vec_to_bits(other) & VEC_SIGN));
}

ALWAYS_INLINE int vec_any(vec_mask mask) { return vec_largest(vec_select(mask, vec_splat(1), vec_splat(0))) > 0; }

/* Keeps a NaN in x. */
ALWAYS_INLINE vec vec_clamp(vec x, vec low, vec high) { return vec_smaller(high, vec_larger(low, x)); }

/* 2^n, from n + VEC_BIAS in the low bits. n = -VEC_BIAS gives 0 and n = VEC_BIAS + 1 gives infinity. */
ALWAYS_INLINE vec vec_power_of_two(vec_bits biased) { return vec_from_bits(biased << VEC_MANTISSA); }

/* x - n ln 2, for an integer n. */
ALWAYS_INLINE vec vec_minus_ln2s(vec x, vec n) {
    return vec_fma(n, -VEC_LN2_TAIL, vec_fma(n, -VEC_LN2_HEAD, x));
}

/* x + x^3 P(x^2). */
#define VEC_ODD(table, x) vec_fma((x) * ((x) * (x)), VEC_POLYNOMIAL(table, (x) * (x)), x)

/* exp(r) - 1 for |r| <= ln 2 / 2. */
ALWAYS_INLINE vec vec_expm1_near_zero(vec r) { return vec_fma(r * r, VEC_POLYNOMIAL(VEC_EXPM1, r), r); }

/* ---- Exact functions ---- */

ALWAYS_INLINE vec vec_abs(vec x) { return vec_from_bits(vec_to_bits(x) & ~VEC_SIGN); }
ALWAYS_INLINE vec vec_relu(vec x) { return vec_larger(vec_splat(0), x); }

/* Both zeros give +0, as in NumPy. */
ALWAYS_INLINE vec vec_sign(vec x) {
    const vec unit = vec_nan_where(~vec_eq(x, x), vec_times_sign(vec_splat(1), x));
    return vec_select(vec_eq(x, vec_splat(0)), vec_splat(0), unit);
}

/* The nearest integer, for x >= 0. */
ALWAYS_INLINE vec vec_nearest(vec x) {
    const vec integers = vec_splat(VEC_INTEGERS);
    return vec_select(vec_lt(x, integers), vec_rounded(x + integers) - integers, x);
}

ALWAYS_INLINE vec vec_floor(vec x) {
    const vec nearest = vec_times_sign(vec_nearest(vec_abs(x)), x);
    return nearest - vec_select(vec_gt(nearest, x), vec_splat(1), vec_splat(0));
}

/* The instructions alone may drop a NaN in a. */
ALWAYS_INLINE vec vec_max(vec a, vec b) { return vec_nan_where(~vec_eq(a, a), vec_larger(a, b)); }
ALWAYS_INLINE vec vec_min(vec a, vec b) { return vec_nan_where(~vec_eq(a, a), vec_smaller(a, b)); }

ALWAYS_INLINE vec vec_sqrt(vec x) {
#ifdef VEC_UNARY
    vec out;
    VEC_UNARY("sqrt", out, x);
#elif defined(VEC_WASM)
    const vec out = vec_opaque(VEC_BY_PRECISION(__builtin_wasm_sqrt_f32x4, __builtin_wasm_sqrt_f64x2)(vec_opaque(x)));
#elif defined(VEC_NEON32)
    vec out = x;
    VEC_UNROLL
    for (int i = 0; i < LANES; i++) {
        real root; /* sqrtf would also set errno */
        __asm__("vsqrt.f32 %0,%1" : "=t"(root) : "t"(x[i]));
        out[i] = root;
    }
#elif defined(VEC_WARY) && defined(__SSE2_MATH__) && LANES == 1
    vec out = x; /* the compiler would use an estimate */
    __asm__(VEC_BY_PRECISION("sqrtss", "sqrtsd") " %0,%0" : "+x"(out));
#else
#define VEC_LANE_SQRT(i, x) VEC_BY_PRECISION(sqrtf, sqrt)(vec_lane(x, i))
    const vec out = {VEC_EACH(VEC_LANE_SQRT, x)};
#endif
    return out;
}

/* A tangent times a derivative. A zero in either gives zero, even if the other is not finite. */
ALWAYS_INLINE vec vec_mul_or_zero(vec a, vec b) {
    return vec_select(vec_eq(a, vec_splat(0)) | vec_eq(b, vec_splat(0)), vec_splat(0), a * b);
}

/* sqrt(a^2 + b^2), scaled so that the larger square stays in range. */
ALWAYS_INLINE vec vec_hypot(vec a, vec b) {
    const vec size = vec_larger(vec_abs(a), vec_abs(b)), one = vec_splat(1);
    const vec up = VEC_CONSTANT(0x1p80, 0x1p600), down = VEC_CONSTANT(0x1p-80, 0x1p-600);
    const vec_mask large = vec_gt(size, VEC_CONSTANT(0x1p40, 0x1p300));
    const vec_mask tiny = vec_lt(size, VEC_CONSTANT(0x1p-40, 0x1p-300));
    const vec scale = vec_select(large, down, vec_select(tiny, up, one));
    a = a * scale, b = b * scale;
    return vec_sqrt(vec_fma(a, a, b * b)) * vec_select(large, up, vec_select(tiny, down, one));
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
 * flat it needs few terms, and the quotient shares the sigmoid's one division. `rounder` is VEC_ROUNDER +
 * VEC_BIAS. Far below zero it may be less by k, for 2^k times the sigmoid. */
ALWAYS_INLINE vec vec_sigmoid_of_clamped(vec x, vec rounder) {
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
    return VEC_DIVIDE(e + r, vec_fma(vec_power_of_two(vec_to_bits(rounded)), e - r, e + r));
}

/* The clamp stops where 2^-n is infinity and where the result has rounded to 1. */
ALWAYS_INLINE vec vec_sigmoid(vec x) {
    x = vec_clamp(x, VEC_CONSTANT(-88.7, -709.7), vec_splat(40));
    return vec_sigmoid_of_clamped(x, vec_splat(VEC_ROUNDER + VEC_BIAS));
}

/* x sigmoid(x). In the tail the sigmoid underflows before the product does, so it borrows 2^16 from x. */
ALWAYS_INLINE vec vec_silu(vec x) {
    const vec_mask tail = vec_lt(x, vec_splat(-64));
    const vec rounder = vec_select(tail, vec_splat(VEC_ROUNDER + (VEC_BIAS - 16)), vec_splat(VEC_ROUNDER + VEC_BIAS));
    x = vec_larger(VEC_CONSTANT(-99.8, -720.8), x);
    const vec share = vec_sigmoid_of_clamped(vec_smaller(vec_splat(40), x), rounder);
    return vec_select(tail, x * vec_splat(VEC_REAL(0x1p-16)), x) * share;
}

/* exp(x) / 2 for x >= 0, as 2^(n - 2) 2 exp(r), which is finite even where 2^n is not. */
ALWAYS_INLINE vec vec_half_exp(vec x) {
    const vec rounder = vec_splat(VEC_ROUNDER + (VEC_BIAS - 2)), two = vec_splat(2);
    x = vec_smaller(VEC_CONSTANT(89.5, 710.6), x);
    const vec rounded = vec_rounded(vec_fma(x, vec_splat(VEC_LOG2_E), rounder));
    const vec excess = vec_expm1_near_zero(vec_minus_ln2s(x, rounded - rounder));
    return vec_power_of_two(vec_to_bits(rounded)) * vec_fma(two, excess, two);
}

ALWAYS_INLINE vec vec_cosh(vec x) {
    const vec half = vec_half_exp(vec_abs(x));
    return half + vec_splat(VEC_REAL(0.25)) / half;
}

/* Below 1 the two exponentials would cancel. */
ALWAYS_INLINE vec vec_sinh(vec x) {
    const vec size = vec_abs(x), half = vec_half_exp(size), apart = half - vec_splat(VEC_REAL(0.25)) / half;
    return vec_times_sign(vec_select(vec_lt(size, vec_splat(1)), VEC_ODD(VEC_SINH, size), apart), x);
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
    return VEC_DIVIDE(vec_fma(below, a, r), vec_fma(above, a, -r));
#else
    /* Rounded products would pass 4 ulp, so a is multiplied out and its constant term is added last. */
    const vec rest = square * (p + p);
    return VEC_DIVIDE(below * rest - above * r - below, above * rest - below * r - above);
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

/* log(1 + z) with z = |x| + x^2 / (1 + sqrt(1 + x^2)), or log |x| + ln 2 where x^2 might overflow. */
ALWAYS_INLINE vec vec_asinh(vec x) {
    const vec size = vec_abs(x), square = size * size, one = vec_splat(1);
    const vec z = vec_rounded(size + square / (one + vec_sqrt(one + square))), u = vec_rounded(one + z);
    const vec_mask large = vec_gt(size, vec_splat(VEC_REAL(0x1p30)));
    const vec extra = vec_select(large, vec_splat(VEC_REAL(0.69314718055994531)), (z - (u - one)) / u);
    return vec_times_sign(vec_log_plus(vec_select(large, size, u), extra), x);
}

/* ---- Angles ---- */

typedef enum { VEC_SINE, VEC_COSINE, VEC_TANGENT } vec_circular;

/* `result`, except at huge angles. Those are rare, and go to the C library. */
ALWAYS_INLINE vec vec_unless_huge(vec result, vec x, vec_circular function) {
    const vec size = vec_abs(x);
    const vec_mask too_large = vec_gt(size, VEC_HUGE_ANGLE) & vec_lt(size, VEC_INFINITY);
    const vec huge = vec_select(too_large, size, vec_splat(0));
    if (vec_largest(huge) == 0) return result;
    real lanes[LANES];
    vec_store(lanes, result);
    for (int i = 0; i < LANES; i++) {
        const real angle = vec_lane(x, i);
        if (vec_lane(huge, i) > 0)
            lanes[i] = function == VEC_TANGENT  ? VEC_BY_PRECISION(tanf, tan)(angle)
                       : function == VEC_COSINE ? VEC_BY_PRECISION(cosf, cos)(angle)
                                                : VEC_BY_PRECISION(sinf, sin)(angle);
    }
    return vec_load(lanes);
}

/* sin(x + quarters * pi / 2) for 0 or 1 quarters. */
VEC_INLINE vec vec_sine_turned(vec x, vec_lane_bits quarters) {
    const vec two_over_pi = vec_splat(VEC_REAL(0.63661977236758134));
    const vec rounded = vec_rounded(vec_fma(x, two_over_pi, vec_splat(VEC_ROUNDER)));
    const vec n = rounded - vec_splat(VEC_ROUNDER);
    vec r = x;
    VEC_UNROLL
    for (int i = 0; i < VEC_COUNT(VEC_HALF_PI); i++) r = vec_fma(n, vec_splat(-VEC_HALF_PI[i]), r);
    const vec square = r * r;
    const vec sine = vec_fma(r * square, VEC_POLYNOMIAL(VEC_SIN, square), r);
    const vec cosine = vec_fma(square, VEC_POLYNOMIAL(VEC_COS, square), vec_splat(1));
    const vec_bits quadrant = vec_to_bits(rounded) + quarters;
    const vec either = vec_select(0 - (quadrant & 1), cosine, sine);
    const vec result = vec_from_bits(vec_to_bits(either) ^ (quadrant & 2) << (REAL_BITS - 2));
    return vec_unless_huge(result, x, quarters ? VEC_COSINE : VEC_SINE);
}

ALWAYS_INLINE vec vec_sin(vec x) { return vec_select(vec_eq(x, vec_splat(0)), x, vec_sine_turned(x, 0)); }
ALWAYS_INLINE vec vec_cos(vec x) { return vec_sine_turned(x, 1); }

/* tan r, or -1 / tan r in an odd quadrant. What rounding took from r comes back through the slope. */
VEC_INLINE vec vec_tan(vec x) {
    const vec two_over_pi = vec_splat(VEC_REAL(0.63661977236758134));
    const vec rounded = vec_rounded(vec_fma(x, two_over_pi, vec_splat(VEC_ROUNDER)));
    const vec n = rounded - vec_splat(VEC_ROUNDER);
    vec r = vec_fma(n, vec_splat(-VEC_HALF_PI[0]), x), lost = vec_splat(0);
    VEC_UNROLL
    for (int i = 1; i < VEC_COUNT(VEC_HALF_PI); i++) {
        const vec part = vec_splat(-VEC_HALF_PI[i]), next = vec_rounded(vec_fma(n, part, r));
        lost = lost + vec_fma(n, part, r - next);
        r = next;
    }
    const vec square = r * r;
    const vec tangent = r + vec_fma(r * square, VEC_POLYNOMIAL(VEC_TAN, square), vec_fma(lost, square, lost));
    const vec result = vec_select(0 - (vec_to_bits(rounded) & 1), vec_splat(-1) / tangent, tangent);
    return vec_unless_huge(vec_select(vec_eq(x, vec_splat(0)), x, result), x, VEC_TANGENT);
}

/* quarters * pi / 2 + atan q, for |q| <= 1. */
ALWAYS_INLINE vec vec_atan_turned(vec q, vec quarters) {
    const vec rest = vec_fma(quarters, VEC_CONSTANT(-0x1.777a5cp-25, 0x1.1a62633145c07p-54), VEC_ODD(VEC_ATAN, q));
    return vec_fma(quarters, VEC_CONSTANT(0x1.921fb6p+0, 0x1.921fb54442d18p+0), rest);
}

ALWAYS_INLINE vec vec_atan(vec x) {
    const vec size = vec_abs(x), one = vec_splat(1);
    const vec_mask steep = vec_gt(size, one);
    const vec angle = vec_atan_turned(vec_select(steep, -one / size, size), vec_select(steep, one, vec_splat(0)));
    return vec_times_sign(angle, x);
}

/* The angle of the point (b, a), from the nearest axis. Zeros and infinities are as in C's atan2. */
ALWAYS_INLINE vec vec_atan2(vec a, vec b) {
    const vec rise = vec_abs(a), run = vec_abs(b), zero = vec_splat(0), one = vec_splat(1);
    const vec_mask steep = vec_gt(rise, run);
    const vec ratio = vec_select(steep, -run, rise) / vec_select(steep, rise, run);
    const vec q = vec_select(vec_eq(rise, run), vec_select(vec_eq(run, zero), zero, one), ratio);
    const vec quarters = vec_select(steep, one, one - vec_times_sign(one, b));
    return vec_times_sign(vec_atan_turned(vec_times_sign(q, b), quarters), a);
}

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

/* ---- The normal distribution function, ndtr(x) = erfc(-x / sqrt(2)) / 2 ---- */

/* Here exp(-t^2 / 2) has the power of two that is 0. */
#define VEC_NORMAL_END VEC_CONSTANT(13.27, 37.66)

/* factor ndtr(-t) for t from 0 to VEC_NORMAL_END, as exp(-t^2 / 2) (1 + p) factor / (2 + 2.5t) with a small p.
 * The exponential would magnify the rounding of t^2, which is therefore kept in two parts. */
ALWAYS_INLINE vec vec_normal_tail(vec t, vec factor) {
    const vec rounder = vec_splat(VEC_ROUNDER + VEC_BIAS), half = vec_splat(VEC_REAL(0.5));
    const vec_pair exponent = vec_exact_product(t, t * -half);
    const vec rounded = vec_rounded(vec_fma(exponent.head, vec_splat(VEC_LOG2_E), rounder));
    const vec excess = vec_expm1_near_zero(vec_minus_ln2s(exponent.head, rounded - rounder) + exponent.tail);
    const vec v = t / (t + vec_splat(4)), p = v * VEC_POLYNOMIAL(VEC_NORMAL, v - half);
    const vec rough = factor / vec_fma(t, vec_splat(VEC_REAL(2.5)), vec_splat(2));
    return vec_fma(rough, vec_fma(p, excess, p) + excess, rough) * vec_power_of_two(vec_to_bits(rounded));
}

ALWAYS_INLINE vec vec_ndtr(vec x) {
    const vec tail = vec_normal_tail(vec_smaller(VEC_NORMAL_END, vec_abs(x)), vec_splat(1));
    return vec_select(vec_gt(x, vec_splat(0)), vec_splat(1) - tail, tail);
}

/* x ndtr(x). Below 0, |x| goes in as the factor, since ndtr underflows before the product does. */
ALWAYS_INLINE vec vec_gelu(vec x) {
    const vec t = vec_smaller(VEC_NORMAL_END, vec_abs(x)), one = vec_splat(1);
    const vec_mask positive = vec_gt(x, vec_splat(0));
    const vec tail = vec_normal_tail(t, vec_select(positive, one, t));
    const vec share = vec_opaque(one - tail); /* multiplied out, it would give infinity times 0 */
    return vec_select(positive, x * share, vec_times_sign(tail, x));
}

/* ---- log |Gamma| and its derivatives ----
 * Below 4 the zeros and the pole are factors of their own, and from there on the series are in 1 / z. Negative
 * arguments are rare. They are reflected, and the two terms of that may cancel. */

/* sin(pi f) / pi for |f| <= 1/2. */
ALWAYS_INLINE vec vec_sin_pi(vec f) { return VEC_ODD(VEC_SIN_PI, f); }

/* |x| less the nearest integer, which is exact. */
ALWAYS_INLINE vec vec_past_integer(vec x) { return vec_abs(x) - vec_nearest(vec_abs(x)); }

/* For |x| < 1/2 it is lgamma(x + 1) - log |x|, and below that -lgamma(-x) - log |x sin(pi x) / pi|. */
VEC_INLINE vec vec_lgamma(vec x) {
    const vec zero = vec_splat(0), half = vec_splat(VEC_REAL(0.5)), one = vec_splat(1), size = vec_abs(x);
    const vec_mask is_low = vec_lt(size, half), large = vec_ge(size, vec_splat(4)), reflected = vec_le(x, -half);
    const vec less_one = vec_select(is_low, x, size - one), less_two = vec_select(is_low, x - one, size - vec_splat(2));
    const vec divisor = vec_select(large, size, less_one + vec_splat(VEC_REAL(2.5)));
    const vec v = vec_select(large, one, less_one - half) / divisor;
    const vec logarithm = vec_log_plus(size, vec_select(large, -one, zero));
    const vec fitted = less_one * less_two * VEC_POLYNOMIAL(VEC_LGAMMA, v);
    const vec rest = vec_fma(v, VEC_POLYNOMIAL(VEC_STIRLING, v * v), vec_splat(VEC_REAL(0.41893853320467274)));
    const vec stirling = vec_fma(size - half, logarithm, rest);
    /* Adding 0 turns the -0 at 1 into +0. */
    const vec result = vec_select(large, stirling, fitted + vec_select(is_low, -logarithm, zero));
    if (!vec_any(reflected)) return result;
    const vec f = vec_abs(vec_past_integer(x)), other = -vec_log(size * vec_sin_pi(f)) - result;
    return vec_select(reflected, vec_select(vec_gt(f, zero), other, VEC_INFINITY), result);
}

/* Below 0 it is digamma(1 - x) - pi cot(pi x), and NaN at the poles, where the two sides differ in sign. */
VEC_INLINE vec vec_digamma(vec x) {
    const vec zero = vec_splat(0), half = vec_splat(VEC_REAL(0.5)), one = vec_splat(1);
    const vec_mask reflected = vec_lt(x, zero);
    const vec z = vec_select(reflected, one - x, x), w = one / z;
    const vec past_root = vec_rounded(z - VEC_CONSTANT(0x1.762d86p+0, 0x1.762d86356be3fp+0)) -
                          VEC_CONSTANT(0x1.ab5f2p-27, 0x1.b86a722197829p-54);
    const vec v = (z - vec_splat(VEC_REAL(1.25))) / (z + vec_splat(VEC_REAL(3.25)));
    const vec fitted = vec_fma(past_root, VEC_POLYNOMIAL(VEC_DIGAMMA, v), past_root) / z;
    const vec series = vec_log_plus(z, w * vec_fma(w, VEC_POLYNOMIAL(VEC_DIGAMMA_TAIL, w * w), -half));
    const vec result = vec_select(vec_lt(z, vec_splat(4)), fitted, series);
    if (!vec_any(reflected)) return result;
    const vec f = vec_past_integer(x), cosine = vec_splat(VEC_REAL(3.1415926535897932)) * vec_sin_pi(half - vec_abs(f));
    return vec_select(reflected, vec_nan_where(vec_eq(f, zero), result + cosine / vec_sin_pi(f)), result);
}

/* 1 / z^2 + trigamma(z + 1). Below 0 it is (pi / sin(pi x))^2 - trigamma(1 - x). */
VEC_INLINE vec vec_trigamma(vec x) {
    const vec half = vec_splat(VEC_REAL(0.5)), one = vec_splat(1), two = vec_splat(2);
    const vec_mask reflected = vec_lt(x, vec_splat(0));
    const vec z = vec_select(reflected, one - x, x);
    const vec result = one / z / z + VEC_POLYNOMIAL(VEC_TRIGAMMA, two / (z + two) - half) / (z + half);
    if (!vec_any(reflected)) return result;
    const vec sine = vec_sin_pi(vec_past_integer(x));
    return vec_select(reflected, one / sine / sine - result, result);
}

#endif
