"""Reject inference: giving declined applicants the outcomes that they are assumed to have had."""

from dataclasses import replace

import msgspec
import numpy as np
from scipy import special

from scorestream.errors import ScorestreamError
from scorestream.reports import ScoreCounts, band_edges
from scorestream.training.data.columns import Floats, Integers, PastLoans, stacked
from scorestream.training.data.reading import Data, open_source
from scorestream.training.data.target import checked_weights
from scorestream.training.encoding import applied_to, design_of
from scorestream.training.job import TrainingJob, read_like_training
from scorestream.training.options import RejectMethod
from scorestream.training.pipeline import Fitted

_PARCELS = 10


class RejectInference(msgspec.Struct, frozen=True):
    """What was assumed about the rejects. Nothing in the data can confirm `odds_factor`."""

    method: RejectMethod
    odds_factor: float
    count: float
    known_bad_rate: float
    inferred_bad_rate: float

    def assumption(self) -> str:
        """Return the assumption in a few sentences, for the report."""
        how = {
            "fuzzy": "By fuzzy augmentation, each counts as part good and part bad",
            "parcelling": "By parcelling, each score band's were made good or bad at random",
        }
        return (
            f"The outcomes of {self.count:,.0f} rejects are assumed, not observed: their odds of "
            f"going bad are taken to be {self.odds_factor:g} times those of booked loans with the "
            f"same score. {how[self.method]}. That makes {self.inferred_bad_rate:.1%} of them bad, "
            f"against {self.known_bad_rate:.1%} of the booked loans. The data cannot confirm this"
        )


def with_rejects(
    job: TrainingJob, booked: Fitted, data: Data
) -> tuple[TrainingJob, RejectInference]:
    """Return a job on the booked loans and the rejects together, given a fit to the booked alone.

    It has only that fit's variables: outcomes that were assumed are no evidence for another.
    """
    if not booked.variables:
        raise ScorestreamError(
            "The booked loans give a card with no variable, so the rejects cannot be scored"
        )
    options = job.options
    known = job.loans.only(booked.variables)
    rejects = _read_rejects(job, known, data)
    design = design_of(rejects, applied_to(rejects, booked.variables))
    log_odds = design.predict(booked.fit.weights)
    if options.reject_method == "fuzzy":
        inferred = _augmented(rejects, log_odds, options.reject_odds)
    else:
        known_log_odds = booked.regression.design.predict(booked.fit.weights)
        inferred = _parcelled(rejects, log_odds, known, known_log_odds, options.reject_odds)
    everyone = replace(
        known,
        columns={name: stacked(c, inferred.columns[name]) for name, c in known.columns.items()},
        target=np.concatenate([known.target, inferred.target]),
        weight=np.concatenate([known.weight, inferred.weight]),
    )
    inference = RejectInference(
        method=options.reject_method,
        odds_factor=options.reject_odds,
        count=rejects.total * known.weight_unit,
        known_bad_rate=1 - known.mean,
        inferred_bad_rate=1 - inferred.mean,
    )
    constraints = {n: c for n, c in job.constraints.items() if n in booked.variables}
    return replace(job, loans=everyone, constraints=constraints), inference


def _read_rejects(job: TrainingJob, known: PastLoans, data: Data) -> PastLoans:
    """Return the rejects with no target. Each weighs 1 unless their table has the weight too."""
    source = open_source(data, known.columns)
    name = job.options.weight
    weighed = [name] if name is not None and source.find(name) else []
    numeric = dict.fromkeys(weighed, True)
    columns = read_like_training(source, job, known.columns, weighed, numeric, "rejects")
    weight = np.ones(job.tables[-1].rows)
    if weighed:
        weight = checked_weights(columns.pop(weighed[0]), weighed[0], "rejects'")
    elif name is not None:
        job.notes.tell(f"The rejects have no column {name}, so each weighs 1")
    if not weight.any():
        raise ScorestreamError(f"Every reject has a {name} of 0")
    rejects = PastLoans(columns, np.zeros(len(weight)), weight / known.weight_unit, binary=True)
    return rejects.take(np.flatnonzero(weight))


def _augmented(rejects: PastLoans, log_odds: Floats, odds_factor: float) -> PastLoans:
    """Return each reject twice, as a good and as a bad, weighted by the chance of each."""
    chance_of_good = special.expit(log_odds - np.log(odds_factor))
    twice = rejects.take(np.tile(np.arange(len(rejects)), 2))
    weight = twice.weight * np.concatenate([chance_of_good, 1 - chance_of_good])
    return replace(twice, target=np.repeat([1.0, 0.0], len(rejects)), weight=weight)


def _parcelled(
    rejects: PastLoans,
    log_odds: Floats,
    known: PastLoans,
    known_log_odds: Floats,
    odds_factor: float,
) -> PastLoans:
    """Return the rejects of each score band made bad, at random, in the share that is assumed.

    The bands are deciles of the rejects' scores. A band's booked loans give its odds, with one
    more loan at the card's own odds in case it has none.
    """
    scores = ScoreCounts.of(log_odds, np.zeros(len(rejects)), rejects.weight)
    edges = band_edges(scores, "frequency", _PARCELS)
    bands = np.searchsorted(edges[1:-1], log_odds, side="right")
    known_bands = np.searchsorted(edges[1:-1], known_log_odds, side="right")
    known_bands[known_log_odds > edges[-1]] = -1
    random = np.random.default_rng(0)
    target = np.ones(len(rejects))
    for band in np.unique(bands):
        members: Integers = random.permutation(np.flatnonzero(bands == band))
        expected = np.average(special.expit(log_odds[members]), weights=rejects.weight[members])
        booked = known_bands == band
        goods = known.weight[booked] @ known.target[booked] + expected
        bads = (known.weight[booked].sum() + 1 - goods) * odds_factor
        weights = rejects.weight[members]
        reached = (weights.cumsum() - weights / 2) / weights.sum()
        target[members[reached < bads / (goods + bads)]] = 0
    return replace(rejects, target=target)
