"""Making a version from a PMML file, its model.toml and a sample."""

import operator
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from scorestream.errors import ScorestreamError
from scorestream.pmml.document import read_document
from scorestream.pmml.elements import MAX_BYTES, PmmlError
from scorestream.pmml.scorecard import Scorecard
from scorestream.scoring.baselines import resolve
from scorestream.scoring.config import Baselines, Config, read_config
from scorestream.scoring.definition import Definition
from scorestream.scoring.engine import Engine
from scorestream.scoring.model import Model
from scorestream.scoring.sampling import Survey, open_sample, steady
from scorestream.scoring.tally import Tally


def load(
    path: str | Path, config: str | Path | Config | None = None, sample: Any = None, **reading: Any
) -> Model:
    """Return the model in a PMML file.

    `config` is its model.toml. `sample` is a table of typical applicants, as a file or a frame,
    and `reading` holds `read_table`'s options for such a file.
    """
    if config is not None and not isinstance(config, Config):
        config = read_config(config)
    with Path(path).open("rb") as file:
        pmml = file.read(MAX_BYTES + 1)
    try:
        return build(pmml, config, sample, **reading)
    except PmmlError as error:
        raise PmmlError(f"{path}: {error}") from None


@np.errstate(all="ignore")
def build(pmml: bytes, config: Config | None = None, sample: Any = None, **reading: Any) -> Model:
    """Return the model in the bytes of a PMML file. Otherwise the same as `load`."""
    config = Definition.of(pmml, config or Config()).config
    engine = Engine(read_document(pmml), config)
    baselines, sampled = config.baselines, dict[str, float]()
    if sample is not None:
        baselines = baselines or _default_baselines(engine)
        read_sample = open_sample(engine, sample, reading)
        survey = Survey(engine, read_sample, baselines.method if baselines else None)
        config, sampled = replace(config, reference=survey.reference), survey.baselines
    if baselines:
        config = replace(config, baselines=resolve(engine, baselines, sampled))
    model = Model(Definition.of(pmml, config), engine)
    if sample is None:
        _require_fit(model.reference, model.empty_tally())
        return model
    tally = reduce(operator.add, (model.tally(model.scorer.score(f)) for f in read_sample()))
    reference = replace(survey.reference, tally=replace(tally, score_sum=steady(tally.score_sum)))
    return Model(Definition.of(pmml, replace(config, reference=reference)), engine)


def _default_baselines(engine: Engine) -> Baselines | None:
    """A model that is no scorecard has its reasons from the sample, without being asked."""
    cards = any(isinstance(part.source, Scorecard) for part in engine.parts)
    return None if cards or engine.scale.unlabelled or not engine.factors else Baselines("mean")


def _require_fit(reference: Tally | None, empty: Tally) -> None:
    try:
        if reference is not None:
            reference + empty
    except ValueError:
        raise ScorestreamError(
            "model.toml [reference] does not fit this model and its reasons; "
            "give a --sample, or remove the section"
        ) from None
