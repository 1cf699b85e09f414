"""Fields that Regulation B keeps out of a score, and its rule for applicants of 62 and over."""

import re
from collections.abc import Iterator

import numpy as np

from scorestream.pmml.evaluation import EvaluationContext
from scorestream.pmml.models.trees import Forest
from scorestream.pmml.values import Column, fold, show
from scorestream.scoring.checks.findings import Finding, Severity
from scorestream.scoring.engine.compiled import CompiledModel
from scorestream.scoring.engine.factors import Section
from scorestream.scoring.scorer import Scorer

ELDERLY = 62
# Every quarter of a year is tried, as age need not be whole.
_AGES = np.arange(18, 100.25, 0.25)
_HINTS = {
    "sex": r"sex|gender|male|female|pregnan\w*",
    "race": r"race|racial|ethnic\w*|hispanic",
    "religion": r"religio\w*|faith",
    "national origin": r"nationality|national origin|foreign worker|birthplace|"
    r"(country|place) of (birth|origin)|(birth|native) country",
    "marital status": r"marital\w*|married|marriage|divorced|widowed|civil status|personal status",
    "age": r"age|dob|birth\w*",
}
_THINGS_WITH_AN_AGE = re.compile(
    r"\b(accounts?|acct|credit|file|oldest|newest|trades?|tradelines?|lines?|loan|vehicle|car|"
    r"business|company|property|email|phone|device|bureau|history|relationship)\b"
)


def protected_hint(name: str) -> str | None:
    """Return the protected ground that a field's name suggests, such as "sex" or "age"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    words = " ".join(re.findall(r"[^\W\d_]+", spaced.casefold()))
    for ground, pattern in _HINTS.items():
        if re.search(rf"\b({pattern})\b", words):
            return None if ground == "age" and _THINGS_WITH_AN_AGE.search(words) else ground
    return None


def check_fairness(scorer: Scorer) -> Iterator[Finding]:
    """Yield errors for fields that model.toml declares, and warnings going by names."""
    engine, declared = scorer.engine, scorer.config.fields
    protected = set(map(fold, declared.protected))
    age = engine.reader.names.meaning(declared.age)
    if declared.age is not None and age is None:
        message = f"age names {declared.age}, which is not an input of the model"
        yield Finding("error", "unknown_field", "[fields]", message, "Correct it or remove it")
    for name in (item.name for item in engine.inputs if item.used):
        hint = protected_hint(name)
        if fold(name) in protected:
            message = "a protected field may not be scored or used by a rule"
            yield Finding("error", "protected_field", name, message, "Take it out of the model")
        elif name == age:
            yield from _age_rule(engine, name, "error")
        elif hint == "age" and age is None:
            yield from _age_rule(engine, name, "warning")
        elif hint not in (None, "age"):
            message = f"its name suggests {hint}, which is protected and may not be scored"
            fix = "If it is that, take it out of the model"
            yield Finding("warning", "protected_field", name, message, fix)


def _age_rule(engine: CompiledModel, name: str, severity: Severity) -> Iterator[Finding]:
    fix = f"Give those of {ELDERLY} and over at least the points of the best younger band"
    if severity == "warning":
        fix += f'. If this is the applicant\'s age, put age = "{name}" under [fields]'
    features = engine.reader.read([{name: age} for age in _AGES.tolist()])
    columns = dict(zip(engine.reader.fields, features.values, strict=True))
    scope = EvaluationContext(len(_AGES), features.strings, columns)
    line = engine.lines[name]
    valid = ~np.isnan(features.values[line]) & engine.inputs[line].numeric
    if engine.reader.fields[line].type == "integer":
        valid &= _AGES % 1 == 0
    for section in engine.sections:
        if (merit := _merit(section, name, scope)) is not None:
            young = valid & np.isfinite(merit) & (_AGES < ELDERLY)
            best = merit[young].max(initial=-np.inf)
            if (worse := valid & (_AGES >= ELDERLY) & (merit < best - 1e-9)).any():
                message = (
                    f"an applicant aged {show(_AGES[worse][0])} does worse for their age than one "
                    f"aged {show(_AGES[young & (merit == best)][0])}, against the rule for "
                    f"those of {ELDERLY} and over"
                )
                yield Finding(severity, "age_rule", name, message, fix)
    for rule in engine.rules:
        fired = rule.test.evaluate(scope, True) == 1
        if rule.field.name == name and (fired & valid & (_AGES >= ELDERLY)).any():
            message = f"it turns away applicants of {ELDERLY} and over for their age"
            yield Finding(severity, "age_rule", f"rule {rule.code}", message, "Remove the rule")
    if name in engine.document.model.inputs and not (valid.any() and _stands_alone(engine, name)):
        message = (
            f"the rule for those of {ELDERLY} and over could not be fully checked, as age is not "
            "scored as a number on its own"
        )
        yield Finding("warning", "age_rule", name, message, "Check it on a sample of applicants")


def _merit(section: Section, name: str, scope: EvaluationContext) -> Column | None:
    """What each age is worth to the applicant, in the factors that depend on nothing else."""
    lines = [line for line, factor in enumerate(section.factors) if factor.fields == (name,)]
    source = section.part.source
    if not lines or isinstance(source, Forest):
        return None
    source.combine(scope)
    merit: Column = section.points(scope.traces[source])[lines].sum(axis=0) * section.cost
    return merit


def _stands_alone(engine: CompiledModel, name: str) -> bool:
    using = [(s, f) for s in engine.sections for f in s.factors if name in f.fields]
    segments = getattr(engine.document.model, "segments", ())
    return (
        bool(using)
        and not any(name in segment.predicate.inputs for segment in segments)
        and not any(isinstance(section.part.source, Forest) for section, _ in using)
        and all(len(f.fields) == 1 and all(share == 1 for _, share in f.shares) for _, f in using)
    )
