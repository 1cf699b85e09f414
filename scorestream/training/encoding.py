"""Variables as the terms of a regression, under dummy, WOE or no encoding."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from scorestream.training.binning.supervised import Variable
from scorestream.training.data.bins import Binned
from scorestream.training.data.columns import Column, Floats, Loans, Numbers
from scorestream.training.job import Job
from scorestream.training.options import Optimizer
from scorestream.training.regression.constraints import Relation, constrained, relations
from scorestream.training.regression.design import Design, DummyDesign, PlainDesign
from scorestream.training.regression.fit import Regression
from scorestream.training.regression.terms import Term, plain_term, woe_term


@dataclass(frozen=True)
class Plain:
    """A number that enters as it is. It is fitted in standard units, with its mean if missing."""

    mean: float
    deviation: float

    @classmethod
    def of(cls, column: Numbers, weight: Floats) -> "Plain":
        known = ~np.isnan(column.values)
        unit = float(np.abs(column.values[known]).max()) or 1.0  # Squares must not overflow.
        values = column.values[known] / unit
        mean = float(np.average(values, weights=weight[known]))
        deviation = float(np.average((values - mean) ** 2, weights=weight[known])) ** 0.5
        return cls(mean * unit, deviation * unit or 1.0)

    def standardised(self, column: Column) -> Floats:
        assert isinstance(column, Numbers)
        return np.nan_to_num((column.values - self.mean) / self.deviation)


Encoded = Variable | Plain


def optimizer_of(job: Job) -> Optimizer:
    if job.options.optimizer == "auto":
        return "sqp" if job.constraints else "newton"
    return job.options.optimizer


def obeys_constraints(job: Job) -> bool:
    return optimizer_of(job) in ("barrier", "sqp")


def relations_of(job: Job, name: str, binned: Binned) -> list[Relation]:
    return [
        r for constraint in job.constraints.get(name, []) for r in relations(constraint, binned)
    ]


def regression_of(job: Job, variables: Mapping[str, Encoded], free: set[str]) -> Regression:
    """Return the regression on these variables, with the constraints on all but the `free`."""
    terms = {name: _term(job, name, variable, name in free) for name, variable in variables.items()}
    design = design_of(job.loans, variables)
    return Regression(job.loans, design, terms, job.options.loss, optimizer_of(job))


def _term(job: Job, name: str, variable: Encoded, free: bool) -> Term:
    if isinstance(variable, Plain):
        return plain_term()
    if job.options.encoding == "woe":
        return woe_term(variable.binned, job.options.loss)
    term = variable.term(job.options.loss)
    wanted = [] if free else relations_of(job, name, variable.binned)
    return constrained(term, name, wanted) if wanted and obeys_constraints(job) else term


def design_of(loans: Loans, variables: Mapping[str, Encoded]) -> Design:
    """Return the design matrix. Binned variables must hold the bins of these loans."""
    rows = len(loans.target)
    if binned := [v.binned for v in variables.values() if isinstance(v, Variable)]:
        return DummyDesign(rows, binned)
    plain = {name: v for name, v in variables.items() if isinstance(v, Plain)}
    return PlainDesign(rows, [v.standardised(loans.columns[name]) for name, v in plain.items()])


def applied_to(loans: Loans, variables: Mapping[str, Encoded]) -> dict[str, Encoded]:
    """Return the same variables with other loans in their bins."""
    return {
        name: v if isinstance(v, Plain) else Variable(Binned.of(v.binned.bins, name, loans))
        for name, v in variables.items()
    }
