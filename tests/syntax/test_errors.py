"""Each mistake in a model file gets a message with its place, its cause and a hint.

In a case, § marks where the caret must point and | starts a new line.
"""

import pytest

from rnngen.compiler.model import analyse
from rnngen.compiler.syntax import parse
from rnngen.errors import ModelError

HEAD = "D = 3\nH = 4\nx[t]: input[D]\nU: param[H, D]\nW: param[H, H]\nb: param[H]\n"
CELL = "h[t] = U @ x[t] + W @ h[t-1]|"
SCORED = CELL + "loss[t] = sum(h[t])|"

SPELLING = {
    "h[t] = §sigmod(b)": "unknown function 'sigmod'; did you mean sigmoid?",
    "h[t] = §Tanh(b)": "did you mean tanh?",
    "def gate(a): return a|h[t] = §gaet(b)": "did you mean gate?",
    "h[t] = §maximum(b, 0)": "write max(a, b)",
    "h[t] = §σ(b)": "write sigmoid(v)",
    "h[t] = §quux(b)": "define it with def",
    "h[t] = §np.tanh(b)": "no modules and no methods; write tanh(v)",
    "h[t] = §b.sum()": "write sum(v, axis, keepdims)",
    "h[t] = §b.shape": "a size is len(v) or v.shape[k]",
    "h[t] = §w @ b": "unknown name 'w'; did you mean W?",
    "αβγ = 1|h[t] = αβγ * §quux": "declare it as in 'quux: param[H]'",
    "h[t] = W @ §h_prev": "write h[t-1]",
    "h[t] = U @ §x_t": "write x[t]",
    "h[t] = §e**b": "exp(1)",
    "h[t] = §tanh": "call it as tanh(...)",
    "def f(a): return a + §quux": "unknown name 'quux'",
}
OPERATORS = {
    "h[t] = §h[t-1]^2": "'^' is not a power; write '**'",
    "h[t] = §W^T @ b": "or .T for a transpose",
    "h[t] = tanh(§b^2 + 1)": "'^' is not a power",
    "h[t] = §b << 1": "the operators are + - * / ** and @",
    "h[t] = U §x[t]": "an operator is missing before x",
    "h[t] = §2b": "write 2 * h for 2h",
    "h[t] = §2(b + 1)": "a product needs '*' or '@'",
    "h[t] = §W(b)": "W is not a function",
    "h[t] = U §· x[t]": "plain ASCII",
    "h[t] = W§' @ b": "a transpose is .T",
    "h[t] = b .§* b": "'*' already works element by element",
    "h[t] = b % the §bias": "a comment starts with '#'",
    "h[t] = b +§|  b": "put the right side in brackets",
    "h[t] = b| § + b": "put the right side in brackets",
    "h[t] = b|§+ b": "put the right side in brackets",
    "h[t] = tanh§(b": "'(' was never closed",
    "h[t] = §b // 2": "constants only",
    "h[t] = §b / (H - 4)": "divides by zero",
    "h[t] = §0**-1": "divides by zero",
    "h[t] = §b if b > 0 else 0": "write where(a > b, p, q)",
    "h[t] = W @ §(b, b)": "concat(a, b) joins them",
    "h[t] = §True": "a value is a real number",
    "h[t] = §2j": "a value is a real number",
}
CALLS = {
    "h[t] = §tanh(b, b)": "too many arguments for tanh(v)",
    "h[t] = tanh(b, §axis=0)": "unexpected argument for tanh(v)",
    "h[t] = §outer(b)": "outer(a, b) is missing b",
    "h[t] = repeat(b, §b)": "must be a constant whole number",
    "h[t] = sum(W, axis=§6)": "the axis must be",
    "h[t] = §split(b, 2)": "name each, as in 'a, b = ...'",
    "p, q = §b": "split(v, 2)",
    "p, q = §split(b, 4)": "4 values for 2 names",
    "h[t] = b[::§0]": "cannot be 0",
    "h[t] = §normal(1)": "an equation draws with noise(n)",
    "h[t] = §grad(W)|return h": "grad belongs in a claim",
}
TIME = {
    "h[t] = W @ §h(t-1)": "write h[t-1], not h(t-1)",
    "h[t] = U @ §x(t)": "square brackets",
    "§h(t) = b": "write h[t]",
    "h[t] = W @ h_§{t-1}": "write h[t-1]",
    "h[§t+1] = W @ h[t]": "shift the steps",
    CELL + "h[§1] = b": "h[0] for all steps before the first",
    CELL + "h[§-1] = b": "h[0] for all steps before the first",
    CELL + "s = h[§-1]": "T (its last)",
    CELL + "s = h[§T-1]": "p[t] = h[t-1] and p[T]",
    "h[t] = x[§T-t]": "for a backward pass",
    "h[t] = §x[t, 0]": "x[t][0]",
    "h[t] = x[t-§0.5]": "must be a whole number",
    "h[t] = §W[t] @ b": "W does not change with t",
    "m: input[H]|h[t] = §m[t]": "declare it as 'm[t]: ...'",
    "h[t] = W @ §h[t]": "h is defined from itself at the same step; read an earlier one, as in h[t-1]",
    "h = U @ x[t] + W @ §h": "defined from itself at the same step",
    "a = tanh(§h[t])|h[t] = a + b": "through h",
    "§a = W @ a": "a recurrence is written a[t] = ... a[t-1] ...",
    "h[t] = b + total(§h[t])": "a running sum is s[t] = s[t-1] + ...",
    "h[t] = b + h[t-1] + §h[t+1]": "needs both its past, h[t-1], and its future, h[t+1]",
    "h[t] = b + g[t-2]|g[t] = §h[t+1]": "one series that runs forward and another that runs backward",
    "h[t] = b + §h[T]": "known only once all of h is",
    "h[t] = b + §total(h[t-1])": "known only once all of h is",
    CELL + "h[0] = §h[T]": "known only once all of h is",
    CELL + "h[0] = U @ §x[t]": "a boundary value cannot change with t",
    CELL + "h[0] = b|§h[0] = b": "h[0] is already given on line 8",
    "§b[0] = 1": "b is not a series",
    "y[t]: onehot[3]|§y[0] = 1": "all zeros outside the sequence",
}
STATEMENTS = {
    "§H = 5": "H is already defined on line 2",
    "§x[t] = 1": "x is already defined on line 3",
    "§T = 100": "which each call sets; choose another name",
    "§sum = 1": "built-in function; choose another name",
    "lambda §= 1": "write lambda_",
    "§lambda: param": "write lambda_",
    "§in[t]: input": "write in_",
    "§a = c = 1": "one left side",
    "§W.T = 1": "the left side is a name",
    "§b += 1": "for a running sum",
    "§h[t] == b": "an equation has one '='",
    "V = §param[H, D]": "a declaration has a colon",
    "V: §param(H, D)": "param[H, D]",
    "V: §params[H]": "did you mean param?",
    "V: param[§H / 3]": "'//' divides and rounds down",
    "V: param[§Q]": "as in 'Q = 16'",
    "V: param[§H - 4]": "at least 1, not 0",
    "V: param[1, 1, 1, 1, 1, 1, §H]": "the limit of 6 axes",
    "z: input[§T, D]": "an input per step is 'z[t]: input[D]'",
    "§z[0]: input": "for z or for z[t]",
    "y: §onehot": "the number of classes",
    "§V[t]: param[H]": "the same at every step",
    "§lengths: input": "give the input another name",
    "§loss: param": "choose another name",
    "z: input = §0": "has no initial value",
    "V: param[H] = §b": "an initial value is made of constants",
    "V: param[H] = §zeros_like(H)": "write 0",
    "V: param[H] = §normal(0, 1)": "m + normal(std)",
    "V: param[H] = §normal": "call it as normal(std)",
    "V: param[H] = §normal(-1)": "std >= 0",
    "V: param[H] = §uniform(1, 0)": "lo <= hi",
    "V: param[H] = §orthogonal()": "for matrices",
    "§V: param[3, H] = log(arange(H) + 1)": "as in v[None]",
    "R: param[2, 3, 3]|u: param[2, 3]|s[t] = u + §R @ s[t-1]": "in each head, write einsum",
    "§V: param[H] = eye(H)": "V is a vector of 4, but this value is a 4 x 4 matrix",
    CELL + "return §h[T]": "s = h[T] and 'return s'",
    CELL + "return h, §h": "returned twice",
    CELL + "return h|§return h": "already a return on line 8",
    CELL + "§return": "name its outputs",
    CELL + "assert §grad(W) == 0": "this model defines none",
    SCORED + "assert §h[t] > 0": "assert A == B",
    SCORED + "assert grad(W) §= 0": "written with '=='",
    SCORED + "assert §grad(W @ b) == 0": "a parameter or a named value",
    SCORED + "§assert grad(W) == b": "compares a 4 x 4 matrix with a vector of 4",
}
FUNCTIONS = {
    "§def f(a): return f(a)": "cannot be recursive",
    "§def f(*a): return 1": "plain named arguments",
    "§def f(a: int): return a": "no annotations",
    "def f(a, §a): return a": "two arguments are named a",
    "def f(§t): return 1": "'t' is the step",
    "def f(a):|    §c = a": "ends with 'return'",
    "def f(a):|    §c[t] = a|    return a": "series are defined outside",
    "def f(a): return a + §x[t]|h[t] = f(x[t])": "pass it as an argument",
    "def f(a): return §a[t-1]|h[t] = f(x)": "pass another step as another argument",
    "def f(a): return §total(a)|h[t] = f(x)": "call total outside it",
    "def f(a): return §W @ a|h[t] = f(x[t])": "(in the call on line 8)",
}
PYTHON = {
    '§__import__("os")': "other Python is not allowed",
    'h[t] = §__import__("os")': "unknown function '__import__'",
    'h[t] = §__import__("os").getcwd()': "no modules and no methods",
    'def unused(): return §eval("1")': "unknown function 'eval'",
    'V: param[len(§"ab")]': "a value is a real number",
    "§import os": "only models can be imported",
    "§for i in range(3): pass": "a loop belongs in a def",
    "§class A: pass": "a def under @layer",
    "h[t] = §[a for a in b]": "no comprehensions",
    'h[t] = §f"{b}"': "not part of the model language",
    "h[t] = (§a := 1)": "not part of the model language",
    SCORED + "assert b == b, §print(1)": "only text may follow a claim",
    "h[t] = §\0": "save the file as UTF-8",
}
SHAPES = {
    "h[t] = tanh(U @ x[t] + §W * h[t-1])": "write '@' for a matrix product",
    "h[t] = tanh(§h[t-1] * W.T + b)": "write '@' for a matrix product",
    "a = §W * tanh(h[t-1])|h[t] = a + U @ x[t]": "write '@' for a matrix product",
    "h[t] = §U * x[t]": "write W @ v for a matrix product",
    "h[t] = §W + b": "v[:, None] or v[None, :]",
    "h[t] = §W @ h[t-1] + x[t]": "a vector of 4 meets a vector of 3",
    "h[t] = §x[t] @ U": "the wrong way round",
    "h[t] = §W @ concat(x[t], h[t-1])": "the inner sizes 4 and 7 differ",
    "h[t] = §2 @ b": "scale with '*'",
    "n[t] = n[t-1] + 1|h[t] = §W @ n[t-1]": "n[0] = zeros(n)",
    "§h[t] = concat(x[t], h[t-1])": "changes size at every step",
    "§h[t] = concat(x[t][0], h[t-1][:-1])": "nothing sets the length of h",
    "§h[t] = concat(h[t-1][3:], x[t])": "h[0] = zeros(n)",
    "§h[t] = concat(x[t][None, :], h[t-1][:-1])": "h[0] = zeros(n, D)",
    "h[t] = §x[t][3]": "elements count from 0",
    "h[t] = §b[2:2]": "is empty",
    "h[t] = §b[0, 0]": "too many indices",
    "p, q = §split(x[t], 2)": "a vector of 3 does not split into 2 equal parts",
    "h[t] = §concat(W, b)": "concat cannot join",
    "h[t] = §sum(b, axis=1)": "has no axis 1",
    "h[t] = §softmax(W)": "needs an axis, as in softmax(M, axis=-1)",
    "h[t] = §softmax(1)": "needs a vector",
    "h[t] = §dot(U, x[t])": "write '@'",
    "h[t] = §dot(b, x[t])": "equal sizes, not 4 and 3",
    "h[t] = §diag(U)": "square matrix",
    CELL + "§h[0] = x[1]": "h is a vector of 4, but this value is a vector of 3",
    CELL + "§loss[t] = h[t]": "write sum(...) or mean(...)",
}
# What people bring from NumPy and PyTorch.
HABITS = {
    "h = sum(W, §dim=1)": "write axis=",
    "h = mean(W, 1, §keepdim=True)": "write keepdims=",
    "h = max(W, §dim=1)": "write axis=",
    "h = max(W, 1, §keepdims=True)": "Along an axis, write max(M, axis=1)",
    "h = §min(b, b, b)": "write min([a, b, c], axis=0)",
    "h = §np.amax(W)": "write max(v) or max(v, axis=0)",
    "h = tril(W, §diagonal=1)": "write k=",
    "h = zeros(2, §dtype=float)": "the dtype that the model is built with",
    "h = §b.reshape(2, 2)": "no methods; write reshape(v, shape, ...)",
    "h = §b.view(2, 2)": "write reshape(v, m, n)",
    "h = §reshape(b, x.shape[0], -1)": "3 does not divide 4",
    "h = §flatten(W)": "write reshape(v, -1)",
    "h = §W.permute(1, 0)": "write transpose(S, 0, 2, 1)",
    "h = §W.mT": "to swap the last two axes",
    "h = §transpose(W[None], 1, 2)": "each axis of a 1 x 4 x 4 array once, not (1, 2); it does not swap two",
    "h = §b.unsqueeze(0)": "write v[None] or v[..., None]",
    "h = b[:, §np.newaxis]": "write None",
    "h = §torch.bmm(W, W)": "write A @ b",
    "h = §F.conv2d(W, W)": "write conv(image, kernel), with no batch axis",
    "h = conv(W, W, §bias=b)": "add the bias to the result",
    'h = conv(W, W, padding=§"full")': "a whole number or 'same' or 'valid'",
    "h = §np.array([1, 2])": "write the list alone",
    "h = stack([b, b], §1)": "stack(a, b, axis=1)",
    "h = concat((W, W), §-1)": "concat(a, b, axis=-1)",
    "h = §pad(b, (1, 2))": "pad(v, before, after, axis) is missing after",
    "h = pad(b, §-1, 2)": "at least 0, not -1",
    "p, q = split(b, §[1, 3])": "must be a whole number",
    "h = softmax(W, axis=§(0, 1))": "the axis must be a whole number",
    "h = sum(W, keepdims=§1)": "must be False or True",
    "h = b[§[0, 2]]": "write [v[0], v[2]]",
    "h = §x[t, ..., None]": "x[t][..., None]",
    "h = §W[..., 0, ...]": "at most one '...'",
    "§h[t][0] = 1": "join its parts on the right",
    "§h[t, 0] = 1": "join its parts on the right",
    "h = §zeros()": "is missing shape",
    "h = ones(§*[1, 2])": "write each part out",
    "h = §arange(2, 1)": "arange(2, 1, 1) is empty",
    "h = arange(0, 1, §0.1)": "must be a whole number",
    "h = einsum(§W, W)": "text in quotes",
}
LISTS = {
    "h = §[[1, 2], [3]]": "a vector of 2 and a vector of 1 cannot be stacked or listed",
    "h = §[1, b]": "a scalar and a vector of 4",
    "h = §[]": "at least one element",
    "[p, q] = §[1, 2, 3]": "3 values for 2 names",
    "[§[p, q], r] = W": "the left side is a name",
}
HIDING = {
    "§trace = trace(W)": "the trace that line 7 defines hides the built-in function",
    "stack[t]: input|h = §stack(b, b)": "the stack that line 7 defines hides",
    "def f(pad): return §pad(b, 1, 1)|h = f(1)": "pad is not a function",
    "def conv(a): return a|h = §conv(b, b)": "too many arguments for conv(a)",
}
CUBE = "S: param[2, H, D]|"
IMAGE = "I: input[2, 5, 6]|K: param[H, 2, 3, 3]|"
RANKS = {
    CUBE + "h = §S * U": "a 2 x 4 x 3 array meets a 4 x 3 matrix element by element; give both the same number of axes",
    CUBE + "h = §S + S.T": "a 2 x 4 x 3 array meets a 3 x 4 x 2 array element by element; their sizes must agree",
    CUBE + "h = §S @ U.T": "a 2 x 4 x 3 array by a 3 x 4 matrix: above two axes, the other side has as many",
    CUBE + "h = §S @ S": "a 2 x 4 x 3 array by a 2 x 4 x 3 array: the inner sizes 3 and 4 differ",
    CUBE + "h = §S @ ones(3, D, 1)": "by a 3 x 3 x 1 array: the sizes before the last two must agree",
    CUBE + "h = §concat(S, S[:, 1:])": "a 2 x 4 x 3 array and a 2 x 3 x 3 array",
    CUBE + "h = §stack(S, U)": "a 2 x 4 x 3 array and a 4 x 3 matrix",
    CUBE + "h = §stack(S, S, axis=4)": "stacking a 2 x 4 x 3 array gives no axis 4",
    CUBE + "h = §sum(S, axis=(0, -3))": "an axis of a 2 x 4 x 3 array is named twice",
    CUBE + "h = §cumsum(S)": "needs an axis",
    CUBE + "h = §trace(S)": "not a 2 x 4 x 3 array",
    CUBE + "p, q = §split(S, 2, axis=-1)": "a 2 x 4 x 3 array does not split into 2 equal parts on axis -1",
    CUBE + 'h = §einsum("hk,k", S, b)': 'has "hk" for a 2 x 4 x 3 array',
    CUBE + 'h = §einsum("hkv,v", S, b)': '"v" is 3 in a 2 x 4 x 3 array, but 4 in a vector of 4',
    'h = §einsum("ii", U)': "axes of 4 and of 3 in a 4 x 3 matrix",
    'h = §einsum("ij,j", W)': "names 2 operands, but 1 are given",
    'h = §einsum("ij->k", W)': "but no operand has it",
    'h = §einsum("ij->ii", W)': "twice",
    'h = §einsum("...j->j", W)': 'its result needs "..." too',
    'h = §einsum("i1", W)': "a letter for each axis",
    "h = §sum(W, axis=2)": "a 4 x 4 matrix has no axis 2",
    "h = §reshape(W, 3, 5)": "a 3 x 5 matrix of a 4 x 4 matrix",
    "h = §reshape(W, 3, -1)": "3 does not divide 16",
    "h = §reshape(W, -1, -1)": "at most one -1",
    "h = §tril(b)": "needs a matrix, not a vector of 4",
    "h = §outer(W, b)": "einsum",
    IMAGE + "h = §conv(I[None], K)": "a 1 x 2 x 5 x 6 array with a 4 x 2 x 3 x 3 array as its kernel",
    IMAGE + "h = §conv(I[:1], K)": "the image has 1 channels, and the kernel 2",
    IMAGE + "h = §conv(I, K, groups=3)": "4 outputs do not split into 3 groups",
    IMAGE + "h = §conv(I, K, dilation=3)": "reaches further than the image",
    IMAGE + 'h = §conv(I, K, stride=2, padding="same")': "needs a stride of 1",
    IMAGE + "h = §conv(I, K, stride=(1, 2, 3))": "for a 2 x 5 x 6 array give 2",
}
PER_HEAD = "R: param[2, H, H]|"
SQUARE = "K: param[H, H, 3, 3]|"
RECURRENCES = {
    PER_HEAD + "§h[t] = R @ h[t-1]": "a 2 x 4 x 1 array fits, and so does a 2 x 4 x 2 array",
    PER_HEAD + "§h[t] = R @ h[t+1]": "h[T+1] = zeros(2, H, n)",
    SQUARE + "§h[t] = conv(h[t-1], K, padding=1) + b[:, None, None]": "h[0] = zeros(H, m, n)",
    "§h[t] = softmax(h[t-1] + x[t][0])": "nothing sets the length of h",
    "§h[t] = pad(h[t-1][:-1], 1, 0) + 1": "nothing sets the length of h",
    "§h[t] = reshape(b[:, None] + reshape(h[t-1], H, -1), -1)": "a vector of 4 fits, and so does a vector of 8",
    "§h[t] = concat(x[t][:, None], h[t-1][:, :-1], axis=1)": "h[0] = zeros(D, n)",
    "§h[t] = stack(h[t-1], h[t-1])": "changes size at every step",
    "s[t] = s[t-1] + §s[t-1][0]": "If s is not a scalar, give its shape with a boundary value: s[0] = zeros(n)",
    's[t] = s[t-1] + 1|h = §einsum("hkv,k", tanh(s), b)': "s[0] = zeros(...)",
    "S[t] = b[:, None] * S[t-1] + 1|h = §S[t] @ b": "If S is not a 4 x 1 matrix",
    SQUARE + "I[t]: input[D, 5, 6]|h[t] = §conv(concat(I[t], h[t-1]), K, padding=1)": "the image has 7 channels",
    "h[t] = §softmax(outer(b, sum(h[t-1], axis=0) + x[t]))": "needs an axis",
    # The cause comes before what follows from it.
    "h[t] = h[t-1][0] + §W @ x[t]": "the inner sizes 4 and 3 differ",
    "v = §W @ x[t]|h[t] = v * concat(1, h[t-1][:-1])": "the inner sizes 4 and 3 differ",
}
OUTER = "write outer(a, b) for the matrix, or dot(a, b) for the scalar"
STEP_OR_ELEMENT = "the element is o[t][1], and for the first step, define it as o[t] = ..."
MISREADINGS = {
    "S[t] = S[t-1] + §x[t] @ x[t].T": OUTER,
    "S[t] = S[t-1] + §b @ x[t].T": OUTER,
    "S[t] = S[t-1] + §(b - S[t-1] @ x[t]) @ x[t].T|h = S[t] @ x[t]": OUTER,
    "S[t] = W + §0.5 * b @ (U @ x[t]).T / 2": OUTER,
    "r = x[t].T|q[t] = 2 * r[t-1]|S = §x[t] @ tanh(q)": OUTER,
    "S = §b @ (b.T @ W)": OUTER,
    "c = (b.T @ W).T|S = §b @ c.T": OUTER,
    "def write(v, k): return §v @ k|S = write(b, b.T)": OUTER,
    "S[t] = S[t-1] + W|S[0] = §b @ b.T": OUTER,
    "V: param[H, H] = §repeat(1, H) @ repeat(2, H).T": OUTER,
    SCORED + "assert grad(W) == total(§grad(h[t]) @ h[t-1].T)": OUTER,
    "S = §b @ bᵀ": OUTER,
    "h[t] = §W**T @ b": "a transpose is written W.T",
    "h[t] = §U**T @ b + x[t]": "a transpose is written U.T",
    "h[t] = §x[t]**T @ x[t]": "W.T",
    "A = §(W @ W)**-T": "W.T",
    "def back(M, v): return §M**T @ v|h[t] = back(W, b)": "W.T",
    "S[t] = S[t-1] / 2|S[0] = W|A = §S[t-1]**T": "W.T",
    SCORED + "assert grad(b) == §W ** (T) @ b": "W.T",
    "o = 2 * x[t]|loss[t] = §o[1]": STEP_OR_ELEMENT,
    "K = 1|o, p = split(U @ x, 2)|h[t] = x[t] * §o[K]": STEP_OR_ELEMENT,
    "a = x[t-1]|o = outer(a, a)|def f(v): return v|h = f(§o[1])": STEP_OR_ELEMENT,
    "o = U @ x[t]|" + CELL + "h[0] = §o[1]": STEP_OR_ELEMENT,
    "o = 2 * x[t]|assert §o[1] == 2 * x[t][1]": STEP_OR_ELEMENT,
}
SEASON = "s[t] = s[t-4] + x[t][0]|"
WIDENED = "the boundary value s[0] = b widens s from a scalar to a vector of 4"
BOUNDARIES = {
    SEASON + "§s[0] = b|loss[t] = s[t]**2": WIDENED
    + ", and then line 9 fails: the loss must be a scalar, not a vector of 4. ",
    SEASON + "§s[0] = b|h[t] = s[t-4] * x[t]": WIDENED,
    SEASON + "§s[0] = b|h[t] = U @ concat(s[t], 1, 2)": WIDENED,
    SEASON + "§s[0] = b|c[t] = c[t-1] + s[t]|c[0] = 2 * b|loss = c[T]": WIDENED,
    "r[t] = concat(1, r[t-1][:-1])|r[0] = b|s[t] = s[t-4] + l[t-1]|§s[0] = b|l = sum(r) - s[t-4]|loss = l": WIDENED,
    "s[t] = s[t+4] / 2|§s[T+1] = 2 * b|loss[t] = s[t]": "s[T+1] widens s from a scalar",
    CELL + "§h[0] = W": "h[0] = W widens h from a vector of 4 to a 4 x 4 matrix",
    CELL + "h[0] = b|§loss[t] = h[t]": "write sum(...) or mean(...)",
}
PASTED = {
    "h = W §× b": "'×' (U+00D7 multiplication sign)",
    "h = W§·b": "'@' for a matrix product",
    "h = b§·tanh(b)": "middle dot",
    "h = b§·Wᵀ": "middle dot",
    "h = 2§·b": "middle dot",
    "h = b·§.5 b": "middle dot",
    "h = b §∗ b": "write '*'",
    "h = b §⊗ b": "outer(a, b)",
    "h = §√b": "sqrt(v)",
    "h = b§²": "write b**2",
    "h = W§⁻¹": "W**-1 for a power of each element",
    "h = §½ * b": "write 1/2",
    "h = W§′ @ b": ".T for a transpose",
    "h = W§’ @ b": ".T for a transpose",
    "h = b§ˆ2": "write '**'",
    "h = W^§⊤ @ b": "write .T",
    "h = W§ᵀb": "write .T",
    "h = W⊤§b": "an operator is missing before b",
    "h = U @ x§ₜ": "write x[t]",
    "h = U @ xₜ§₋₁": "write x[t-1]",
    "h = U @ x§⁽ᵗ⁾": "write x[t]",
    "h = W§₁ @ b": "W_1 for a name, or W[1] for an element",
    "h = b[1§–3]": "a:b for a slice",
    "h = b §— b": "em dash",
    "h = b§\u2062b": "(U+2062 invisible times)",
    "h = b§\u202e": "delete it",
    "§“A cell.”": "straight quotes",
    "h = b \\§odot b": "write * for \\odot",
    "h = §π * b": "write pi",
    "h = §𝑊𝑇 @ b": "write W.T",
    "WT: param[H, H]|h = W§ᵀ @ b": "For the name WT, write WT",
    "xt = b|h = x§ₜ": "write x[t]. For the name xt, write xt",
    # Places are those of the typed text, whatever was read for the characters before them.
    "h = where(b\u00a0≤\u200b 0, Wᵀ @ b, −§quux)": "unknown name 'quux'",
    "h = (W)ᵀ @ b\u200b\u200b ⊙ §* b": "invalid syntax",
    "h = (b ⊙ b  # −|  − \u200b§Vᵀ)": "unknown name 'V'",
}
CASES = SPELLING | OPERATORS | CALLS | TIME | STATEMENTS | FUNCTIONS | PYTHON | SHAPES
CASES |= MISREADINGS | BOUNDARIES | PASTED | HABITS | LISTS | HIDING | RANKS | RECURRENCES


