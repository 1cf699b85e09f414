"""How an ensemble sums, averages or counts the votes of its members."""

import math
from typing import NamedTuple

from scorestream.pmml import xml
from scorestream.pmml.native.registers import Number
from scorestream.pmml.xml import Element

CHOICES = ("selectFirst", "modelChain")
SUMS = ("sum", "weightedSum")
VOTES = ("majorityVote", "weightedMajorityVote")
METHODS = (*CHOICES, *SUMS, "average", "weightedAverage", *VOTES)


class Pooling(NamedTuple):
    """A Segmentation's method, and what it does about members that have no prediction."""

    method: str = "sum"
    if_missing: str = "continue"
    most_missing: float = 1.0
    """The share of the members that may have none."""

    @property
    def averages(self) -> bool:
        return self.method not in (*CHOICES, *SUMS)

    @property
    def votes(self) -> bool:
        return self.method in VOTES

    @property
    def allows_abstention(self) -> bool:
        """Whether there can be a result although a member has none."""
        if self.method in CHOICES or self.if_missing == "returnMissing":
            return False
        return self.votes or self.if_missing == "skipSegment"

    def without_abstainers(self, total: Number, present: Number, absent: Number) -> Number:
        """Emit the result, from the weighted total and the weights of those present and absent."""
        undecided = present.equals(0) | (absent > self.most_missing * (present + absent))
        if self.votes and self.if_missing == "continue":
            undecided |= (absent > total) & (absent > present - total)
        return undecided.choose(math.nan, total / present if self.averages else total)


def read_pooling(segmentation: Element) -> Pooling:
    """Return what a Segmentation element says."""
    method = xml.choice(segmentation, "multipleModelMethod", METHODS)
    treatments = ("continue", "returnMissing", *(() if method in CHOICES else ("skipSegment",)))
    return Pooling(
        method,
        xml.choice(segmentation, "missingPredictionTreatment", treatments, "continue"),
        xml.number(segmentation, "missingThreshold", 1.0),
    )
