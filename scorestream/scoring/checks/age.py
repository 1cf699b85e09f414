"""Regulation B's rule that those of 62 and over get at least the best younger band's points."""

from collections.abc import Iterator

import numpy as np

from scorestream.pmml.models.forest import Forest
from scorestream.pmml.values import Column, Mask, show
from scorestream.scoring.checks.findings import Finding, Severity
from scorestream.scoring.engine.compiled import CompiledModel
from scorestream.scoring.engine.evaluator import group_points
from scorestream.scoring.engine.factors import FactorGroup
from scorestream.scoring.engine.policy import KnockOut
from scorestream.scoring.inputs.records import Features

ELDERLY = 62
AGES = np.arange(18, 100.25, 0.25)
"""Every quarter of a year is tried, as age need not be whole."""
# Years of birth are written with two digits or with four.
_YEARS = np.concatenate([np.arange(0.0, 100), np.arange(1900.0, 2100)])


def check_age(engine: CompiledModel, name: str, severity: Severity) -> Iterator[Finding]:
    """Yield each way in which a card treats those of 62 and over worse than the young."""
    fix = f"Give those of {ELDERLY} and over at least the points of the best younger band"
    features, valid = _trial(engine, name, AGES)
    for group in engine.factor_groups:
        if (merit := _merit(engine, group, name, features)) is not None:
            young = valid & np.isfinite(merit) & (AGES < ELDERLY)
            best = merit[young].max(initial=-np.inf)
            if (worse := valid & (AGES >= ELDERLY) & (merit < best - 1e-9)).any():
                message = (
                    f"an applicant aged {show(AGES[worse][0])} does worse for their age than one "
                    f"aged {show(AGES[young & (merit == best)][0])}, against the rule for "
                    f"those of {ELDERLY} and over"
                )
                yield Finding(severity, "age_rule", name, message, fix)
    for rule in engine.rules:
        fired = _fires(engine, rule, features)
        if rule.field.name == name and (fired & valid & (AGES >= ELDERLY)).any():
            message = f"it turns away applicants of {ELDERLY} and over for their age"
            yield Finding(severity, "age_rule", f"rule {rule.code}", message, "Remove the rule")
    if name in engine.document.model.inputs and not (valid.any() and _stands_alone(engine, name)):
        message = (
            f"the rule for those of {ELDERLY} and over could not be fully checked, as age is not "
            "scored as a number on its own"
        )
        yield Finding("warning", "age_rule", name, message, "Check it on a sample of applicants")


def check_birth_year(engine: CompiledModel, name: str, severity: Severity) -> Iterator[Finding]:
    """Yield a finding unless an earlier year of birth never does worse than a later one.

    Everyone turns 62 in time, so only such a card obeys the rule for as long as it is used.
    """
    fix = "Score the applicant's age instead, or never give an earlier year fewer points"
    features, valid = _trial(engine, name, _YEARS)
    for group in engine.factor_groups:
        if (merit := _merit(engine, group, name, features)) is not None:
            scored = valid & np.isfinite(merit)
            if len(rises := np.flatnonzero(np.diff(merit[scored]) > 1e-9)):
                earlier, later = map(show, _YEARS[scored][rises[0] : rises[0] + 2])
                message = (
                    f"an applicant born in {earlier} does worse than one born in {later}, against "
                    f"the rule for those of {ELDERLY} and over"
                )
                yield Finding(severity, "age_rule", name, message, fix)
    for rule in engine.rules:
        fired = _fires(engine, rule, features)[valid]
        if rule.field.name == name and (fired[:-1] & ~fired[1:]).any():
            message = "it turns away applicants for being born early"
            yield Finding(severity, "age_rule", f"rule {rule.code}", message, "Remove the rule")
    if name in engine.document.model.inputs and not (valid.any() and _stands_alone(engine, name)):
        message = (
            f"the rule for those of {ELDERLY} and over could not be fully checked, as the year of "
            "birth is not scored as a number on its own"
        )
        yield Finding("warning", "age_rule", name, message, "Check it on a sample of applicants")


def _trial(engine: CompiledModel, name: str, values: Column) -> tuple[Features, Mask]:
    """Return a row for each value of one field, and which of the values the field accepts."""
    features = engine.reader.read([{name: value} for value in values.tolist()])
    line = engine.field_index[name]
    valid = ~np.isnan(features.values[line]) & engine.inputs[line].numeric
    if engine.reader.fields[line].type == "integer":
        valid &= values % 1 == 0
    return features, valid


def _fires(engine: CompiledModel, rule: KnockOut, features: Features) -> Mask:
    values = features.values[engine.reader.fields.index(rule.field)]
    fired: Mask = rule.test.truth({rule.test.operand: values}, len(values)) == 1
    return fired


def _merit(
    engine: CompiledModel, group: FactorGroup, name: str, features: Features
) -> Column | None:
    """What each age is worth to the applicant, in the factors that depend on nothing else."""
    lines = [line for line, factor in enumerate(group.factors) if factor.fields == (name,)]
    if not lines or isinstance(group.part.source, Forest):
        return None
    merit: Column = group_points(engine, group, features)[lines].sum(axis=0) * group.cost
    return merit


def _stands_alone(engine: CompiledModel, name: str) -> bool:
    using = [(s, f) for s in engine.factor_groups for f in s.factors if name in f.fields]
    segments = getattr(engine.document.model, "segments", ())
    return (
        bool(using)
        and not any(name in segment.predicate.inputs for segment in segments)
        and not any(isinstance(group.part.source, Forest) for group, _ in using)
        and all(len(f.fields) == 1 and all(share == 1 for _, share in f.shares) for _, f in using)
    )
