"""Training from start to end, and the files that it leaves."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import msgspec
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from scorestream.errors import ScorestreamError
from scorestream.reports import Document, render_html
from scorestream.scoring import Config, Model, check, read_config
from scorestream.scoring.config import Fields
from scorestream.tables import InputTable, private_output
from scorestream.training.binning.rules import to_rule
from scorestream.training.binning.variables import BinnedVariable
from scorestream.training.card import evaluation, report
from scorestream.training.card.model import model_of, typical_loans
from scorestream.training.card.points import PointsCard, card_of
from scorestream.training.card.summary import Summary
from scorestream.training.data.columns import CategoryColumn, PastLoans
from scorestream.training.data.reading import Data
from scorestream.training.data.screening import is_age
from scorestream.training.encoding import obeys_constraints, optimizer_of
from scorestream.training.job import TrainingJob, prepare, read_test
from scorestream.training.options import DEFAULT_SCALE, BinRule, Options, PointsScale, parsed
from scorestream.training.pipeline import Fitted, fit_model
from scorestream.training.regression.stepwise import Stepwise, stepwise_of
from scorestream.training.rejects import RejectInference, with_rejects

_PREAMBLE = """\
# To decide with this card, word its reasons and then add cut-offs, for example:
#
#   [policy]
#   decline_at_or_below = 550
#   refer_at_or_below = 560

"""


@dataclass(frozen=True, repr=False)
class Trained:
    """A trained card. `model` scores with it, and holds the training distribution as counts.

    A notebook displays it as its points table.
    """

    model: Model
    summary: Summary
    bins: dict[str, BinRule]
    document: Document

    def __repr__(self) -> str:
        return f"<Trained card on {', '.join(self.summary.selected) or 'no variable'}>"

    def _repr_html_(self) -> str:
        return report.points_html(self.summary)

    def save(self, directory: str | os.PathLike[str]) -> Path | None:
        """Write the five files. An edited model.toml is moved aside, and its new path returned."""
        folder = Path(directory)
        files = {
            "model.pmml": self.model.definition.pmml,
            "model.toml": self._settings().encode(),
            "bins.json": _bins_json(self.bins).encode(),
            "report.json": msgspec.json.format(msgspec.json.encode(self.summary)) + b"\n",
            "report.html": render_html(self.document).encode(),
        }
        folder.mkdir(parents=True, exist_ok=True)
        kept = _keep_if_edited(folder / "model.toml", self.model.config.fields)
        for name, content in files.items():
            with private_output(folder / name) as stream:
                stream.write(content)
        return kept

    def _settings(self) -> str:
        codes = (json.dumps(name, ensure_ascii=False) for name in self.summary.selected)
        reasons = "".join(f'# {code} = ""\n' for code in codes)
        wording = f"[reasons]  # What a declined applicant is told\n{reasons}\n"
        return _PREAMBLE + wording + self.model.config_toml().rstrip() + "\n"


@dataclass(frozen=True)
class _FittedJob:
    """A fit, and the job that it was made for. With rejects, that job has them among its loans."""

    job: TrainingJob
    fitted: Fitted
    stepwise: Stepwise | None
    booked: PastLoans
    """The training loans whose outcomes were observed."""
    inference: RejectInference | None = None


def train(
    data: Data, options: Options, test: Data | None = None, rejects: Data | None = None
) -> Trained:
    """Train a card on a path, a table or a pandas, polars or Arrow frame.

    The `test` loans are only measured. `rejects` are declined applications, whose outcomes are
    inferred. The same loans and options give the same card.
    """
    scale = None
    if options.loss == "logistic":
        given = options.scale
        scale = DEFAULT_SCALE if given is None else parsed(given, PointsScale, "--scale")
    elif rejects is not None:
        raise ScorestreamError("--rejects works on odds, which --loss linear does not give")
    # The matrices are small, and NumPy's and SciPy's pools of BLAS threads fight over the cores.
    with threadpool_limits(1, "blas"):
        run = _fit(data, options, rejects)
        tested = None if test is None else read_test(test, run.job, run.fitted.variables)
        return _trained(run, scale, tested)


def _fit(data: Data, options: Options, rejects: Data | None) -> _FittedJob:
    stepwise = stepwise_of(options)
    job = prepare(data, options)
    fitted = fit_model(job, stepwise)
    if rejects is None:
        return _FittedJob(job, fitted, stepwise, job.loans)
    whole, inference = with_rejects(job, fitted, rejects)
    refitted = fit_model(whole, None)
    refitted.steps.extend(fitted.steps)
    return _FittedJob(whole, refitted, stepwise, job.loans, inference)


def _refuse_garbled(job: TrainingJob, card: PointsCard) -> None:
    """No live application would match such a name or category."""
    if not isinstance(job.source, InputTable):
        return
    for name in card.characteristics:
        column = job.loans.columns[name]
        labels = column.labels if isinstance(column, CategoryColumn) else []
        if problem := job.source.garbling([name, *map(str, labels)]):
            raise ScorestreamError(f"{job.source.path}: {name} {problem}")


def _trained(run: _FittedJob, scale: PointsScale | None, test: PastLoans | None) -> Trained:
    job = run.job
    fitted = run.fitted
    card = card_of(fitted, scale, job.options.decimals)
    _refuse_garbled(job, card)
    observed = [run.booked] if test is None else [run.booked, test]
    with ThreadPoolExecutor(1) as thread:
        counting = [thread.submit(evaluation.score_counts, card, loans) for loans in observed]
        typical = typical_loans(job.loans.only(fitted.variables), _real_loans(job))
        model = model_of(card, typical)
        sets = evaluation.measure(job, fitted, test)
        scores = [counts.result() for counts in counting]
    _warn_of_reversals(job, fitted)
    _warn_of_age(job, model)
    edges = evaluation.score_edges(scores[0])
    performances = [
        evaluation.performance(card, measured, counts, edges)
        for measured, counts in zip(sets, scores, strict=True)
    ]
    variables = evaluation.variable_summaries(job, fitted, card, sets)
    centring = sum((row.mean or 0.0) * (row.coefficient or 0.0) for row in variables)
    summary = Summary(
        selected=list(fitted.variables),
        path=[step.action for step in fitted.steps[1:]],
        intercept=float(fitted.fit.weights[0]) - centring,
        weights={row.name: row.unscaled_weights() for row in variables},
        warnings=job.notes.warnings,
        messages=job.notes.messages,
        left_out=job.notes.left_out,
        left_out_information_values={
            name: job.notes.information_values.get(name) for name in job.notes.left_out
        },
        data=job.tables,
        target=job.options.target,
        bad=" or ".join(job.labels.bad) if job.labels else None,
        encoding=job.options.encoding,
        loss=job.options.loss,
        optimizer=optimizer_of(job),
        constraints_ignored=bool(job.constraints) and not obeys_constraints(job),
        scale=scale,
        base_points=card.base_points,
        training=performances[0],
        test=None if test is None else performances[1],
        rejects=run.inference,
        variables=variables,
        correlations=evaluation.correlations(card, typical),
        criterion=run.stepwise.criterion if run.stepwise else None,
        steps=fitted.steps,
    )
    bins = {n: to_rule(v) for n, v in fitted.variables.items() if isinstance(v, BinnedVariable)}
    return Trained(model, summary, bins, report.document(summary, scores, edges))


def _real_loans(job: TrainingJob) -> int:
    """Return how many applicants lie behind the job's loans."""
    if job.options.weight is None or job.options.weight_kind == "count":
        return round(job.loans.total)
    return len(job.loans)


