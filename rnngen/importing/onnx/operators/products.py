"""Operators that multiply and sum: matrix products, look-ups and Fourier transforms."""

from collections.abc import Callable

import numpy as np

from rnngen.importing.onnx.elements import Tensor, Untranslatable
from rnngen.importing.onnx.operands import LETTERS, Call, Operands
from rnngen.importing.onnx.operators.elementwise import combined
from rnngen.importing.onnx.writer import Writer, literal


def contracted(
    writer: Writer, labels: str, *labelled: tuple[Tensor, str], role: str = "W", kind: str = "param"
) -> Tensor:
    """As `einsum`, and written with `@` where that will do."""
    operands = Operands(writer, *labelled)
    long = [operands.long_in(place) for place in range(len(labelled))]
    summed = [[label for label in each if label not in labels] for each in long]
    free = ["".join(label for label in each if label in labels) for each in long]
    if len(long) == 2 and summed[0] and set(summed[0]) == set(summed[1]) and not set(free[0]) & set(free[1]):
        weights, data = (1, 0) if operands.tensors[1].is_known else (0, 1)
        inner = "".join(summed[data])
        left, right = (data, weights) if _lies_in_rows(operands, data, free[data], inner) else (weights, data)
        sides = {left: (free[left], inner), right: (inner, free[right])}
        factors = (operands.arranged(place, *filter(None, axes)) for place, axes in sides.items())
        text = " @ ".join(writer.text(factor, role, kind) for factor in factors)
        groups = list(filter(None, (free[left], free[right])))
    else:
        groups = list(operands.long(labels))
        texts = (writer.text(operands.arranged(place, *each), role, kind) for place, each in enumerate(long))
        text = f'einsum("{",".join(long)}->{"".join(groups)}", {", ".join(texts)})'
    if operands.time and operands.time not in labels:
        text, writer.sums_steps = f"total({text})", True
    return operands.result(text, groups, labels, is_main=True)


def _lies_in_rows(operands: Operands, place: int, free: str, inner: str) -> bool:
    """Whether it would have to be transposed to stand on the right."""
    if not free:
        return False
    numbers = operands.arranged(place, free, inner).array
    down, across = (np.median(np.abs(np.diff(numbers, axis=axis))) for axis in (0, 1))
    return bool(across < down)


def _matrix_product(call: Call) -> Tensor:
    batch = LETTERS[: max(len(call[0].shape), len(call[1].shape), 2) - 2]
    matrices = "yx" if call.setting("transA") else "xy", "zy" if call.setting("transB") else "yz"
    left, right = (
        (batch + own)[-len(call[n].shape) :] if len(call[n].shape) > 1 else "y" for n, own in enumerate(matrices)
    )
    labels = batch + "x" * ("x" in left) + "z" * ("z" in right)
    return contracted(call.writer, labels, (call[0], left), (call[1], right))


def _general_product(call: Call) -> Tensor:
    result = _matrix_product(call)
    alpha, beta = (np.float32(call.setting(name, 1)) for name in ("alpha", "beta"))
    if alpha != 1:
        result = combined(call.writer, f"{literal(alpha)} * {{0}}", result)
    if (bias := call.optional(2)) and beta:
        result = combined(
            call.writer, f"{{0}} + {f'{literal(beta)} * ' * bool(beta != 1)}{{1}}", result, bias, roles=("", "b")
        )
    return result


def _einsum(call: Call) -> Tensor:
    given, arrow, labels = call.setting("equation", "").replace(" ", "").partition("->")
    terms, tensors = given.split(","), [call[place] for place in range(len(call.inputs))]
    spare = "".join(letter for letter in LETTERS + LETTERS.upper() if letter not in given)
    widths = [len(tensor.shape) - len(term.replace("...", "")) for term, tensor in zip(terms, tensors, strict=True)]
    dots = spare[: max(widths)]
    if not arrow:
        labels = "..." + "".join(
            sorted(letter for letter in set(given) if letter.isalpha() and given.count(letter) == 1)
        )
    terms = [term.replace("...", dots[len(dots) - width :]) for term, width in zip(terms, widths, strict=True)]
    if not all(term.isascii() and (term.isalpha() or not term) for term in terms):
        raise Untranslatable("its equation is malformed")
    labelled = []
    for tensor, term in zip(tensors, terms, strict=True):
        once = "".join(dict.fromkeys(term))  # a letter that repeats takes a diagonal
        labelled.append((Tensor(np.einsum(f"{term}->{once}", tensor.array), tensor.is_known, tensor.origin), once))
    return contracted(call.writer, labels.replace("...", dots), *labelled)


def _look_up(call: Call) -> Tensor:
    """`Gather` with indices that are not constants."""
    writer, (table, indices) = call.writer, (call[0], call[1])
    axis, own, picks = call.setting("axis", 0), LETTERS[: len(table.shape)], LETTERS[::-1][: len(indices.shape)]
    before, picked, after = own.partition(own[axis])
    rows, labels = table.shape[axis], before + picks + after
    operands = Operands(writer, (table, own), (indices, picks))
    read = writer.elements.values[writer.elements.owners(operands.tensors[1].array).flat[0]]
    given = next((value for value in writer.inputs if value.name == read.name), None)
    if given:
        writer.whole_numbers[given.name] = range(rows)
    if (
        given
        and given.size == 1
        and given.classes in (0, rows)
        and not operands.long(picks)
        and operands.time != picked
    ):
        read.classes = given.classes = rows
        long = operands.long(before + after)
        return operands.result(
            f"{writer.text(operands.arranged(0, picked, *long), 'E')}[{read.text}]", long, labels, True
        )
    places = Tensor(np.arange(rows), True)
    is_picked = combined(writer, f"{{0}} == {{1}} or {{0}} == {{1}} - {rows}", indices[..., None], places)
    return contracted(writer, labels, (is_picked, picks + picked), (table, own), role="E")


def fourier(writer: Writer, signal: Tensor, length: int, is_inverse: bool, is_one_sided: bool) -> Tensor:
    """Along the last axis but one. The last has the real part and perhaps the imaginary one."""
    count, parts = signal.shape[-2:]
    transform = (np.fft.irfft if is_one_sided else np.fft.ifft) if is_inverse else np.fft.fft
    basis = transform(np.eye(count)[:, None] * np.array([1, 1j])[:parts, None], length)
    basis = basis[..., : length // 2 + 1] if is_one_sided and not is_inverse else basis
    basis = np.stack([basis.real, basis.imag], -1) if np.iscomplexobj(basis) else basis[..., None]
    batch = LETTERS[: len(signal.shape) - 2]
    labelled = (signal, batch + "wx"), (Tensor(basis, True), "wxyz")
    return contracted(writer, batch + "yz", *labelled, role="basis", kind="fixed")


def _discrete_fourier(call: Call) -> Tensor:
    axis = call.setting("axis", -2 if call.opset >= 20 else 1, 2)
    is_inverse, is_one_sided = bool(call.setting("inverse")), bool(call.setting("onesided"))
    count = call[0].shape[axis]
    length = call.setting("dft_length", 2 * (count - 1) if is_inverse and is_one_sided else count, 1)
    signal = call[0].moved(lambda array: np.moveaxis(array, axis, -2))
    result = fourier(call.writer, signal, int(np.ravel(length)[0]), is_inverse, is_one_sided)
    return result.moved(lambda array: np.moveaxis(array, -2, axis))


OPERATORS: dict[str, Callable[[Call], Tensor]] = {
    "MatMul": _matrix_product,
    "Gemm": _general_product,
    "Einsum": _einsum,
    "Gather": _look_up,
    "DFT": _discrete_fourier,
}
