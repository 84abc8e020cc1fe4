"""Looks for proofs, by the kernel's rules alone. Nothing here has to be trusted.

strategy -> induction, sensitivities -> unfolding -> guide -> cuts
local                                     the chain rule, one node at a time
"""
