"""Putting a version together from its settings: a card alone, or a policy above its cards."""

import re
from collections.abc import Mapping

from msgspec.structs import replace

from scorestream.errors import ScorestreamError
from scorestream.scoring.card import Card, read_model
from scorestream.scoring.config import Config
from scorestream.scoring.engine.compiled import CompiledModel
from scorestream.scoring.formats import Fix
from scorestream.scoring.inputs.records import FieldNames
from scorestream.scoring.policy.formulas import PolicyFormulas
from scorestream.scoring.policy.lending_policy import LendingPolicy, card_of
from scorestream.scoring.policy.scope import OWN_CARD, FormulaScope

MAX_CARDS = 20
_CARD_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,39}")


def read_card(pmml: bytes, config: Config) -> CompiledModel:
    """Return the version's own PMML, with the rules if the card alone can apply them all."""
    formulas = config.values or any(rule.when for rule in config.policy.rules)
    if not (formulas or config.cards or config.offer):
        engine = read_model(pmml, config)
        derived = FieldNames(engine.document.derived_fields())
        reads_derived = any(derived.meaning(rule.field) for rule in config.policy.rules)
        if not (reads_derived and config.has_fix(Fix.RULE_FIELDS)):
            return engine
    return read_model(pmml, _without_rules(config))


def assemble(
    pmml: bytes, config: Config, engine: CompiledModel, others: Mapping[str, Card | LendingPolicy]
) -> Card | LendingPolicy:
    """Return what scores a version. `engine` comes from `read_card`."""
    card_has_rules = len(engine.rules) == len(config.policy.rules)
    if card_has_rules and not (config.values or config.offer or others):
        return Card(engine, config)
    _check_cards(others)
    card_config = _without_rules(config)
    if config.reference and (tally := config.reference.tally):
        own = len(engine.inputs)
        tally = replace(tally, missing=tally.missing[:own], invalid=tally.invalid[:own])
        card_config = replace(card_config, reference=replace(config.reference, tally=tally))
    card = Card(engine, card_config)
    return LendingPolicy(card, others, policy_formulas(pmml, config, card, others), config)


def policy_formulas(
    pmml: bytes, config: Config, card: Card, others: Mapping[str, Card | LendingPolicy]
) -> PolicyFormulas:
    """Return the values, the offer and all the rules of a version as formulas."""
    cards = {OWN_CARD: card} | {name: card_of(other) for name, other in others.items()}
    document = None
    if card.engine.document.derived_fields():
        # Formulas add to a document's strings and fields, so they get one of their own.
        document = read_model(pmml, _without_rules(config)).document
    declared = [field for each in cards.values() for field in each.engine.document.inputs]
    grades = {name: each.grades for name, each in cards.items()}
    return PolicyFormulas(config, FormulaScope(document, declared, grades))


def check_card_names(config: Config) -> None:
    """Refuse a card's name that a formula or an export could not use."""
    if len(config.cards) > MAX_CARDS:
        raise ScorestreamError(f"model.toml [cards]: more than the limit of {MAX_CARDS} cards")
    for name in config.cards:
        if not _CARD_NAME.fullmatch(name) or name in ("offer", "raw", "output", "reason"):
            raise ScorestreamError(
                f"model.toml [cards]: {name} cannot name a card. Use up to 40 letters, digits and "
                "underscores, starting with a letter, other than offer, raw, output and reason"
            )
    if len({name.lower() for name in config.cards}) < len(config.cards):
        raise ScorestreamError("model.toml [cards]: two names differ only in letter case")


def _check_cards(others: Mapping[str, Card | LendingPolicy]) -> None:
    for name, other in others.items():
        if isinstance(other, LendingPolicy) and (other.others or other.formulas.offer):
            raise ScorestreamError(
                f"model.toml [cards.{name}]: that card has [cards] or an [offer] of its own; "
                "move them to the version's model.toml"
            )


def _without_rules(config: Config) -> Config:
    return replace(config, policy=replace(config.policy, rules=()))
