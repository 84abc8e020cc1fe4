"""Derivatives beyond the gradient. Each call compiles a forward mode of the model when it is first needed."""

from rnngen.sensitivity.hessians import hessian, hvp
from rnngen.sensitivity.jacobians import jacobian

__all__ = ["hessian", "hvp", "jacobian"]
