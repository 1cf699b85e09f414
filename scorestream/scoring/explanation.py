"""One application's result, step by step."""

import numpy as np

from scorestream.pmml.inputs import MISSING
from scorestream.pmml.models.scorecard import Scorecard
from scorestream.pmml.values import Plain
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
    """Return how a result came about."""
    engine = scorer.engine
    model = engine.document.model
    read = engine.reader.read([features])
    working = scorer.working(read)[0]
    values = {
        field: read.strings.plain(float(line[0]), field.type)
        for field, line in zip(engine.reader.fields, read.values, strict=True)
    }
    used = {item.name: values[field] for item, field in zip(engine.inputs, values, strict=False)}
    states = dict(zip(used, read.states[:, 0].tolist(), strict=False))
    return Explanation(
        result,
        model.initial if isinstance(model, Scorecard) else None,
        _contributions(scorer, working, used),
        _conversions(scorer, features, used),
        [name for name, value in used.items() if value is None or states[name] == MISSING],
        [
            FiredRule(
                rule.field.name,
                values[rule.field],
                rule.test.label(True),
                OUTCOMES[rule.outcome],
                rule.code,
            )
            for rule, fired in zip(engine.rules, working["fired"], strict=True)
            if fired
        ],
    )


def _contributions(scorer: Scorer, working: np.void, used: dict[str, Plain]) -> list[Contribution]:
    bins = working["bins"].tolist()
    points = working["points"].tolist()
    with np.errstate(all="ignore"):
        shortfalls = rounded(working["shortfalls"]).tolist()
    result = []
    for group in scorer.engine.factor_groups:
        citable = group in scorer.factor_groups
        for at, factor in enumerate(group.factors, group.first):
            if bins[at] < 0:
                continue
            values = {name: used[name] for name in factor.fields}
            shortfall = None
            if citable and not np.isnan(shortfalls[at]):
                shortfall = shortfalls[at] + 0.0
            result.append(
                Contribution(
                    factor.name,
                    ", ".join(factor.fields),
                    used[factor.fields[0]] if len(values) == 1 else values,
                    scorer.binning.labels[at][bins[at]],
                    points[at] if citable or group.credit is None else None,
                    scorer.baselines[factor.name] if citable else None,
                    shortfall,
                    factor.codes[bins[at] if factor.characteristic else 0] if citable else None,
                )
            )
    return result


def _conversions(scorer: Scorer, features: Record, used: dict[str, Plain]) -> list[Conversion]:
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
