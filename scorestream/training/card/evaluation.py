"""A fitted card measured on the training loans and the test loans."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from scorestream.reports import ScoreCounts, auc, band_edges, bands, gini, ks
from scorestream.reports.validation import calibration_bands
from scorestream.training.binning.variables import BinnedVariable
from scorestream.training.card.points import BinPoints, PointsCard
from scorestream.training.card.summary import (
    BinCounts,
    BinSummary,
    Performance,
    Strength,
    VariableSummary,
)
from scorestream.training.data.bins import OTHER, Groups
from scorestream.training.data.columns import Floats, PastLoans
from scorestream.training.encoding import (
    Encoded,
    Plain,
    applied_to,
    design_of,
    obeys_constraints,
    relations_of,
)
from scorestream.training.job import TrainingJob
from scorestream.training.pipeline import Fitted
from scorestream.training.regression import significance
from scorestream.training.regression.fit import mean_loss


@dataclass(frozen=True)
class Measured:
    """One set of loans under the card."""

    loans: PastLoans
    variables: dict[str, Encoded]
    mean_loss: float
    losses_without: dict[str, float]
    """The mean loss of the fit without each variable."""

    def strength(self, name: str) -> Strength:
        variable = self.variables[name]
        value = variable.binned.information_value if isinstance(variable, BinnedVariable) else None
        return Strength(value, self.losses_without[name] - self.mean_loss)

    def bin_counts(self, name: str, index: int) -> BinCounts:
        variable = self.variables[name]
        assert isinstance(variable, BinnedVariable)
        binned = variable.binned
        count = float(binned.counts[index])
        if not count:
            return BinCounts(0.0, 0.0, None, None)
        events = binned.bads if binned.binary else binned.sums
        return BinCounts(
            count=count * self.loans.weight_unit,
            share=float(binned.shares[index]),
            rate=float(events[index]) / count,
            woe=float(binned.woe[index]),
        )


def measure(job: TrainingJob, fitted: Fitted, test: PastLoans | None) -> list[Measured]:
    """Return the training set's measurements, and then the test set's if there is one."""
    fit = fitted.fit
    smaller = significance.neighbours(fitted.regression, fit, fit.names)
    losses = {name: other.mean_loss for name, other in smaller.items()}
    training = Measured(job.loans, fitted.variables, fit.mean_loss, losses)
    if test is None:
        return [training]
    variables = applied_to(test, fitted.variables)
    design = design_of(test, variables)

    def test_loss(weights: Floats) -> float:
        return mean_loss(job.options.loss, test, design.predict(weights))

    losses = {name: test_loss(other.weights) for name, other in smaller.items()}
    return [training, Measured(test, variables, test_loss(fit.weights), losses)]


def score_counts(card: PointsCard, loans: PastLoans) -> ScoreCounts | None:
    """Return the goods and bads at each score, or None if the target is a quantity."""
    if not loans.binary:
        return None
    scores = card.score(loans).round(9)
    return ScoreCounts.of(scores, 1 - loans.target, loans.weight * loans.weight_unit)


def score_edges(training: ScoreCounts | None) -> list[float]:
    """Return the edges of the bands in which every set is shown: the training set's deciles."""
    return [] if training is None else band_edges(training, "frequency")


def performance(
    card: PointsCard, measured: Measured, scores: ScoreCounts | None, edges: list[float]
) -> Performance:
    """Return how well the card ranks one set, and how near its bad rates are to the scale's."""
    if scores is None:
        return Performance(measured.loans.total * measured.loans.weight_unit, measured.mean_loss)
    promised = None
    if card.scale:
        promised = special.expit((card.scale.offset - scores.scores) / card.scale.factor)
    return Performance(
        count=scores.total,
        mean_loss=measured.mean_loss,
        bad_rate=scores.bad_rate,
        auc=auc(scores),
        gini=gini(scores),
        ks=ks(scores),
        bands=bands(scores, edges),
        calibration=[] if promised is None else calibration_bands(scores, promised, edges),
    )


def correlations(card: PointsCard, typical: PastLoans) -> dict[str, dict[str, float]]:
    """Return the correlation of each two characteristics' points, or 0 if one never varies."""
    names = list(card.characteristics)
    if not names:
        return {}
    points = np.array([card.characteristics[name].score(typical.columns[name]) for name in names])
    points -= points.mean(axis=1, keepdims=True)
    products = points @ points.T
    lengths = np.sqrt(products.diagonal()).clip(1e-9)
    matrix = (products / np.outer(lengths, lengths)).round(4)
    return {
        name: dict(zip(names, row, strict=True))
        for name, row in zip(names, matrix.tolist(), strict=True)
    }


def variable_summaries(
    job: TrainingJob, fitted: Fitted, card: PointsCard, sets: list[Measured]
) -> list[VariableSummary]:
    """Return each variable of the card, as measured on the training set and any test set."""
    regression = fitted.regression
    valid = _tests_are_valid(job, fitted)
    tests = significance.stay_tests(regression, fitted.fit) if valid else {}
    rows = []
    for name, variable in fitted.variables.items():
        coefficient = None
        standard_error = None
        if job.options.encoding != "dummy":
            unit = variable.deviation if isinstance(variable, Plain) else 1.0
            coefficient = float(fitted.fit.x[regression.parameters[name][0]]) / unit
            if name in tests and tests[name].statistic > 0:
                standard_error = abs(coefficient) / tests[name].statistic ** 0.5
        points = card.characteristics[name]
        weights = fitted.fit.weights[regression.columns[name]]
        relations = [] if isinstance(variable, Plain) else relations_of(job, name, variable.binned)
        rows.append(
            VariableSummary(
                name=name,
                training=sets[0].strength(name),
                test=sets[1].strength(name) if sets[1:] else None,
                p_value=tests[name].p if name in tests else None,
                coefficient=coefficient,
                standard_error=standard_error,
                mean=variable.mean if isinstance(variable, Plain) else None,
                grouped=isinstance(points, BinPoints) and isinstance(points.bins, Groups),
                bins=_bins(name, points, weights, sets) if isinstance(points, BinPoints) else [],
                constraints=[relation.text for relation in relations],
            )
        )
    return rows


def _tests_are_valid(job: TrainingJob, fitted: Fitted) -> bool:
    """Wald and F tests assume an unpenalised, unconstrained fit to outcomes that were observed."""
    if any(table.role == "rejects" for table in job.tables):
        return False
    if job.options.encoding != "dummy":
        return True
    binned = [v for v in fitted.variables.values() if isinstance(v, BinnedVariable)]
    held_back = any(v.smoothing is not None or v.binned.pure.any() for v in binned)
    return not held_back and not (job.constraints and obeys_constraints(job))


def _bins(name: str, points: BinPoints, weights: Floats, sets: list[Measured]) -> list[BinSummary]:
    indexes = [*range(points.bins.size + OTHER), *range(OTHER, 0)]
    weights = np.where(np.abs(weights) < 1e-13, 0.0, weights)
    return [
        BinSummary(
            index=index,
            label=label,
            weight=float(weights[index]),
            points=float(points.points[index]),
            training=sets[0].bin_counts(name, index),
            test=sets[1].bin_counts(name, index) if sets[1:] else None,
        )
        for index, label in zip(indexes, points.bins.labels(), strict=True)
    ]
