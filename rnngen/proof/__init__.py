"""`rnngen check`: proves the adjoints that the C is generated from, and proves or refutes a file's claims."""

from rnngen.proof.prover import check, prove
from rnngen.proof.report import Report, Verdict

__all__ = ["Report", "Verdict", "check", "prove"]
