"""A resolved card: features in, columns of decisions out."""

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from scorestream.errors import ScorestreamError
from scorestream.pmml.dates import TEMPORAL
from scorestream.pmml.evaluation import CompiledCode, EvaluationContext, Fault
from scorestream.pmml.expressions import Expression, walk
from scorestream.pmml.models.scorecard import Scorecard
from scorestream.pmml.native.memory import Integers, Numbers
from scorestream.pmml.native.registers import Flag, Integer, Number, Variable
from scorestream.pmml.outputs import ReasonCode
from scorestream.pmml.values import Column, Strings
from scorestream.scoring.config import Config, Reference
from scorestream.scoring.engine.compiled import CompiledModel
from scorestream.scoring.engine.drift_bins import Binning
from scorestream.scoring.engine.factors import FactorGroup
from scorestream.scoring.engine.recording import FactorRecorder
from scorestream.scoring.engine.score_range import baseline_scores
from scorestream.scoring.engine.thin_data import thin_data
from scorestream.scoring.inputs.records import Features
from scorestream.scoring.reasons.baselines import in_force
from scorestream.scoring.reasons.ranking import Places, Ranker, rounded
from scorestream.scoring.reasons.wording import ReasonTable
from scorestream.scoring.results import APPROVE, DECLINE, MISSING_INFORMATION, REFER, Scores
from scorestream.tables.rows import Cells

_ARROW_TYPES = {"integer": pa.int64(), "boolean": pa.bool_()}
_UNEXPLAINED = Fault(
    "unexplained_decline",
    None,
    "the score is a decline, but nothing in the application cost points",
)


