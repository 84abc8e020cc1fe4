"""Regroups products, so that each costs what its best order costs, given how often each factor changes.

network  reads nested products, scalings, transposes and diagonals as one sum of products over labelled axes
parts    reads a sum, a concat or a choice as parts that can be multiplied one by one
costs    estimates the work of a product, and of the graph as it is written
search   finds the cheapest order, and builds it

It runs on the model as written. So the stable forms and the gradients are those of the regrouped equations, and a
matrix that is never formed has no gradient either.
"""

from rnngen.compiler.ir.delays import ends_of, reachable
from rnngen.compiler.ir.graph import Node
from rnngen.compiler.model.graph import Model
from rnngen.compiler.ordering import postorder
from rnngen.compiler.stabilise.association.costs import Ledger
from rnngen.compiler.stabilise.association.network import is_contraction
from rnngen.compiler.stabilise.association.search import regrouped
from rnngen.compiler.stabilise.exponentials import Exponentials
from rnngen.compiler.stabilise.paths import Paths

_MOST_ROUNDS = 16  # each looks at a few factors at a time, so a long chain takes several


def associate(model: Model) -> Model:
    """The same model, name for name. It is left alone where no other order is clearly cheaper."""
    for _ in range(_MOST_ROUNDS):
        if not (better := _better_products(model)):
            break
        model = _with(model, better)
    return model


def _better_products(model: Model) -> dict[Node, Node]:
    results = [model.values[name] for name in (*model.source.outputs, "loss") if name in model.values]
    results += ends_of(model.delays)
    nodes = reachable(results, model.delays)
    # The top and the bottom of such a quotient may each overflow, so no other factor may come between them.
    quotients = set(filter(Exponentials(model, Paths(model, False), ()).is_quotient, nodes))
    ledger, better = Ledger(nodes, results, quotients), {}
    for node in nodes:
        ledger.enter(node)
        if is_contraction(node) and (found := regrouped(node, ledger)):
            better[node], ledger.spent[node] = found
    return better


def _with(model: Model, better: dict[Node, Node]) -> Model:
    notes, nodes = model.notes.copy(), model.nodes()
    new: dict[Node, Node] = {}
    for node in nodes:
        wanted = better.get(node, node)
        for part in postorder([wanted], lambda part: () if part in new else part.args):
            new[part] = new.get(part) or part.op(*(new[arg] for arg in part.args))
        new[node] = new[wanted]
        notes.inherit(new[node], node)
    return model.rewritten(new, notes)
