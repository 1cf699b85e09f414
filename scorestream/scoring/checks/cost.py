"""What exact reasons add to the cost of a decision, for trees that are many or deep."""

from collections.abc import Iterator

from scorestream.scoring.checks.findings import Finding
from scorestream.scoring.engine.tree_shap import TreeShap
from scorestream.scoring.scorer import Scorer

_MICROSECONDS_PER_EDGE = 0.004
_NOTABLE_MICROSECONDS = 25


def check_cost(scorer: Scorer) -> Iterator[Finding]:
    """Yield a warning if the trees' reasons will hold a worker back."""
    work = max(
        (
            sum(group.credit.work for group in alternative if isinstance(group.credit, TreeShap))
            for alternative in scorer.engine.alternatives
            if set(alternative) <= set(scorer.factor_groups)
        ),
        default=0,
    )
    microseconds = work * _MICROSECONDS_PER_EDGE
    if microseconds >= _NOTABLE_MICROSECONDS:
        message = (
            f"exact reasons visit every branch of every tree, so a decision will cost about "
            f"{_roughly(microseconds)} microseconds, and one core will decide at most about "
            f"{_roughly(1e6 / microseconds)} applications a second"
        )
        fix = "If that is too slow, use fewer or shallower trees, or more worker processes"
        yield Finding("warning", "costly_reasons", scorer.engine.document.model.place, message, fix)


def _roughly(number: float) -> str:
    return f"{float(f'{number:.2g}'):,.0f}"
