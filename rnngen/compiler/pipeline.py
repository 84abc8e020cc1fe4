"""The whole compiler, from a parsed model file to the sources of its package. Each stage is validated as it is made.

Source -analyse-> model -associate, stabilise-> stable -differentiate-> adjoint -> expanded -> lowered -> plan -emit-> C
"""

from dataclasses import dataclass

from rnngen.compiler.adjoints import objectives
from rnngen.compiler.derivation import Adjoint, Objective, differentiate
from rnngen.compiler.derivation.check import check_adjoint
from rnngen.compiler.derivation.tangents import forward_mode
from rnngen.compiler.emit import emit_package
from rnngen.compiler.garbage import uncollected
from rnngen.compiler.model import analyse
from rnngen.compiler.model.check import check_model
from rnngen.compiler.model.graph import Model
from rnngen.compiler.schedule import Plan, Target, expanded, lowered, planned
from rnngen.compiler.schedule.check import check_plan
from rnngen.compiler.schedule.lowering.check import check_expanded, check_lowered
from rnngen.compiler.schedule.lowering.graph import Graph
from rnngen.compiler.stabilise import stabilise
from rnngen.compiler.stabilise.association import associate
from rnngen.compiler.syntax.tree import Source


@dataclass(frozen=True)
class Program:
    """The stages of one objective: the outputs and their pullback, or the loss and its gradient."""

    adjoint: Adjoint
    expanded: Graph
    lowered: Graph
    plan: Plan


def models_of(source: Source) -> tuple[Model, Model]:
    """As it was written, and with its products regrouped and in its stable forms. Raises `ModelError`."""
    if source.motion:
        written, stable = (forward_mode(model, source).model for model in models_of(source.motion.of))
        check_model(stable)
        return written, stable
    written = analyse(source)
    check_model(written)
    # A claim's nodes would lend their names and places to equal ones in the code, which must not depend on it.
    bare = source.without_claims()
    equations = written if bare is source else analyse(bare)
    stable = stabilise(associate(equations))
    check_model(stable)
    return written, stable


def program_of(stable: Model, objective: Objective, target: Target) -> Program:
    """Raises `ModelError`."""
    adjoint = differentiate(stable, objective)
    check_adjoint(adjoint)
    primitives = expanded(adjoint, target)
    check_expanded(primitives)
    operations = lowered(primitives, target)
    check_lowered(operations)
    plan = planned(operations, target)
    check_plan(plan)
    return Program(adjoint, primitives, operations, plan)


@uncollected()
def generate(source: Source, name: str, dtype: str) -> dict[str, str]:
    """The text of each file of the package `name`. Raises `ModelError`."""
    written, stable = models_of(source)
    plans = {objective: program_of(stable, objective, Target(dtype)).plan for objective in objectives(written)}
    return emit_package(written, plans, name, dtype)
