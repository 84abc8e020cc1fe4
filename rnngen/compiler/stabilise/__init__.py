"""Replaces formulas that overflow as written with equal ones that do not.

functions     a library function that the file spells out becomes that function
exponentials  finds the values that are built from exponentials, along `paths`, and what reads them
rescale       computes those as `factor * exp(exponent)`, in the arithmetic of `scaled`, `products` and `across_steps`

`association` is a pass of its own, which a build runs first. It puts products in their cheapest order.

Each step that is taken is left in `Model.identities`, for `rnngen check` to prove.
"""

from rnngen.compiler.model.graph import Model
from rnngen.compiler.stabilise.exponentials import Exponentials
from rnngen.compiler.stabilise.functions import recognise_functions
from rnngen.compiler.stabilise.paths import Paths
from rnngen.compiler.stabilise.rescale import rescale


def stabilise(model: Model, for_reading: bool = False) -> Model:
    """The same model, name for name, in stable forms. Claims keep to the model as written.

    A scale cancels out of every gradient, so a derivation reads better without it. `for_reading` keeps only the
    forms that shorten one, the logarithms of probabilities, and holds for sequences that have steps.
    """
    model, quotients = recognise_functions(model)
    return rescale(model, Exponentials(model, Paths(model, for_reading), quotients))