def error_of(text, **settings):
    with pytest.raises(ModelError) as caught:
        analyse(parse(text, "m.rnn", settings))
    return caught.value


@pytest.mark.parametrize("case", CASES, ids=ascii)
def test_a_mistake_is_located_and_explained(case):
    text = HEAD + case.replace("|", "\n") + ("\n" if "|return" in case or "§return" in case else "\nreturn b\n")
    before = text[: text.index("§")].split("\n")
    error = error_of(text.replace("§", ""))
    assert CASES[case] in error.message
    assert (error.span.line, error.span.column) == (len(before), len(before[-1]) + 1)


@pytest.mark.parametrize(
    "name",
    (
        *("expm", "asin", "acos", "acosh", "erfc", "log2", "log10", "exp2", "rsqrt", "sort", "det"),
        *("relu6", "selu", "softmin", "softsign", "argmin", "cumprod", "median", "hardsigmoid", "dsigmoid"),
        *("logaddexp", "logsubexp", "logcumsumexp", "lognormal", "np.tan"),
    ),
)
@pytest.mark.parametrize("line", ["h = {}(b)", "def f(a): return {}(a)", "V: param = {}(1)"])
def test_no_guess_is_another_function(name, line):
    message = error_of(HEAD + line.format(name) + "\nreturn b").message
    assert "did you mean" not in message and "tanh" not in message


