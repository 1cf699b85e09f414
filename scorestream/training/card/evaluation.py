"""A fitted card measured on the training loans and the test loans."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from scorestream.reports import ScoreCounts, auc, band_edges, bands, gini, ks
from scorestream.training.binning.supervised import Variable
from scorestream.training.card.points import BinPoints, Card
from scorestream.training.card.summary import (
    BinCounts,
    BinRow,
    Performance,
    Strength,
    Summary,
    VariableRow,
)
from scorestream.training.data.bins import OTHER, Binned, Groups
from scorestream.training.data.columns import Floats, Loans
from scorestream.training.encoding import (
    Encoded,
    Plain,
    applied_to,
    design_of,
    obeys_constraints,
    optimizer_of,
    relations_of,
)
from scorestream.training.job import Job
from scorestream.training.pipeline import Fitted
from scorestream.training.regression import significance
from scorestream.training.regression.fit import mean_loss
from scorestream.training.regression.stepwise import Stepwise


@dataclass(frozen=True)
class Measured:
    """One set of loans under the card. `losses` are those of the fits without each variable."""

    total: float
    variables: dict[str, Encoded]
    mean_loss: float
    losses: dict[str, float]
    scores: ScoreCounts | None

    def strength(self, name: str) -> Strength:
        variable = self.variables[name]
        value = variable.binned.information_value if isinstance(variable, Variable) else None
        return Strength(value, self.losses[name] - self.mean_loss)

    def counts(self, name: str) -> list[BinCounts]:
        variable = self.variables[name]
        return _bin_counts(variable.binned) if isinstance(variable, Variable) else []

    def performance(self, edges: list[float]) -> Performance:
        if (scores := self.scores) is None:
            return Performance(self.total, self.mean_loss)
        ranking = auc(scores), gini(scores), ks(scores), bands(scores, edges)
        return Performance(self.total, self.mean_loss, scores.bad_rate, *ranking)


def measure(job: Job, fitted: Fitted, card: Card, test: Loans | None) -> list[Measured]:
    """Return the training set's measurements, and then the test set's if there is one."""
    fit, variables = fitted.fit, fitted.variables
    smaller = significance.neighbours(fitted.regression, fit, fit.names)
    losses = {name: other.mean_loss for name, other in smaller.items()}
    sets = [Measured(job.loans.total, variables, fit.mean_loss, losses, _scores(card, job.loans))]
    if test is not None:
        variables = applied_to(test, variables)
        design = design_of(test, variables)
        whole, *parts = (
            mean_loss(job.options.loss, test, design.predict(each.weights))
            for each in (fit, *smaller.values())
        )
        losses = dict(zip(smaller, parts, strict=True))
        sets.append(Measured(test.total, variables, whole, losses, _scores(card, test)))
    return sets


def _scores(card: Card, loans: Loans) -> ScoreCounts | None:
    if not loans.binary:
        return None
    return ScoreCounts.of(card.score(loans).round(9), 1 - loans.target, loans.weight)


def edges_of(training: Measured) -> list[float]:
    return [] if training.scores is None else band_edges(training.scores, "frequency")


def _bin_counts(binned: Binned) -> list[BinCounts]:
    events = binned.bads if binned.binary else binned.sums
    rows = zip(
        *(x.tolist() for x in (binned.counts, binned.shares, events, binned.woe)), strict=True
    )
    return [
        BinCounts(count, share, event / count, woe) if count else BinCounts(0.0, 0.0, None, None)
        for count, share, event, woe in rows
    ]


def summarise(
    job: Job, fitted: Fitted, card: Card, sets: list[Measured], stepwise: Stepwise | None
) -> Summary:
    rows = _variable_rows(job, fitted, card, sets)
    centring = sum((row.mean or 0.0) * (row.coefficient or 0.0) for row in rows)
    training, *test = (measured.performance(edges_of(sets[0])) for measured in sets)
    return Summary(
        selected=list(fitted.variables),
        path=[step.action for step in fitted.steps[1:]],
        intercept=float(fitted.fit.weights[0]) - centring,
        weights={
            row.name: [b.weight for b in row.bins] if row.coefficient is None else row.coefficient
            for row in rows
        },
        warnings=job.notes.warnings,
        messages=job.notes.messages,
        left_out=job.notes.left_out,
        target=job.options.target,
        bad=job.classes.bad if job.classes else None,
        encoding=job.options.encoding,
        loss=job.options.loss,
        optimizer=optimizer_of(job),
        constraints_ignored=bool(job.constraints) and not obeys_constraints(job),
        scale=card.scale,
        base_points=card.base_points,
        training=training,
        test=test[0] if test else None,
        variables=rows,
        criterion=stepwise.criterion if stepwise else None,
        steps=fitted.steps,
    )


def _variable_rows(job: Job, fitted: Fitted, card: Card, sets: list[Measured]) -> list[VariableRow]:
    regression, fit = fitted.regression, fitted.fit
    valid = _tests_are_valid(job, fitted)
    tests = significance.stay_tests(regression, fit) if valid else {}
    rows = []
    for name, variable in fitted.variables.items():
        coefficient = error = None
        if job.options.encoding != "dummy":
            unit = variable.deviation if isinstance(variable, Plain) else 1.0
            coefficient = float(fit.x[regression.parameters[name][0]]) / unit
            if name in tests and tests[name].statistic > 0:
                error = abs(coefficient) / tests[name].statistic ** 0.5
        training, *test = (measured.strength(name) for measured in sets)
        p_value = tests[name].p if name in tests else None
        row = VariableRow(name, training, test[0] if test else None, p_value, coefficient, error)
        points = card.characteristics[name]
        if isinstance(variable, Plain):
            row = replace(row, mean=variable.mean)
        elif isinstance(points, BinPoints):
            weights = fit.weights[regression.columns[name]]
            row = replace(
                row,
                grouped=isinstance(points.bins, Groups),
                bins=_bin_rows(points, weights, [measured.counts(name) for measured in sets]),
                constraints=[r.text for r in relations_of(job, name, variable.binned)],
            )
        rows.append(row)
    return rows


def _tests_are_valid(job: Job, fitted: Fitted) -> bool:
    """Wald and F tests assume an unpenalised, unconstrained fit."""
    if job.options.encoding != "dummy":
        return True
    binned = [variable for variable in fitted.variables.values() if isinstance(variable, Variable)]
    held_back = any(v.smoothing is not None or v.binned.pure.any() for v in binned)
    return not held_back and not (job.constraints and obeys_constraints(job))


def _bin_rows(points: BinPoints, weights: Floats, counts: list[list[BinCounts]]) -> list[BinRow]:
    indexes = [*range(points.bins.size + OTHER), *range(OTHER, 0)]
    weights = np.where(np.abs(weights) < 1e-13, 0.0, weights)
    return [
        BinRow(
            index,
            label,
            float(weights[index]),
            float(points.points[index]),
            counts[0][index],
            counts[1][index] if counts[1:] else None,
        )
        for index, label in zip(indexes, points.bins.labels(), strict=True)
    ]
