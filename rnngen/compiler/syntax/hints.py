"""What to write instead, for the slips that people bring from papers, NumPy and PyTorch."""

import difflib
import keyword
import re
from collections.abc import Iterable, Sequence

from rnngen import limits
from rnngen.compiler.syntax import characters, numbers
from rnngen.compiler.syntax.tree import KINDS

MODEL_FILE = (
    "a model is a .rnn file, a short UTF-8 text of equations such as `rnngen models lstm` prints; "
    "`rnngen import` makes one from a trained network"
)
IMPORTS = "write 'import lstm' for a shipped model, or 'from . import cell' for cell.rnn beside this file"

_KINDS = "|".join(KINDS)
_OURS = {
    "max(a, b)": "maximum fmax",
    "min(a, b)": "minimum fmin",
    "log(v)": "ln",
    "a ** b": "pow power",
    "v**2": "square",
    "A @ b": "matmul mm mv bmm",
    'einsum("ij,jk->ik", A, B) with the axes named': "tensordot",
    "dot(a, b)": "inner vdot",
    "concat(a, b)": "cat concatenate hstack append",
    "stack(a, b) of vectors, or concat(A, B) of matrices": "vstack",
    "stack(a, b, axis=1)": "column_stack",
    "reshape(v, -1)": "flatten ravel",
    "reshape(v, m, n)": "view unflatten",
    "transpose(S, 0, 2, 1), which names every axis in its new order": "permute swapaxes moveaxis movedim",
    "v[None] or v[..., None]": "unsqueeze expand_dims",
    "v[0] or v[..., 0]": "squeeze",
    "v[::-1]": "flip",
    "concat(v[-1:], v[:-1]) for a shift by one": "roll",
    "concat(v, v), or repeat(v, n) to repeat each element": "tile",
    "repeat(v, n)": "repeat_interleave",
    "v[None] * ones(m, n)": "broadcast_to expand",
    "diag(M)": "diagonal",
    "conv(image, kernel), with no batch axis": "conv1d conv2d",
    "max(v) or max(v, axis=0)": "amax",
    "min(v) or min(v, axis=0)": "amin",
    "the list alone, as in [[1, 2], [3, 4]]": "array asarray tensor",
    "c * ones(m, n)": "full",
    "len(v) or v.shape[k]": "size numel shape",
    "sum(v) over elements, or total(e) over steps": "Σ",
    "log(exp(a) - exp(b))": "logsubexp",
    "split(v, n)": "chunk",
    "clip(v, lo, hi)": "clamp hardtanh",
    "stop_grad(v)": "detach stop_gradient",
    "eye(n)": "identity",
    "sigmoid(v)": "σ sigma expit logistic",
    "silu(v)": "swish",
    "atan(v)": "arctan",
    "atan2(a, b)": "arctan2",
    "asinh(v)": "arcsinh",
    "lgamma(v)": "gammaln loggamma",
    "-floor(-v)": "ceil",
    "logdet(A)": "slogdet",
    "inv(A)": "inverse",
    "argmax(-v)": "argmin",
    "sample(logits)": "multinomial categorical",
    "observed(y[t]), of an input that is declared with | None": "isnan",
    "where(v > 0, v, expm1(v))": "elu",
    "max(v, 0.01 * v)": "leaky_relu",
    "where(v > 0, 1, 0)": "heaviside step",
    "sqrt(dot(v, v))": "norm",
    "0, which fits any shape, or zeros(n)": "zeros_like",
    "1, which fits any shape, or ones(n)": "ones_like",
    "noise(n), or normal(std) in an initial value": "randn",
    "uniform(lo, hi)": "rand",
}
_FUNCTIONS = {foreign: ours for ours, names in _OURS.items() for foreign in names.split()}
_NAMES = {
    "e": "for Euler's number write exp(1)",
    "π": "write pi",
    "inf": "numbers are finite; write a large one, such as 1e30",
    "newaxis": "write None",
}
_SIZES = "a size is len(v) or v.shape[k], or in reshape -1"
_ATTRIBUTES = {
    **dict.fromkeys(("shape", "size", "ndim"), _SIZES),
    **{name: _NAMES[name] for name in ("e", "inf", "newaxis")},
    "pi": "write pi",
    "mT": "to swap the last two axes write transpose(S, 0, 2, 1)",
}
# By the keyword that was typed: the argument that the function must have for the hint to apply, and the hint.
_KEYWORDS = {
    **dict.fromkeys(("dim", "dims", "axes"), ("axis", "write axis=")),
    "keepdim": ("keepdims", "write keepdims="),
    "diagonal": ("k", "write k="),
    "bias": ("kernel", "add the bias to the result, as in conv(image, kernel) + b[:, None, None]"),
    "weight": ("kernel", "write kernel="),
    "p": ("rate", "write rate="),
    "training": ("rate", "training= belongs to the call of the model"),
    "num_classes": ("K", "write K="),
    "dtype": ("", "all values have the dtype that the model is built with"),
}
_CONTINUE = "to go on over several lines, put the right side in brackets"

