"""Which field a name means at each place in a file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from scorestream.pmml import xml
from scorestream.pmml.expressions import Derived, Expression, Field, InputReference
from scorestream.pmml.values import Strings, Value, to_literal
from scorestream.pmml.xml import Element, refuse

MAX_EXPRESSIONS = 200_000


@dataclass
class ReadingProgress:
    """How far reading has gone. Functions are expanded where used, so a small file can explode."""

    depth: int = 0
    expressions: int = 0
    chained: int = 0

    def enter(self, element: Element) -> None:
        self.depth += 1
        self.expressions += 1
        if self.depth > xml.MAX_DEPTH:
            raise refuse(element, f"expressions are nested more than {xml.MAX_DEPTH} deep")
        if self.expressions > MAX_EXPRESSIONS:
            raise refuse(element, f"more than the limit of {MAX_EXPRESSIONS:,} expressions")


@dataclass
class SymbolTable:
    """The fields of one model, function or Output, over those of whatever encloses it."""

    strings: Strings = field(default_factory=Strings)
    functions: dict[str, Element] = field(default_factory=dict)
    progress: ReadingProgress = field(default_factory=ReadingProgress)
    cautions: list[tuple[str, str]] = field(default_factory=list)
    """The place and wording of what is valid PMML, but may not be what was meant."""
    fields: dict[str, Field | Callable[[], Field] | None] = field(default_factory=dict)
    """A field is a function until it is first used, and None while that function runs."""
    outer: "SymbolTable | None" = None
    classes: Sequence[str] = ()
    """The values that the DataDictionary lists for the model's target."""

    def inner(self) -> "SymbolTable":
        """Return names that can be added to without changing these."""
        return replace(self, fields={}, outer=self)

    def field(self, element: Element, attribute: str) -> Field:
        """Return the field that an attribute names."""
        return self.lookup(xml.text(element, attribute), element)

    def visible(self) -> list[str]:
        """Return the name of every field that holds here."""
        return list(dict.fromkeys([*(self.outer.visible() if self.outer else ()), *self.fields]))

    def lookup(self, name: str, element: Element) -> Field:
        """Return the field of this name, or refuse the element that asks for it."""
        names: SymbolTable | None = self
        while names is not None and name not in names.fields:
            names = names.outer
        if names is None:
            raise refuse(element, f'the field "{name}" is not an input, or derived before its use')
        found = names.fields[name]
        if found is None:
            raise refuse(element, f'the field "{name}" is defined in terms of itself')
        if not isinstance(found, Field):
            names.fields[name] = None
            self.progress.enter(element)
            found = names.fields[name] = found()
            self.progress.depth -= 1
        return found

    def compared(self, operand: Expression, written: str) -> float:
        """Return a value with which the operand is compared, as a column would hold it."""
        value = to_literal(written, operand.type)
        if value is None:
            raise ValueError(f'"{written}" is not of the type {operand.type}')
        if isinstance(origin := operand.origin, InputReference):
            if isinstance(value, str):
                origin.field.mentioned[value] = None
            else:
                origin.field.cuts.add(value)
        return self.strings.code(value)


def declared_order(operand: Expression) -> Sequence[Value]:
    """Return an ordinal field's values from least to greatest, and none for any other."""
    if isinstance(operand, Derived) and operand.order:
        return operand.order
    origin = operand.origin
    return (
        list(origin.field.valid)
        if isinstance(origin, InputReference) and origin.field.ordinal
        else []
    )
