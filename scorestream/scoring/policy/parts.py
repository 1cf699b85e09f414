"""The values, rules and offer of a model.toml, each translated into expressions."""

import ast
import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from scorestream.errors import ScorestreamError
from scorestream.pmml.expressions import Constant, Derived, Expression
from scorestream.pmml.inputs import InputField
from scorestream.pmml.predicates import Predicate
from scorestream.pmml.values import fold
from scorestream.scoring.config import Config, Rule, Scalar, Term
from scorestream.scoring.policy.syntax import FormulaError, Name, names_in, parse
from scorestream.scoring.policy.translation import MAX_DEPTH, Translator, list_type
from scorestream.scoring.results import OUTCOMES


class PolicyRule(NamedTuple):
    """A rule, ready to evaluate."""

    test: Expression
    outcome: int
    code: str
    condition: str
    """The test in words."""
    names: tuple[str, ...]
    """What the test reads."""
    refers_if_unknown: bool
    """True of a formula. A rule on a field and an operator passes over a missing value."""
    unlisted: tuple[tuple[InputField, str], ...]
    """Each comparison with text that the model does not list for the field."""


class Offer(NamedTuple):
    """An [offer], ready to evaluate."""

    terms: dict[str, Expression]
    """The limit comes first, if there is one."""
    code: str | None
    nothing: Expression
    """Whether the limit is zero or less."""
    less: Expression
    """Whether the limit is under the amount requested."""
    incomplete: Expression
    """Whether any term is unknown."""


def translate_values(config: Config, translator: Translator) -> None:
    """Add each of [values] to the translator's scope, after those that it reads."""
    trees: dict[str, ast.expr] = {}
    for name, text in sorted(config.values.items()):
        with _at(f"[values] {name}"):
            if translator.scope.is_taken(name):
                raise FormulaError("a field or a card's result has that name; choose another")
            trees[name] = parse(str(text))
    reads = {
        name: [read.text for read in names_in(tree) if read.text in trees]
        for name, tree in trees.items()
    }
    try:
        order = list(TopologicalSorter(reads).static_order())
    except CycleError as error:
        circle = ", which reads ".join(reversed(error.args[1]))
        raise ScorestreamError(f"model.toml [values] go in a circle: {circle}") from None
    for name in order:
        with _at(f"[values] {name}"):
            translator.scope.values[name] = Derived(name, translator.value(trees[name]))


def translate_rules(config: Config, translator: Translator) -> list[PolicyRule]:
    """Return the rules in the order of model.toml."""
    rules = []
    compared: dict[str, list[Scalar]] = defaultdict(list)
    for rule in config.policy.rules:
        if rule.value is not None:
            compared[fold(rule.field)] += (
                rule.value if isinstance(rule.value, list) else [rule.value]
            )
    for number, rule in enumerate(config.policy.rules, 1):
        translator.read.clear()
        translator.unlisted.clear()
        with _at(f"rule {number} ({rule.code})"):
            if rule.when is None:
                test, condition = _field_rule(rule, compared[fold(rule.field)], translator)
            else:
                test = translator.condition(parse(rule.when))
                condition = " ".join(rule.when.split())
        rules.append(
            PolicyRule(
                test=test,
                outcome=OUTCOMES.index(rule.outcome),
                code=rule.code,
                condition=condition,
                names=tuple(translator.read),
                refers_if_unknown=rule.when is not None,
                unlisted=tuple(translator.unlisted),
            )
        )
    return rules


def translate_offer(config: Config, translator: Translator) -> Offer | None:
    """Return the offer, if the version makes one."""
    if not config.offer:
        return None
    written = dict(sorted(config.offer.items(), key=lambda item: (item[0] != "limit", item[0])))
    with _at("[offer]"):
        requested, code = _offer_settings(written)
    terms = {}
    for name, term in written.items():
        if name not in ("requested", "code"):
            with _at(f"[offer] {name}"):
                terms[name] = Derived(name, _term(name, term, config, translator))
    nothing: Expression = translator.constant(False)
    less = nothing
    if "limit" in terms:
        nothing = translator.test(terms["limit"], "lessOrEqual", [0])
    if requested is not None:
        with _at("[offer] requested"):
            field = ast.Call(ast.Name("field"), [ast.Constant(requested)], [])
            less = translator.call("lessThan", terms["limit"], translator.number(field))
    incomplete = translator.any_missing(list(terms.values()))
    return Offer({**terms}, code, nothing, less, incomplete)


def _field_rule(
    rule: Rule, compared: list[Scalar], translator: Translator
) -> tuple[Expression, str]:
    """Return a rule's test and its words. `compared` is what all rules compare its field with."""
    # A plain name is an input even if it is `score`, as it is for a card without formulas.
    name = Name(rule.field, quoted="." not in rule.field)
    field = translator.named(name, list_type(compared))
    test = translator.test(field, str(rule.operator), rule.compared_values())
    assert isinstance(test, Predicate)
    return test, test.label(True)


def _offer_settings(offer: dict[str, Term]) -> tuple[str | None, str | None]:
    """Return `requested` and `code`, if they fit the terms."""
    spellings = {name: name for name in ("limit", "requested", "code")}
    for name in offer:
        if (first := spellings.setdefault(fold(name), name)) != name:
            raise FormulaError(f"{name} differs from {first} only in letter case; write {first}")
    requested = offer.get("requested")
    code = offer.get("code")
    limit = offer.get("limit")
    if not isinstance(requested, str | None) or not isinstance(code, str | None):
        raise FormulaError("requested must name an input, and code a reason")
    if limit is None and (requested or code):
        raise FormulaError("requested and code need a limit")
    limits = limit.values() if isinstance(limit, dict) else [] if limit is None else [limit]
    may_be_nothing = any(isinstance(each, str) or each <= 0 for each in limits)
    if code is None and (requested or may_be_nothing):
        raise FormulaError('add code = "...", the reason given for offering less or nothing')
    return requested, code


def _term(name: str, term: Term, config: Config, translator: Translator) -> Expression:
    if not isinstance(term, dict):
        return _amount(term, translator) if name == "limit" else _formula(term, translator)
    if not term or (unknown := sorted(term.keys() - config.grades.keys())):
        problem = f"{unknown[0]} is not a grade" if term else "it has no grade"
        raise FormulaError(f"{problem}; [grades] has {', '.join(config.grades) or 'none'}")
    grade = translator.named(Name("grade"), "string")
    values = [
        _amount(value, translator) if name == "limit" else translator.constant(value)
        for value in term.values()
    ]
    if len({value.type for value in values}) > 1:
        raise FormulaError("it mixes numbers with text")
    result: Expression = Constant(values[0].type, math.nan, None)
    for label, value in zip(term, values, strict=True):
        result = translator.choose(translator.test(grade, "equal", [label]), value, result)
    if result.depth > MAX_DEPTH:
        raise FormulaError("it has too many grades")
    return result


def _amount(term: float | str, translator: Translator) -> Expression:
    if isinstance(term, str):
        return translator.finite(translator.number(parse(term)))
    return translator.constant(term)


def _formula(term: float | str, translator: Translator) -> Expression:
    if not isinstance(term, str):
        return translator.constant(term)
    value = translator.value(parse(term))
    return translator.finite(value) if value.type == "double" else value


@contextmanager
def _at(place: str) -> Iterator[None]:
    """Report a wrong formula with its place in model.toml."""
    try:
        yield
    except ValueError as error:
        raise ScorestreamError(f"model.toml {place}: {error}") from None
