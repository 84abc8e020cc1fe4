"""Recognises a call of a layer, such as `chain(reverse(f), 2)(x, H=8)`, and matches its arguments. No value is read."""

import ast
from collections.abc import Mapping
from typing import NamedTuple

from rnngen.compiler.ir.ops import Argument
from rnngen.compiler.syntax import hints, signatures
from rnngen.compiler.syntax.statements import Statements

_WRAPPERS = {"reverse": (Argument("f"),), "chain": (Argument("f"), Argument("n"))}


class LayerCall(NamedTuple):
    node: ast.Call
    name: str  # of the layer, where it is called
    layer: Statements
    wrappers: tuple[ast.expr | None, ...]  # from the outside in: the n of a chain, or None for a reverse
    arguments: Mapping[str, ast.expr]
    settings: Mapping[str, ast.expr]  # for the constants of an imported model

    @property
    def is_chained(self) -> bool:
        return any(self.wrappers)


def layer_call(node: ast.expr, body: Statements) -> LayerCall | None:
    if not isinstance(node, ast.Call):
        return None
    callee, wrappers = node.func, list[ast.expr | None]()
    while isinstance(callee, ast.Call) and (wrapper := body.built_in(callee.func)) in _WRAPPERS:
        given = signatures.bind(callee, wrapper, _WRAPPERS[wrapper], body.document)
        (callee,) = given["f"]
        wrappers.append(given["n"][0] if "n" in given else None)
    name = callee.id if isinstance(callee, ast.Name) else ""
    owner = body.owner(name)
    if not owner or name not in owner.layers:
        if wrappers:
            message = "reverse and chain take a layer by its name: an imported model, or a def under @layer"
            raise body.document.error(message, callee)
        return None
    layer = owner.layers[name]
    if not layer.results:
        raise body.document.error(f"{name} returns nothing, so it cannot be called", node)
    settable = [] if layer.parent else [each for each in layer.definitions if each not in layer.stepped]
    settings: dict[str, ast.expr] = {}
    for keyword in node.keywords:
        if keyword.arg not in (*layer.arguments, *settable):
            hint = hints.for_spelling(keyword.arg or "", [*layer.arguments, *settable]) or layer.how_to_call(name)
            what = "argument" if layer.parent else "input or constant"
            raise body.document.error(f"{name} has no {what} {keyword.arg or '**'}; {hint}", keyword)
        if keyword.arg in settings:
            raise body.document.error(f"{keyword.arg} is given twice", keyword)
        if keyword.arg and keyword.arg in settable:
            settings[keyword.arg] = keyword.value
    if len(node.args) > len(layer.arguments):
        raise body.document.error(f"too many arguments for {name}; {layer.how_to_call(name)}", node)
    rest = ast.copy_location(ast.Call(callee, node.args, [k for k in node.keywords if k.arg not in settings]), node)
    # What an imported model can do without is known only once it is read.
    signature = tuple(
        Argument(each, required=bool(layer.parent) and each not in layer.defaults) for each in layer.arguments
    )
    arguments = {each: value for each, (value,) in signatures.bind(rest, name, signature, body.document).items()}
    return LayerCall(node, name, layer, tuple(wrappers), arguments, settings)
