"""Making a version from a PMML file, its model.toml and a sample."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Unpack

import numpy as np
from msgspec.structs import replace

from scorestream.errors import ScorestreamError
from scorestream.pmml.models.scorecard import Scorecard
from scorestream.pmml.values import show
from scorestream.pmml.xml import MAX_BYTES, PmmlError
from scorestream.scoring.config import Baselines, CardFiles, Config, Reference, read_config
from scorestream.scoring.definition import Definition
from scorestream.scoring.engine.compiled import CompiledModel
from scorestream.scoring.formats import FORMAT
from scorestream.scoring.frames import SampleSource
from scorestream.scoring.model import Model
from scorestream.scoring.policy.assembly import check_card_names, read_card
from scorestream.scoring.reasons.baselines import COMPUTED, resolve
from scorestream.scoring.reasons.cut_off_baselines import baseline_cut_off, look_up, tabulate
from scorestream.scoring.reference import (
    SampleTable,
    count_card,
    count_decisions,
    model_digest,
    policy_digest,
    still_valid,
)
from scorestream.scoring.sample import Survey, factor_points, open_sample
from scorestream.tables import TableOptions


def load(
    path: str | Path,
    config: str | Path | Config | None = None,
    sample: SampleSource | None = None,
    **reading: Unpack[TableOptions],
) -> Model:
    """Return the model in a PMML file, with the other cards that its model.toml names.

    `config` is its model.toml. `sample` is a table of typical applicants, as a file or a frame,
    and `reading` holds `read_table`'s options for such a file.
    """
    if not isinstance(config, Config):
        config = Config() if config is None else read_config(config)
    check_card_names(config)
    cards = {name: _load_card(name, files, reading) for name, files in config.cards.items()}
    with Path(path).open("rb") as file:
        pmml = file.read(MAX_BYTES + 1)
    try:
        return build(pmml, config, sample, cards=cards, **reading)
    except PmmlError as error:
        raise PmmlError(f"{path}: {error}") from None


@np.errstate(all="ignore")
def build(
    pmml: bytes,
    config: Config | None = None,
    sample: SampleSource | None = None,
    *,
    cards: Mapping[str, Model] | None = None,
    **reading: Unpack[TableOptions],
) -> Model:
    """Return the model in the bytes of a PMML file. Otherwise the same as `load`.

    This opens no file that `config` names: the other cards are given as `cards`.
    """
    config = config or Config()
    others = dict(cards or {})
    if absent := config.cards.keys() - others.keys():
        raise ScorestreamError(
            f"model.toml [cards.{min(absent)}]: the card's files were not given; "
            "load the version from its folder"
        )
    definitions = {name: card.definition for name, card in others.items()}
    config = Definition.of(pmml, replace(config, format=FORMAT), definitions).config
    engine = read_card(pmml, config)

    def model_under(settings: Config) -> Model:
        return Model(Definition.of(pmml, settings, definitions), engine, others)

    if sample is None:
        model = model_under(replace(config, baselines=_stored_baselines(pmml, engine, config)))
        if config.reference is None:
            return model
        reference = still_valid(config.reference, model)
    else:
        model = model_under(_surveyed(engine, config, sample, reading))
        reference = _counted(model, SampleTable(model, sample, reading), model_under)
    reference = replace(
        reference, model_digest=model_digest(model), policy_digest=policy_digest(model)
    )
    return model_under(replace(model.config, reference=reference))


def _load_card(name: str, files: CardFiles, reading: TableOptions) -> Model:
    # A sheet's name belongs to the version's own sample.
    reading = reading | {"sheet": None}
    try:
        config = Config() if files.config is None else read_config(files.config)
        if config.cards:
            raise ScorestreamError("it has [cards] of its own; list them all in one model.toml")
        return load(files.pmml, config, files.sample, **reading)
    except OSError as error:
        problem = f"cannot read {error.filename}: {error.strerror}"
        raise ScorestreamError(f"model.toml [cards.{name}]: {problem}") from None
    except ScorestreamError as error:
        raise ScorestreamError(f"the card {name}: {error}") from None


def _surveyed(
    engine: CompiledModel, config: Config, sample: SampleSource | None, reading: TableOptions
) -> Config:
    """Return the settings with the bands and baselines that a sample gives."""
    baselines = config.baselines or _default_baselines(engine)
    method = baselines.method if baselines else None
    read_sample = open_sample(engine, sample, reading)
    survey = Survey(engine, read_sample, method)
    reference = survey.reference
    if baselines:
        baselines = _stamped(resolve(engine, baselines, survey.baselines), config)
    if baselines and baselines.cut_off is not None:
        runs = list(factor_points(engine, read_sample))
        table = tabulate(runs, baselines.cut_off, engine.high_is_bad)
        reference = replace(reference, cut_off_baselines=table)
    return replace(config, reference=reference, baselines=baselines)


def _default_baselines(engine: CompiledModel) -> Baselines | None:
    """A model that is no scorecard has its reasons from the sample, without being asked."""
    cards = any(isinstance(part.source, Scorecard) for part in engine.parts)
    return None if cards or engine.scale.unlabelled or not engine.factors else Baselines("mean")


def _counted(
    model: Model, sample: SampleTable, model_under: Callable[[Config], Model]
) -> Reference:
    """Return the surveyed reference with all that is counted by scoring the sample."""
    config = model.config
    reference = replace(config.reference or Reference(), tally=count_card(model, sample))
    if config.policy.rules or not model.plain or reference.thin_rows:
        # Which rows have thin data depends on the first count.
        counted = model_under(replace(config, reference=reference))
        reference = count_decisions(counted, sample, reference)
    return reference


def _stored_baselines(pmml: bytes, engine: CompiledModel, config: Config) -> Baselines | None:
    """Return the baselines without a sample. Those of another cut-off are never used."""
    baselines = config.baselines
    if baselines is None:
        return None
    cut_off = baseline_cut_off(config.policy)
    recomputed = None
    if baselines.method != "cutoff":
        if baselines.method in COMPUTED and baselines.cut_off is not None:
            baselines = Baselines(baselines.method)
    elif baselines.values and not _is_measured_at(cut_off, pmml, config):
        table = config.reference.cut_off_baselines if config.reference else {}
        if cut_off is not None:
            recomputed = look_up(table, cut_off, [factor.name for factor in engine.factors])
        if recomputed is None:
            raise _stale_baselines(sorted(map(float, table)))
    return _stamped(resolve(engine, baselines, recomputed or {}), config)


def _is_measured_at(cut_off: float | None, pmml: bytes, config: Config) -> bool:
    assert config.baselines
    if config.baselines.cut_off is not None:
        return config.baselines.cut_off == cut_off
    if config.reference is None:
        return True
    # An export of format 1 does not say, but its digest shows whether its policy was edited.
    unedited = Model(Definition.of(pmml, replace(config, format=1)))
    return policy_digest(unedited) == config.reference.policy_digest


def _stale_baselines(known: list[float]) -> ScorestreamError:
    remedy = "give a --sample"
    if known:
        remedy += f", or choose a round cut-off from {show(known[0])} to {show(known[-1])}"
    return ScorestreamError(
        'model.toml [baselines]: the values of method = "cutoff" were measured under another '
        f'cut-off or policy; {remedy}. To keep them as they are, put method = "other"'
    )


def _stamped(baselines: Baselines, config: Config) -> Baselines:
    """Return the baselines with the cut-off at which they hold, if they depend on one."""
    if baselines.method != "cutoff":
        return baselines
    return replace(baselines, cut_off=baseline_cut_off(config.policy))
