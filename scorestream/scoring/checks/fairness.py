"""Fields that Regulation B keeps out of a decision, known by declaration or by their names."""

from collections.abc import Iterator

import numpy as np

from scorestream.pmml.values import fold
from scorestream.scoring.checks.age import ELDERLY, check_age, check_birth_year
from scorestream.scoring.checks.findings import Finding, Severity
from scorestream.scoring.config import Fields
from scorestream.scoring.formats import Fix
from scorestream.scoring.model import Model
from scorestream.scoring.policy.lending_policy import LendingPolicy
from scorestream.scoring.protected import is_birth_date, protected_ground

_WHOLE_AGES = np.arange(18, 101)
_TRY_A_SAMPLE = "Check it on a sample of applicants"


def check_fairness(model: Model, fields: Fields) -> Iterator[Finding]:
    """Yield the findings on the fields that the version's own card and its formulas use."""
    by_name: Severity = "error" if model.config.has_fix(Fix.STRICT_CHECKS) else "warning"
    used = [item.name for item in model.card.inputs if item.used]
    used += [field.name for field in model.policy.formulas.fields] if model.policy else []
    for name in dict.fromkeys(used):
        ground = protected_ground(name, fields)
        declaration = f'not_protected = {{ "{name}" = "WHAT IT IS" }} under [fields]'
        if ground == "declared":
            message = "a protected field may not be scored or used by a rule"
            yield Finding("error", "protected_field", name, message, "Take it out of the model")
        elif fold(name) == fold(fields.age or ""):
            yield from _age_findings(model, name, "error")
        elif ground == "age":
            for found in _age_findings(
                model, name, by_name if _has_direction(model) else "warning"
            ):
                fix = f"{found.fix}. If this is not about the applicant's age, put {declaration}"
                yield Finding(found.severity, found.code, found.place, found.message, fix)
        elif ground is not None:
            message = f"its name suggests {ground}, which is protected and may not be used"
            fix = f"Take it out of the model. If it is something else, put {declaration}"
            yield Finding(by_name, "protected_field", name, message, fix)


def check_declarations(model: Model) -> Iterator[Finding]:
    """Yield an error for each setting that names no input, and show each exemption."""
    config = model.config
    named = [
        ("[fields]", "age", [config.fields.age] if config.fields.age else []),
        ("[fields]", "not_protected", list(config.fields.not_protected)),
        ("[fields]", "fixed", list(config.fields.fixed)),
        ("[fields]", "special_codes", list(config.fields.special_codes)),
        ("[policy]", "optional_inputs", list(config.policy.optional_inputs)),
    ]
    for place, key, names in named:
        for name in names:
            if model.names.meaning(name) is None:
                message = f"{key} names {name}, which is not an input of the model"
                yield Finding("error", "unknown_field", place, message, "Correct it or remove it")
    for name in config.policy.optional_inputs:
        if model.names.meaning(name) and not model.card.names.meaning(name):
            message = f"optional_inputs has no effect on {name}, which this card does not score"
            fix = "List it in the model.toml of the card that does, or test it with missing()"
            yield Finding("warning", "unknown_field", "[policy]", message, fix)
    for name, reason in config.fields.not_protected.items():
        message = f"declared not to be protected: {reason.rstrip('. ')}"
        fix = "Whoever approves the version should confirm this"
        yield Finding("warning", "not_protected", name, message, fix)


def _has_direction(model: Model) -> bool:
    """Whether a scale, a cut-off or a rule says what counts against an applicant."""
    engine = model.card.engine
    stated = engine.scale.high_is_bad is not None or engine.bands.high_is_bad is not None
    return stated or bool(model.config.policy.rules)


def _age_findings(model: Model, name: str, severity: Severity) -> Iterator[Finding]:
    # Format 1 took any such field for an age, and its versions must pass as they did.
    is_birth = is_birth_date(name) and model.config.has_fix(Fix.STRICT_CHECKS)
    if name in (item.name for item in model.card.inputs):
        check = check_birth_year if is_birth else check_age
        yield from check(model.card.engine, name, severity)
    if model.policy:
        yield from _age_in_formulas(model.policy, name, is_birth, severity)


def _age_in_formulas(
    policy: LendingPolicy, name: str, is_birth: bool, severity: Severity
) -> Iterator[Finding]:
    """Try each rule on every age, with all else unknown. False is best, and true is worst."""
    ages = _WHOLE_AGES
    values = np.arange(2100, 1899, -1) if is_birth else ages
    lines = policy.read([{name: value} for value in values.tolist()]).lines
    unchecked = f"the rule for those of {ELDERLY} and over could not be fully checked"
    for rule, line in zip(policy.formulas.rules, np.nan_to_num(lines, nan=0.5), strict=False):
        if name not in rule.test.inputs:
            continue
        place = f"rule {rule.code}"
        if is_birth:
            is_worse = (np.diff(line) > 0).any()
        else:
            is_worse = line[ages >= ELDERLY].max() > line[ages < ELDERLY].min()
        if is_worse:
            message = f"it turns away applicants of {ELDERLY} and over for their age"
            yield Finding(severity, "age_rule", place, message, "Remove the rule")
        elif (line == 0.5).all():
            message = f"{unchecked}, as the rule joins age with other fields"
            yield Finding("warning", "age_rule", place, message, _TRY_A_SAMPLE)
    if any(name in term.inputs for term in policy.formulas.terms.values()):
        message = f"{unchecked}, as the offer depends on age"
        yield Finding("warning", "age_rule", "[offer]", message, _TRY_A_SAMPLE)
