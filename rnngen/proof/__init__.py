"""`rnngen check`: proves the adjoints that the C is generated from, and proves or refutes a file's claims.

prover -> derivation, claims, mistakes   the verdicts, and the advice that goes with them
       -> search                         looks for proofs; need not be trusted
       -> samples                        runs the model on numbers, for counterexamples and to guide the search
       -> kernel                         says what is to be proved, and checks each step

None of them uses a rule of the compiler's.
"""

from rnngen.proof.prover import check, prove
from rnngen.proof.report import Report, Verdict

__all__ = ["Report", "Verdict", "check", "prove"]
