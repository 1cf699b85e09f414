"""One application's result, step by step."""

from typing import Any

from scorestream.pmml.inputs import MISSING
from scorestream.pmml.models.scorecard import Scorecard
from scorestream.scoring.engine.compiled import Evaluation
from scorestream.scoring.inputs.records import Record
from scorestream.scoring.reasons.ranking import rounded
from scorestream.scoring.results import (
    OUTCOMES,
    Contribution,
    Conversion,
    Explanation,
    FiredRule,
    Result,
)
from scorestream.scoring.scorer import Scorer


def explain(scorer: Scorer, features: Record, result: Result) -> Explanation:
    """Return how a result came about. NumPy's warnings must be off."""
    engine, model = scorer.engine, scorer.engine.document.model
    evaluation = engine.evaluate(engine.reader.read([features]))
    read = evaluation.features
    values = {
        field: read.strings.plain(float(line[0]), field.type)
        for field, line in zip(engine.reader.fields, read.values, strict=True)
    }
    used = {item.name: values[field] for item, field in zip(engine.inputs, values, strict=False)}
    states = dict(zip(used, read.states[:, 0].tolist(), strict=False))
    return Explanation(
        result,
        model.initial if isinstance(model, Scorecard) else None,
        _contributions(scorer, evaluation, used),
        _conversions(scorer, features, used),
        [name for name, value in used.items() if value is None or states[name] == MISSING],
        [
            FiredRule(
                r.field.name, values[r.field], r.test.label(True), OUTCOMES[r.outcome], r.code
            )
            for r in engine.rules
            if r.test.evaluate(evaluation.scope, True)[0] == 1
        ],
    )


def _contributions(
    scorer: Scorer, evaluation: Evaluation, used: dict[str, Any]
) -> list[Contribution]:
    traces = evaluation.scope.traces
    shortfalls: dict[int, float] = {}
    for ranker in scorer.rankers:
        if any(section.part.source in traces for section in ranker.group):
            costs = rounded(ranker.measure(evaluation)[0][:, 0]) + 0.0
            shortfalls.update(enumerate(costs.tolist(), ranker.group[0].first))
    bins = scorer.binning.bins(evaluation)[:, 0].tolist()
    result = []
    for section in scorer.engine.sections:
        trace = traces.get(section.part.source)
        for at, points in enumerate(
            section.points(trace)[:, 0].tolist() if trace else [], section.first
        ):
            factor, citable = scorer.engine.factors[at], at in shortfalls
            values = {name: used[name] for name in factor.fields}
            result.append(
                Contribution(
                    factor.name,
                    ", ".join(factor.fields),
                    used[factor.fields[0]] if len(values) == 1 else values,
                    scorer.binning.labels[at][bins[at]],
                    None
                    if section.part.source in scorer.engine.forests and not citable
                    else points,
                    scorer.baselines[factor.name] if citable else None,
                    shortfalls.get(at),
                    factor.codes[bins[at] if factor.characteristic else 0] if citable else None,
                )
            )
    return result


def _conversions(scorer: Scorer, features: Record, used: dict[str, Any]) -> list[Conversion]:
    reader = scorer.engine.reader
    aliases = {name: alias for alias, name in sorted(reader.names.aliases(features).items())}
    conversions = []
    for name, field in zip(used, reader.fields, strict=False):
        feature = name if name in features else aliases.get(name, name)
        received = features.get(feature)
        notes = [field.read(received).note]
        if feature != name:
            notes.insert(0, "name matched apart from letter case and space")
        if note := "; ".join(filter(None, notes)):
            conversions.append(Conversion(name, feature, received, used[name], note))
    return conversions
