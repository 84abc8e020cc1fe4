"""Each pass over the graph, alone, on the smallest graph that shows its job."""

from fractions import Fraction

import pytest

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Level
from rnngen.compiler.ir.notes import Notes
from rnngen.compiler.ir.ops import views
from rnngen.compiler.ir.types import Type
from rnngen.compiler.schedule.lowering import arrange
from rnngen.compiler.schedule.lowering.addressable import make_addressable
from rnngen.compiler.schedule.lowering.expand import expand
from rnngen.compiler.schedule.lowering.graph import Graph
from rnngen.compiler.schedule.lowering.merge import merge_products
from rnngen.compiler.schedule.lowering.narrow import narrow_slices
from rnngen.compiler.schedule.lowering.operations import Array, Call, Copy, Load, Put, Regroup, Saved, kind_of
from rnngen.compiler.schedule.lowering.recompute import recompute_cheap_values
from rnngen.compiler.schedule.lowering.split import split_products
from rnngen.compiler.schedule.memory import Port, Role
from rnngen.compiler.schedule.work import Kind
from rnngen.errors import ModelError
from tests.schedule.support import BATCH


def graph_of(*outputs, gradients=()):
    values = [*((Role.OUTPUT, value) for value in outputs), *((Role.INPUT_GRADIENT, value) for value in gradients)]
    ports = {Port(role, f"v{n}", value.shape, Level.STEP): value for n, (role, value) in enumerate(values)}
    return Graph(tuple(ports), {port: Put(port, Level.STEP)(value) for port, value in ports.items()}, {}, {}, Notes())


def results(graph):
    return [put.args[0] for put in graph.puts.values()]


def series(name, *shape):
    return ops.Input(name, Type(shape), Level.STEP)()


def load(name, *shape, role=Role.INPUT):
    return Load(Port(role, name, shape, Level.STEP), shape)()


def product(name, vector, outputs):
    shape = (vector.size, outputs)
    packed = Call(Kind.PACK, shape, corners=((0, 0),))(Array(Port(Role.PARAM, name, shape, Level.CALL), shape)())
    return Call(Kind.PRODUCT, (outputs,))(packed, vector)


def merged(graph):
    ports = [node.op.port for node in graph.nodes if isinstance(node.op, Array)]
    return merge_products(Graph((*ports, *graph.ports), graph.puts, {}, {}, graph.notes))


# ---- expand ----


def test_a_chain_of_layout_operations_becomes_one_view():
    x = series("x", 24)
    chain = ops.index(ops.transpose(ops.reshape(x, (2, 3, 4)), 2, 0, 1), (slice(None, None, -2), 1))
    assert results(expand(graph_of(chain), BATCH)) == [ops.View((2, 3), (15,), ((-2,), (4,)))(x)]


def test_constants_are_folded_from_the_definitions():
    (folded,) = results(expand(graph_of(ops.SOFTPLUS(ops.number(-80))), BATCH))
    assert float(folded.op.value) == pytest.approx(1.8048513878454153e-35, rel=1e-15)


def test_only_a_constant_of_the_backward_pass_may_be_too_small():
    tiny = ops.MUL(series("x"), ops.number(Fraction(1, 10**50)))
    assert results(expand(graph_of(gradients=[tiny]), BATCH)) == [tiny]
    with pytest.raises(ModelError, match="outside float32's range"):
        expand(graph_of(tiny), BATCH)


# ---- split ----


def test_a_product_with_a_concat_is_a_sum_of_products_with_its_parts():
    x, h, weights = series("x", 4), series("h", 6), ops.Parameter("W", (5, 10))()
    (summed,) = results(split_products(graph_of(ops.Contract("ij", "j", "i")(weights, ops.concat([x, h])))))
    expected = [(views.window(weights, (0, 0), (5, 4)), x), (views.window(weights, (0, 4), (5, 6)), h)]
    assert summed.op is ops.ADD and [term.args for term in summed.args] == expected


