"""From a model's own output to a score and a probability of the bad outcome."""

import math

from msgspec.structs import replace

from scorestream.errors import ScorestreamError
from scorestream.pmml.classes import class_position
from scorestream.pmml.native.maths import (
    Real,
    clip,
    log,
    logistic,
    round_half_up,
    sum_as_decimal,
    without_noise,
)
from scorestream.pmml.values import to_value
from scorestream.scoring.config import Config, Scaling
from scorestream.scoring.engine.output_field import OutputField
from scorestream.scoring.formats import Fix

_NEAREST_CERTAINTY = 1e-15


class Scale:
    """What [scaling] says about a model, given its classes and the field that holds its result."""

    def __init__(
        self, config: Config, classes: tuple[str, ...], field: OutputField | None = None
    ) -> None:
        scaling = config.scaling
        self._adds_decimals = config.has_fix(Fix.DECIMAL_POINTS)
        is_probability = bool(classes) and (field is None or field.is_probability)
        self.output = scaling.model_output or ("probability" if is_probability else "points")
        if classes and field is None and self.output != "probability":
            raise _refuse('this model is a classifier, so model_output must be "probability"')
        needs_class = self.output != "points" and replace(scaling, output_field=None) != Scaling()
        self.bad_is_second = _is_second_class(scaling, classes, needs_class)
        """Whether the bad class is the one whose probability the model does not give."""
        self._reverses = self.bad_is_second and field is None
        self.falls = self._reverses if field is None else field.falls
        """Whether the raw score falls as the model's prediction rises."""
        self.unlabelled = bool(classes) and scaling.bad_class is None and self.output != "points"
        """Whether the output is the probability of a class that may be good or bad."""
        self.linear = _linear(scaling)
        self.offset, self.factor = _odds(scaling) or (0.0, 0.0)
        """score = offset - factor * ln(bad odds). The factor is 0 without an odds scale."""
        self.stated = bool(self.linear or self.factor)

    @property
    def high_is_bad(self) -> bool | None:
        """Which way the score runs, if the scale says."""
        if self.linear:
            return self.linear[0] < self.linear[1]
        if self.factor:
            return self.factor < 0
        return None if self.output == "points" or self.unlabelled else True

    def raw(self, prediction: Real) -> Real:
        """Return the raw score for the model's prediction."""
        return 1 - prediction if self._reverses else prediction

    def score(self, raw: Real) -> Real:
        """Return the score. Points stay as they are; anything else is rounded half up, once."""
        if self.output == "points":
            return sum_as_decimal(raw) if self._adds_decimals else raw
        if not self.stated:
            return raw
        if self.linear:
            best, worst = self.linear
            exact = best + (worst - best) * self.bad_probability(raw)
        else:
            exact = self.offset - self.factor * (raw if self.output == "log_odds" else logit(raw))
        # Without the inner rounding, an exact half could fall either way by binary noise.
        return round_half_up(without_noise(exact))

    def bad_probability(self, raw: Real) -> Real:
        """Return the probability of the bad outcome, or NaN if the version cannot tell."""
        if self.output == "log_odds":
            return logistic(raw)
        if self.output == "probability" and not self.unlabelled:
            return raw
        return self.probability_at(raw)

    def probability_at(self, score: Real) -> Real:
        """Return the probability of the bad outcome that the scale promises at each score."""
        if self.linear:
            best, worst = self.linear
            return clip((score - best) / (worst - best), 0, 1)
        if self.factor:
            return logistic((self.offset - score) / self.factor)
        if self.output == "points" or self.unlabelled:
            return score * math.nan
        return self.bad_probability(score)


def logit(probability: Real) -> Real:
    """Return log-odds, which are finite even for 0 and 1."""
    clamped = clip(probability, _NEAREST_CERTAINTY, 1 - _NEAREST_CERTAINTY)
    return log(clamped / (1 - clamped))


def _refuse(problem: str) -> ScorestreamError:
    return ScorestreamError(f"model.toml [scaling]: {problem}")


def _is_second_class(scaling: Scaling, classes: tuple[str, ...], is_needed: bool) -> bool:
    if not classes:
        if scaling.bad_class is not None:
            raise _refuse("bad_class is for classifiers, and this model predicts a number")
        return False
    if scaling.bad_class is None and not is_needed:
        return False
    label = str(to_value(scaling.bad_class, "string"))
    if scaling.bad_class is None or (position := class_position(classes, label)) is None:
        raise _refuse(f'bad_class must name the bad outcome: "{classes[0]}" or "{classes[1]}"')
    return position == 1


def _linear(scaling: Scaling) -> tuple[float, float] | None:
    best = scaling.best_score
    worst = scaling.worst_score
    if scaling.method != "linear":
        if best is not None or worst is not None:
            raise _refuse('best_score and worst_score need method = "linear"')
        return None
    if any(key is not None for key in _odds_keys(scaling)):
        raise _refuse('method = "linear" takes no base_score, odds or pdo')
    if best is None or worst is None or best == worst:
        raise _refuse('method = "linear" needs a best_score and a different worst_score')
    return best, worst


def _odds_keys(scaling: Scaling) -> tuple[str | float | None, ...]:
    return scaling.base_score, scaling.bad_odds, scaling.good_odds, scaling.pdo


def _odds(scaling: Scaling) -> tuple[float, float] | None:
    if all(key is None for key in _odds_keys(scaling)):
        return None
    if (scaling.bad_odds is None) == (scaling.good_odds is None):
        raise _refuse('give exactly one of bad_odds = "1:10" and good_odds = "10:1"')
    if scaling.base_score is None or not scaling.pdo:
        raise _refuse("the odds need a base_score, and a pdo other than 0")
    if scaling.bad_odds is not None:
        log_odds = _log_odds("bad_odds", scaling.bad_odds)
    else:
        log_odds = -_log_odds("good_odds", scaling.good_odds)
    factor = scaling.pdo / math.log(2)
    return scaling.base_score + factor * log_odds, factor


def _log_odds(key: str, odds: str | float | None) -> float:
    first, colon, second = str(odds).partition(":")
    a = to_value(first, "double")
    b = to_value(second if colon else "1", "double")
    if not (isinstance(a, float) and isinstance(b, float) and a > 0 and b > 0):
        raise _refuse(f'{key} must be two positive numbers, such as "1:10"')
    return math.log(a) - math.log(b)
