/* The inner loop of benchmarks/accuracy.py: every float32 through a function, against float64 libm.
 *
 * Calling libm 2^32 times a function would take most of the time. Over a block of 1024 neighbouring floats
 * a smooth function is a parabola, so where the parabola through three libm values meets two more within
 * 2^-38 (0.0001 ulp), it stands in for the rest. Any other block calls libm for each float. */
#include <float.h>

#include "simd.h"

enum { BLOCK = 1024 };
typedef double Exact(double);
typedef void Apply(const float *a, const float *b, float *out, ptrdiff_t count);

double exact_exp(double x) { return exp(x); }
double exact_log(double x) { return log(x); }
double exact_tanh(double x) { return tanh(x); }
double exact_sigmoid(double x) { return 1 / (1 + exp(-x)); }
double exact_expm1(double x) { return expm1(x); }
double exact_log1p(double x) { return log1p(x); }
double exact_softplus(double x) { return fmax(x, 0) + log1p(exp(-fabs(x))); }
double exact_logsigmoid(double x) { return -exact_softplus(-x); }
double exact_sqrt(double x) { return sqrt(x); }
double exact_abs(double x) { return fabs(x); }
double exact_relu(double x) { return fmax(x, 0); }
double exact_sin(double x) { return sin(x); }
double exact_cos(double x) { return cos(x); }
double exact_erf(double x) { return erf(x); }
double exact_tan(double x) { return tan(x); }
double exact_atan(double x) { return atan(x); }
double exact_sinh(double x) { return sinh(x); }
double exact_cosh(double x) { return cosh(x); }
double exact_asinh(double x) { return asinh(x); }
double exact_silu(double x) { return x * exact_sigmoid(x); }
double exact_ndtr(double x) { return erfc(-x / sqrt(2)) / 2; }
double exact_gelu(double x) { return x * exact_ndtr(x); }
double exact_lgamma(double x) { return lgamma(x); }

/* libm has neither of these. They step up to where the asymptotic series holds, in long double for digamma's root. */
double exact_digamma(double x) {
    const double pi = acos(-1), f = x - rint(x);
    if (x < 0) return f == 0 ? NAN : exact_digamma(1 - x) - pi / tan(pi * f);
    long double z = x, sum = 0;
    for (; z < 24; z++) sum -= 1 / z;
    const long double s = 1 / (z * z);
    const long double series = 1 / 12.0L - s * (1 / 120.0L - s * (1 / 252.0L - s * (1 / 240.0L - s / 132)));
    return sum + logl(z) - 0.5L / z - s * series;
}

double exact_trigamma(double x) {
    const double pi = acos(-1);
    if (x < 0) return pow(pi / sin(pi * (x - rint(x))), 2) - exact_trigamma(1 - x);
    double sum = 0;
    for (; x < 24; x++) sum += 1 / (x * x);
    const double s = 1 / (x * x);
    return sum + s / 2 + (1 + s * (1 / 6.0 - s * (1 / 30.0 - s * (1 / 42.0 - s / 30)))) / x;
}

static int is_close(double a, double b) { return fabs(a - b) <= 0x1p-38 * fabs(b); }

/* Fills y, unless the block has no normal result. Only monotonic functions leave the normal range for a
 * whole block, so its ends tell. */
static int fill_block(Exact *exact, const float *x, double *y) {
    const double first = exact(x[0]), last = exact(x[BLOCK - 1]);
    if (isnan(first) && isnan(last)) return 0;
    if (fmin(fabs(first), fabs(last)) > FLT_MAX || fmax(fabs(first), fabs(last)) < FLT_MIN) return 0;
    const double slope = (last - first) / (BLOCK - 1), half = BLOCK / 2;
    const double bend = (exact(x[BLOCK / 2]) - first - slope * half) / (half * (half - (BLOCK - 1)));
    for (int i = 0; i < BLOCK; i++) y[i] = first + i * (slope + bend * (i - (BLOCK - 1)));
    /* A parabola misses a cubic most near these two points. */
    if (!is_close(y[217], exact(x[217])) || !is_close(y[806], exact(x[806])))
        for (int i = 0; i < BLOCK; i++) y[i] = exact(x[i]);
    return 1;
}

/* Errors are compared by their bits, which vectorises and ranks NaN above everything. Their unit is the ulp
 * of y, or of `least` if that is larger. */
static double largest_error(const float *got, const double *y, double least) {
    int64_t worst = 0;
    for (int i = 0; i < BLOCK; i++) {
        union { double value; int64_t bits; } size = {fabs(y[i]) < least ? least : fabs(y[i])}, error, per_ulp;
        per_ulp.bits = ((int64_t)(2 * 1023 + 23) << 52) - (size.bits & (int64_t)0x7ff << 52);
        error.value = fabs((got[i] - y[i]) * per_ulp.value);
        error.bits &= -(int64_t)((size.value >= FLT_MIN) & (size.value <= FLT_MAX));
        worst = error.bits > worst ? error.bits : worst;
    }
    const union { int64_t bits; double value; } result = {worst};
    return isnan(result.value) ? INFINITY : result.value;
}

/* Raises worst[k] to the largest error of functions[k] over the normal floats, with denormals flushed.
 * `cancels` says that it is one of CANCELLING in accuracy.py. */
void sweep(Exact *exact, int cancels, Apply **functions, int count, int stride, double *worst) {
    const vec_mode mode = vec_flush_denormals();
    for (uint64_t start = 0; start >> 32 == 0; start += (uint64_t)stride * BLOCK) {
        uint32_t bits[BLOCK];
        float x[BLOCK], got[BLOCK];
        double y[BLOCK];
        for (uint32_t i = 0; i < BLOCK; i++) bits[i] = (uint32_t)start + i;
        memcpy(x, bits, sizeof x);
        if (!isnormal(x[0]) || !fill_block(exact, x, y)) continue;
        const double least = cancels && x[0] < 0 ? 1 + fabs(exact(1.0 - x[0])) : 0;
        for (int k = 0; k < count; k++) {
            functions[k](x, x, got, BLOCK);
            worst[k] = fmax(worst[k], largest_error(got, y, least));
        }
    }
    vec_restore_mode(mode);
}
