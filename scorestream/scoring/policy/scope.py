"""What each name in a policy's formulas means."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scorestream.pmml.document import PmmlDocument
from scorestream.pmml.expressions import Expression, InputReference
from scorestream.pmml.inputs import InputField, Treatment
from scorestream.pmml.symbols import SymbolTable
from scorestream.pmml.values import by_folded, fold
from scorestream.scoring.engine.formulas import Supplied
from scorestream.scoring.inputs.records import FieldNames
from scorestream.scoring.policy.syntax import FormulaError, Name
from scorestream.scoring.results import OUTCOMES

OWN_CARD = ""
"""Stands for the version's own card among the names of the others."""
PRESENCE = "presence"
"""The type asked of a field when only its presence is tested, so that any value will do."""
TYPE_WORDS = {"string": "text", "boolean": "true or false"}


class CardOutput(NamedTuple):
    """A result of a card that a formula reads, such as the fraud card's score."""

    card: str
    member: str
    choices: Sequence[str]
    """The grades or the outcomes, in the order of their indexes. Empty for a number."""


class FormulaScope:
    """Resolves names: to a card's result, a value, a derived field, or else an input."""

    def __init__(
        self,
        document: PmmlDocument | None,
        declared: Sequence[InputField],
        grades: Mapping[str, Sequence[str]],
    ) -> None:
        """Make the scope of one version.

        `document` gives the derived fields, and must be one that no card shares, as formulas add
        to its strings. `declared` are the inputs of the version's cards, and `grades` has the
        grades of each card by its name.
        """
        self.symbols = document.names if document else SymbolTable()
        self.values: dict[str, Expression] = {}
        """The formulas of [values] that have been translated so far."""
        self.outputs: dict[str, CardOutput] = {}
        """The cards' results that have been read, by the name of their supplied column."""
        self.used: dict[str, Expression] = {}
        """Everything that has been read, by the name under which an explanation shows it."""
        self._document = document
        self._derived = FieldNames(document.derived_fields() if document else ())
        self._declared = {field.name: field for field in reversed(declared)}
        self._spellings = by_folded(self._declared)
        self._grades = grades
        self._inputs: dict[tuple[str, str], InputReference] = {}

    def resolve(self, name: Name, wanted: str) -> tuple[str, Expression]:
        """Return a name's own spelling and meaning. A field that no PMML declares is `wanted`."""
        found = self.known(name)
        if found is None:
            spelling = self._spellings.setdefault(fold(name.text), name.text.strip())
            found = spelling, self._undeclared(spelling, wanted)
        if found[0] not in self.used or wanted != PRESENCE:
            self.used[found[0]] = found[1]
        return found

    def known(self, name: Name) -> tuple[str, Expression] | None:
        """Return a name's spelling and meaning, unless it is a field that no PMML declares."""
        if not name.quoted and (output := self._output(name.text)):
            return name.text, output
        if name.text in self.values:
            return name.text, self.values[name.text]
        spelling = (
            name.text if name.text in self._declared else self._spellings.get(fold(name.text))
        )
        if spelling is not None and spelling in self._declared:
            key = spelling, "declared"
            if key not in self._inputs:
                self._inputs[key] = InputReference(_as_received(self._declared[spelling]))
            return spelling, self._inputs[key]
        if self._document and (derived := self._derived.meaning(name.text)):
            return derived, self._document.field(derived)
        return None

    def type_of(self, name: Name) -> str | None:
        """Return a name's type, or None for a field whose type no use has settled yet."""
        if found := self.known(name):
            return found[1].type
        return self._settled_type(self._spellings.get(fold(name.text)))

    def is_taken(self, text: str) -> bool:
        """Whether a field or a card's result has this name, so that a value cannot have it."""
        return text in ("score", "grade", "bad_probability") or self.known(Name(text)) is not None

    def _output(self, text: str) -> Expression | None:
        card, _, member = text.rpartition(".")
        if card not in self._grades:
            return None
        members: dict[str, Sequence[str]] = {"score": (), "bad_probability": ()}
        if self._grades[card]:
            members["grade"] = self._grades[card]
        if card != OWN_CARD:
            members["outcome"] = OUTCOMES[:3]
        if member not in members:
            if card != OWN_CARD:
                raise FormulaError(f"the card {card} has no {member}, only {', '.join(members)}")
            return None
        key = text, "output"
        if key not in self._inputs:
            self.outputs[text] = CardOutput(card, member, members[member])
            self._inputs[key] = Supplied(text, "string" if members[member] else "double")
        return self._inputs[key]

    def _undeclared(self, name: str, wanted: str) -> InputReference:
        settled = self._settled_type(name)
        if wanted != PRESENCE and settled not in (None, wanted):
            uses = (TYPE_WORDS.get(str(each), "a number") for each in (settled, wanted))
            raise FormulaError(f"{name} is used both as {' and as '.join(uses)}")
        if (name, wanted) not in self._inputs:
            field = InputField(name, wanted, missing={""} if wanted == "string" else set())
            if wanted == PRESENCE:
                anything = Treatment("asValue", "given")
                field = InputField(name, "string", missing={""}, treatment=anything)
            self._inputs[name, wanted] = InputReference(field)
        return self._inputs[name, wanted]

    def _settled_type(self, name: str | None) -> str | None:
        types = ("double", "string", "boolean")
        return next((each for each in types if (name, each) in self._inputs), None)


def _as_received(field: InputField) -> InputField:
    """Return the field without the model's replacements and caps, and in full precision."""
    field = replace(field, treatment=Treatment("asIs"), mentioned=dict(field.mentioned), cuts=set())
    if field.type != "float":
        return field
    missing = {v if isinstance(v, str) else float(str(np.float32(v))) for v in field.missing}
    return replace(field, type="double", missing={*missing})