def _warn_of_reversals(job: TrainingJob, fitted: Fitted) -> None:
    """Given bins, WOE and --force can reverse a variable, where a search would have dropped it."""
    for name, variable in fitted.variables.items():
        if isinstance(variable, BinnedVariable):
            weights = fitted.fit.weights[fitted.regression.columns[name]]
            agreement = variable.binned.shares @ (weights * variable.binned.woe)
            if agreement < -1e-12 * fitted.regression.unit:
                job.notes.warn(
                    f"The points of {name} are reversed: its riskier bins get more, because other "
                    "variables carry the same information. Constrain it, or leave it out"
                )


def _warn_of_age(job: TrainingJob, model: Model) -> None:
    """A search keeps to the rule for those of 62 and over. The modeller's own bins may not."""
    if any(is_age(field.name) for field in model.inputs):
        for finding in check(model):
            if finding.code == "age_rule":
                job.notes.warn(
                    f'{finding.place}: {finding.message}. Give it "direction": "higher-is-better" '
                    "in --bins, or leave it out with --exclude"
                )


def _bins_json(bins: dict[str, BinRule]) -> str:
    """One line for each variable, which is easier to edit than one for each number."""
    lines = (
        json.dumps({name: msgspec.to_builtins(rule)}, ensure_ascii=False)[1:-1]
        for name, rule in bins.items()
    )
    return "{\n" + ",\n".join(f"  {line}" for line in lines) + "\n}\n"


def _keep_if_edited(path: Path, fields: Fields) -> Path | None:
    """Move a model.toml aside if it has settings that a new one with these `fields` would lose."""
    if not path.exists():
        return None
    try:
        old = read_config(path)
        as_written = Config(scaling=old.scaling, fields=old.fields, reference=old.reference)
        if old == as_written and old.fields in (fields, Fields()):
            return None
    except ScorestreamError:
        pass
    names = (path.with_name(f"model.{number}.toml") for number in count(1))
    return path.rename(next(name for name in names if not name.exists()))
