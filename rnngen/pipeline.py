"""The whole compiler, from a parsed model file to the sources of its package.

text -parse-> Source -analyse-> Model -differentiate-> Adjoint -schedule-> Plan -emit-> C and Python
"""

from rnngen.derivation import Adjoint, Objective, differentiate
from rnngen.emit import emit_package
from rnngen.model import analyse
from rnngen.stabilise import stabilise
from rnngen.model.graph import Model
from rnngen.schedule import schedule
from rnngen.syntax.tree import Source


def adjoints(written: Model) -> dict[Objective, Adjoint]:
    """What the C is generated from: the adjoint of the outputs, and of the loss if there is one."""
    model = stabilise(written)
    objectives: list[Objective] = ["outputs"] if model.loss is None else ["outputs", "loss"]
    return {objective: differentiate(model, objective) for objective in objectives}


def generate(source: Source, name: str, dtype: str) -> dict[str, str]:
    """The text of each file of the package `name`. Raises `ModelError`."""
    model = analyse(source)
    plans = {objective: schedule(adjoint, dtype) for objective, adjoint in adjoints(model).items()}
    return emit_package(model, plans, name, dtype)