class Scorer:
    """Adds outcomes, grades, reasons and bins to what the engine computes."""

    def __init__(self, engine: CompiledModel, config: Config) -> None:
        self.engine = engine
        self.config = config
        reference = config.reference or Reference()
        self.baselines = in_force(engine, config.baselines)
        if config.baselines:
            calibrate(engine, reference.branch_counts)
        alternatives = [
            g for g in engine.alternatives if all(s.factors[0].name in self.baselines for s in g)
        ]
        self.factor_groups = [group for alternative in alternatives for group in alternative]
        self.factors = [factor for group in self.factor_groups for factor in group.factors]
        """Those that can be reasons."""
        self.thin_data = thin_data(engine, config)
        self._refers_thin_data = self.thin_data is not None and engine.bands.gives_outcomes
        self.table = self._reason_table()
        leading = len({rule.code for rule in engine.rules}) + self._refers_thin_data
        self.width = max(config.policy.max_reasons if self.factors or engine.rules else 0, leading)
        self.binning = Binning(engine, reference.field_edges)
        self._ranker = Ranker(engine, self.factor_groups, self.baselines, self.table, config)
        if any(field.ranked for field in engine.document.model.offered.values()):
            # The table of strings must not grow once batches extend it.
            for code in self.table.codes:
                engine.document.names.strings.code(code)

    @cached_property
    def declined_at_baselines(self) -> float | None:
        """The score of an applicant at every baseline, if that would be declined."""
        scores = baseline_scores(self.engine, self.baselines)
        return next((s for s in scores if self.engine.bands.outcome(s) == DECLINE), None)

    @cached_property
    def unworded(self) -> list[str]:
        """The codes that could be given as a reason, and have no wording."""
        citable = {rule.code for rule in self.engine.rules}
        for alternative in self.engine.alternatives:
            for group in set(alternative).intersection(self.factor_groups):
                citable |= self._citable_codes(group, is_alone=len(alternative) == 1)
        entries = self.table.entries
        return [c for c in self.table.codes if c in citable and not entries[self.table.index[c]][1]]

    @cached_property
    def promises_reasons(self) -> bool:
        """Whether the version owes, and in principle has, a worded reason for every decline."""
        if self.engine.bands.decline is None or not self.config.policy.notices:
            return False
        return bool(self.factors) and not self.unworded and self.declined_at_baselines is None

    @cached_property
    def compiled(self) -> CompiledCode:
        """The code that decides a row."""
        return self._compile(shows_working=False)

    def score(self, features: Features, outputs: bool = False) -> Scores:
        """Return the decisions."""
        results, errors = self.compiled.run(features.values, features.states, features.strings)
        scores = Scores(
            results["score"],
            results["raw_score"],
            results["bad_probability"],
            results["outcome"],
            results["grade"],
            results["reasons"] if self.width else None,
            results["reason_points"] if self.width else None,
            results["bins"],
            features.states[: len(self.engine.inputs)].T,
            errors | features.errors,
        )
        if outputs:
            scores.outputs = self._outputs(features)
        if scores.errors:
            scores.clear(list(scores.errors))
        return scores

    def working(self, features: Features) -> NDArray[np.void]:
        """Return each row's `bins`, `points` and `shortfalls` by factor, and `fired` by rule."""
        return self._compiled_with_working.run(features.values, features.states, features.strings)[
            0
        ]

    def compile_outputs(self, fields: Mapping[str, Expression]) -> CompiledCode:
        """Return code whose result has, under `outputs`, a value for each of these Output fields.

        One that is undefined is missing: asking for outputs never changes a decision.
        """
        context = EvaluationContext(self.engine.reader.fields)
        recorded = FactorRecorder(context, self.engine, self.binning, self.factor_groups, False)
        self.engine.emit(context)
        if ranks := [node.rank for node in walk(fields.values()) if isinstance(node, ReasonCode)]:
            self._offer_reason_codes(context, recorded, max(ranks))
        values = context.kernel.result_numbers("outputs", len(fields))
        for position, field in enumerate(fields.values()):
            values[position] = field.emit(context, False)
        return context.compile()

    @cached_property
    def _compiled_with_working(self) -> CompiledCode:
        return self._compile(shows_working=True)

    @cached_property
    def _compiled_outputs(self) -> CompiledCode:
        return self.compile_outputs(self.engine.document.model.outputs)

    def _reason_table(self) -> ReasonTable:
        scored_fields: dict[str, set[str]] = {}
        for factor in self.factors:
            for code in factor.codes:
                scored_fields.setdefault(code, set()).update(factor.fields)
        codes = [*(rule.code for rule in self.engine.rules), *scored_fields]
        codes += [MISSING_INFORMATION] if self._refers_thin_data else []
        return ReasonTable(codes, self.config, scored_fields)

    def _citable_codes(self, group: FactorGroup, is_alone: bool) -> set[str]:
        """In a lone scorecard of fixed points, only the attributes that cost points are cited."""
        card = group.part.source
        if not (is_alone and isinstance(card, Scorecard) and not card.has_formulas):
            return {code for factor in group.factors for code in factor.codes}
        citable = set()
        for factor, item in zip(group.factors, card.characteristics, strict=True):
            points = np.array([attribute.points for attribute in item.attributes])
            costs = rounded(group.cost * (self.baselines[factor.name] - points))
            citable |= {code for code, cost in zip(factor.codes, costs, strict=True) if cost > 0}
        return citable

    def _compile(self, shows_working: bool) -> CompiledCode:
        engine = self.engine
        context = EvaluationContext(engine.reader.fields)
        kernel = context.kernel
        wanted = self.factor_groups
        if shows_working:
            wanted = [
                s for s in engine.factor_groups if s.credit is None or s in self.factor_groups
            ]
        recorded = FactorRecorder(context, engine, self.binning, wanted, shows_working)
        score = engine.emit(context)
        kernel.result_integers("grade", np.int16)[0] = engine.bands.grade_steps.integer(score)
        fired = [rule.test.emit(context, True).equals(1) for rule in engine.rules]
        outcome, leading = self._emit_outcome(context, score, fired)
        kernel.result_integers("outcome", np.int8)[0] = outcome
        if shows_working:
            flags = kernel.result_integers("fired", np.int8, len(fired))
            for position, holds in enumerate(fired):
                flags[position] = holds.count()
            shortfalls = kernel.result_numbers("shortfalls", len(engine.factors))
            lines = self._ranker.emit_shortfalls(context, recorded)
            with context.code.loop(len(engine.factors)) as line:
                is_met = (line >= lines.start) & (line < lines.stop)
                shortfalls[line] = is_met.choose(lines.shortfalls[line], math.nan)
            return context.compile()
        first = self._emit_reasons(context, recorded, leading)
        if self.promises_reasons:
            worded = [False, *(text is not None for _, text in self.table.entries)]
            is_unworded = Integers.constant(context.code, worded)[first + 1].equals(0)
            context.fail(outcome.equals(DECLINE) & is_unworded, _UNEXPLAINED)
        return context.compile()

    def _emit_reasons(
        self, context: EvaluationContext, recorded: FactorRecorder, leading: Mapping[str, Flag]
    ) -> Integer:
        """Emit the result's reasons, and return the first entry.

        The leading codes that hold come first. They displace scored reasons, but never each other.
        """
        code = context.code
        entries = context.kernel.result_integers("reasons", np.int32, self.width)
        points = context.kernel.result_numbers("reason_points", self.width)
        for place in range(self.width):
            entries[place] = -1
            points[place] = math.nan
        filled = code.integer(0)
        for reason, holds in leading.items():
            entries[filled] = holds.choose_integer(self.table.index[reason], -1)
            filled += holds.count()
        if self.factors:
            places = Places(entries, points, filled, self.config.policy.max_reasons)
            self._ranker.emit_ranking(context, recorded, places, leading)
        return entries[0] if self.width else code.integer(-1)

    def _emit_outcome(
        self, context: EvaluationContext, score: Number, fired: list[Flag]
    ) -> tuple[Integer, dict[str, Flag]]:
        """Emit the outcome, and whether each code that comes before scored reasons is given."""
        by_rules = context.code.integer(APPROVE)
        leading: dict[str, Flag] = {}
        for rule, holds in zip(self.engine.rules, fired, strict=True):
            by_rules = (holds & (by_rules < rule.outcome)).choose_integer(rule.outcome, by_rules)
            leading[rule.code] = holds | leading.get(rule.code, False)
        outcome = self.engine.bands.outcome_steps.integer(score)
        if self.thin_data is not None and self._refers_thin_data:
            is_thin = self.thin_data.emit(context.kernel)
            outcome = is_thin.choose_integer(REFER, outcome)
            is_cited = is_thin & by_rules.differs(DECLINE)
            leading[MISSING_INFORMATION] = is_cited | leading.get(MISSING_INFORMATION, False)
        if fired:
            outcome = (outcome < by_rules).choose_integer(by_rules, outcome)
        return outcome, leading

    def _offer_reason_codes(
        self, context: EvaluationContext, recorded: FactorRecorder, last_rank: int
    ) -> None:
        """Let reasonCode Output fields be emitted. As in the standard, the last is repeated."""
        code = context.code
        count = max(1, min(last_rank, len(self.factors)))
        ranking = Places(Integers.temporary(code, count), Numbers.temporary(code, count), 0, count)
        ranking.entries.clear(count)
        if self.factors:
            self._ranker.emit_ranking(context, recorded, ranking, {})
        strings = self.engine.document.names.strings
        texts = [math.nan, *(strings.code(reason) for reason, _ in self.table.entries)]
        codes = Numbers.temporary(code, count)
        last = Variable(code.number(math.nan))
        with code.loop(count, last) as place:
            last.value = Numbers.constant(code, texts)[ranking.entries[place] + 1].or_else(
                last.value
            )
            codes[place] = last.value
        context.reason_code = lambda rank: codes[min(rank, count) - 1]

    def _outputs(self, features: Features) -> dict[str, Cells]:
        strings = features.strings
        results, errors = self._compiled_outputs.run(features.values, features.states, strings)
        lines = results["outputs"].T.copy()
        lines[:, list(errors | features.errors)] = np.nan
        fields = self.engine.document.model.outputs
        return {
            name: _to_arrow(values, field.type, strings)
            for (name, field), values in zip(fields.items(), lines, strict=True)
        }


def calibrate(engine: CompiledModel, branch_counts: list[list[int]]) -> None:
    """Tell the model's trees how the sample went through them."""
    try:
        counts = branch_counts or [[]] * len(engine.trees)
        for credit, own in zip(engine.trees, counts, strict=bool(engine.trees)):
            credit.calibrate(own)
    except ValueError:
        raise ScorestreamError("the reasons of a tree model need a sample; give --sample") from None


def _to_arrow(values: Column, data_type: str, strings: Strings) -> Cells:
    if data_type == "string" or data_type in TEMPORAL:
        coded = pa.array(values, mask=~np.isfinite(values)).dictionary_encode()
        texts = [strings.plain(code, data_type) for code in coded.dictionary.to_numpy().tolist()]
        return pa.DictionaryArray.from_arrays(coded.indices, pa.array(texts, pa.string()))
    largest = 2.0**63 if data_type == "integer" else np.inf
    numbers = pa.array(values, mask=~(np.abs(values) < largest))
    return numbers.cast(_ARROW_TYPES.get(data_type, pa.float64()), safe=False)
