"""The columns that may enter a card: lawful, known in advance, and more than noise."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from scorestream.errors import ScorestreamError
from scorestream.training.binning.relevance import association, discoveries
from scorestream.training.binning.rules import first_bins
from scorestream.training.binning.supervised import Searches
from scorestream.training.binning.variables import Variables, dummy_regression, search_sample
from scorestream.training.data import screening
from scorestream.training.data.columns import NumberColumn
from scorestream.training.job import TrainingJob
from scorestream.training.regression.fit import loss_and_slopes

# The chance that any noise at all gets in by the second test, beside the other variables.
_SECOND_CHANCE = 0.05
_MOST_SEARCHED = 100  # A joint search takes time in the cube of its variables.


@dataclass(frozen=True)
class Candidates:
    """Variables in their first bins. Those with a search have narrow bins, yet to be merged."""

    variables: Variables
    searches: Searches

    def only(self, names: Iterable[str]) -> "Candidates":
        """Return these candidates, in this order."""
        variables = {name: self.variables[name] for name in names}
        return Candidates(variables, {n: self.searches[n] for n in variables if n in self.searches})


def screen(job: TrainingJob, drop_copies: bool) -> Candidates:
    """Return the usable columns, forced ones first. The job's notes are told about the rest."""
    notes = job.notes
    found = Candidates(*first_bins(job.loans, job.options, job.rules, job.named, notes))
    for name, variable in found.variables.items():
        notes.information_values[name] = variable.binned.information_value
        _screen_column(job, name, screening.gives_away_target(variable.binned))
    order = dict.fromkeys([*job.options.force, *found.variables])
    found = found.only(name for name in order if name not in notes.left_out)
    if drop_copies:
        searched = {name: job.loans.columns[name] for name in found.searches}
        for name, original in screening.copies(searched).items():
            if name not in job.needed:
                notes.leave_out(name, f"it is collinear with {original}, which it repeats")
    if lost := job.needed & notes.left_out.keys():
        name = min(lost)
        raise ScorestreamError(f"{name} is forced or constrained, but {notes.left_out[name]}")
    found = found.only(name for name in found.variables if name not in notes.left_out)
    if job.options.encoding != "none":
        _leave_out_noise(job, found)
    return found.only(name for name in found.variables if name not in notes.left_out)


def _screen_column(job: TrainingJob, name: str, is_leak: bool) -> None:
    column = job.loans.columns[name]
    if job.options.encoding == "none" and not isinstance(column, NumberColumn):
        job.notes.leave_out(name, "it holds text, and --encoding none takes only numbers")
        return
    doubt = screening.protected(name, column)
    if doubt is None and is_leak:
        doubt = f"it gives away {job.options.target} almost perfectly, which suggests a leak"
    if doubt and name in job.named:
        job.notes.warn(f"{name} is used because an option names it, but {doubt}")
    elif doubt:
        job.notes.leave_out_unless_named(name, doubt)


def _leave_out_noise(job: TrainingJob, found: Candidates) -> None:
    """Leave out the searched variables that show nothing, alone or beside those that do."""
    optional = [name for name in found.searches if name not in job.needed]
    if not optional:
        return
    loss = job.options.loss
    loans, variables = search_sample(job.loans, found.variables, loss)

    def p_values(names: Iterable[str], beside: Iterable[str]) -> dict[str, float]:
        # Every variable is smoothed here, so that even collinear ones can be fitted.
        fitted = {name: replace(variables[name], smoothing={}) for name in beside}
        regression = dummy_regression(loans, fitted, loss)
        fit = regression.fit(list(fitted), rough=True)
        _, residuals = loss_and_slopes(loss, loans, regression.design.predict(fit.weights))
        variances = regression.curvatures(fit.weights) * (fit.mean_loss if loss == "linear" else 1)
        return {name: association(variables[name].binned, residuals, variances) for name in names}

    alone = p_values(optional, beside=())
    passed = discoveries(alone)
    if 0 < len(passed) < min(len(optional), _MOST_SEARCHED):
        doubtful = [name for name in optional if name not in passed]
        beside = p_values(doubtful, beside=[name for name in variables if name not in doubtful])
        passed += [name for name in doubtful if beside[name] < _SECOND_CHANCE / len(optional)]
    for name in optional:
        if name not in passed:
            job.notes.leave_out(name, f"it tells no more about {job.options.target} than noise")
    if job.options.encoding == "dummy":
        for name in passed[_MOST_SEARCHED:]:
            job.notes.leave_out(name, f"it is not among the {_MOST_SEARCHED} strongest")
