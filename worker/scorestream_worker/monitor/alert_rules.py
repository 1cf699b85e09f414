"""When to raise and clear a version's alerts. No clock, Kafka or SQL: only tallies and their times.

An alert needs a change that is both large and convincing. The first keeps a busy lender from
hearing of trifles, and the second keeps a quiet one from hearing of chance.
"""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import msgspec

from scorestream.reports.statistics.drift import uncounted_inputs
from scorestream.reports.statistics.stability import PSI_ACT, TOO_FEW, chance_psi, evidence, psi
from scorestream.scoring import Model
from scorestream.scoring.description import Input
from scorestream.scoring.results import DECLINE
from scorestream.scoring.tally import Tally
from scorestream_worker.monitor.cusum import CONVINCING, Count, RateDetector

WINDOW = TOO_FEW
# A gross change, such as a new unit, is plain long before a window is full.
_EARLY_LOOKS = (50, 100, 200)
_FIRST_BASELINE = 50
_FULL_BASELINE = 5_000
# Dead letters are never learnt as usual: a feed may be broken from its first day.
TOLERATED_DEAD_LETTERS = Count(20, 1_000)
_RELAPSE = timedelta(minutes=5)

_RATE_WORDING = {
    "missing": "{} is missing in",
    "invalid": "{} is invalid in",
    "declines": "Declines make up",
    "dead_letters": "Dead letters make up",
}


class AlertChange(msgspec.Struct, frozen=True):
    """An alert that was raised or has cleared. `subject` is the field or the characteristic."""

    state: str
    kind: str
    subject: str | None
    at: datetime
    value: float
    applications: int
    message: str


class Alarms(msgspec.Struct):
    """Which alerts stand, by "kind:subject", and the rates that are under suspicion."""

    raised: dict[str, datetime] = {}
    """The earliest time at which each may clear."""
    cleared: dict[str, datetime] = {}
    detectors: dict[str, RateDetector] = msgspec.field(default_factory=dict, name="stretches")
    """Stored under the name that the first release gave them."""

    def judge_rate(
        self, kind: str, subject: str | None, batch: Count, usual: Count, at: datetime
    ) -> AlertChange | None:
        key = f"{kind}:{subject or ''}"
        detector = self.detectors.pop(key, None)
        if detector is None and not batch.hits:
            return None
        detector = detector or RateDetector()
        risen = detector.add(batch, usual)
        state = self.settle(key, risen is not None, detector.recovered(usual), at)
        if state != "cleared" and (key in self.raised or detector.high.hits):
            self.detectors[key] = detector
        if state is None:
            return None
        seen = risen if risen and state == "raised" else detector.calm
        message = _RATE_WORDING[kind].format(subject)
        message += f" {seen.rate:.1%} of the last {seen.total:,} applications"
        if kind != "dead_letters":
            message += f" (usually {usual.rate:.1%})"
        return AlertChange(state, kind, subject, at, seen.rate, seen.total, message)

    def settle(self, key: str, alarming: bool, calm: bool, at: datetime) -> str | None:
        """Return "raised" or "cleared" if the alert changes. One that relapses is held a while."""
        if key not in self.raised and alarming:
            relapsed = key in self.cleared and at - self.cleared.pop(key) < _RELAPSE
            self.raised[key] = at + _RELAPSE if relapsed else at
            return "raised"
        if key in self.raised and calm and at >= self.raised[key]:
            del self.raised[key]
            self.cleared[key] = at
            return "cleared"
        return None


class WatchState(msgspec.Struct):
    """All that a watch needs to carry on, in whichever process."""

    alarms: Alarms = msgspec.field(default_factory=Alarms)
    window: Tally | None = None
    last_window: Tally | None = None
    usual: Tally | None = None
    """The sample, if any, and the version's first untroubled applications."""

    def stop(self, at: datetime) -> None:
        """Clear every alert and suspicion. If the version is deployed again, it starts afresh."""
        self.alarms = Alarms(cleared=self.alarms.cleared | dict.fromkeys(self.alarms.raised, at))
        self.window = None


