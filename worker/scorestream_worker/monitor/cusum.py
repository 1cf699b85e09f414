"""Noticing that a rate has risen, such as that of a missing field, and that it has come back.

A window would dilute a sudden break with all that came before it. So, as in a CUSUM chart, we
follow the run of applications since the rate was last ordinary, and judge that alone.
"""

import msgspec

from scorestream.reports.statistics.stability import evidence

# Chance reaches this less than once in ten million looks, and we look after every batch.
CONVINCING = 16.0

_FEWEST_HITS = 20
_SHORTEST_CALM = 100


class Count(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """So many applications out of so many."""

    hits: int = 0
    total: int = 0

    def __add__(self, other: "Count") -> "Count":
        return Count(self.hits + other.hits, self.total + other.total)

    @property
    def rate(self) -> float:
        return self.hits / self.total if self.total else 0.0

    def evidence_against(self, usual: "Count") -> float:
        return evidence(*((count.hits, count.total - count.hits) for count in (usual, self)))


def _limit(usual: Count) -> float:
    """Return the least rate worth an alert: ten points more, or for a rare event thrice as many."""
    return min(usual.rate + 0.10, 3 * usual.rate + 0.005)


class RateDetector(msgspec.Struct):
    """The latest applications over which a rate has been high, very high, or ordinary."""

    high: Count = Count()
    very_high: Count = Count()
    calm: Count = Count()
    worst_rate: float = 0.0

    def add(self, batch: Count, usual: Count) -> Count | None:
        """Take in a batch. Returns the run, if any, that shows the rate has risen."""
        high = self.high + batch
        very_high = self.very_high + batch
        calm = self.calm + batch
        ordinary = (usual.rate + _limit(usual)) / 2
        self.high = high if high.rate > ordinary else Count()
        self.very_high = very_high if very_high.rate > (usual.rate + 1) / 2 else Count()
        self.calm = calm if calm.rate <= ordinary else Count()
        for run in (very_high, high):
            if _has_risen(run, usual):
                self.worst_rate = max(self.worst_rate, run.rate)
                return run
        return None

    def recovered(self, usual: Count) -> bool:
        """Whether the calm has lasted too long to be luck. A slight rise needs a longer one."""
        spared = self.calm.total * (self.worst_rate - usual.rate)
        return self.calm.total >= _SHORTEST_CALM and spared >= _FEWEST_HITS


def _has_risen(run: Count, usual: Count) -> bool:
    large = run.hits >= _FEWEST_HITS and run.rate >= _limit(usual)
    return large and run.evidence_against(usual) >= CONVINCING
