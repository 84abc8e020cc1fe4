"""The last stage: generated sources to a compiled, verified and installed package.

Nothing is imported here, so that finding a model or a cached module never pays for the compiler.
"""
