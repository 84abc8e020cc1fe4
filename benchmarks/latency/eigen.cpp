// The peer: lstm.rnn and gru.rnn in Eigen, with compile-time sizes, one product a step and no temporaries on the
// heap. Compiled with -DH=size, and -DLSTM for the LSTM.
#include <Eigen/Dense>

template <int N> using Vector = Eigen::Matrix<float, N, 1>;

#ifdef LSTM
constexpr int GATES = 4;
#else
constexpr int GATES = 3;
#endif

static Eigen::Matrix<float, GATES * H, H> W;
static Vector<GATES * H> U, b;
static Vector<H> b_n, v, h, c;
static float d;

// The parameters in the model file's order, with W by rows.
extern "C" void eigen_reset(const float *p) {
    const auto take = [&p](auto &vector) {
        for (float &value : vector) value = *p++;
    };
    take(U);
    for (auto row : W.rowwise()) take(row);
    take(b);
    if (GATES == 3) take(b_n);
    take(v);
    d = *p;
    h.setZero();
    c.setZero();
}

static inline float step(float x) {
    Vector<GATES * H> a;
#ifdef LSTM
    a = U * x + b;
    a.noalias() += W * h;
    const Eigen::Array<float, 3 * H, 1> ifo = 1 / (1 + (-a.head<3 * H>().array()).exp());
    c = ifo.segment<H>(H) * c.array() + ifo.head<H>() * a.tail<H>().array().tanh();
    h = ifo.tail<H>() * c.array().tanh();
#else
    const Vector<3 * H> from_x = U * x + b;
    a.noalias() = W * h;
    const Eigen::Array<float, 2 * H, 1> rz = 1 / (1 + (-(from_x.head<2 * H>() + a.head<2 * H>()).array()).exp());
    const Eigen::Array<float, H, 1> n = (from_x.tail<H>().array() + rz.head<H>() * (a.tail<H>() + b_n).array()).tanh();
    h = (1 - rz.tail<H>()) * n + rz.tail<H>() * h.array();
#endif
    return v.dot(h) + d;
}

extern "C" void eigen_step(const float *x, float *y) { *y = step(*x); }

extern "C" void eigen_run(size_t steps, const float *x, float *y) {
    for (size_t t = 0; t < steps; t++) y[t] = step(x[t]);
}
