"""Making a version from a PMML file, its model.toml and a sample."""

import hashlib
import operator
from functools import reduce
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from scorestream.errors import ScorestreamError
from scorestream.pmml.additive import Source
from scorestream.pmml.models.regression import Regression
from scorestream.pmml.models.scorecard import Scorecard
from scorestream.pmml.xml import MAX_BYTES, PmmlError
from scorestream.scoring.card import read_model
from scorestream.scoring.config import Baselines, Config, Reference, read_config
from scorestream.scoring.definition import Definition
from scorestream.scoring.engine.compiled import CompiledModel
from scorestream.scoring.formats import FORMAT
from scorestream.scoring.model import Model
from scorestream.scoring.reasons.baselines import resolve
from scorestream.scoring.sample import Survey, open_sample, steady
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
    config = Definition.of(pmml, replace(config or Config(), format=FORMAT)).config
    engine = read_model(pmml, config, config.format)
    baselines, sampled = config.baselines, dict[str, float]()
    if sample is not None:
        baselines = baselines or _default_baselines(engine)
        read_sample = open_sample(engine, sample, reading)
        survey = Survey(engine, read_sample, baselines.method if baselines else None)
        config, sampled = replace(config, reference=survey.reference), survey.baselines
    if baselines:
        config = replace(config, baselines=resolve(engine, baselines, sampled))
    model = Model(Definition.of(pmml, config), engine)
    if config.reference is None:
        return model
    if sample is None:
        reference = _still_valid(config.reference, model)
    else:
        tally = reduce(
            operator.add, (model.tally(model.card.scorer.score(f)) for f in read_sample())
        )
        reference = replace(
            config.reference, tally=replace(tally, score_sum=steady(tally.score_sum))
        )
    reference = replace(reference, model_digest=_of_model(model), policy_digest=_of_policy(model))
    return Model(Definition.of(pmml, replace(config, reference=reference)), engine)


def _default_baselines(engine: CompiledModel) -> Baselines | None:
    """A model that is no scorecard has its reasons from the sample, without being asked."""
    cards = any(isinstance(part.source, Scorecard) for part in engine.parts)
    return None if cards or engine.scale.unlabelled or not engine.factors else Baselines("mean")


def _still_valid(reference: Reference, model: Model) -> Reference:
    """Return what still holds of an exported reference, whose model.toml may have been edited."""
    tally, empty = reference.tally, model.empty_tally()
    if tally and reference.policy_digest != _of_policy(model):
        # The model's own inputs come first, and those of its rules were not counted.
        own = len(model.scorer.engine.document.inputs)
        missing, invalid = (n[:own] + empty.missing[own:] for n in (tally.missing, tally.invalid))
        tally = replace(
            tally, outcomes=empty.outcomes, reasons=empty.reasons, missing=missing, invalid=invalid
        )
    if (
        tally is None
        or _shape(tally) != _shape(empty)
        or reference.model_digest != _of_model(model)
    ):
        raise ScorestreamError(
            "model.toml [reference] was counted under another model or scale; "
            "give a --sample, or remove the [reference] sections"
        )
    return replace(reference, tally=tally)


def _shape(tally: Tally) -> list[int]:
    counts = tally.outcomes, tally.scores, tally.missing, tally.invalid, tally.reasons
    return [len(line) for line in (*counts, *tally.characteristics)]


def _of_model(model: Model) -> str:
    engine = model.scorer.engine
    bins = [[(item.label, item.points) for item in c.bins] for c in model.characteristics]
    return _digest(bins, [_numbers(part.source) for part in engine.parts], model.config.scaling)


def _numbers(source: Source) -> list[float]:
    if isinstance(source, Regression):
        return [source.intercept, *(term.coefficient for term in source.terms)]
    return [source.initial] if isinstance(source, Scorecard) else source.values.tolist()


def _of_policy(model: Model) -> str:
    config = model.config
    return _digest(config.baselines, config.policy, [code for code, _ in model.reason_table])


def _digest(*values: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(values, order="sorted")).hexdigest()[:16]
