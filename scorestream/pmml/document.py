"""Reading a whole PMML file."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from scorestream.pmml import xml
from scorestream.pmml.expression_parser import column_name, declare_fields, read_rows
from scorestream.pmml.expressions import Derived, Expression, Field, Input, Treated
from scorestream.pmml.inputs import InputField, Treatment, read_input, read_treatment
from scorestream.pmml.models.base import SHARED_ELEMENTS, Predictor, read_target
from scorestream.pmml.models.regression import Regression
from scorestream.pmml.models.scorecard import Scorecard
from scorestream.pmml.models.segmentation import CHOICES, METHODS, Segment, Segmentation
from scorestream.pmml.models.trees import Forest, Tree
from scorestream.pmml.outputs import as_input, merge, predicted_value, read_outputs
from scorestream.pmml.predicates import PREDICATES, read_predicate
from scorestream.pmml.symbols import SymbolTable
from scorestream.pmml.xml import Children, Element, refuse

MAX_MODEL_DEPTH = 10
MAX_CHAIN = 100

# Each model element, and the element that holds its substance.
_MODELS = {
    "Scorecard": "Characteristics",
    "RegressionModel": "RegressionTable",
    "TreeModel": "Node",
    "MiningModel": "Segmentation",
}
_TARGET_USAGES = ("target", "predicted")
_USAGES = ("active", *_TARGET_USAGES, "supplementary", "frequencyWeight", "analysisWeight")


class Expected(NamedTuple):
    """A field of a ModelVerification, its value in each record, and how near a result must be."""

    name: str
    values: list[str | None]
    precision: float
    zero_threshold: float


@dataclass(frozen=True)
class Document:
    """A PMML file that can be scored."""

    inputs: Sequence[InputField]
    model: Predictor
    element: Element
    """The outermost model."""
    names: SymbolTable
    """The fields that hold within the outermost model."""
    targets: dict[str, Expression]
    """The prediction, under each name that the MiningSchema gives it."""
    verification: Sequence[Expected]

    def derived_fields(self) -> list[str]:
        """Return the names of the DerivedFields that the outermost model can read."""
        inputs = {field.name for field in self.inputs}
        return [name for name in self.names.visible() if name not in inputs]

    def field(self, name: str) -> Field:
        """Return an input, as the model treats it, or one of `derived_fields`."""
        return self.names.lookup(name, self.element)


def read_document(data: bytes) -> Document:
    """Read a PMML file, refusing by element and line anything that is not implemented."""
    root = xml.parse(data)
    if not root.get("version", "4.4").startswith("4."):
        raise refuse(root, f'version="{root.get("version")}" is not implemented; use 4.1 to 4.4')
    children = Children(root, "DataDictionary", "TransformationDictionary", *_MODELS)
    element, *others = children.some(*_MODELS)
    if others:
        raise refuse(others[0], "a file may hold only one model")
    schema = _mining_fields(_sections(element))
    inputs = _read_inputs(children.one("DataDictionary"), schema)
    names = SymbolTable(fields={field.name: Input(field) for field in inputs})
    if (dictionary := children.optional("TransformationDictionary")) is not None:
        shared = Children(dictionary, "DefineFunction", "DerivedField")
        names.functions.update((xml.text(f, "name"), f) for f in shared.all("DefineFunction"))
        declare_fields(shared.all("DerivedField"), names)
    names = _enter(element, names, 0)
    model = _read_model(element, names, 0)
    targets = {
        xml.text(field, "name"): predicted_value(model, names)
        for field in schema
        if field.get("usageType") in _TARGET_USAGES
    }
    verification = _sections(element).optional("ModelVerification")
    expected = [] if verification is None else _read_verification(verification)
    return Document(inputs, model, element, names, targets, expected)


def _sections(model: Element) -> Children:
    return Children(model, *SHARED_ELEMENTS, _MODELS[xml.tag(model)])


def _mining_fields(sections: Children) -> list[Element]:
    return Children(sections.one("MiningSchema"), "MiningField").all("MiningField")


def _is_active(mining_field: Element) -> bool:
    return xml.choice(mining_field, "usageType", _USAGES, "active") == "active"


def _read_inputs(dictionary: Element, schema: Sequence[Element]) -> list[InputField]:
    declared: dict[str, Element] = {}
    for element in Children(dictionary, "DataField", "Taxonomy").all("DataField"):
        if declared.setdefault(name := xml.text(element, "name"), element) is not element:
            raise refuse(element, f'the field "{name}" is declared twice')
    inputs: dict[str, InputField] = {}
    for element in filter(_is_active, schema):
        if (name := xml.text(element, "name")) not in declared:
            raise refuse(element, f'the field "{name}" is not in the DataDictionary')
        if name in inputs:
            raise refuse(element, f'the field "{name}" is declared twice')
        inputs[name] = read_input(declared[name], element)
    return list(inputs.values())


def _read_model(element: Element, names: SymbolTable, depth: int) -> Predictor:
    sections = _sections(element)
    kind = xml.tag(element)
    functions = ("regression",) if kind == "Scorecard" else ("regression", "classification")
    xml.choice(element, "functionName", functions)
    model: Predictor
    if kind == "Scorecard":
        model = Scorecard(element, [sections.one("Characteristics")], names)
    elif kind == "RegressionModel":
        model = Regression(element, sections.some("RegressionTable"), names)
    elif kind == "TreeModel":
        model = Forest(element, [Tree(element, sections.one("Node"), names)], [1.0])
    else:
        model = _read_segmentation(element, sections.one("Segmentation"), names, depth)
    if isinstance(model, Forest):
        names.progress.columns += len(model.columns)
    if (targets := sections.optional("Targets")) is not None and not model.classes:
        model.target = read_target(targets)
    if (output := sections.optional("Output")) is not None:
        read_outputs(output, model, names)
    return model


def _enter(element: Element, outer: SymbolTable, depth: int) -> SymbolTable:
    """Return the names that hold within a model."""
    if not xml.flag(element, "isScorable", True):
        raise refuse(element, 'isScorable="false": its maker says that it must not be scored')
    if depth > MAX_MODEL_DEPTH:
        raise refuse(element, f"models are nested more than {MAX_MODEL_DEPTH} deep")
    sections, schema = _sections(element), outer.inner()
    for item in filter(_is_active, _mining_fields(sections) if depth else []):
        field = outer.field(item, "name")
        if len(item.attrib) > 1:
            treatment = read_treatment(item, field.type)
            replacement = outer.strings.code(treatment.missing_replacement)
            if (
                replacement == replacement
                or treatment.required
                or treatment.usual != Treatment.usual
            ):
                schema.fields[field.name] = Derived(
                    field.name, Treated(field, treatment, replacement)
                )
    names = schema.inner()
    if (local := sections.optional("LocalTransformations")) is not None:
        declare_fields(Children(local, "DerivedField").all("DerivedField"), names)
    return names


def _read_segmentation(
    model: Element, element: Element, names: SymbolTable, depth: int
) -> Predictor:
    method = xml.choice(element, "multipleModelMethod", METHODS)
    xml.choice(element, "missingPredictionTreatment", ("continue", "returnMissing"), "continue")
    items = Children(element, "Segment").some("Segment")
    if method == "modelChain":
        names.progress.chained += len(items)
        if names.progress.chained > MAX_CHAIN:
            raise refuse(element, f"more than the limit of {MAX_CHAIN} chained models")
    weighted = method.startswith("weighted")
    weights = [xml.number(item, "weight", 1.0) if weighted else 1.0 for item in items]
    if min(weights) < 0 or not sum(weights):
        raise refuse(element, "weights may not be negative, or all zero")
    parts = [Children(item, *PREDICATES, *_MODELS) for item in items]
    if method not in CHOICES and all(map(_is_plain_tree, parts)):
        scale = sum(weights) if method in ("average", "weightedAverage") else 1.0
        trees = [
            Tree(tree, _sections(tree).one("Node"), _enter(tree, names, depth + 1))
            for tree in (part.one("TreeModel") for part in parts)
        ]
        return Forest(model, trees, [weight / scale for weight in weights])
    names, segments = names.inner(), list[Segment]()
    for position, (item, part, weight) in enumerate(zip(items, parts, weights, strict=True), 1):
        predicate = read_predicate(part.one(*PREDICATES), names)
        nested = part.one(*_MODELS)
        inner = _read_model(nested, _enter(nested, names, depth + 1), depth + 1)
        segments.append(Segment(item.get("id", str(position)), predicate, inner, weight))
        if method == "modelChain":
            so_far = [segment.model.offered for segment in segments]
            for name in inner.offered:
                names.fields[name] = partial(as_input, name, so_far)
    result = Segmentation(model, method, segments)
    if method in CHOICES:
        result.outputs = merge(segment.model.outputs for segment in result.deciding)
        result.offered = merge(segment.model.offered for segment in segments)
    return result


def _is_plain_tree(segment: Children) -> bool:
    tree = segment.one(*_MODELS)
    return (
        xml.tag(segment.one(*PREDICATES)) == "True"
        and xml.tag(tree) == "TreeModel"
        and not _sections(tree).all("Targets")
    )


def _read_verification(element: Element) -> list[Expected]:
    children = Children(element, "VerificationFields", "InlineTable")
    rows = read_rows(children.one("InlineTable"))
    fields = Children(children.one("VerificationFields"), "VerificationField")
    expected = []
    for field in fields.some("VerificationField"):
        name = xml.text(field, "field")
        column = column_name(field.get("column", name))
        expected.append(
            Expected(
                name,
                [row.get(column) or None for row in rows],
                xml.number(field, "precision", 1e-6),
                xml.number(field, "zeroThreshold", 1e-16),
            )
        )
    return expected
