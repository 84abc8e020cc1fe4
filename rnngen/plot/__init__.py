"""Pictures of training: the learning curve, and how the gradient fades with distance. Drawing needs matplotlib."""

from rnngen.plot.figures import gradient_flow, learning_curve
from rnngen.plot.probe import gradient_sizes

__all__ = ["gradient_flow", "gradient_sizes", "learning_curve"]
