"""The order of work: screen the columns, bin them, select among them, and fit."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from scorestream.errors import ScorestreamError
from scorestream.training.binning.rules import bin_singly, first_bins
from scorestream.training.binning.supervised import Search, Variable, bin_jointly, guessed_fit
from scorestream.training.data import screening
from scorestream.training.data.columns import Numbers
from scorestream.training.encoding import Encoded, Plain, obeys_constraints, regression_of
from scorestream.training.job import Job
from scorestream.training.regression import significance
from scorestream.training.regression.fit import Fit, Regression
from scorestream.training.regression.stepwise import Step, Stepwise, select

_MOST_SEARCHED = 100  # A joint search takes time in the cube of its variables.


@dataclass(frozen=True)
class Fitted:
    """The variables of the model, in order, and the steps that chose them, if any did."""

    variables: dict[str, Encoded]
    regression: Regression
    fit: Fit
    steps: list[Step]


def fit_model(job: Job, stepwise: Stepwise | None) -> Fitted:
    if job.constraints and not obeys_constraints(job):
        job.notes.warn(
            f"CONSTRAINTS IGNORED: {job.options.optimizer} is an unconstrained optimiser, so those "
            f"on {', '.join(job.constraints)} do not hold. Use --optimizer auto, sqp or barrier"
        )
    candidates, searches = _screened(job, drop_copies=stepwise is None)
    jointly = job.options.encoding == "dummy"
    variables = _encoded(job, candidates, searches, job.needed, jointly and not stepwise)
    steps: list[Step] = []
    if stepwise:
        # Automatic bins are made again for the chosen variables, and constraints refer to those.
        regression = regression_of(job, variables, free=set(searches))
        _refuse_collinear(regression, job.options.force)
        steps = select(regression, stepwise, job.options.force)
        del regression
        _note_selection(job, stepwise, steps[-1], variables)
        variables = {name: variables[name] for name in steps[-1].variables}
        if jointly:
            chosen = {name: candidates[name] for name in variables}
            variables = _encoded(job, chosen, searches, chosen, jointly=True)
    variables, regression = _independent(job, variables)
    fit = regression.fit(list(variables), guessed_fit(regression, variables))
    significance.refuse_separation(regression, fit)
    if not variables:
        job.notes.warn("No variable is in the model: it is intercept-only, and scores all alike")
    return Fitted(variables, regression, fit, steps)


def _screened(job: Job, drop_copies: bool) -> tuple[dict[str, Variable], dict[str, Search]]:
    """Return the columns that can be used, forced ones first, in their first bins."""
    loans, notes, forced = job.loans, job.notes, job.options.force
    variables, searches = first_bins(loans, job.options, job.rules, job.named, notes)
    variables = {name: variables[name] for name in (*forced, *variables) if name in variables}
    automatic = {name: loans.columns[name] for name in variables if name in searches}
    for name, original in screening.copies(automatic).items() if drop_copies else ():
        if name not in job.needed:
            notes.leave_out(name, f"it is collinear with {original}, which it repeats")
    for name, variable in variables.items():
        if job.options.encoding == "none" and not isinstance(loans.columns[name], Numbers):
            notes.leave_out(name, "it holds text, and --encoding none takes only numbers")
        elif screening.gives_away_target(variable.binned):
            notes.warn(
                f"{name} gives away {job.options.target} almost perfectly, which suggests a leak. "
                "If it is not known at the time of application, leave it out with --exclude"
            )
    for name in sorted(job.needed & notes.left_out.keys()):
        raise ScorestreamError(f"{name} is forced or constrained, but {notes.left_out[name]}")
    return {n: v for n, v in variables.items() if n not in notes.left_out}, searches


def _encoded(
    job: Job,
    candidates: Mapping[str, Variable],
    searches: Mapping[str, Search],
    needed: Collection[str],
    jointly: bool,
) -> dict[str, Encoded]:
    if job.options.encoding == "none":
        return {name: _plain(job, name) for name in candidates}
    own = {n: replace(searches[n], needed=n in needed) for n in candidates if n in searches}
    if jointly and len(own) > _MOST_SEARCHED:
        strongest = _strongest(job, candidates, own)
        for name in [name for name in own if name not in strongest and name not in needed]:
            job.notes.leave_out(
                name, f"taken alone, it is not among the {_MOST_SEARCHED} strongest"
            )
            del own[name]
        candidates = {n: v for n, v in candidates.items() if n not in job.notes.left_out}
    merge = bin_jointly if jointly and own else bin_singly
    variables = merge(job.loans, candidates, own, job.options.loss)
    for name in candidates:
        if name not in variables:
            beside = " beside the other variables" if jointly and variables else ""
            job.notes.leave_out(name, f"it tells too little about {job.options.target}{beside}")
    return dict(variables)


def _strongest(
    job: Job, candidates: Mapping[str, Variable], searches: Mapping[str, Search]
) -> list[str]:
    alone = bin_singly(job.loans, {n: candidates[n] for n in searches}, searches, job.options.loss)
    spreads = {name: v.binned.shares @ v.binned.woe**2 for name, v in alone.items()}
    return sorted(spreads, key=lambda name: -spreads[name])[:_MOST_SEARCHED]


def _plain(job: Job, name: str) -> Plain:
    column = job.loans.columns[name]
    assert isinstance(column, Numbers)
    if missing := np.count_nonzero(np.isnan(column.values)):
        job.notes.tell(f"{name} is missing in {missing:,} rows, which count as having its mean")
    return Plain.of(column, job.loans.weight)


def _note_selection(job: Job, stepwise: Stepwise, last: Step, offered: Collection[str]) -> None:
    for name in offered:
        if name in last.enter:
            job.notes.leave_out(name, "stepwise selection did not choose it")
        elif name not in last.variables:
            job.notes.leave_out(name, "it is collinear with those chosen, or tells nothing")
    if not last.variables and last.enter:
        criterion = stepwise.criterion.replace("_", " ")
        job.notes.tell(f"No variable met slentry = {stepwise.entry:g} by {criterion}")


def _collinear(regression: Regression, names: Collection[str]) -> list[str]:
    ranks = significance.ranks(regression, regression.null_fit(), list(names))
    return [name for name in names if not ranks[name] and len(regression.parameters[name])]


def _refuse_collinear(regression: Regression, forced: Collection[str]) -> None:
    if repeats := _collinear(regression, forced):
        raise ScorestreamError(
            f"{', '.join(repeats)} is forced, but is collinear with the other forced variables "
            "or tells nothing"
        )


def _independent(job: Job, variables: dict[str, Encoded]) -> tuple[dict[str, Encoded], Regression]:
    """Leave out each unsmoothed variable that is a combination of those before it."""
    regression = regression_of(job, variables, free=set())
    smoothed = job.options.encoding == "dummy"
    exposed = [
        name
        for name, variable in variables.items()
        if isinstance(variable, Plain) or not smoothed or variable.smoothing is None
    ]
    if not exposed:
        return variables, regression
    _refuse_collinear(regression, [name for name in exposed if name in job.options.force])
    repeats = [name for name in _collinear(regression, exposed) if name not in job.constraints]
    for name in repeats:
        job.notes.leave_out(name, "it is collinear with the columns before it, or tells nothing")
    rest = {name: variable for name, variable in variables.items() if name not in repeats}
    return rest, regression_of(job, rest, free=set()) if repeats else regression
