"""The room that int8 weights take in an export, and their C. templates/standalone/int8_products.h has the layout."""

import math

import numpy as np

from rnngen.compiler.reference.int8 import PIECE_TERMS, pieces, weight_levels
from rnngen.compiler.schedule.memory import Buffer, matrix_of
from rnngen.standalone.literals import braced


def room(buffer: Buffer, lanes: int) -> int:
    """In reals. With vectors it allows for the totals, which only some instructions need."""
    k, n = matrix_of(buffer.shape)
    columns, count = n + -n % lanes, len(pieces(k))
    scales = (count * columns + 1) // 2
    return math.prod(buffer.shape[:-2]) * ((_quads(k) + count * (lanes > 1)) * columns + scales + -scales % lanes)


def stack_room(buffer: Buffer, lanes: int) -> int:
    """In reals, for the levels of the vector that it multiplies."""
    return _quads(min(matrix_of(buffer.shape)[0], PIECE_TERMS)) + lanes


def spelled(name: str, buffer: Buffer, values: np.ndarray, panel_columns: int) -> tuple[str, str]:
    """The declaration and the initialiser of a struct for each matrix."""
    k, n = matrix_of(buffer.shape)
    (panels, rest), count = divmod(n, panel_columns), len(pieces(k))
    levels = [f"panels[{panels}][{_quads(k)}][4 * PANEL_COLUMNS]"] * bool(panels)
    levels += [f"rest[{_quads(k)}][4 * PAD({rest})]"] * bool(rest)
    matrices = [_initialiser(matrix.T, panel_columns) for matrix in values.reshape(-1, k, n)]
    declaration = f"""struct {{
        ALIGNED int8_t {", ".join(levels)};
#if BYTE_PRODUCTS
        int32_t totals[{count}][PAD({n})];
#endif
        uint16_t scales[{count}][PAD({n})];
    }} {name}[{len(matrices)}]"""
    return declaration, "    {\n" + ",\n".join(matrices) + "}"


def _quads(terms: int) -> int:
    return -(-terms // 4)


def _initialiser(weights: np.ndarray, panel_columns: int) -> str:
    n, k = weights.shape
    levels, scales = zip(*(weight_levels(weights[:, piece]) for piece in pieces(k)), strict=True)
    quads = np.pad(np.hstack(levels), [(0, 0), (0, -k % 4)]).reshape(n, -1, 4).swapaxes(0, 1).reshape(-1, 4 * n)
    panels = np.split(quads, range(4 * panel_columns, 4 * n + 1, 4 * panel_columns), 1)
    indent = " " * 6
    lines = [f"{braced(part, indent)}," for part in (np.array(panels[:-1]), panels[-1]) if part.size]
    lines += ["#if BYTE_PRODUCTS", f"{braced(np.array([each.sum(1) for each in levels]), indent)},", "#endif"]
    return "\n".join(["     {", *lines, braced(np.array(scales).view(np.uint32) >> 16, indent) + "}"])
