"""The live dashboard: progress, outcomes, the spread of scores and the latest decisions."""

from collections import Counter

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from scorestream.scoring.config import Policy
from scorestream_cli.common.output import printable
from scorestream_cli.demo.traffic import Message

COLOURS = {"approve": "green", "refer": "yellow", "decline": "red"}
_BLOCKS = " ▁▂▃▄▅▆▇█"
_LOWEST_SCORE = 400
_BAND_POINTS = 10
_BANDS = 40
_CHART_LINES = 5
_LATEST = 4


class Dashboard:
    """What Rich redraws as the decisions come in."""

    def __init__(self, total: int, policy: Policy) -> None:
        self.decisions: list[Message] = []
        self.outcomes: Counter[str] = Counter()
        self._bands: Counter[int] = Counter()
        self._total = total
        self._policy = policy

    def add(self, answers: list[Message]) -> None:
        for decision in (answer for answer in answers if "outcome" in answer):
            self.decisions.append(decision)
            self.outcomes[decision["outcome"]] += 1
            band = (int(decision["score"]) - _LOWEST_SCORE) // _BAND_POINTS
            self._bands[min(max(band, 0), _BANDS - 1)] += 1

    def share(self, outcome: str) -> float:
        return self.outcomes[outcome] / max(len(self.decisions), 1)

    def __rich__(self) -> RenderableType:
        grid = Table.grid(padding=(0, 2))
        done = len(self.decisions)
        bar = ProgressBar(self._total, done, _BANDS, complete_style="cyan", finished_style="cyan")
        grid.add_row(bar, f"{done:,} of {self._total:,} on record")
        grid.add_row(self._chart(), self._legend())
        latest = (answer_line(decision) for decision in self.decisions[-_LATEST:])
        return Padding(Group(grid, "", *latest), (1, 0, 1, 2), expand=False)

    def _chart(self) -> Text:
        tallest = max(self._bands.values(), default=1)
        eighths = [round(8 * _CHART_LINES * self._bands[band] / tallest) for band in range(_BANDS)]
        chart = Text()
        for line in reversed(range(_CHART_LINES)):
            for band, height in enumerate(eighths):
                chart.append(_BLOCKS[min(max(height - 8 * line, 0), 8)], self._colour(band))
            chart.append("\n")
        scores = (_LOWEST_SCORE + band * _BAND_POINTS for band in range(0, _BANDS, 10))
        return chart.append("".join(f"{score:<10}" for score in scores).rstrip(), "dim")

    def _colour(self, band: int) -> str:
        middle = _LOWEST_SCORE + (band + 0.5) * _BAND_POINTS
        if middle <= (self._policy.decline_at_or_below or 0):
            return COLOURS["decline"]
        return COLOURS["refer" if middle <= (self._policy.refer_at_or_below or 0) else "approve"]

    def _legend(self) -> Text:
        legend = Text("\n")
        for outcome, colour in COLOURS.items():
            legend.append(f"\n{outcome:<8}", colour)
            legend.append(f"{self.outcomes[outcome]:>6,} {self.share(outcome):>5.0%}")
        return legend


def answer_line(answer: Message) -> Text:
    """Return a decision or a dead letter as one line."""
    line = Text(f"{printable(str(answer['application_id']))}  ", no_wrap=True, overflow="ellipsis")
    if "error" in answer:
        return line.append("dead letter  ", "magenta").append(printable(answer["error"]["message"]))
    # An underwriter's decision on a dead letter has no score.
    score = "   " if answer["score"] is None else f"{answer['score']:g}"
    line.append(f"{score}  {answer['grade'] or ' '}  ")
    line.append(f"{answer['outcome'] or '':<7}  ", COLOURS.get(answer["outcome"]))
    if answer["outcome"] != "approve" and answer["reasons"]:
        line.append(printable(answer["reasons"][0]["text"] or ""), "dim")
    return line
