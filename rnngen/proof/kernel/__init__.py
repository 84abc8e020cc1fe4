"""What must be trusted for a verdict of `proved`. It imports nothing from the search or the samples.

chain_rule, stable_forms, congruence   what is to be proved of a derivation
gradients, domain, scope               what a claim says: of which gradients, where, and at which sizes
rules                                  the steps that a search may take
notation, operations, meaning, sizes   nodes as polynomials in index notation
algebra                                whether such a polynomial is zero
"""
