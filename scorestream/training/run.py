"""Training from start to end, and the files that it leaves."""

import json
import os
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from scorestream.errors import ScorestreamError
from scorestream.reports import Document, render_html
from scorestream.scoring import Config, Model, build, protected_hint, read_config
from scorestream.scoring.config import Scaling
from scorestream.tables import private_output
from scorestream.training.binning.rules import to_rule
from scorestream.training.binning.supervised import Variable
from scorestream.training.card import report
from scorestream.training.card.evaluation import measure, summarise
from scorestream.training.card.pmml import to_pmml
from scorestream.training.card.points import Card, card_of
from scorestream.training.card.summary import Summary
from scorestream.training.card.verification import made_up_loans, to_arrow
from scorestream.training.data.columns import Loans, Numbers
from scorestream.training.job import Job, prepare, read_test
from scorestream.training.options import DEFAULT_SCALE, BinRule, Options, Scale, parsed
from scorestream.training.pipeline import Fitted, fit_model
from scorestream.training.regression.stepwise import stepwise_of

_MOST_REFERENCE_LOANS = 100_000
_PREAMBLE = """\
# To decide with this card, word its reasons and then add cut-offs, for example:
#
#   [policy]
#   decline_at_or_below = 550
#   refer_at_or_below = 560

"""


@dataclass(frozen=True)
class Trained:
    """A trained card. `model` scores with it, and holds the training distribution as counts."""

    model: Model
    summary: Summary
    bins: dict[str, BinRule]
    document: Document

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
        kept = _keep_if_edited(folder / "model.toml")
        for name, content in files.items():
            with private_output(folder / name) as stream:
                stream.write(content)
        return kept

    def _settings(self) -> str:
        codes = (json.dumps(name, ensure_ascii=False) for name in self.summary.selected)
        reasons = "".join(f'# {code} = ""\n' for code in codes)
        wording = f"[reasons]  # What a declined applicant is told\n{reasons}\n"
        return _PREAMBLE + wording + self.model.config_toml().rstrip() + "\n"


def train(data: Any, options: Options, test: Any = None) -> Trained:
    """Train a card on a path, a table or a pandas, polars or Arrow frame.

    The `test` loans are only measured. The same loans and options give the same card.
    """
    # The matrices are small, and NumPy's and SciPy's pools of BLAS threads fight over the cores.
    with threadpool_limits(1, "blas"):
        return _train(data, options, test)


def _train(data: Any, options: Options, test: Any) -> Trained:
    scale = DEFAULT_SCALE if options.scale is None else parsed(options.scale, Scale, "--scale")
    stepwise = stepwise_of(options)
    job = prepare(data, options)
    fitted = fit_model(job, stepwise)
    _point_out(job, fitted)
    card = card_of(fitted, scale if options.loss == "logistic" else None, options.decimals)
    tested = None if test is None else read_test(test, job, fitted.variables)
    sets = measure(job, fitted, card, tested)
    summary = summarise(job, fitted, card, sets, stepwise)
    bins = {name: to_rule(v) for name, v in fitted.variables.items() if isinstance(v, Variable)}
    del fitted  # Its design matrix is the largest thing in memory.
    return Trained(_model(card, job.loans), summary, bins, report.document(summary, sets))


def _point_out(job: Job, fitted: Fitted) -> None:
    for name in job.loans.columns:
        if trait := protected_hint(name):
            seen = f"{name} looks like {trait}, which is protected under fair-lending law"
            if name in fitted.variables:
                job.notes.warn(f"{seen}. Unless you may score it, leave it out with --exclude")
            else:
                job.notes.tell(f"{seen}; it is not in the card")
    for name, variable in fitted.variables.items():
        if isinstance(variable, Variable):
            weights, binned = fitted.fit.weights[fitted.regression.columns[name]], variable.binned
            if binned.shares @ (weights * binned.woe) < -1e-12 * fitted.regression.unit:
                job.notes.warn(
                    f"The points of {name} are reversed: its riskier bins get more, because other "
                    "variables carry the same information. Constrain it, or leave it out"
                )


def _model(card: Card, loans: Loans) -> Model:
    """Load the written card in the engine, and make sure that it scores as its table adds up."""
    names = list(card.characteristics)
    columns = [loans.columns[name] for name in names]
    words = {word for c in columns if isinstance(c, Numbers) for word in c.missing_words}
    config = Config()
    if scale := card.scale:
        odds = f"{scale.odds!r}".removesuffix(".0") + ":1"
        config = Config(
            scaling=Scaling(base_score=scale.scaled_value, good_odds=odds, pdo=scale.pdo)
        )
    pmml = to_pmml(card, sorted(words))
    if not names:
        return build(pmml, config)
    model = build(pmml, config, sample=to_arrow(_typical(loans), names))
    probes = made_up_loans(card)
    scored = model.score_batch(to_arrow(probes, names)).raw_score
    if not np.allclose(scored, card.score(probes), rtol=1e-9, atol=1e-9):
        raise ScorestreamError("The written card does not score as its table; please report it")
    return model


def _typical(loans: Loans) -> Loans:
    """Return the loans repeated by weight or, past a limit, a seeded sample drawn by weight."""
    size = min(round(loans.total), _MOST_REFERENCE_LOANS)
    marks = (np.arange(size) + np.random.default_rng(0).uniform(0.001, 0.999, size)) / size
    return loans.take(np.searchsorted(loans.weight.cumsum(), marks * loans.total))


def _bins_json(bins: dict[str, BinRule]) -> str:
    """One line for each variable, which is easier to edit than one for each number."""
    lines = (
        json.dumps({name: msgspec.to_builtins(rule)}, ensure_ascii=False)[1:-1]
        for name, rule in bins.items()
    )
    return "{\n" + ",\n".join(f"  {line}" for line in lines) + "\n}\n"


def _keep_if_edited(path: Path) -> Path | None:
    if not path.exists():
        return None
    try:
        old = read_config(path)
        if old == Config(scaling=old.scaling, reference=old.reference):
            return None
    except ScorestreamError:
        pass
    names = (path.with_name(f"model.{number}.toml") for number in count(1))
    return path.rename(next(name for name in names if not name.exists()))
