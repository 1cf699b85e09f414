"""Stepwise selection: each forward step is followed by a backward one."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from scorestream.errors import ScorestreamError
from scorestream.training.options import Options, SelectionOptions, parsed
from scorestream.training.regression import significance
from scorestream.training.regression.fit import Fit, PenalisedRegression
from scorestream.training.regression.significance import Significance

MARGINAL = "marginal_contribution"


@dataclass(frozen=True)
class Stepwise:
    """The thresholds at which a variable enters and stays, under one criterion."""

    criterion: str
    entry: float
    stay: float
    most_steps: int | None

    def enters(self, test: Significance) -> bool:
        return test.statistic > self.entry if test.p is None else test.p <= self.entry

    def stays(self, test: Significance) -> bool:
        return test.statistic >= self.stay if test.p is None else test.p <= self.stay


class Step(msgspec.Struct, frozen=True):
    """The model after a move, with the test of each variable outside it and inside it."""

    action: str
    variables: list[str]
    mean_loss: float
    enter: dict[str, Significance]
    stay: dict[str, Significance]


def stepwise_of(options: Options) -> Stepwise | None:
    """Return the selection that the options ask for, with its defaults filled in."""
    if not options.selection:
        return None
    asked = parsed(options.selection, SelectionOptions, "--selection")
    test = "score_test" if options.loss == "logistic" else "f_test"
    usual = MARGINAL if options.encoding == "dummy" else test
    criterion = asked.criterion or usual
    if criterion not in (MARGINAL, usual):
        raise ScorestreamError(
            f"--selection: {criterion} does not apply to {options.loss} loss with "
            f"{options.encoding} encoding; use {usual}"
        )
    entry = (1e-4 if criterion == MARGINAL else 0.05) if asked.slentry is None else asked.slentry
    stay = entry if asked.slstay is None else asked.slstay
    if criterion != MARGINAL and max(entry, stay) > 1:
        raise ScorestreamError("--selection: slentry and slstay are p-values, from 0 to 1")
    return None if asked.max_step == 0 else Stepwise(criterion, entry, stay, asked.max_step)


def select(regression: PenalisedRegression, rules: Stepwise, forced: Sequence[str]) -> list[Step]:
    """Return the steps, of which the first is the start and the last the chosen model."""
    fit, step = _move(regression, rules, "start", forced, None)
    steps = [step]
    seen = {frozenset(forced)}
    entered = 0
    while step.enter and entered != rules.most_steps:
        best = max(step.enter, key=lambda name: step.enter[name].statistic)
        if not rules.enters(step.enter[best]):
            break
        fit, step = _move(regression, rules, f"+{best}", [*fit.names, best], fit)
        steps.append(step)
        entered += 1
        while failing := [
            n for n, t in step.stay.items() if n not in forced and not rules.stays(t)
        ]:
            worst = min(failing, key=lambda name: step.stay[name].statistic)
            rest = [name for name in fit.names if name != worst]
            fit, step = _move(regression, rules, f"-{worst}", rest, fit)
            steps.append(step)
        if frozenset(fit.names) in seen:
            break
        seen.add(frozenset(fit.names))
    return steps


def _move(
    regression: PenalisedRegression,
    rules: Stepwise,
    action: str,
    names: Sequence[str],
    near: Fit | None,
) -> tuple[Fit, Step]:
    fit = regression.fit(names, near)
    significance.refuse_separation(regression, fit)
    outside = [
        name
        for name in regression.terms
        if name not in names and significance.adds_something(regression, fit, name)
    ]
    if rules.criterion == MARGINAL:
        larger = significance.neighbours(regression, fit, outside)
        smaller = significance.neighbours(regression, fit, names)
        enter = {name: Significance(fit.mean_loss - f.mean_loss) for name, f in larger.items()}
        stay = {name: Significance(f.mean_loss - fit.mean_loss) for name, f in smaller.items()}
    else:
        gradient = regression.gradient(fit)
        tests = {n: significance.entry_test(regression, fit, n, gradient) for n in outside}
        enter = {name: test for name, test in tests.items() if test is not None}
        stay = significance.stay_tests(regression, fit)
    return fit, Step(action, list(names), fit.mean_loss, enter, stay)
