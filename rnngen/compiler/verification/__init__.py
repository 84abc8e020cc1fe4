"""Holds what was compiled to the NumPy reference. verifier.py is the driver; exports share the draws and tolerances."""
