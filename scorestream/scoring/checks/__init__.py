"""`model check`: what is wrong with a version, found before it decides anything."""

from pathlib import Path
from typing import Any, get_args

import numpy as np

from scorestream.scoring.checks.coverage import check_coverage
from scorestream.scoring.checks.expected_scores import check_expected, check_verification
from scorestream.scoring.checks.fairness import check_fairness
from scorestream.scoring.checks.findings import FailedCheck, Finding, Severity
from scorestream.scoring.checks.reasons import check_decisions
from scorestream.scoring.model import Model


@np.errstate(all="ignore")
def check(model: Model, expect: str | Path | None = None, **reading: Any) -> list[Finding]:
    """Return the findings, errors first. A version with an error must not be registered.

    `expect` is a table of inputs with the modeller's own scores, and `reading` holds
    `read_table`'s options for it.
    """
    findings = [
        *check_verification(model.scorer),
        *(() if expect is None else check_expected(model.scorer, expect, reading)),
        *check_decisions(model),
        *check_fairness(model.scorer),
        *check_coverage(model.scorer.engine),
    ]
    return sorted(dict.fromkeys(findings), key=lambda f: get_args(Severity).index(f.severity))


def require_registrable(
    model: Model, expect: str | Path | None = None, **reading: Any
) -> list[Finding]:
    """Return the findings of a version that may be registered and may decide, or raise.

    A stored version is judged by the checks of its own format, so one that passed still passes.
    """
    findings = check(model, expect, **reading)
    if errors := [finding for finding in findings if finding.severity == "error"]:
        raise FailedCheck(errors)
    return findings
