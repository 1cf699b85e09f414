"""Link functions: from a regression's sum to its prediction. Each rises with the sum."""

import math
from typing import Protocol

from scorestream.pmml.functions import normal_cdf
from scorestream.pmml.native.maths import Real, atan, exp, expm1, logistic


class LinkFunction(Protocol):
    def __call__(self, total: Real, /) -> Real: ...


def _identity(total: Real) -> Real:
    return total


def _cloglog(total: Real) -> Real:
    return -expm1(-exp(total))


def _loglog(total: Real) -> Real:
    return exp(-exp(-total))


def _cauchit(total: Real) -> Real:
    return 0.5 + atan(total) / math.pi


PROBABILITY_LINKS: dict[str, LinkFunction] = {
    "logit": logistic,
    "probit": normal_cdf,
    "cloglog": _cloglog,
    "loglog": _loglog,
    "cauchit": _cauchit,
}
LINKS: dict[str, LinkFunction] = {**PROBABILITY_LINKS, "identity": _identity, "log": exp}
