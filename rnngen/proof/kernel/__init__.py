"""What must be trusted for a verdict of `proved`. It imports nothing from the search or the samples.

chain_rule, forward_mode               what is to be proved of a derivation
stable_forms, congruence               and of the forms that it goes through
gradients, domain, scope               what a claim says: of which gradients, where, and at which sizes
rules                                  the steps that a search may take
notation, operations, meaning, sizes   nodes as polynomials in index notation
algebra                                whether such a polynomial is zero
"""
