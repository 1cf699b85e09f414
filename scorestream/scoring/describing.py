"""Working out a version's description, and counting results over its bins."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from scorestream.pmml.inputs import INVALID, MISSING
from scorestream.pmml.models.forest import Forest
from scorestream.pmml.models.scorecard import Scorecard
from scorestream.scoring.config import Reference
from scorestream.scoring.description import Bin, Characteristic, Description, Kind
from scorestream.scoring.engine.compiled import CompiledModel
from scorestream.scoring.engine.drift_bins import band_labels, even_edges
from scorestream.scoring.engine.factors import Factor
from scorestream.scoring.engine.score_range import score_range
from scorestream.scoring.results import OUTCOMES, Scores
from scorestream.scoring.scorer import Scorer
from scorestream.scoring.tally import Tally

# Where score bands are spread when neither a sample nor the file bounds them.
_USUAL_LOG_ODDS = (-7.0, 2.0)
_USUAL_POINTS = (0.0, 1000.0)
# A formula fed an absurd value must not make a tally's sum infinite, which JSON cannot hold.
_LARGEST_SUMMED = 1e15


def describe(scorer: Scorer) -> Description:
    """Return what the version amounts to."""
    engine = scorer.engine
    reference = scorer.config.reference or Reference()
    segments = [group.part.segment for group in engine.factor_groups for _ in group.factors]
    citable = set(scorer.factors)
    characteristics = tuple(
        Characteristic(
            factor.name,
            ", ".join(factor.fields),
            factor.fields,
            segment,
            scorer.baselines[factor.name] if factor in citable else None,
            _bins(factor, labels, factor in citable, reference.mean_points.get(factor.name, [])),
        )
        for factor, segment, labels in zip(
            engine.factors, segments, scorer.binning.labels, strict=True
        )
    )
    limits = score_range(engine)
    model = engine.document.model
    edges = reference.score_edges or even_edges(_usual_scores(engine, limits))
    return Description(
        _kind(engine),
        characteristics,
        model.initial if isinstance(model, Scorecard) else None,
        limits,
        engine.high_is_bad,
        tuple(edges),
        tuple(band_labels(edges)),
    )


class TallyBuilder:
    """Counts a version's results over its frozen bins."""

    def __init__(self, description: Description, reasons: int) -> None:
        self._edges = np.array(description.score_edges)
        self._reasons = reasons
        # Each characteristic has a slot before its bins, for the rows that are in none.
        ends = np.cumsum([0, *(len(c.bins) + 1 for c in description.characteristics)])
        self._firsts = ends[:-1, None] + 1
        self._slots = int(ends[-1])
        self._spans = list(map(slice, (ends[:-1] + 1).tolist(), ends[1:].tolist()))

    def tally(self, scores: Scores) -> Tally:
        if scores.bins is None or scores.states is None:
            raise ValueError("only scores that the model itself returned can be tallied")
        scored = scores.score[~np.isnan(scores.score)]
        bins = np.bincount(
            (scores.bins.T + self._firsts).ravel("K"), minlength=self._slots
        ).tolist()
        bands = self._edges.searchsorted(scored, "right")
        return Tally(
            len(scored),
            len(scores) - len(scored),
            _count(scores.outcome, len(OUTCOMES)),
            np.bincount(bands, minlength=len(self._edges) + 1).tolist(),
            float(scored.clip(-_LARGEST_SUMMED, _LARGEST_SUMMED).sum()),
            [bins[span] for span in self._spans],
            (scores.states == MISSING).sum(axis=0, dtype=np.int32).tolist(),
            (scores.states == INVALID).sum(axis=0, dtype=np.int32).tolist(),
            [] if scores.reasons is None else _count(scores.reasons, self._reasons),
        )


def _count(indexes: NDArray[np.signedinteger[Any]], size: int) -> list[int]:
    counts: list[int] = np.bincount(indexes.ravel("K") + 1, minlength=size + 1)[1:].tolist()
    return counts


def _bins(factor: Factor, labels: list[str], citable: bool, means: list[float]) -> tuple[Bin, ...]:
    bins = []
    for position, label in enumerate(labels):
        points = None
        code = factor.codes[0]
        if factor.characteristic:
            attribute = factor.characteristic.attributes[position]
            code = factor.codes[position]
            points = None if attribute.formula else attribute.points
        mean = means[position] if points is None and position < len(means) else points
        bins.append(Bin(label, points, code if citable else None, mean))
    return tuple(bins)


def _kind(engine: CompiledModel) -> Kind:
    kinds = {type(group.part.source) for group in engine.factor_groups}
    if kinds == {Scorecard}:
        return (
            "scorecard" if engine.factor_groups[0].part.segment is None else "segmented scorecard"
        )
    return "ensemble" if len(kinds) != 1 else "trees" if kinds == {Forest} else "regression"


def _usual_scores(engine: CompiledModel, limits: tuple[float, float] | None) -> tuple[float, float]:
    scale = engine.scale
    if scale.factor and (limits is None or scale.output != "points"):
        low, high = sorted(scale.offset - scale.factor * end for end in _USUAL_LOG_ODDS)
        return low, high
    if limits is None and scale.linear:
        return min(scale.linear), max(scale.linear)
    return limits or (_USUAL_LOG_ODDS if scale.output == "log_odds" else _USUAL_POINTS)
