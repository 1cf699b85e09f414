"""Whether each cut-off and rule can take effect, going by the model and by its sample."""

import ast
from collections.abc import Iterator

from scorestream.pmml.values import fold, show
from scorestream.scoring.checks.findings import Finding
from scorestream.scoring.config import Reference
from scorestream.scoring.formats import Fix
from scorestream.scoring.model import Model
from scorestream.scoring.policy.syntax import FormulaError, names_in, parse
from scorestream.scoring.reasons.wording import truncated_list


def check_rules(model: Model) -> Iterator[Finding]:
    """Yield the findings on the version's own cut-offs and rules."""
    yield from _cut_offs(model)
    if model.config.has_fix(Fix.RULE_FIELDS):
        yield from _unlisted_values(model)
        reference = model.config.reference or Reference()
        yield from _against_sample(model, reference)
        if not reference.rules:
            yield from _without_sample(model, reference)


def _cut_offs(model: Model) -> Iterator[Finding]:
    bands = model.card.engine.bands
    limits = model.description.score_range
    if limits and bands.high_is_bad is not None and len(set(map(bands.outcome, limits))) == 1:
        low, high = (show(round(limit, 6)) for limit in limits)
        message = f"scores run from {low} to {high}, so the cut-offs treat everyone alike"
        fix = "Check that the cut-offs are on the model's scale"
        yield Finding("warning", "cut_off_out_of_range", "[policy]", message, fix)


def _unlisted_values(model: Model) -> Iterator[Finding]:
    if not model.config.policy.rules:
        return
    for rule in model.as_policy.formulas.rules:
        for field, text in rule.unlisted:
            message = f"{text} is not among the model's values for {field.name}"
            fix = f"Those are {truncated_list(list(map(str, field.valid)))}"
            yield Finding("warning", "unknown_value", f"rule {rule.code}", message, fix)


def _against_sample(model: Model, reference: Reference) -> Iterator[Finding]:
    for name in reference.lacking:
        message = f"the policy reads {name}, for which the sample has no column"
        fix = _formula_fix(model, name) or "Correct the name, or add the column to the sample"
        yield Finding("error", "unknown_field", "[policy]", message, fix)
    if reference.lacking or reference.tally is None:
        return
    rows = reference.tally.volume
    for count, rule in zip(reference.rules, model.config.policy.rules, strict=False):
        place = f"rule {count.code}"
        if count.unknown and rule.when is not None:
            message = f"it cannot be evaluated for {count.unknown:,} of the sample's {rows:,} rows"
            fix = "Those are referred. Use missing() in the formula if they should not be"
            yield Finding("warning", "rule_unknown", place, message, fix)
        elif not count.fired:
            message = f"it fires for none of the sample's {rows:,} rows"
            fix = "Check its units and its spelling, unless the sample was screened by it"
            yield Finding("warning", "rule_never_fires", place, message, fix)


def _without_sample(model: Model, reference: Reference) -> Iterator[Finding]:
    """With no sample to show which fields are sent, a misspelt name can only be guessed at."""
    for rule in model.config.policy.rules:
        if rule.field not in reference.confirmed and (fix := _formula_fix(model, rule.field)):
            message = f"its field, {rule.field}, is a formula, so the rule would never fire"
            yield Finding("error", "unknown_field", f"rule {rule.code}", message, fix)
    if model.policy:
        known = _declared(model).union(map(fold, reference.confirmed))
        names = dict.fromkeys(field.name for field in model.policy.formulas.fields)
        if unchecked := [name for name in names if fold(name) not in known]:
            message = f"no sample shows that applications have {truncated_list(unchecked)}"
            fix = "Give a --sample to check the names, and to see how often each rule fires"
            yield Finding("warning", "unchecked_field", "[policy]", message, fix)


def _formula_fix(model: Model, field: str) -> str | None:
    """Return the remedy if a rule's field is really a formula over the model's inputs."""
    declared = _declared(model)
    if not field or fold(field) in declared:
        return None
    try:
        tree = parse(field)
    except FormulaError:
        return None
    # A hyphen with no spaces is part of a name, as in loan-to-value.
    if not isinstance(tree, ast.BinOp | ast.Compare) or field.replace("-", "_").isidentifier():
        return None
    if " / " not in field and declared.isdisjoint(fold(name.text) for name in names_in(tree)):
        return None
    return f'Write the rule as a formula, such as when = "{field} > 0.4"'


def _declared(model: Model) -> set[str]:
    models = (model, *model.cards.values())
    return {fold(field.name) for each in models for field in each.card.engine.document.inputs}
