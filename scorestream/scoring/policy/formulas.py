"""All the formulas of a version, evaluated together over a batch."""

from collections.abc import Mapping, Sequence

import numpy as np

from scorestream.pmml.values import Column, Mask
from scorestream.scoring.config import Config
from scorestream.scoring.engine.formulas import Formulas
from scorestream.scoring.inputs.records import Features
from scorestream.scoring.policy.parts import translate_offer, translate_rules, translate_values
from scorestream.scoring.policy.scope import FormulaScope
from scorestream.scoring.policy.translation import Translator
from scorestream.scoring.results import Scores, Terms, Value, plain_numbers


class PolicyFormulas:
    """A version's values, rules and offer.

    Its results have a line for each condition (the rules, then the offer's three), for each term
    of the offer, and for each thing that the formulas name.
    """

    def __init__(self, config: Config, scope: FormulaScope) -> None:
        translator = Translator(scope)
        translate_values(config, translator)
        self.rules = translate_rules(config, translator)
        self.offer = offer = translate_offer(config, translator)
        self.terms = offer.terms if offer else {}
        self.value_names = list(scope.values)
        self.named = scope.values | scope.used
        """The values, fields and cards' results that an explanation can show."""
        conditions = [rule.test for rule in self.rules]
        if offer:
            conditions += [offer.nothing, offer.less, offer.incomplete]
        self.condition_count = len(conditions)
        self.expressions = [*conditions, *self.terms.values(), *self.named.values()]
        self.strings = scope.symbols.strings
        self.outputs = scope.outputs
        self._codes = {
            name: np.array([*map(self.strings.code, output.choices), np.nan])
            for name, output in scope.outputs.items()
            if output.choices
        }
        self.program = Formulas(self.expressions, self.strings)
        self.fields = self.program.reader.fields
        """The inputs that the formulas read. One name may come twice."""

    def evaluate(
        self, features: Features, scores: Mapping[str, Scores], thin: Mapping[str, Mask]
    ) -> Column:
        """Return the lines of results, given each card's scores and its rows of thin data."""
        supplied = {}
        for name, output in self.outputs.items():
            column = getattr(scores[output.card], output.member)
            if output.choices:
                column = self._codes[name][column]
            # A score on thin data decides nothing, through a rule or otherwise.
            hidden = output.member != "outcome" and thin[output.card]
            supplied[name] = np.where(hidden, np.nan, column)
        return self.program.evaluate(features, supplied)

    def offers(self, lines: Column, features: Features, rows: Sequence[int]) -> list[Terms]:
        """Return the terms of these rows."""
        columns: list[Sequence[Value | None]] = []
        for line, term in enumerate(self.terms.values(), self.condition_count):
            numbers = lines[line].take(rows).tolist()
            if term.type == "double":
                columns.append(plain_numbers(numbers))
            else:
                columns.append([features.strings.plain(number, term.type) for number in numbers])
        return [dict(zip(self.terms, row, strict=True)) for row in zip(*columns, strict=True)]

    def named_values(self, lines: Column, features: Features) -> dict[str, Value | None]:
        """Return everything that the formulas name, for the first row. None is unknown."""
        first = self.condition_count + len(self.terms)
        return {
            name: features.strings.plain(float(lines[line, 0]), expression.type)
            for line, (name, expression) in enumerate(self.named.items(), first)
        }
