"""What `estimate` returns: plain data, which prints as a table."""

import html
import math
import textwrap
from dataclasses import dataclass

import numpy as np

from rnngen.training.checks import subscript
from rnngen.training.optimizers import Arrays

_WIDTH = 100  # of the notes


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    model: str  # its name
    params: Arrays  # in float64, with the fixed ones
    stderr: Arrays  # like `params`: NaN where there is none, and 0 for a fixed parameter
    loss: float  # summed over all steps and sequences
    converged: bool
    names: tuple[str, ...]  # of the trained numbers, flattened in declared order
    covariance: np.ndarray  # in that order
    steps: int  # without the gaps
    robust: bool
    remarks: dict[str, str]  # by an entry of `names`: why it has no standard error
    notes: tuple[str, ...]  # all that is amiss, in sentences

    @property
    def aic(self) -> float:
        return 2 * self.loss + 2 * len(self.names)

    @property
    def bic(self) -> float:
        return 2 * self.loss + math.log(self.steps) * len(self.names)

    def __repr__(self) -> str:
        rows = self._rows()
        name, value, error = (max(len(row[column]) for row in rows) for column in range(3))
        table = [f"{row[0]:<{name}}  {row[1]:>{value}}  {row[2]:>{error}}  {row[3]}".rstrip() for row in rows]
        notes = [textwrap.fill(note, _WIDTH) for note in self.notes]
        return "\n\n".join([self._headline(), "\n".join(table), *notes])

    def _repr_html_(self) -> str:
        def line(row: tuple[str, ...], tag: str) -> str:
            return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in row)}</tr>"

        head, *body = self._rows()
        table = f"<thead>{line(head, 'th')}</thead><tbody>{''.join(line(row, 'td') for row in body)}</tbody>"
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)
        return f"<div><p>{html.escape(self._headline())}</p><table>{table}</table>{notes}</div>"

    def _headline(self) -> str:
        criteria = f"loss {_criterion(self.loss)}, AIC {_criterion(self.aic)}, BIC {_criterion(self.bic)}"
        steps = f"{self.steps:,} step{'s' * (self.steps != 1)}"
        return f"{self.model}: {'converged' if self.converged else 'NOT CONVERGED'}, {steps}, {criteria}"

    def _rows(self) -> list[tuple[str, ...]]:
        rows: list[tuple[str, ...]] = [("parameter", "estimate", f"{'robust ' * self.robust}std. error", "")]
        trained = set(self.names)
        for name, values in self.params.items():
            if name + subscript((0,) * values.ndim) not in trained:  # a fixed one, which may be large
                continue
            for at in np.ndindex(values.shape):
                label, error = name + subscript(at), float(self.stderr[name][at])
                rows.append((label, f"{values[at]:.6g}", _error(error), self.remarks.get(label, "")))
        return rows


def _criterion(value: float) -> str:
    return f"{value:.3f}" if 0.1 <= abs(value) < 1e12 else f"{value:.6g}"


def _error(value: float) -> str:
    return f"{value:.0f}" if 1e3 <= value < 1e6 else f"{value:.4g}"
