"""How a version came by a stored decision. Bins and points are worked out again, not stored."""

from collections.abc import Mapping, Sequence
from math import isclose
from typing import Any

import msgspec

from scorestream.errors import InvalidApplication
from scorestream.scoring import Explanation, Model, NoExactAnswer, Reason, Result
from scorestream_registry.compliance.history.records import Decision

Details = dict[str, Any]
"""Plain values and records by name, as `audit explain --json` prints them."""

NO_WORKINGS: Details = {
    "policy": {},
    "high_is_bad": False,
    "initial_score": None,
    "characteristics": [],
    "conversions": [],
    "missing": [],
    "rules": [],
    "values": {},
    "to_approve": None,
    "to_approve_note": None,
    "reproduced": False,
}


def workings(
    model: Model, decision: Decision, inputs: Details, reasons: Sequence[Reason]
) -> Details:
    """The facts named in NO_WORKINGS, and `cards`. They must lead to what is stored."""
    about_version = {
        "policy": msgspec.to_builtins(model.config.policy),
        "high_is_bad": model.high_is_bad,
    }
    try:
        explanation = model.explain(inputs)
    except InvalidApplication:
        return NO_WORKINGS | about_version
    cards = {
        name: {
            "score": own.result.score,
            "outcome": own.result.outcome,
            "high_is_bad": model.cards[name].high_is_bad,
            **_steps(own),
        }
        for name, own in explanation.cards.items()
    }
    return {
        **about_version,
        **_steps(explanation),
        "cards": cards or None,
        **_to_approve(model, decision, inputs),
        "reproduced": _is_reproduced(explanation.result, decision, reasons),
    }


def _to_approve(model: Model, decision: Decision, inputs: Details) -> Details:
    """Short of an approval: the smallest change that would pass, or a note on why none is."""
    if decision.outcome not in ("decline", "refer", "counteroffer"):
        return {"to_approve": None, "to_approve_note": None}
    try:
        changes = model.to_approve(inputs)
    except NoExactAnswer as error:
        return {"to_approve": [], "to_approve_note": f"What would have passed is unknown: {error}"}
    note = "No change that an applicant could make would have passed." if changes is None else None
    return {"to_approve": changes or [], "to_approve_note": note}


def _steps(explanation: Explanation) -> Details:
    names = ("initial_score", "characteristics", "conversions", "missing", "rules", "values")
    return {name: getattr(explanation, name) for name in names}


def _is_reproduced(result: Result, decision: Decision, reasons: Sequence[Reason]) -> bool:
    return (
        isclose(result.score, decision.score, abs_tol=1e-9)
        and result.outcome == decision.outcome
        and [reason.code for reason in result.reasons or ()] == [reason.code for reason in reasons]
        and _same_terms(result.offer or {}, decision.offer or {})
    )


def _same_terms(worked_out: Mapping[str, object], stored: Mapping[str, object]) -> bool:
    def is_same(one: object, other: object) -> bool:
        if isinstance(one, int | float) and isinstance(other, int | float):
            return isclose(one, other, rel_tol=1e-12)
        return one == other

    return all(is_same(worked_out.get(name), stored.get(name)) for name in {*worked_out, *stored})
