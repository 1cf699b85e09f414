"""A PMML model under its scale and policy: all of a version that needs no sample."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from scorestream.errors import ScorestreamError
from scorestream.pmml.additive import Bounds, NotAdditive, Part, alternatives
from scorestream.pmml.document import PmmlDocument
from scorestream.pmml.evaluation import EvaluationContext, Fault
from scorestream.pmml.inputs import InputField
from scorestream.pmml.models.base import Predictor
from scorestream.pmml.models.links import PROBABILITY_LINKS
from scorestream.pmml.models.regression import Regression
from scorestream.pmml.models.scorecard import Scorecard
from scorestream.pmml.models.segmentation import all_models
from scorestream.pmml.native.registers import Number
from scorestream.pmml.values import NUMERIC
from scorestream.pmml.xml import PmmlError
from scorestream.scoring.config import Config
from scorestream.scoring.description import Input
from scorestream.scoring.engine.factors import factor_groups
from scorestream.scoring.engine.output_field import read_output_field, transforming_outputs
from scorestream.scoring.engine.policy import Bands, knock_outs
from scorestream.scoring.engine.scale import Scale
from scorestream.scoring.engine.tree_credit import PathCredit
from scorestream.scoring.engine.tree_shap import TreeShap
from scorestream.scoring.formats import Fix
from scorestream.scoring.inputs.records import FeatureReader

# A batch is worked on in chunks, so that memory stays flat however long it is or wide the model.
_CHUNK_VALUES = 2**21
_CHUNK_ROWS = (256, 16_384)

_NO_SCORE = Fault("invalid_result", None, "the model's result is missing or not finite")
_NO_PROBABILITY = Fault("invalid_result", None, "the model's probability is not between 0 and 1")


class CompiledModel:
    """Turns features into scores. Refuses a configuration that does not fit the model."""

    def __init__(self, document: PmmlDocument, config: Config) -> None:
        self.document = document
        self.config = config
        """As it was given, without what a sample may add."""
        model = document.model
        name = config.scaling.output_field
        self.output_field = None if name is None else read_output_field(document, name)
        self.transforming_outputs = transforming_outputs(document)
        """The Output fields that may be the real result, in place of the model's prediction."""
        self.subject: Predictor = (self.output_field and self.output_field.subject) or model
        """The model whose parts explain the result."""
        if config.has_fix(Fix.OUTPUT_FIELD):
            _refuse_margins(model)
        self.scale = Scale(config, model.classes, self.output_field)
        self.bands = Bands(config)
        tidies = config.has_fix(Fix.BLANK_TEXT)
        for field in document.inputs:
            field.tidies = tidies
        self.rules = knock_outs(config.policy, document, tidies)
        own = [field.name for field in document.inputs]
        # Fields that only a rule reads come next, so that the first lines are Model.inputs.
        ruled = sorted({rule.field: None for rule in self.rules}, key=lambda f: f.name in own)
        fields = [*document.inputs, *ruled]
        self.reader = FeatureReader(fields, document.names.strings, own)
        self.used = model.inputs | (
            self.output_field.expression.inputs if self.output_field else set()
        )
        """The inputs on which the score depends."""
        self.inputs = _describe_inputs(fields, self.used | {field.name for field in ruled})
        self.field_index = {item.name: line for line, item in enumerate(self.inputs)}
        self.non_additive_element: str | None = None
        """The place in the PMML that keeps it from having reasons, if any does."""
        alternatives = self._alternatives(config)
        self.parts = [part for alternative in alternatives for part in alternative]
        self.high_is_bad = self._direction(config)
        credit = TreeShap if config.has_fix(Fix.TREE_REASONS) else PathCredit
        self.alternatives = factor_groups(alternatives, own, self.scale, self.high_is_bad, credit)
        """Each row meets one of these, such as a segment. It is a sum of factor groups."""
        self.factor_groups = [group for alternative in self.alternatives for group in alternative]
        self.factors = [factor for group in self.factor_groups for factor in group.factors]
        self.trees = [group.credit for group in self.factor_groups if group.credit]
        width = max(len(fields), len(self.factors), 1)
        self.chunk_rows = int(np.clip(_CHUNK_VALUES // width, *_CHUNK_ROWS))

    def emit(self, context: EvaluationContext) -> Number:
        """Emit the model and the scale into the row's result, and return the score."""
        prediction = self.document.model.emit(context).value
        if self.output_field is not None:
            prediction = self.output_field.expression.emit(context, True)
        raw = self.scale.raw(prediction)
        score = self.scale.score(raw)
        if self.scale.output == "probability":
            context.fail((raw < 0) | (raw > 1), _NO_PROBABILITY)
        context.fail(~(raw + score).is_finite(), _NO_SCORE)
        context.kernel.result_numbers("score")[0] = score
        context.kernel.result_numbers("raw_score")[0] = raw
        context.kernel.result_numbers("bad_probability")[0] = self.scale.bad_probability(raw)
        return score

    @np.errstate(all="ignore")
    def scores_between(self, predictions: Bounds) -> Bounds:
        """Return the lowest and the highest score for the subject's predictions in these limits."""
        raw = self.scale.raw(np.array(predictions))
        if self.output_field is not None:
            raw = self.output_field.at(raw).ravel() if self.output_field.subject else raw * np.nan
            if np.isnan(raw).any():
                raw = np.array([-np.inf, np.inf])
        scores = self.scale.score(raw.clip(0, 1) if self.scale.output == "probability" else raw)
        return float(scores.min()), float(scores.max())

    def _alternatives(self, config: Config) -> list[list[Part]]:
        if self.output_field is not None and self.output_field.subject is None:
            self.non_additive_element = f'OutputField "{self.output_field.name}"'
            return []
        try:
            return alternatives(self.subject, config.has_fix(Fix.TREE_REASONS))
        except NotAdditive as error:
            self.non_additive_element = str(error)
            return []

    def _direction(self, config: Config) -> bool:
        scale = self.scale
        if scale.unlabelled and (self.bands.high_is_bad is not None or config.baselines):
            raise ScorestreamError("model.toml: a classifier needs bad_class under [scaling]")
        is_undeclared = config.scaling.model_output is None and not self.document.model.classes
        if scale.stated and is_undeclared and self._gives_probability():
            raise ScorestreamError(
                'model.toml [scaling]: the model is logistic; add model_output = "probability"'
            )
        stated = {"the scale": scale.high_is_bad, "the cut-offs": self.bands.high_is_bad}
        stated["bad_class and output_field"] = self._view_of_output_field(config)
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

    def _gives_probability(self) -> bool:
        if self.output_field is not None:
            return self.output_field.is_probability
        model = self.document.model
        is_linked = isinstance(model, Regression) and model.link in PROBABILITY_LINKS
        return is_linked and not model.target

    def _view_of_output_field(self, config: Config) -> bool | None:
        """Whether a high score is bad, going by how the field moves with the bad class."""
        field = self.output_field
        if field is None or field.subject is not self.document.model:
            return None
        if config.scaling.bad_class is None:
            return None
        rises_with_risk = field.falls == self.scale.bad_is_second
        if self.scale.output == "points":
            return rises_with_risk
        if not rises_with_risk:
            raise ScorestreamError(
                f"model.toml [scaling]: {field.name} falls as the probability of bad_class rises; "
                "name the field for the bad outcome, or correct bad_class"
            )
        return None

    def _view_of(self, part: Part) -> bool | None:
        """Whether a high score is bad, going by a scorecard's own reasons."""
        if not (isinstance(part.source, Scorecard) and part.source.uses_codes and part.weight):
            return None
        falling = (part.weight < 0) != self.scale.falls
        if self.scale.output != "points" and self.scale.high_is_bad is False:
            falling = not falling
        return (part.source.algorithm == "pointsAbove") != falling


def _refuse_margins(model: Predictor) -> None:
    for inner in all_models(model):
        if isinstance(inner, Regression) and inner.gives_margin:
            raise PmmlError(
                f"{inner.place}: it classifies with no link function, as Spark's linear SVM does, "
                "so its results are margins and not probabilities. Export a logistic regression; "
                'or, to use the sum as points, make it functionName="regression" with one table'
            )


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
        is_date = same[0].type in ("date", "dateTime")
        inputs.append(
            Input(name, numeric, name in used, tuple(categories), tuple(sorted(cuts)), is_date)
        )
    return tuple(inputs)
