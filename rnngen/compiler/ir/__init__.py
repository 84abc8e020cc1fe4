"""The typed graph in which every stage from the model to the schedule is written. It imports no SymPy.

sizes, types  what a value is: an element type and axes, whose lengths remember their expressions
graph         `Node`, and what every definition of an operation (`Op`) answers
ops/          the definitions, which are frozen dataclasses made by `records`
delays        how time enters the graph
notes         what people call the nodes
check, dump   the validator and the printer that the stages share
"""
