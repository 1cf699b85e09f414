"""Variables as the terms of a regression, under dummy, WOE or no encoding."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from scorestream.training.binning.variables import BinnedVariable
from scorestream.training.data.bins import Binned
from scorestream.training.data.columns import Column, Floats, NumberColumn, PastLoans
from scorestream.training.job import TrainingJob
from scorestream.training.options import Optimizer
from scorestream.training.regression.constraints import Relation, constrained, relations
from scorestream.training.regression.design import Design, DummyDesign, PlainDesign
from scorestream.training.regression.fit import PenalisedRegression
from scorestream.training.regression.terms import RegressionTerm, plain_term, woe_term


@dataclass(frozen=True)
class Plain:
    """A number that enters as it is. It is fitted in standard units, with its mean if missing."""

    mean: float
    deviation: float
    never_negative: bool
    """If so, a negative number counts as missing."""

    @classmethod
    def of(cls, column: NumberColumn, weight: Floats) -> "Plain":
        known = ~np.isnan(column.values)
        unit = float(np.abs(column.values[known]).max()) or 1.0  # Squares must not overflow.
        values = column.values[known] / unit
        mean = float(np.average(values, weights=weight[known]))
        deviation = float(np.average((values - mean) ** 2, weights=weight[known])) ** 0.5
        return cls(mean * unit, deviation * unit or 1.0, bool(values.min() >= 0))

    def centred(self, column: Column) -> Floats:
        """Return each value less the mean, and 0 where it counts as missing."""
        assert isinstance(column, NumberColumn)
        is_known = column.values >= (0 if self.never_negative else -np.inf)
        return np.where(is_known, column.values - self.mean, 0.0)


Encoded = BinnedVariable | Plain


def optimizer_of(job: TrainingJob) -> Optimizer:
    """Return the optimiser of the final fit. `auto` never ignores a constraint."""
    if job.options.optimizer == "auto":
        return "sqp" if job.constraints else "newton"
    return job.options.optimizer


def obeys_constraints(job: TrainingJob) -> bool:
    return optimizer_of(job) in ("barrier", "sqp")


def relations_of(job: TrainingJob, name: str, binned: Binned) -> list[Relation]:
    return [
        r for constraint in job.constraints.get(name, []) for r in relations(constraint, binned)
    ]


def regression_of(
    job: TrainingJob, variables: Mapping[str, Encoded], unconstrained: Collection[str] = ()
) -> PenalisedRegression:
    """Return the regression on these variables, constrained but for the `unconstrained`."""
    terms = {
        name: _term(job, name, variable, name in unconstrained)
        for name, variable in variables.items()
    }
    design = design_of(job.loans, variables)
    return PenalisedRegression(job.loans, design, terms, job.options.loss, optimizer_of(job))


def _term(job: TrainingJob, name: str, variable: Encoded, unconstrained: bool) -> RegressionTerm:
    if isinstance(variable, Plain):
        return plain_term()
    if job.options.encoding == "woe":
        return woe_term(variable.binned, job.options.loss)
    term = variable.term(job.options.loss)
    wanted = [] if unconstrained else relations_of(job, name, variable.binned)
    return constrained(term, name, wanted) if wanted and obeys_constraints(job) else term


def design_of(loans: PastLoans, variables: Mapping[str, Encoded]) -> Design:
    """Return the design matrix. Binned variables must hold the bins of these loans."""
    rows = len(loans.target)
    if binned := [v.binned for v in variables.values() if isinstance(v, BinnedVariable)]:
        return DummyDesign(rows, binned)
    plain = {name: v for name, v in variables.items() if isinstance(v, Plain)}
    columns = [v.centred(loans.columns[name]) / v.deviation for name, v in plain.items()]
    return PlainDesign(rows, columns)


def applied_to(loans: PastLoans, variables: Mapping[str, Encoded]) -> dict[str, Encoded]:
    """Return the same variables with other loans in their bins."""
    return {
        name: v if isinstance(v, Plain) else BinnedVariable(Binned.of(v.binned.bins, name, loans))
        for name, v in variables.items()
    }
