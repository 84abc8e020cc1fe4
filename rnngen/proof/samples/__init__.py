"""Runs a model on numbers, to refute a claim or to guide the search. No verdict of `proved` rests on this.

counterexample -> numeric, rounding -> operations -> arithmetic, instance
"""