def test_a_view_inside_one_part_of_a_concat_reads_that_part():
    x, h = series("x", 4), series("h", 6)
    inside, across = (views.window(ops.concat([x, h]), (start,), (3,)) for start in (5, 2))
    assert results(split_products(graph_of(inside, across))) == [views.window(h, (1,), (3,)), across]


# ---- arrange ----


def test_an_operation_on_repeated_values_is_done_once():
    v = load("v", 5)
    wide = views.arranged(v, (3, 5, 4), [None, 0, None])
    assert views.unviewed(arrange.apply(ops.EXP, wide))[0] is ops.EXP(v)


def test_transposed_operands_are_worked_through_in_the_order_of_memory():
    a, b = load("a", 3, 5), load("b", 3, 5)
    result = arrange.apply(ops.ADD, views.permuted(a, (1, 0)), views.permuted(b, (1, 0)))
    assert result is views.permuted(ops.ADD(a, b), (1, 0))
    assert arrange.reduce_along(ops.Sum, views.permuted(a, (1, 0)), (0,)) is ops.Sum((1,))(a)


def test_only_a_reshape_that_joins_padded_axes_is_a_copy():
    matrix = ops.EXP(load("a", 4, 6))
    assert arrange.reshape(matrix, (2, 2, 3, 2)).args == (matrix,)
    assert arrange.reshape(matrix, (24,)) is Regroup((24,))(matrix)
    assert isinstance(arrange.reshape(load("a", 4, 6), (24,)).op, Load)  # the caller's array has no padding


# ---- merge, narrow ----


def test_products_of_one_vector_become_parts_of_one_product():
    x = load("x", 8)
    first, second = results(merged(graph_of(product("A", x, 4), product("B", x, 6))))
    assert first.args == second.args and first.args[0].args[0].op.corners == ((0, 0), (0, 4))
    assert (first.op.start, second.op.start) == ((0,), (4,))


def test_a_sum_of_products_becomes_one_only_in_the_backward_pass():
    a, b = (load(name, 8, role=Role.COTANGENT) for name in "ab")
    summed = ops.ADD(product("A", a, 4), product("B", b, 4))
    assert results(merged(graph_of(summed))) == [summed]
    (one,) = results(merged(graph_of(gradients=[summed])))
    assert kind_of(one) is Kind.PRODUCT and one.args[1] is ops.concat([a, b])


def test_a_function_that_is_read_only_in_parts_is_computed_in_parts():
    x = load("x", 6, 4)
    part = views.window(ops.TANH(x), (2, 0), (2, 4))
    assert results(narrow_slices(graph_of(part))) == [ops.TANH(views.window(x, (2, 0), (2, 4)))]
    assert results(narrow_slices(graph_of(part, ops.TANH(x)))) == [part, ops.TANH(x)]


# ---- addressable, recompute ----


def test_a_routine_gets_a_copy_of_an_operand_that_is_out_of_order():
    x = load("x", 16)
    strided, part = views.view(x, (8,), (0,), [(2,)]), views.window(x, (3,), (8,))
    first, second = results(make_addressable(graph_of(product("A", strided, 4), product("A", part, 4))))
    assert (first.args[1], second.args[1]) == (Copy()(strided), part)


def test_a_large_transposed_operand_of_a_loop_is_transposed_first_and_a_small_one_is_not():
    def plus_transpose(n):
        return ops.ADD(load("a", n, n), views.permuted(load("a", n, n), (1, 0)))

    large, small = results(make_addressable(graph_of(plus_transpose(8), plus_transpose(3))))
    assert kind_of(large.args[1]) is Kind.TRANSPOSE and small is plus_transpose(3)


def test_cheap_values_are_computed_again_from_those_that_are_saved():
    gate, g = ops.SIGMOID(load("x", 8)), load("g", 8, role=Role.COTANGENT)
    rest = ops.SUB(ops.ONE, gate)
    backward = results(recompute_cheap_values(graph_of(rest, gradients=[ops.MUL(g, gate), ops.MUL(g, rest)])))[1:]
    assert [term.args[1] for term in backward] == [Saved()(gate), ops.SUB(ops.ONE, Saved()(gate))]
