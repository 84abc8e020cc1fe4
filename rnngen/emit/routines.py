"""Writes each `Routine`, and the ends of each line, as calls into the C that all models share."""

from rnngen.emit.addresses import Address, Addresses, as_matrix, stride_of
from rnngen.emit.loops import block
from rnngen.model.graph import Level, Node
from rnngen.schedule.lowered import Block
from rnngen.schedule.plan import Buffer, Port, Ring, Routine


def write_routine(routine: Routine, addresses: Addresses, stepwise: bool = False) -> list[str]:
    node = routine.node
    out = addresses.of(routine.result, node.level)
    operands = [addresses.of(operand, node.level) for operand in routine.operands]
    m, n = as_matrix(node.shape)
    match node.op, operands:
        case "packed", _:
            return [
                f"pack(&at->team, {out.base()}, LANES, PANEL({m}), {place.row}, {_block(arg, matrix, place)});"
                for arg, matrix, place in zip(node.args, operands, node.attr, strict=True)
            ]
        case "table", _:
            return [
                f"pack_table(at, {out.base()}, PAD({n}), {_block(arg, matrix, place)});"
                for arg, matrix, place in zip(node.args, operands, node.attr, strict=True)
            ]
        case "product", [weights, vector]:
            function = "multiply_step" if stepwise else "multiply"
            arguments = f"at, {_rows(out)}, {_rows(vector)}, {weights.base()}, {node.args[1].size}, {n}"
            is_backward = isinstance(routine.result.store, Buffer) and routine.result.store.backward
            return [f"{function}({arguments});", *[f"drop_dead_terms({arguments});"] * is_backward]
        case "outer_sum", [a, b]:
            adjoint = ("LEFT", "RIGHT")[node.attr]
            return [f"add_weight_gradients(at, {out.base()}, {_rows(a)}, {_rows(b)}, {m}, {n}, ADJOINT_{adjoint});"]
        case "scatter_sum", [label, b]:
            return [f"add_by_label(at, {out.base()}, {_rows(label)}, {_rows(b)}, {m}, {n});"]
        case "row_sum", [term]:
            return [f"add_rows(at, {out.base()}, {_rows(term)}, {term.pitch}, {m}, {n});"]
        case "accumulate", [term]:
            return [f"add_to_totals(at, (double *){out.array}, {_rows(term)}, {term.pitch}, {m}, {n});"]
    statement = _on_one_row(routine, addresses, out, operands)
    return [*block("for (int64_t row = at->first; row < at->end; row++)", [statement]), "team_wait(&at->team);"]


def _rows(address: Address) -> str:
    return f"{address.base()}, {address.stride}"


def _block(matrix: Node, address: Address, place: Block) -> str:
    rows, columns = matrix.shape
    return f"{place.column}, {address.base()}, {address.pitch}, {rows}, {columns}, {str(place.transposed).lower()}"


def _on_one_row(routine: Routine, addresses: Addresses, result: Address, operands: list[Address]) -> str:
    node, out = routine.node, result.row()
    m, n = as_matrix(node.shape)
    match node.op, operands:
        case "label", _:
            return f"*({out}) = (real)io->{addresses.names[node.attr]}[at->place[row]];"
        case "length", _:
            return f"*({out}) = (real)at->lengths[row];"
        case "given", _:
            return f"*({out}) = io->{addresses.names[node.attr]} != NULL;"
        case "lookup", [table, label]:
            return f"look_up({out}, {table.base()}, {label.row()}, {node.args[0].shape[0]}, {n});"
        case "total", [running]:
            return f"round_total({out}, (const double *){running.array} + row * {node.size}, {m}, {n});"
        case "leftover", [ring]:
            return f"sum_line({out}, at, &{line_name(ring.name)}, {ring.array}, row);"
        case "cumsum", [a]:
            return f"running_sum({out}, {a.row()}, {n}, {str(node.attr).lower()});"
        case "repeat", [a]:
            return f"repeat_each({out}, {a.row()}, {node.args[0].size}, {node.attr});"
        case "pool", [a]:
            return f"sum_runs({out}, {a.row()}, {n}, {node.attr});"
        case "transpose", [a]:
            return f"transpose_matrix({out}, {result.pitch}, {a.row()}, {a.pitch}, {n}, {m});"
        case "matmul", [a, b]:
            inner = node.args[0].shape[1]
            function = "multiply_matrices(" if node.attr is None else "multiply_adjoint_matrices(at, "
            return f"{function}{out}, {a.row()}, {a.pitch}, {b.row()}, {b.pitch}, {m}, {inner}, {n});"
    raise AssertionError(f"no C for {node.op}")


def line_name(buffer_name: str) -> str:
    return f"{buffer_name}_shape"


def describe_line(ring: Ring) -> str:
    """The initialiser of its `struct line`."""
    assert ring.buffer.line
    port = ring.entering or ring.leaving
    m, n = as_matrix(ring.buffer.shape)
    return f"{{{ring.buffer.line.offset}, {port.depth if port else 0}, {m}, {n}, {stride_of(ring.buffer)}}}"


def open_line(ring: Ring, addresses: Addresses) -> str:
    boundary = "NULL, 0, 0"
    if ring.boundary:
        address = addresses.of(ring.boundary, Level.SEQUENCE)
        boundary = f"{_rows(address)}, {address.pitch}"
    return f"open_line(at, {_line(ring.buffer, addresses)}, {boundary}, {_state(ring, ring.entering, addresses)});"


def close_line(ring: Ring, addresses: Addresses) -> str:
    return f"close_line(at, {_line(ring.buffer, addresses)}, {_state(ring, ring.leaving, addresses)});"


def _line(buffer: Buffer, addresses: Addresses) -> str:
    name = addresses.names[buffer]
    return f"&{line_name(name)}, mem->{name}"


def _state(ring: Ring, port: Port | None, addresses: Addresses) -> str:
    return f"{f'io->{addresses.names[port]}' if port else 'NULL'}, {str(ring.buffer.backward).lower()}"
