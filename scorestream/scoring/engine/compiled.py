"""A PMML model under its scale and policy: all of a version that needs no sample."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from scorestream.errors import InvalidApplication, ScorestreamError
from scorestream.pmml.additive import Bounds, NotAdditive, Part, alternatives
from scorestream.pmml.document import Document
from scorestream.pmml.evaluation import EvaluationContext, Fault
from scorestream.pmml.inputs import InputField
from scorestream.pmml.models.scorecard import Scorecard
from scorestream.pmml.models.trees import Forest
from scorestream.pmml.values import NUMERIC, Column
from scorestream.scoring.config import Config
from scorestream.scoring.description import Input
from scorestream.scoring.engine.factors import sections
from scorestream.scoring.engine.policy import Bands, knock_outs
from scorestream.scoring.engine.scale import Scale
from scorestream.scoring.inputs.records import FeatureReader, Features

# A batch is worked on in chunks, so that memory stays flat however long it is or wide the model.
_CHUNK_VALUES = 2**21
_CHUNK_ROWS = (256, 16_384)

# glibc gives each batch's arrays back to the kernel, and faulting them in again doubles the time,
# until it has once seen a block this large freed (see M_MMAP_THRESHOLD in mallopt(3)).
np.empty(30 * 2**20, np.uint8)

_NO_SCORE = Fault("invalid_result", None, "the model's result is missing or not finite")
_NO_PROBABILITY = Fault("invalid_result", None, "the model's probability is not between 0 and 1")


@dataclass
class Evaluation:
    """What the model made of some features. Rows in `errors` hold nothing of use."""

    features: Features
    scope: EvaluationContext
    raw: Column
    score: Column
    errors: dict[int, InvalidApplication]


class CompiledModel:
    """Turns features into scores. Refuses a configuration that does not fit the model."""

    def __init__(self, document: Document, config: Config, settings_format: int = 1) -> None:
        self.document = document
        self.settings_format = settings_format
        self.scale = Scale(config.scaling, document.model.classes)
        self.bands = Bands(config)
        self.rules = knock_outs(config.policy, document)
        own = [field.name for field in document.inputs]
        # Fields that only a rule reads come next, so that the first lines are Model.inputs.
        ruled = sorted({rule.field: None for rule in self.rules}, key=lambda f: f.name in own)
        fields = [*document.inputs, *ruled]
        self.reader = FeatureReader(fields, document.names.strings, own)
        used = document.model.inputs | {field.name for field in ruled}
        self.inputs = _describe_inputs(fields, used)
        self.lines = {item.name: line for line, item in enumerate(self.inputs)}
        self.obstacle: str | None = None
        """The place in the PMML that keeps it from having reasons, if any does."""
        try:
            groups = alternatives(document.model)
        except NotAdditive as error:
            groups, self.obstacle = [], str(error)
        self.parts = [part for group in groups for part in group]
        self.high_is_bad = self._direction(config)
        self.groups = sections(groups, own, self.scale, self.high_is_bad)
        self.sections = [section for group in self.groups for section in group]
        self.factors = [factor for section in self.sections for factor in section.factors]
        self.forests = [s.part.source for s in self.sections if isinstance(s.part.source, Forest)]
        width = max(len(fields), len(self.factors), document.names.progress.columns, 1)
        self.chunk_rows = int(np.clip(_CHUNK_VALUES // width, *_CHUNK_ROWS))

    def evaluate(self, features: Features) -> Evaluation:
        """Run the model and the scale. NumPy's warnings must be off."""
        columns = dict(zip(self.reader.fields, features.values, strict=True))
        scope = EvaluationContext(features.values.shape[1], features.strings, columns)
        raw = self.scale.raw(self.document.model.predict(scope))
        score = self.scale.score(raw)
        if self.scale.output == "probability":
            scope.fail((raw < 0) | (raw > 1), _NO_PROBABILITY)
        scope.fail(~np.isfinite(raw + score), _NO_SCORE)
        return Evaluation(features, scope, raw, score, scope.errors() | features.errors)

    def scores_between(self, predictions: Bounds) -> Bounds:
        """Return the lowest and the highest score for predictions within these limits."""
        with np.errstate(all="ignore"):
            raw = self.scale.raw(np.array(predictions))
            scores = self.scale.score(raw.clip(0, 1) if self.scale.output == "probability" else raw)
        return float(scores.min()), float(scores.max())

    def _direction(self, config: Config) -> bool:
        scale = self.scale
        if scale.unlabelled and (self.bands.high_is_bad is not None or config.baselines):
            raise ScorestreamError("model.toml: a classifier needs bad_class under [scaling]")
        if scale.stated and config.scaling.model_output is None and not self.document.model.classes:
            model = self.document.model
            if getattr(model, "logistic", False) and not model.target:
                raise ScorestreamError(
                    'model.toml [scaling]: the model is logistic; add model_output = "probability"'
                )
        stated = {"the scale": scale.high_is_bad, "the cut-offs": self.bands.high_is_bad}
        views = {source: view for source, view in stated.items() if view is not None}
        cards = {
            f"the reasonCodeAlgorithm of the {part.source.place}": view
            for part in self.parts
            if (view := self._view_of(part)) is not None
        }
        if not views:
            return bool(cards) and all(cards.values())
        by_view = {view: source for source, view in (cards | views).items()}
        if len(by_view) > 1:
            raise ScorestreamError(
                f"a high score is good by {by_view[False]}, but bad by {by_view[True]}. Where a "
                "high score is bad, use pointsAbove, the at_or_above cut-offs, and a negative pdo "
                "or a best_score below the worst_score"
            )
        return True in by_view

    def _view_of(self, part: Part) -> bool | None:
        """Whether a high score is bad, going by a scorecard's own reasons."""
        if not (isinstance(part.source, Scorecard) and part.source.uses_codes and part.weight):
            return None
        falling = (part.weight < 0) != self.scale.reverses
        if self.scale.output != "points" and self.scale.high_is_bad is False:
            falling = not falling
        return (part.source.algorithm == "pointsAbove") != falling


def _describe_inputs(fields: Sequence[InputField], used: Collection[str]) -> tuple[Input, ...]:
    """One for each name. The model and its rules may each have a field of that name."""
    by_name: dict[str, list[InputField]] = {}
    for field in fields:
        by_name.setdefault(field.name, []).append(field)
    inputs = []
    for name, same in by_name.items():
        numeric = same[0].type in NUMERIC
        categories = {text: None for field in same for text in field.categories}
        cuts = {cut for field in same for cut in field.cuts if numeric and math.isfinite(cut)}
        inputs.append(Input(name, numeric, name in used, tuple(categories), tuple(sorted(cuts))))
    return tuple(inputs)
