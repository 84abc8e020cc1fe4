"""Warnings about what has no effect, which is allowed but is usually a slip."""

from collections.abc import Iterator

from rnngen.compiler.ordering import postorder
from rnngen.compiler.syntax.tree import Source, names_read, walk


def unread(source: Source) -> tuple[str, ...]:
    return *_declarations(source), *_boundaries(source), *_transposes(source), *_tests_for_nan(source)


def _declarations(source: Source) -> Iterator[str]:
    def needs(name: str) -> list[str]:
        return names_read(equation.value for equation in source.equations_of(name))

    read = set(postorder([*source.outputs, "loss"], needs))
    for name, declaration in source.declarations.items():
        if name not in read:
            yield declaration.span.show(f"warning: no output and no loss reads {name}; use it or remove it")


def _boundaries(source: Source) -> Iterator[str]:
    """Such as g[0] for a series that runs backward, and so starts from g[T+1]."""
    equations = (*source.equations.values(), *source.before.values(), *source.after.values())
    parts = walk(*(equation.value for equation in equations))
    read = {(e.attr[0], e.attr[1] > 0) for e in parts if e.op == "step" and e.attr[1]}
    for side, ahead, step, other in ((source.before, False, "t-k", "T+1"), (source.after, True, "t+k", "0")):
        for name, equation in side.items():
            if (name, ahead) not in read:
                hint = f"; did you mean {name}[{other}]?" if (name, not ahead) in read else ""
                yield equation.span.show(f"warning: nothing reads {name}[{step}], so no step sees this value{hint}")


def _tests_for_nan(source: Source) -> Iterator[str]:
    """Elsewhere y != y finds the gaps."""
    gapped = {name for name, declaration in source.declarations.items() if declaration.has_gaps}
    tests = (e for e in walk(*(equation.value for equation in source.equations.values())) if e.op == "eq")
    idle = (e.span for e in tests if e.args[0].reads in gapped and len({(a.op, str(a.attr)) for a in e.args}) == 1)
    for span in dict.fromkeys(idle):
        yield span.show("warning: a gap reads as 0, so an input always equals itself; write observed(y[t])")


def _transposes(source: Source) -> Iterator[str]:
    """PyTorch's transpose(M, 0, 1) swaps those two axes, and NumPy's, which is ours, leaves them."""
    parts = walk(*(equation.value for equation in source.equations.values()))
    idle = (e.span for e in parts if e.op == "transpose" and e.attr["axes"] in ((0, 1), (-2, -1)))
    for span in dict.fromkeys(idle):
        yield span.show("warning: transpose takes the axes in their new order, so this changes nothing; write M.T")
