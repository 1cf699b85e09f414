"""Reading XML within limits, and refusing by element and line what scorestream does not support."""

import math
from collections.abc import Collection

from lxml import etree

from scorestream.errors import ScorestreamError
from scorestream.pmml.values import to_literal

MAX_BYTES = 64 * 2**20
MAX_ELEMENTS = 1_000_000
MAX_DEPTH = 200

Element = etree._Element

# These describe a model and cannot change its result.
_DESCRIPTIVE = frozenset(
    {"Extension", "Header", "MiningBuildTask", "ModelExplanation", "ModelStats", "Partition"}
)


class PmmlError(ScorestreamError):
    """A PMML file that cannot be scored."""


def refuse(element: Element, problem: str) -> PmmlError:
    """Return the error for a fault at this element."""
    return PmmlError(f"{tag(element)} at line {line(element)}: {problem}")


def unsupported(element: Element, subject: str, advice: str) -> PmmlError:
    """Return the error for something that may be valid PMML, and that we cannot score."""
    problem = f"{subject} is not implemented in scorestream".lstrip().removeprefix("is ")
    return refuse(element, f"{problem}. This is our limit, and the file may be valid; {advice}")


def parse(data: bytes) -> Element:
    """Return the PMML element. Nothing is fetched and no entity is expanded."""
    if len(data) > MAX_BYTES:
        raise PmmlError(f"the PMML is larger than the limit of {MAX_BYTES >> 20} MiB")
    if data.count(b"<") - data.count(b"</") > MAX_ELEMENTS:
        raise PmmlError(f"the PMML has more than the limit of {MAX_ELEMENTS:,} elements")
    parser = etree.XMLParser(
        resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True
    )
    try:
        root = etree.fromstring(data, parser)
    except etree.XMLSyntaxError as error:
        if "Excessive depth" in str(error):
            raise PmmlError(f"the PMML is nested more than {MAX_DEPTH} deep") from None
        raise PmmlError(f"not well-formed XML, so not PMML: {error.msg}") from None
    if root.getroottree().docinfo.internalDTD is not None:
        at = data.count(b"\n", 0, max(0, data.find(b"<!DOCTYPE"))) + 1
        raise PmmlError(f"DOCTYPE at line {at}: PMML has none; remove it")
    if tag(root) != "PMML":
        raise refuse(root, "the outermost element must be PMML")
    if too_deep := root.xpath("*" + "/*" * (MAX_DEPTH - 1)):
        raise refuse(too_deep[0], f"nested more than {MAX_DEPTH} deep")  # type: ignore[index,arg-type]
    return root


def tag(element: Element) -> str:
    """The element's name without its namespace."""
    return element.tag.rpartition("}")[2]


def line(element: Element) -> int:
    """The line on which the element's start tag ends."""
    return element.sourceline or 0  # type: ignore[return-value]


def contents(element: Element) -> list[Element]:
    """The children that can affect a result."""
    return [child for child in element if tag(child) not in _DESCRIPTIVE]


class Children:
    """An element's children by name. One of any other name is refused."""

    def __init__(self, element: Element, *names: str) -> None:
        self._element = element
        self._children = [(tag(child), child) for child in contents(element)]
        for name, child in self._children:
            if name not in names:
                raise unsupported(child, "", _advice(tag(element), names))

    def all(self, *names: str) -> list[Element]:
        return [child for name, child in self._children if name in names]

    def some(self, *names: str) -> list[Element]:
        if found := self.all(*names):
            return found
        raise refuse(self._element, f"it lacks {' or '.join(names)}")

    def optional(self, *names: str) -> Element | None:
        found = self.all(*names)
        if len(found) > 1:
            raise refuse(found[1], f"{tag(self._element)} may have only one")
        return found[0] if found else None

    def one(self, *names: str) -> Element:
        self.optional(*names)
        return self.some(*names)[0]


def _advice(parent: str, names: Collection[str]) -> str:
    if "Scorecard" in names:
        return (
            "export the model as a Scorecard, RegressionModel, GeneralRegressionModel, TreeModel "
            "or MiningModel, or import its points table with `scorestream model import`"
        )
    return f"export it again so that {parent} holds only {', '.join(names)}"


def text(element: Element, name: str) -> str:
    """A required attribute."""
    value = element.get(name)
    if value is None:
        raise refuse(element, f"it needs the attribute {name}")
    return value


def choice(element: Element, name: str, choices: Collection[str], default: str = "") -> str:
    """An attribute that must be one of these. With no default, it is required."""
    value = element.get(name, default) or text(element, name)
    if value not in choices:
        raise unsupported(element, f'{name}="{value}"', f"use {', '.join(choices)}")
    return value


def flag(element: Element, name: str, default: bool) -> bool:
    """A boolean attribute."""
    written = element.get(name, str(default).lower())
    if written not in ("true", "false", "1", "0"):
        raise refuse(element, f'{name}="{written}" must be true or false')
    return written in ("true", "1")


def number(element: Element, name: str, default: float | None = None) -> float:
    """A finite number. With no default, it is required."""
    if default is not None and element.get(name) is None:
        return default
    value = limit(element, name, math.nan)
    if not math.isfinite(value):
        raise refuse(element, f'{name}="{text(element, name)}" is not a finite number')
    return value


def optional_number(element: Element, name: str) -> float | None:
    """A finite number, or None if the attribute is absent."""
    return None if element.get(name) is None else number(element, name)


def limit(element: Element, name: str, default: float) -> float:
    """A number that may be infinite."""
    if (written := element.get(name)) is None:
        return default
    value = to_literal(written, "double")
    if not isinstance(value, float):
        raise refuse(element, f'{name}="{written}" is not a number')
    return value