@pytest.mark.parametrize(
    ("typed", "meant"), [("tahn", "tanh"), ("expp", "exp"), ("sofmax", "softmax"), ("LogSoftmax", "log_softmax")]
)
def test_a_slip_of_the_fingers_is_guessed(typed, meant):
    assert f"did you mean {meant}?" in error_of(HEAD + f"h = {typed}(b)\nreturn h").message


def test_an_error_shows_its_line_with_a_caret_under_wide_characters():
    shown = str(error_of("入力: input\nh = 入力 + quux\nreturn h")).split("\n")
    assert shown[0].startswith("m.rnn:2:10: unknown name 'quux'")
    assert shown[1:] == ["    h = 入力 + quux", " " * 15 + "^"]


@pytest.mark.parametrize("text", ["", "# nothing", '"""Only text."""', "x: input"])
def test_a_file_without_results_is_refused(text):
    assert "no outputs and no loss" in error_of(text).message


@pytest.mark.parametrize(
    ("settings", "line", "message"),
    [
        ({"Q": 1}, 1, "cannot set Q: it is not a constant of this model (its constants: D, H)"),
        ({"W": "1"}, 5, "cannot set W: it is not a constant"),
        ({"H": "many"}, 2, "cannot set H: 'many' is not a number"),
        ({"H": float("nan")}, 2, "not a finite number"),
        ({"H": "1/0"}, 2, "divides by zero"),
        ({"H": 2.5}, 4, "a size must be a whole number"),
        ({"H": 10**9}, 4, "a size must be within the limit"),
        ({"H": "1e999999999"}, 2, "cannot set H: this number needs more than the limit"),
        ({"H": -1}, 4, "a size must be at least 1"),
    ],
)
def test_a_bad_setting_is_refused(settings, line, message):
    error = error_of(HEAD + "return b", **settings)
    assert message in error.message
    assert error.span.line == line


def test_nothing_in_a_file_is_executed(tmp_path):
    call = f"open({str(tmp_path / 'made')!r}, 'w')"
    for text in (
        call,
        f"H = {call}",
        f"W: param[{call}]",
        f"W: {call}",
        f"def f(a={call}): return a",
        f"return {call}",
    ):
        error_of(text)
    assert list(tmp_path.iterdir()) == []
