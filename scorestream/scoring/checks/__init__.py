"""`model check`: what is wrong with a version, found before it decides anything."""

from collections.abc import Iterator
from pathlib import Path
from typing import Unpack, get_args

import numpy as np
from msgspec.structs import replace

from scorestream.scoring.checks.cost import check_cost
from scorestream.scoring.checks.coverage import check_coverage
from scorestream.scoring.checks.expected_scores import check_expected, check_verification
from scorestream.scoring.checks.fairness import check_declarations, check_fairness
from scorestream.scoring.checks.findings import FailedCheck, Finding, Severity
from scorestream.scoring.checks.reasons import check_reasons
from scorestream.scoring.checks.rules import check_rules
from scorestream.scoring.checks.wording import check_wording
from scorestream.scoring.config import Fields
from scorestream.scoring.formats import Fix
from scorestream.scoring.model import Model
from scorestream.tables import TableOptions


@np.errstate(all="ignore")
def check(
    model: Model, expect: str | Path | None = None, **reading: Unpack[TableOptions]
) -> list[Finding]:
    """Return the findings, errors first. A version with an error must not be registered.

    `expect` is a table of inputs with the modeller's own scores, and `reading` holds
    `read_table`'s options for it.
    """
    config = model.config
    findings = [
        *check_verification(model.card.scorer),
        *(() if expect is None else check_expected(model.card.scorer, expect, reading)),
        *_check_card(model, config.fields, config.policy.notices),
    ]
    for name, card in model.cards.items():
        # The version's declarations and its duty to give notices hold for each of its cards.
        fields = card.config.fields.joined(config.fields)
        findings += [
            replace(finding, place=f"card {name}, {finding.place}")
            for finding in (
                *check_verification(card.card.scorer),
                *_check_card(card, fields, config.policy.notices),
            )
        ]
    return sorted(dict.fromkeys(findings), key=lambda f: get_args(Severity).index(f.severity))


def require_registrable(
    model: Model, expect: str | Path | None = None, **reading: Unpack[TableOptions]
) -> list[Finding]:
    """Return the findings of a version that may be registered and may decide, or raise.

    A stored version is judged by the checks of its own format, so one that passed still passes.
    """
    findings = check(model, expect, **reading)
    if errors := [finding for finding in findings if finding.severity == "error"]:
        raise FailedCheck(errors)
    return findings


def _check_card(model: Model, fields: Fields, notices: bool) -> Iterator[Finding]:
    """Yield the findings on one PMML file and its model.toml."""
    severity: Severity = "error" if notices else "warning"
    yield from check_reasons(model, severity)
    yield from check_wording(model, severity)
    yield from check_rules(model)
    yield from _check_output_field(model)
    yield from check_cost(model.card.scorer)
    for place, caution in model.card.engine.document.names.cautions:
        fix = 'If that is not meant, give one side dataType="double"'
        yield Finding("warning", "integer_division", place, caution, fix)
    yield from check_declarations(model)
    yield from check_fairness(model, fields)
    yield from check_coverage(model.card.engine)


def _check_output_field(model: Model) -> Iterator[Finding]:
    """Yield a finding if the PMML has two results, and model.toml does not say which to use."""
    outputs = model.card.engine.transforming_outputs
    if outputs and model.config.scaling.output_field is None:
        severity: Severity = "error" if model.config.has_fix(Fix.OUTPUT_FIELD) else "warning"
        message = (
            f"the Output field {', '.join(outputs)} transforms the model's prediction, "
            "so it is not clear which is the result"
        )
        fix = (
            f'Put output_field = "{outputs[0]}" under [scaling]. To keep the prediction, name '
            "the target field or the predictedValue Output field instead"
        )
        yield Finding(severity, "output_field", "[scaling]", message, fix)
