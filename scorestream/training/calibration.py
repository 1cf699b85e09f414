"""Moving a model to a new bad rate. Every applicant's log-odds move alike, so the ranking stays."""

import math
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
from lxml import etree
from lxml.builder import ElementMaker  # type: ignore[import-not-found]
from msgspec.structs import replace
from scipy import optimize, special

from scorestream.errors import ScorestreamError
from scorestream.pmml import xml
from scorestream.pmml.models.scorecard import Scorecard
from scorestream.pmml.xml import Element
from scorestream.reports.loans import ScoredLoans
from scorestream.scoring import Model, build
from scorestream.scoring.config import Config
from scorestream.scoring.frames import SampleSource
from scorestream.tables import TableOptions
from scorestream.training.data.bins import number_text
from scorestream.training.data.columns import Floats

# With fewer of either class, the new odds would be uncertain by half or more.
_FEWEST_OF_A_CLASS = 20
_NEAREST_CERTAINTY = 1e-12


@dataclass(frozen=True)
class Shift:
    """How far a model is from the outcomes of some loans."""

    loans: int
    observed_bad_rate: float
    expected_bad_rate: float
    log_odds: float
    """What must be added to each log-odds of bad for the expected rate to be the observed."""

    @property
    def odds_factor(self) -> float:
        return math.exp(self.log_odds)


def find_shift(loans: ScoredLoans, bad: Floats, weights: Floats | None = None) -> Shift:
    """Return the shift that the loans call for. `bad` is 1, 0 or NaN for each of them."""
    chances = loans.scores.bad_probability
    if np.isnan(chances).any():
        raise ScorestreamError(
            "the model gives no probability of bad, so it has no bad rate to move; "
            "give it a [scaling] section in model.toml"
        )
    weights = np.ones(len(bad)) if weights is None else weights
    counted = ~np.isnan(bad) & (weights > 0)
    bads = int(bad[counted].sum())
    goods = int(counted.sum()) - bads
    if min(goods, bads) < _FEWEST_OF_A_CLASS:
        raise ScorestreamError(
            f"{goods:,} good and {bads:,} bad loans are too few to calibrate on; "
            f"it takes {_FEWEST_OF_A_CLASS} of each"
        )
    weights = weights[counted]
    log_odds = special.logit(chances[counted].clip(_NEAREST_CERTAINTY, 1 - _NEAREST_CERTAINTY))
    observed = float(np.average(bad[counted], weights=weights))

    def expected(shift: float) -> float:
        return float(np.average(special.expit(log_odds + shift), weights=weights))

    shift = optimize.brentq(lambda shift: expected(shift) - observed, -100, 100)
    return Shift(goods + bads, observed, expected(0), float(shift))


def calibrated(
    model: Model, shift: Shift, sample: SampleSource, **reading: Unpack[TableOptions]
) -> Model:
    """Return the model with its odds moved, on the same scale and under the same policy.

    A scorecard gets other base points, and any other model a new Output field as its result.
    The reference and computed baselines are counted afresh on `sample`, since the scores move.
    """
    root = xml.parse(model.definition.pmml)
    element = next(child for child in root if child.find("{*}MiningSchema") is not None)
    config = replace(model.config, reference=None)
    if _is_plain_scorecard(model, element):
        _move_base_points(model, element, shift.log_odds)
    else:
        config = _add_output_field(model, element, config, shift.log_odds)
    pmml = etree.tostring(root, xml_declaration=True, encoding="UTF-8")
    return build(pmml, config, sample, cards=model.cards, **reading)


def _is_plain_scorecard(model: Model, element: Element) -> bool:
    """Say whether the score is the sum of a card's points, on a scale of odds."""
    scale = model.card.engine.scale
    is_card = isinstance(model.card.engine.document.model, Scorecard)
    is_sum = model.config.scaling.output_field is None and element.find("{*}Targets") is None
    return is_card and is_sum and scale.output == "points" and bool(scale.factor)


def _move_base_points(model: Model, element: Element, log_odds: float) -> None:
    initial = float(element.get("initialScore", "0")) + _points_moved(model, log_odds)
    element.set("initialScore", number_text(round(initial, 9)))
    for records in element.findall("{*}ModelVerification"):  # They hold the old scores.
        element.remove(records)


def _points_moved(model: Model, log_odds: float) -> float:
    """Return the shift in points: whole ones if the card's are, and a point is a small step."""
    factor = model.card.engine.scale.factor
    points = [item.points for each in model.characteristics for item in each.bins]
    is_whole = all(value is not None and value % 1 == 0 for value in points)
    return round(-factor * log_odds, 0 if is_whole and abs(factor) >= 10 else 6)


def _add_output_field(model: Model, element: Element, config: Config, log_odds: float) -> Config:
    """Add the field to the PMML, and return settings that make it the result."""
    make = ElementMaker(namespace=etree.QName(element).namespace)
    output = element.find("{*}Output")
    if output is None:
        output = make.Output()
        element.findall("{*}MiningSchema")[0].addnext(output)
    taken = {item.get("name", "").casefold() for item in element.getroottree().iter()}
    name = "calibrated"
    while name in taken or f"before_{name}" in taken:
        name = f"re{name}"
    number = {"dataType": "double", "optype": "continuous"}
    document = model.card.engine.document
    current = model.card.engine.output_field
    before = current.name if current else f"before_{name}"
    if current is None:
        feature = {"feature": "predictedValue"}
        if classes := document.model.classes:
            bad_class = classes[model.card.engine.scale.bad_is_second]
            feature = {"feature": "probability", "value": bad_class}
        output.append(make.OutputField(name=before, isFinalResult="false", **feature, **number))
    formula = _Formula(make, before).moved(model, log_odds)
    output.append(make.OutputField(formula, name=name, feature="transformedValue", **number))
    return replace(config, scaling=replace(config.scaling, output_field=name))


class _Formula:
    """Writes PMML expressions over the field that has held the model's result so far."""

    def __init__(self, make: Any, field: str) -> None:
        self._make = make
        self._field = field

    def moved(self, model: Model, log_odds: float) -> Element:
        """Return the result with this much added to its log-odds of bad."""
        scale = model.card.engine.scale
        if scale.output == "log_odds":
            return self._apply("+", self._result(), log_odds)
        if scale.output == "probability":
            return self._moved_chance(self._result(), log_odds)
        if scale.linear is None:
            return self._apply("+", self._result(), _points_moved(model, log_odds))
        best, worst = scale.linear
        chance = self._moved_chance(self._chance(best, worst), log_odds)
        return self._apply("+", self._apply("*", chance, worst - best), best)

    def _chance(self, best: float, worst: float) -> Element:
        """Return the chance of bad that points stand for on a linear scale."""
        chance = self._apply("/", self._apply("-", self._result(), best), worst - best)
        return self._apply("min", self._apply("max", chance, 0.0), 1.0)

    def _moved_chance(self, chance: Element, log_odds: float) -> Element:
        """Return p / (p + (1 - p) / k), which has k times the odds of p and stays within 0 to 1."""
        good = self._apply("*", self._apply("-", 1.0, deepcopy(chance)), math.exp(-log_odds))
        return self._apply("/", chance, self._apply("+", deepcopy(chance), good))

    def _result(self) -> Element:
        reference: Element = self._make.FieldRef(field=self._field)
        return reference

    def _apply(self, function: str, *arguments: Element | float) -> Element:
        children = (
            self._make.Constant(number_text(argument), dataType="double")
            if isinstance(argument, int | float)
            else argument
            for argument in arguments
        )
        applied: Element = self._make.Apply(*children, function=function)
        return applied