# Tried in order on the line that Python could not read, less its comment.
_LINES = (
    (r"^\s*(from|import)\s", IMPORTS + ", whose name must be a name in Python too, such as my_cell"),
    (r":\s*param\s*\[[^\]]*\b(min|max)\s*=", "bounds follow the sizes, as in param[3](min=0, max=1)"),
    (r"^\s*(\w+)\(t\)\s*[=:]", r"a step goes in square brackets: write \1[t]"),
    (r"(\w+)_\{(t.*?)\}", r"a step goes in square brackets: write \1[\2]"),
    (r"^[^'\"]*\\[a-zA-Z]{2}", "LaTeX is not read; write * for \\\\odot, @ for a matrix product and .T for ^\\\\top"),
    (r"^\s*assert\b[^=]*=[^=]*$", "a claim is written with '==': assert A == B"),
    (r"^[^'\"]*\w'[^']*$", "a name cannot hold a prime; a transpose is .T"),
    (r"^[^'\"]*\blambda\b", "'lambda' is a word of Python's syntax and cannot be a name; write lambda_"),
    (r"\.\*", "'*' already works element by element, and '@' is the matrix product"),
    (r"^\s*(%|//)|(%|//)\s+\w+\s+\w+", "a comment starts with '#'"),
    (r"^[^=]*=.*[-+*/@]\s*$|^\s*[-+*/@]", _CONTINUE),
)


def for_syntax(message: str, line: str) -> str:
    """Python's complaint about a line, or a better one for slips that are particular to equations."""
    line = line[:1000].partition("#")[0]
    if "too many nested" in message:
        return f"brackets are nested deeper than the limit of {limits.NESTING}"
    if "integer string conversion" in message:
        return numbers.TOO_LARGE
    if "invalid non-printable" in message:
        return f"{message}; delete it"
    if "·" in (code := characters.without_prose(line)):  # which Python takes for part of a name
        return characters.complaint(code, code.index("·"))
    if "invalid decimal literal" in message:
        return "a product needs its sign: write 2 * h for 2h"
    word = re.match(rf"\s*(\w+)\s*(\[.*?\])?\s*(=|:\s*({_KINDS}))", line)
    if word and keyword.iskeyword(word[1]):
        return reserved(word[1])
    for pattern, hint in _LINES:
        if slip := re.search(pattern, line):
            return slip.expand(hint)
    if "unexpected indent" in message:
        return f"only the body of a def is indented; {_CONTINUE}"
    pair = re.search(r"=.*?(?<!\w)(\w+)[\])]*\s+(\w+)", line)
    if pair and "invalid syntax" in message and not any(map(keyword.iskeyword, pair.groups())):
        return f"an operator is missing before {pair[2]}; a product needs '*' or '@'"
    return message


def reserved(word: str) -> str:
    return f"'{word}' is a word of Python's syntax and cannot be a name; write {word}_"


def through(others: Sequence[str]) -> str:
    """The rest of a circle."""
    return f", through {', '.join(others[:5])}" if others else ""


def for_spelling(name: str, known: Iterable[str]) -> str | None:
    spellings = {other.lower(): other for other in known}
    close = difflib.get_close_matches(name.lower()[:50], spellings, n=1, cutoff=0.7)
    return f"did you mean {spellings[close[0]]}?" if close else None


def for_attribute(name: str) -> str:
    return _ATTRIBUTES.get(name, "functions are written as in sum(v)")


def for_keyword(name: str | None, arguments: Iterable[str]) -> str | None:
    needed, hint = _KEYWORDS.get(name or "", ("", None))
    return hint if needed in ("", *arguments) else None


def for_function(name: str, known: Iterable[str]) -> str:
    if name in _FUNCTIONS:
        return f"write {_FUNCTIONS[name]}"
    meant = next((other for other in known if _is_mistyped(name, other)), None)
    return _for_kind(name) or (f"did you mean {meant}?" if meant else "define it with def")


def _is_mistyped(typed: str, function: str) -> bool:
    """Whether only a slip of the fingers parts the two. Looking alike is not enough, as tan and tanh show."""
    a, b = (re.sub(r"(\D)\1+", r"\1", name[:50].lower().replace("_", "")) for name in (typed, function))
    if a[:1] != b[:1]:
        return False
    if sorted(a) == sorted(b):
        return True
    # Related functions differ at an end, or by a whole syllable, and short names are close to many.
    inside = len(b) > 5 and a[-1] == b[-1] and abs(len(a) - len(b)) <= 1
    return inside and difflib.SequenceMatcher(None, a, b).ratio() > 0.8


def for_name(name: str, known: Iterable[str], is_size: bool) -> str:
    known = set(known)
    if (step := re.fullmatch(r"(.+?)_?(t|prev|tm1)", name)) and step[1] in known:
        return f"a step goes in square brackets: write {step[1]}[{'t' if step[2] == 't' else 't-1'}]"
    if name.endswith("T") and name[:-1] in known:
        return f"for a transpose write {name[:-1]}.T"
    define = f"define it, as in '{name} = 16'" if is_size else f"define it, or declare it as in '{name}: param[H]'"
    return _NAMES.get(name) or _for_kind(name) or for_spelling(name, known) or define


def _for_kind(name: str) -> str | None:
    if re.fullmatch(_KINDS, name):
        return f"a declaration has a colon and square brackets, as in 'a: {name}[H]'"
    return None
