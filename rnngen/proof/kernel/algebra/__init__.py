"""Decides whether a polynomial in indexed arrays is zero. It knows nothing of models.

cases -> sums -> functions, indices -> terms -> binders -> integers -> rings -> polynomial
"""
