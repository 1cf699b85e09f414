"""The one verdict of the monitoring and validation reports: the worst of its checks.

A check says "act" only on a change that is both large and unlikely to be chance.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from scorestream.reports.render.document import Block, Table, Text, Tone
from scorestream.reports.statistics.discrimination import Floats, ScoreCounts
from scorestream.reports.statistics.drift import outcome_rate
from scorestream.reports.statistics.intervals import Estimate, calibration_estimate, gini_estimate
from scorestream.reports.statistics.stability import PSI_ACT, PSI_LOOK, TOO_FEW, evidence
from scorestream.scoring import OUTCOMES, Tally

Level = Literal["act", "look", "pass", "not judged"]
_WORST_FIRST: tuple[Level, ...] = ("act", "look", "pass", "not judged")
TONES: Mapping[Level, Tone] = {
    "act": "bad",
    "look": "warning",
    "pass": "good",
    "not judged": "plain",
}

FEW_BADS = 30
_WEAK_GINI = 0.2
# Observed over expected bads, or the reverse.
_CALIBRATION_LOOK = 1.25
_CALIBRATION_ACT = 1.5
# The change in an outcome's share of all decisions.
_OUTCOME_LOOK = 0.05
_OUTCOME_ACT = 0.10
# Chance reaches this less than once in a thousand tries.
_CONVINCING = 7.0


@dataclass(frozen=True)
class Check:
    subject: str
    level: Level
    message: str


@dataclass(frozen=True)
class Verdict:
    level: Level
    checks: list[Check]

    @classmethod
    def of(cls, checks: Iterable[Check]) -> "Verdict":
        checks = list(checks)
        return cls(min((check.level for check in checks), key=_WORST_FIRST.index), checks)

    def summary(self) -> str:
        """Return the verdict in a sentence or two, naming what it rests on."""
        if self.level in ("act", "look"):
            worst = [check.message for check in self.checks if check.level == self.level]
            return f"{self.level.capitalize()}: {' '.join(worst)}"
        passed = self._subjects("pass")
        unjudged = self._subjects("not judged")
        sentences = [f"Pass: {passed}."] if passed else []
        return " ".join([*sentences, f"Not judged: {unjudged}."] if unjudged else sentences)

    def blocks(self) -> list[Block]:
        """Return the summary, and a table of the checks."""
        tone: Tone = "warning" if self.level == "not judged" else TONES[self.level]
        rows = [[check.subject.capitalize(), check.level, check.message] for check in self.checks]
        tones = {row: TONES[check.level] for row, check in enumerate(self.checks)}
        return [Text(self.summary(), tone), Table(["Check", "Result", "Why"], rows, tones=tones)]

    def _subjects(self, level: Level) -> str:
        return ", ".join(check.subject for check in self.checks if check.level == level)


def check_stability(psis: Mapping[str, float | None]) -> Check:
    """Judge the PSI of the score and of each characteristic, given by name."""
    known = {name: value for name, value in psis.items() if value is not None}
    if not known:
        why = f"There is no baseline, or too few applications for a PSI, which needs {TOO_FEW}."
        return Check("stability", "not judged", why)
    limits: dict[Level, float] = {"act": PSI_ACT, "look": PSI_LOOK}
    for level, limit in limits.items():
        if moved := [name for name, value in known.items() if value >= limit]:
            return Check("stability", level, f"PSI has reached {limit:.2f} for {', '.join(moved)}.")
    return Check("stability", "pass", f"No PSI has reached {PSI_LOOK:.2f}.")


def check_performance(loans: ScoreCounts, promised: Floats | None) -> list[Check]:
    """Judge ranking and calibration. `promised` is the bad probability at each of the scores."""
    ranking = _check_ranking(gini_estimate(loans), loans.good_total, loans.bad_total)
    ratio = None if promised is None else calibration_estimate(loans, promised)
    return [ranking, _check_calibration(ratio, loans.bad_total)]


def _check_ranking(gini: Estimate | None, goods: float, bads: float) -> Check:
    """A score must be shown to rank risk. With few loans, only a clear reversal is judged."""
    if gini is None:
        return Check("ranking", "not judged", "It needs both good and bad loans.")
    seen = f"Gini is {gini.value:.3f} ({gini.low:.3f} to {gini.high:.3f})"
    enough = min(goods, bads) >= FEW_BADS
    if gini.high < 0 and gini.low < gini.high:
        return Check("ranking", "act", f"The score ranks backwards: {seen}.")
    if enough and (gini.value <= 0 or (gini.low <= 0 and gini.high < _WEAK_GINI)):
        return Check("ranking", "act", f"The score does not rank risk: {seen}.")
    if gini.low <= 0 or gini.value < _WEAK_GINI:
        return Check("ranking", "look", f"The score is not shown to rank risk well: {seen}.")
    if not enough:
        return Check("ranking", "not judged", f"It needs {FEW_BADS} good and {FEW_BADS} bad loans.")
    return Check("ranking", "pass", f"{seen}.")


def _check_calibration(ratio: Estimate | None, bads: float) -> Check:
    """Judge observed over expected bads. Too few bads mislead a lender as too many do."""
    if ratio is None:
        return Check("calibration", "not judged", "It needs loan outcomes, and a scale of odds.")
    seen = f"Bads are {ratio.value:.2f} times those expected ({ratio.low:.2f} to {ratio.high:.2f})."

    def off_by(factor: float) -> bool:
        return not 1 / factor < ratio.value < factor

    surely_off = ratio.low > _CALIBRATION_LOOK or ratio.high < 1 / _CALIBRATION_LOOK
    if off_by(_CALIBRATION_ACT) and surely_off:
        return Check("calibration", "act", seen)
    if off_by(_CALIBRATION_LOOK) and not ratio.low <= 1 <= ratio.high:
        return Check("calibration", "look", seen)
    if bads < FEW_BADS:
        return Check("calibration", "not judged", f"It needs {FEW_BADS} bad loans. {seen}")
    return Check("calibration", "pass", seen)


def check_outcomes(baseline: Tally, tally: Tally) -> Check:
    """Judge the outcome, such as decline, whose share of the decisions has moved most."""
    if not any(tally.outcomes):
        return Check("outcomes", "not judged", "It needs a cut-off.")
    if not any(baseline.outcomes):
        need = (
            "It needs a baseline under this policy: an earlier period, or the version's --sample."
        )
        return Check("outcomes", "not judged", need)
    shares = {
        name: (outcome_rate(baseline, index) or 0.0, outcome_rate(tally, index) or 0.0)
        for index, name in enumerate(OUTCOMES)
    }
    changes = {name: round(abs(now - before), 9) for name, (before, now) in shares.items()}
    # Between two outcomes the change is the same for both, and declines matter more.
    name = max(changes, key=lambda name: (changes[name], name == "decline"))
    before, now = shares[name]
    seen = f"The {name} rate is {now:.1%}, against {before:.1%} in the baseline."
    convincing = evidence(baseline.outcomes, tally.outcomes) >= _CONVINCING
    if convincing and changes[name] >= _OUTCOME_LOOK:
        return Check("outcomes", "act" if changes[name] >= _OUTCOME_ACT else "look", seen)
    if tally.volume < TOO_FEW:
        return Check("outcomes", "not judged", f"It needs {TOO_FEW} decisions. {seen}")
    return Check("outcomes", "pass", seen)


def psi_tone(psi: float | None) -> Tone:
    """Return how a table or a headline marks a PSI."""
    if psi is None or psi < PSI_LOOK:
        return "plain"
    return "warning" if psi < PSI_ACT else "bad"
