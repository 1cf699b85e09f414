"""From a model's own output to a score and a probability of the bad outcome."""

import math
from typing import Any

import numpy as np

from scorestream.errors import ScorestreamError
from scorestream.pmml.functions import round_half_up
from scorestream.pmml.outputs import class_position
from scorestream.pmml.values import Column, to_value
from scorestream.scoring.config import Scaling

_NEAREST_CERTAINTY = 1e-15


class Scale:
    """What [scaling] says about a model whose classes, if it has any, are given."""

    def __init__(self, scaling: Scaling, classes: tuple[str, ...]) -> None:
        self.output = scaling.model_output or ("points" if not classes else "probability")
        self.reverses = _is_second_class(scaling, classes)
        """Whether the bad class is the one whose probability the model does not give."""
        self.unlabelled = bool(classes) and scaling.bad_class is None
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

    def raw(self, prediction: Column) -> Column:
        """Return the raw score for the model's prediction."""
        return 1 - prediction if self.reverses else prediction

    def score(self, raw: Column) -> Column:
        """Return the score. Points stay as they are; anything else is rounded half up, once."""
        if self.output == "points" or not self.stated:
            return raw
        if self.linear:
            best, worst = self.linear
            exact = best + (worst - best) * self.bad_probability(raw)
        else:
            exact = self.offset - self.factor * (raw if self.output == "log_odds" else logit(raw))
        # Without the inner rounding, an exact half could fall either way by binary noise.
        return round_half_up(np.round(exact, 9))

    def bad_probability(self, raw: Column) -> Column:
        """Return the probability of the bad outcome, or NaN if the version cannot tell."""
        if self.output == "log_odds":
            return _logistic(raw)
        if self.output == "probability" and not self.unlabelled:
            return raw
        return self.probability_at(raw)

    def probability_at(self, score: Column) -> Column:
        """Return the probability of the bad outcome that the scale promises at each score."""
        if self.linear:
            best, worst = self.linear
            return np.clip((score - best) / (worst - best), 0, 1)
        if self.factor:
            return _logistic((self.offset - score) / self.factor)
        if self.output == "points" or self.unlabelled:
            return np.full(len(score), np.nan)
        return self.bad_probability(score)


def logit(probability: Column) -> Column:
    """Return log-odds, which are finite even for 0 and 1."""
    clamped = np.clip(probability, _NEAREST_CERTAINTY, 1 - _NEAREST_CERTAINTY)
    log_odds: Column = np.log(clamped / (1 - clamped))
    return log_odds


def _logistic(log_odds: Column) -> Column:
    probability: Column = 1 / (1 + np.exp(-log_odds))
    return probability


def _refuse(problem: str) -> ScorestreamError:
    return ScorestreamError(f"model.toml [scaling]: {problem}")


def _is_second_class(scaling: Scaling, classes: tuple[str, ...]) -> bool:
    if not classes:
        if scaling.bad_class is not None:
            raise _refuse("bad_class is for classifiers, and this model predicts a number")
        return False
    if scaling.model_output not in (None, "probability"):
        raise _refuse('this model is a classifier, so model_output must be "probability"')
    if scaling == Scaling():
        return False
    label = str(to_value(scaling.bad_class, "string"))
    if scaling.bad_class is None or (position := class_position(classes, label)) is None:
        raise _refuse(f'bad_class must name the bad outcome: "{classes[0]}" or "{classes[1]}"')
    return position == 1


def _linear(scaling: Scaling) -> tuple[float, float] | None:
    best, worst = scaling.best_score, scaling.worst_score
    if scaling.method != "linear":
        if best is not None or worst is not None:
            raise _refuse('best_score and worst_score need method = "linear"')
        return None
    if any(key is not None for key in _odds_keys(scaling)):
        raise _refuse('method = "linear" takes no base_score, odds or pdo')
    if best is None or worst is None or best == worst:
        raise _refuse('method = "linear" needs a best_score and a different worst_score')
    return best, worst


def _odds_keys(scaling: Scaling) -> tuple[Any, ...]:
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
    a, b = to_value(first, "double"), to_value(second if colon else "1", "double")
    if not (isinstance(a, float) and isinstance(b, float) and a > 0 and b > 0):
        raise _refuse(f'{key} must be two positive numbers, such as "1:10"')
    return math.log(a) - math.log(b)
