"""The one outcome that stands, given what each rule, each card and the offer said."""

from collections.abc import Sequence
from typing import NamedTuple

from scorestream.scoring.policy.parts import Offer, PolicyRule
from scorestream.scoring.results import APPROVE, COUNTEROFFER, DECLINE, MISSING_INFORMATION, REFER

FALSE, TRUE, UNKNOWN = range(3)


class Cause(NamedTuple):
    """A reason that comes from the policy, and not from a card's points."""

    code: str
    unknown: bool = False
    """Whether its condition could not be evaluated."""


class PolicyVerdict(NamedTuple):
    """An outcome, and where its reasons come from."""

    outcome: int
    causes: tuple[Cause, ...]
    """These come first, and all of them are given."""
    cards: tuple[int, ...]
    """The positions of the cards whose reasons follow. The version's own is 0."""


def reach_verdict(
    rules: Sequence[PolicyRule],
    offer: Offer | None,
    conditions: Sequence[int],
    outcomes: Sequence[int],
    thin: bool,
) -> PolicyVerdict:
    """Return the verdict on one application.

    `conditions` are FALSE, TRUE or UNKNOWN for each rule, and then for the offer's `nothing`,
    `less` and `incomplete`. `outcomes` has each card's own, or -1 if it has no cut-offs.
    `thin` says that the version's own card lacked information.
    """
    states = list(zip(rules, conditions, strict=False))
    fired = sorted((rule for rule, state in states if state == TRUE), key=lambda r: -r.outcome)
    doubts = [Cause(MISSING_INFORMATION)] if thin else []
    doubts += [
        Cause(rule.code, unknown=True)
        for rule, state in states
        if state == UNKNOWN and rule.refers_if_unknown
    ]
    outcome = max(REFER if doubts else APPROVE, *outcomes, *(rule.outcome for rule in fired))
    if offer and outcome != DECLINE:
        by_offer = _offer_verdict(offer, *conditions[len(rules) :])
        if by_offer and (outcome == APPROVE or by_offer.outcome == DECLINE):
            causes = (*by_offer.causes, *(Cause(rule.code) for rule in fired))
            return by_offer._replace(causes=causes)
    causes = tuple(Cause(rule.code) for rule in fired)
    if outcome != DECLINE:
        causes += tuple(doubts)
    cards = tuple(card for card, its in enumerate(outcomes) if its == outcome != APPROVE)
    # Where only rules decided, the card's reasons follow theirs, unless its score means nothing.
    if not cards and not thin:
        cards = (0,)
    return PolicyVerdict(outcome, causes, cards)


def _offer_verdict(offer: Offer, nothing: int, less: int, incomplete: int) -> PolicyVerdict | None:
    """Return what the offer makes of an approval, or None if it lets it stand."""
    if offer.code is not None:
        if nothing == TRUE:
            return PolicyVerdict(DECLINE, (Cause(offer.code),), ())
        if UNKNOWN in (nothing, less):
            return PolicyVerdict(REFER, (Cause(offer.code, unknown=True),), ())
    if incomplete == TRUE:
        return PolicyVerdict(REFER, (Cause(MISSING_INFORMATION),), ())
    if offer.code is not None and less == TRUE:
        return PolicyVerdict(COUNTEROFFER, (Cause(offer.code),), ())
    return None
