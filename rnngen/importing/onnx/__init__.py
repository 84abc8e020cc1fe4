"""Reads an ONNX graph as a model file. Each file imports only from those before it in this list.

elements      numbers every element that the model will compute, so that moving data is moving numbers
spelling      an array of such numbers as an expression: slices, reshapes and joins
tidying       drops, merges and names equations, so that they read well
writer        collects the declarations and the equations, and turns state into reads of earlier steps
operands      lines up an operator's inputs at one step
operators/    the equations of each operator that computes
topology      what the nodes read and move
translation   walks the graph, folding constants and moving data with ONNX's own evaluator
original      loads the file and runs it
ports         an input or an output, as the graph declares it
states        which outputs come back as inputs
interface     the inputs, as the user has settled them
comparison    runs the original beside the result
readings      finds out which axis is time, if any
"""

from rnngen.importing.onnx.readings import read

__all__ = ["read"]
