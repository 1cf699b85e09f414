"""The order of work: screen the columns, bin them, select among them, and fit."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from scorestream.errors import ScorestreamError
from scorestream.training.binning.relevance import weakest
from scorestream.training.binning.supervised import bin_jointly, bin_singly
from scorestream.training.binning.variables import guessed_fit
from scorestream.training.candidates import Candidates, screen
from scorestream.training.data.columns import NumberColumn
from scorestream.training.encoding import Encoded, Plain, obeys_constraints, regression_of
from scorestream.training.job import TrainingJob
from scorestream.training.regression import significance
from scorestream.training.regression.fit import Fit, PenalisedRegression
from scorestream.training.regression.stepwise import Step, Stepwise, select


@dataclass(frozen=True)
class Fitted:
    """The variables of the model, in order, and the steps that chose them, if any did."""

    variables: dict[str, Encoded]
    regression: PenalisedRegression
    fit: Fit
    steps: list[Step]


def fit_model(job: TrainingJob, stepwise: Stepwise | None) -> Fitted:
    """Return the fitted model. The job's notes are told why each other column is not in it."""
    if job.constraints and not obeys_constraints(job):
        job.notes.warn(
            f"CONSTRAINTS IGNORED: {job.options.optimizer} is an unconstrained optimiser, so those "
            f"on {', '.join(job.constraints)} do not hold. Use --optimizer auto, sqp or barrier"
        )
    candidates = screen(job, drop_copies=stepwise is None)
    if stepwise:
        variables, steps = _selected(job, candidates, stepwise)
    else:
        variables = _encoded(job, candidates, job.needed)
        steps = []
    fitted = _fitted(job, variables, steps)
    if surplus := _surplus(job, fitted):
        rest = candidates.only(name for name in fitted.variables if name not in surplus)
        fitted = _fitted(job, _encoded(job, rest, job.needed), steps)
    if not fitted.variables:
        job.notes.warn("No variable is in the model: it is intercept-only, and scores all alike")
    return fitted


def _fitted(job: TrainingJob, variables: dict[str, Encoded], steps: list[Step]) -> Fitted:
    variables, regression = _independent(job, variables)
    fit = regression.fit(list(variables), guessed_fit(regression, variables))
    significance.refuse_separation(regression, fit)
    return Fitted(variables, regression, fit, steps)


def _surplus(job: TrainingJob, fitted: Fitted) -> list[str]:
    """Return the variables that must go for the card to keep within --max-variables."""
    most = job.options.max_variables
    if most is None or len(fitted.variables) <= most:
        return []
    optional = [name for name in fitted.variables if name not in job.needed]
    surplus = weakest(fitted.regression, fitted.fit, optional, len(fitted.variables) - most)
    for name in surplus:
        job.notes.leave_out(name, f"it adds less than the {most} that --max-variables allows")
    return surplus


def _encoded(
    job: TrainingJob, candidates: Candidates, needed: Collection[str], singly: bool = False
) -> dict[str, Encoded]:
    """Return the candidates as the encoding takes them, but for those that tell too little."""
    if job.options.encoding == "none":
        return {name: _plain(job, name) for name in candidates.variables}
    searches = {n: replace(s, needed=n in needed) for n, s in candidates.searches.items()}
    jointly = job.options.encoding == "dummy" and bool(searches) and not singly
    merge = bin_jointly if jointly else bin_singly
    variables = merge(job.loans, candidates.variables, searches, job.options.loss)
    for name, search in searches.items():
        if name not in variables:
            reason = f"it tells too little about {job.options.target}"
            reason += " beside the other variables" if jointly and variables else ""
            reason += f", in the direction {search.direction}" if search.direction else ""
            job.notes.leave_out(name, reason)
    return dict(variables)


def _plain(job: TrainingJob, name: str) -> Plain:
    column = job.loans.columns[name]
    assert isinstance(column, NumberColumn)
    if missing := np.count_nonzero(np.isnan(column.values)):
        job.notes.tell(f"{name} is missing in {missing:,} rows, which count as having its mean")
    return Plain.of(column, job.loans.weight)


def _selected(
    job: TrainingJob, candidates: Candidates, stepwise: Stepwise
) -> tuple[dict[str, Encoded], list[Step]]:
    """Return the variables that stepwise selection chooses, and its steps."""
    offered = _encoded(job, candidates, job.needed, singly=True)
    steps = _steps(job, offered, candidates.searches, stepwise)
    chosen = steps[-1].variables
    for name in offered:
        if name in steps[-1].enter:
            job.notes.leave_out(name, "stepwise selection did not choose it")
        elif name not in chosen:
            job.notes.leave_out(name, "it is collinear with those chosen, or tells nothing")
    if not chosen and steps[-1].enter:
        criterion = stepwise.criterion.replace("_", " ")
        job.notes.tell(f"No variable met slentry = {stepwise.entry:g} by {criterion}")
    if job.options.encoding == "dummy":
        return _encoded(job, candidates.only(chosen), needed=chosen), steps
    return {name: offered[name] for name in chosen}, steps


def _steps(
    job: TrainingJob, offered: Mapping[str, Encoded], searched: Collection[str], stepwise: Stepwise
) -> list[Step]:
    # Automatic bins are made again for the chosen variables, and constraints refer to those.
    regression = regression_of(job, offered, unconstrained=searched)
    _refuse_collinear(regression, job.options.force)
    return select(regression, stepwise, job.options.force)


def _collinear(regression: PenalisedRegression, names: Collection[str]) -> list[str]:
    ranks = significance.ranks(regression, regression.null_fit(), list(names))
    return [name for name in names if not ranks[name] and len(regression.parameters[name])]


def _refuse_collinear(regression: PenalisedRegression, forced: Collection[str]) -> None:
    if forced and (repeats := _collinear(regression, forced)):
        raise ScorestreamError(
            f"{', '.join(repeats)} is forced, but is collinear with the other forced variables "
            "or tells nothing"
        )


def _independent(
    job: TrainingJob, variables: dict[str, Encoded]
) -> tuple[dict[str, Encoded], PenalisedRegression]:
    """Leave out each unsmoothed variable that is a combination of those before it."""
    regression = regression_of(job, variables)
    unsmoothed = [
        name
        for name, variable in variables.items()
        if isinstance(variable, Plain)
        or job.options.encoding != "dummy"
        or variable.smoothing is None
    ]
    if not unsmoothed:
        return variables, regression
    _refuse_collinear(regression, [name for name in unsmoothed if name in job.options.force])
    repeats = [name for name in _collinear(regression, unsmoothed) if name not in job.constraints]
    for name in repeats:
        job.notes.leave_out(name, "it is collinear with the columns before it, or tells nothing")
    rest = {name: variable for name, variable in variables.items() if name not in repeats}
    return rest, regression_of(job, rest) if repeats else regression
