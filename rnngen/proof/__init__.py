"""`rnngen check`: proves the adjoints that the C is generated from, and proves or refutes a file's claims.

prover -> chain_rule, stable_forms    the derivation, one local identity at a time
       -> claims                      a verdict, from a proof (identity, search, guide) or a counterexample

A proof spells nodes out (unfolding) as polynomials (polynomial, terms), and decides whether those are zero (cases,
functions). A counterexample runs them on samples (numeric, arithmetic). Both take each function from `meaning` and
any other operation from `operations`, and work at the shrunken `sizes`. Neither uses a rule of the compiler's.
"""

from rnngen.proof.prover import check, prove
from rnngen.proof.report import Report, Verdict

__all__ = ["Report", "Verdict", "check", "prove"]
