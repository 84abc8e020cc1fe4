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

/* Errors are compared by their bits, which vectorises and ranks NaN above everything. */
static double largest_error(const float *got, const double *y) {
    int64_t worst = 0;
    for (int i = 0; i < BLOCK; i++) {
        union { double value; int64_t bits; } size = {fabs(y[i])}, error, per_ulp;
        per_ulp.bits = ((int64_t)(2 * 1023 + 23) << 52) - (size.bits & (int64_t)0x7ff << 52);
        error.value = fabs((got[i] - y[i]) * per_ulp.value);
        error.bits &= -(int64_t)((size.value >= FLT_MIN) & (size.value <= FLT_MAX));
        worst = error.bits > worst ? error.bits : worst;
    }
    const union { int64_t bits; double value; } result = {worst};
    return isnan(result.value) ? INFINITY : result.value;
}

/* Raises worst[k] to the largest error of functions[k] over the normal floats, with denormals flushed. */
void sweep(Exact *exact, Apply **functions, int count, int stride, double *worst) {
    const vec_mode mode = vec_flush_denormals();
    for (uint64_t start = 0; start >> 32 == 0; start += (uint64_t)stride * BLOCK) {
        uint32_t bits[BLOCK];
        float x[BLOCK], got[BLOCK];
        double y[BLOCK];
        for (uint32_t i = 0; i < BLOCK; i++) bits[i] = (uint32_t)start + i;
        memcpy(x, bits, sizeof x);
        if (!isnormal(x[0]) || !fill_block(exact, x, y)) continue;
        for (int k = 0; k < count; k++) {
            functions[k](x, x, got, BLOCK);
            worst[k] = fmax(worst[k], largest_error(got, y));
        }
    }
    vec_restore_mode(mode);
}
