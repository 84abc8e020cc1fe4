"""One definition for each operation, with the function that builds it from what a file types.

The set is closed under differentiation: what any operation of a model passes back is made of operations that can be
differentiated again. Only `View` and `SafeExponent` arise later, from expansions.
"""

from rnngen.compiler.ir.delays import Delayed, DelayRead, Final, delayed, final
from rnngen.compiler.ir.ops.chance import CLOCK, Draw, Noise, Step, Training, Uniform
from rnngen.compiler.ir.ops.convolution import Convolution, Part, conv
from rnngen.compiler.ir.ops.einsum import einsum
from rnngen.compiler.ir.ops.elementwise import (
    ABS, ADD, CAPPED, COMPARISONS, COS, DIV, EQ, EXP, EXPM1, FUNCTIONS, GE, GT, LE, LOG, LOG1P, LOGSIGMOID, LT, MAX,
    MIN, MUL, MUL_NO_NAN, MUL_OR_ZERO, NEG, POW, RELU, SIGMOID, SIN, SOFTPLUS, SQRT, STOP_GRAD, SUB, SURROGATE, TANH,
    Compare, Cost, Elementwise, Function, GradientOverride, Where, constant, negated, where, where_positive,
)  # fmt: skip
from rnngen.compiler.ir.ops.indices import Observed, converted, without_gaps
from rnngen.compiler.ir.ops.leaves import (
    NO_LABEL, ONE, ZERO, Arange, Cotangent, Count, Define, Input, Number, Parameter, Pi, SafeExponent, StatePassed,
    arange, as_number, bare, number,
)  # fmt: skip
from rnngen.compiler.ir.ops.linear_algebra import Cholesky, Inverse, LogDet, MatrixFunction, Solve
from rnngen.compiler.ir.ops.positions import Convert, Diag, Diagonal, Eye, OneHot, Triangle, diag, eye
from rnngen.compiler.ir.ops.products import Contract, MatMul, MatrixProduct, Outer, contract, dot, matmul, outer
from rnngen.compiler.ir.ops.reductions import (
    Argmax, Cumsum, Extreme, Largest, LogSoftmax, LogSumExp, Max, Min, Normalising, Softmax,
    cumsum, log_softmax, logsumexp, mean, softmax,
)  # fmt: skip
from rnngen.compiler.ir.ops.sequences import (
    LENGTH,
    BatchSum,
    Grad,
    SequenceLength,
    SumOverRows,
    Total,
    batch_sum,
    total,
)
from rnngen.compiler.ir.ops.shaping import (
    Broadcast, Reduction, Reshape, Sum, Transpose, add_up, broadcast, repeated_axes, reshape, transpose, unbroadcast,
    zeros,
)  # fmt: skip
from rnngen.compiler.ir.ops.signature import BUILT_INS, Argument, BuiltIn, Constant
from rnngen.compiler.ir.ops.slicing import Concat, Pad, Repeat, Slice, SumRuns, concat, index, pad, repeat, stack, take
from rnngen.compiler.ir.ops.views import View
