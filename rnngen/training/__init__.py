"""Training and prediction without PyTorch, and weights files. They work through a compiled module's public calls."""

from rnngen.training.checks import DataError
from rnngen.training.loop import History, fit
from rnngen.training.optimizers import SGD, Adam
from rnngen.training.prediction import predict
from rnngen.training.weights import load, save

__all__ = ["SGD", "Adam", "DataError", "History", "fit", "load", "predict", "save"]