@dataclass
class Watch:
    """Follows one version. Without a `reference`, its first applications stand in for one."""

    inputs: Sequence[Input]
    characteristics: Sequence[str]
    reference: Tally | None
    memory: WatchState
    psi_threshold: float = PSI_ACT
    cards: Mapping[str, Model] = field(default_factory=dict)
    """The version's other cards. Each is compared with its own sample, if it has one."""
    uncounted: Set[str] = frozenset()
    """The inputs that `reference` has no counts of. Their usual rates are learnt."""

    @classmethod
    def of(cls, model: Model, memory: WatchState, psi_threshold: float) -> "Watch":
        names = [characteristic.name for characteristic in model.characteristics]
        uncounted = uncounted_inputs(model)
        return cls(
            model.inputs, names, model.reference, memory, psi_threshold, model.cards, uncounted
        )

    def observe(self, tally: Tally, at: datetime) -> list[AlertChange]:
        """Take in the next batch, and return the alerts that it raises or clears."""
        memory = self.memory
        usual = memory.usual = memory.usual or self.reference
        judged = (memory.alarms.judge_rate(*rate, at) for rate in self._rates(tally, usual))
        changes = [change for change in judged if change]
        if usual is None or (self.reference is None and usual.volume < _FIRST_BASELINE):
            memory.usual = usual + tally if usual else tally
            return changes
        before = memory.window.volume if memory.window else 0
        window = memory.window = memory.window + tally if memory.window else tally
        full = window.volume >= WINDOW
        if full or any(before < look <= window.volume for look in _EARLY_LOOKS):
            changes += self._drift(usual, window, full, at)
        if full:
            memory.window = None
            memory.last_window = window
            learnt = usual.volume - (self.reference.volume if self.reference else 0)
            if learnt < _FULL_BASELINE and self._untroubled(window, usual):
                memory.usual = usual + window
        return changes

    def _untroubled(self, window: Tally, usual: Tally) -> bool:
        """Whether a window may be learnt as usual. The start of a break must not be."""
        return self.memory.alarms.raised.keys() <= {"dead_letters:"} and all(
            kind == "dead_letters" or now.evidence_against(then) < CONVINCING / 2
            for kind, _, now, then in self._rates(window, usual)
        )

    def _rates(
        self, tally: Tally, usual: Tally | None
    ) -> Iterator[tuple[str, str | None, Count, Count]]:
        received = tally.volume + tally.errors
        yield "dead_letters", None, Count(tally.errors, received), TOLERATED_DEAD_LETTERS
        if usual is None:
            return
        if decided := sum(usual.outcomes):
            declines = Count(tally.outcomes[DECLINE], tally.volume)
            yield "declines", None, declines, Count(usual.outcomes[DECLINE], decided)
        suspects = self.memory.alarms.detectors
        for kind, now, then in (
            ("missing", tally.missing, usual.missing),
            ("invalid", tally.invalid, usual.invalid),
        ):
            for input, hits, usual_hits in zip(self.inputs, now, then, strict=True):
                if input.used and (hits or f"{kind}:{input.name}" in suspects):
                    usually = Count(usual_hits, self._counted(usual, input.name))
                    if usually.total:
                        yield kind, input.name, Count(hits, received), usually

    def _counted(self, usual: Tally, input_name: str) -> int:
        """Return in how many of the usual applications this input was looked at."""
        received = usual.volume + usual.errors
        sample = self.reference
        if sample and input_name in self.uncounted:
            return received - sample.volume - sample.errors
        return received

    def _distributions(
        self, usual: Tally, window: Tally
    ) -> Iterator[tuple[str | None, list[int], list[int]]]:
        """Each subject, with its counts in the baseline and in the window. The score's is None."""
        baseline = self.reference or usual
        yield None, baseline.scores, window.scores
        yield from zip(
            self.characteristics, baseline.characteristics, window.characteristics, strict=True
        )
        for name, card in self.cards.items():
            expected = card.reference or usual.cards.get(name)
            actual = window.cards.get(name)
            if expected and actual:
                yield f"{name}.score", expected.scores, actual.scores
                subjects = [f"{name}.{each.name}" for each in card.characteristics]
                yield from zip(
                    subjects, expected.characteristics, actual.characteristics, strict=True
                )

    def _drift(
        self, usual: Tally, window: Tally, full: bool, at: datetime
    ) -> Iterator[AlertChange]:
        for subject, expected, actual in self._distributions(usual, window):
            kind = "characteristic_psi" if subject else "score_psi"
            key = f"{kind}:{subject or ''}"
            convincing = evidence(expected, actual) >= CONVINCING
            if not (convincing or (key in self.memory.alarms.raised and any(actual))):
                continue
            value = psi(expected, actual).value
            alarming = convincing and value >= self.psi_threshold
            calm = full and value - chance_psi(expected, actual) < self.psi_threshold / 2
            if state := self.memory.alarms.settle(key, alarming, calm and not alarming, at):
                verb = "has moved" if state == "raised" else "is stable again"
                message = f"{subject or 'The score'} {verb}: PSI {value:.2f}"
                message += f" over the last {window.volume:,} applications"
                yield AlertChange(state, kind, subject, at, value, window.volume, message)
