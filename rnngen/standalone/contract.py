"""Joins a product to the sum that it feeds, as one multiply-add.

A batch gains little from that, but a single step is as slow as its longest chain of operations. It is done here
and not left to the compiler, whose choice depends on its flags.
"""

from collections import Counter
from dataclasses import replace

from rnngen.model.graph import Node, Notes, make
from rnngen.schedule.plan import Loop


def contract(loop: Loop, notes: Notes) -> Loop:
    uses = Counter([*(arg for node in loop.nodes for arg in node.args), *(write.value for write in loop.writes)])
    new: dict[Node, Node] = {}
    depth: dict[Node, int] = {}
    for node in (node for node in loop.nodes if node not in loop.reads):
        depth[node] = 1 + max((depth.get(arg, 0) for arg in node.args), default=0)
        op, args = node.op, [new.get(arg, arg) for arg in node.args]
        products = [arg for arg in node.args if op == "add" and arg.op == "mul" and arg in new and uses[arg] == 1]
        if products:
            last = max(products, key=depth.__getitem__)  # the other has time to finish
            op, args = "fma", [*new.pop(last).args, args[1 - node.args.index(last)]]
        new[node] = make(op, args, node.shape, node.attr, node.level)
        notes.inherit(new[node], node)
    writes = tuple(replace(write, value=new.get(write.value, write.value)) for write in loop.writes)
    return replace(loop, nodes=tuple(dict.fromkeys(new.values())), writes=writes)
