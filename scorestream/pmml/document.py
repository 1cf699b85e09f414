"""Reading a whole PMML file."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from scorestream.pmml import xml
from scorestream.pmml.classes import two_classes
from scorestream.pmml.expression_parser import column_name, declare_fields, read_rows
from scorestream.pmml.expressions import Derived, Expression, Field, InputReference, Treated
from scorestream.pmml.inputs import InputField, Treatment, read_input, read_treatment
from scorestream.pmml.models import general_regression
from scorestream.pmml.models.base import SHARED_ELEMENTS, Predictor, read_target
from scorestream.pmml.models.forest import Forest
from scorestream.pmml.models.pooling import CHOICES, SUMS, Pooling, read_pooling
from scorestream.pmml.models.regression import read_regression
from scorestream.pmml.models.scorecard import Scorecard
from scorestream.pmml.models.segmentation import Segment, Segmentation
from scorestream.pmml.models.trees import Tree, class_labels
from scorestream.pmml.outputs import as_input, merge, predicted_value, read_outputs
from scorestream.pmml.predicates import PREDICATES, read_predicate
from scorestream.pmml.symbols import SymbolTable
from scorestream.pmml.xml import Children, Element, refuse, unsupported

MAX_MODEL_DEPTH = 10
MAX_CHAIN = 100

# Each model element, and the elements that hold its substance.
_MODELS: dict[str, Sequence[str]] = {
    "Scorecard": ["Characteristics"],
    "RegressionModel": ["RegressionTable"],
    "GeneralRegressionModel": general_regression.ELEMENTS,
    "TreeModel": ["Node"],
    "MiningModel": ["Segmentation"],
}
_FUNCTIONS = ("regression", "classification")
_TARGET_USAGES = ("target", "predicted")
_USAGES = ("active", *_TARGET_USAGES, "supplementary", "frequencyWeight", "analysisWeight")


class Expected(NamedTuple):
    """A field of a ModelVerification, its value in each record, and how near a result must be."""

    name: str
    values: list[str | None]
    precision: float
    zero_threshold: float


@dataclass(frozen=True)
class PmmlDocument:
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


def read_document(data: bytes) -> PmmlDocument:
    """Read a PMML file, refusing by element and line anything that is not implemented."""
    root = xml.parse(data)
    if not root.get("version", "4.4").startswith(("3.", "4.")):
        raise unsupported(root, f'version="{root.get("version")}"', "export it as PMML 3.0 to 4.4")
    children = Children(root, "DataDictionary", "TransformationDictionary", *_MODELS)
    element, *others = children.some(*_MODELS)
    if others:
        raise unsupported(others[0], "a second model in one file", "export each on its own")
    schema = _mining_fields(_sections(element))
    inputs = _read_inputs(children.one("DataDictionary"), schema)
    names = SymbolTable(fields={field.name: InputReference(field) for field in inputs})
    names.classes = _declared_classes(children.one("DataDictionary"), schema)
    if (dictionary := children.optional("TransformationDictionary")) is not None:
        shared = Children(dictionary, "DefineFunction", "DerivedField")
        names.functions.update((xml.text(f, "name"), f) for f in shared.all("DefineFunction"))
        declare_fields(shared.all("DerivedField"), names)
    names = _enter(element, names, 0)
    model = _read_model(element, names, 0)
    if isinstance(model, Forest) and model.classes and np.isnan(model.values).all():
        advice = "export it with a ScoreDistribution in each leaf"
        raise unsupported(element, "a tree that gives classes but no probabilities", advice)
    targets = {
        xml.text(field, "name"): predicted_value(model, names)
        for field in schema
        if field.get("usageType") in _TARGET_USAGES
    }
    verification = _sections(element).optional("ModelVerification")
    expected = [] if verification is None else _read_verification(verification)
    return PmmlDocument(inputs, model, element, names, targets, expected)


def _sections(model: Element) -> Children:
    return Children(model, *SHARED_ELEMENTS, *_MODELS[xml.tag(model)])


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


def _declared_classes(dictionary: Element, schema: Sequence[Element]) -> list[str]:
    targets = {field.get("name") for field in schema if field.get("usageType") in _TARGET_USAGES}
    return [
        xml.text(value, "value")
        for field in dictionary.iterfind("{*}DataField")
        if field.get("name") in targets
        for value in field.iterfind("{*}Value")
        if value.get("property", "valid") == "valid"
    ]


def _read_model(element: Element, names: SymbolTable, depth: int) -> Predictor:
    sections = _sections(element)
    kind = xml.tag(element)
    xml.choice(element, "functionName", ("regression",) if kind == "Scorecard" else _FUNCTIONS)
    model: Predictor
    if kind == "Scorecard":
        model = Scorecard(element, [sections.one("Characteristics")], names)
    elif kind == "RegressionModel":
        model = read_regression(element, sections.some("RegressionTable"), names)
    elif kind == "GeneralRegressionModel":
        model = general_regression.read_general_regression(element, sections, names)
    elif kind == "TreeModel":
        model = _read_forest(element, [(element, names)], [1.0], Pooling())
    else:
        model = _read_segmentation(element, sections.one("Segmentation"), names, depth)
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
    sections = _sections(element)
    schema = outer.inner()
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
    pooling = read_pooling(element)
    method = pooling.method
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
        trees = [part.one("TreeModel") for part in parts]
        entered = [(tree, _enter(tree, names, depth + 1)) for tree in trees]
        return _read_forest(model, entered, weights, pooling)
    names = names.inner()
    segments: list[Segment] = []
    for position, (item, part, weight) in enumerate(zip(items, parts, weights, strict=True), 1):
        predicate = read_predicate(part.one(*PREDICATES), names)
        nested = part.one(*_MODELS)
        inner = _read_model(nested, _enter(nested, names, depth + 1), depth + 1)
        segments.append(Segment(item.get("id", str(position)), predicate, inner, weight))
        if method == "modelChain":
            so_far = [segment.model.offered for segment in segments]
            for name in inner.offered:
                names.fields[name] = partial(as_input, name, so_far)
    result = Segmentation(model, pooling, segments)
    if method in CHOICES:
        result.outputs = merge(segment.model.outputs for segment in result.deciding)
        result.offered = merge(segment.model.offered for segment in segments)
    return result


def _read_forest(
    model: Element,
    trees: Sequence[tuple[Element, SymbolTable]],
    weights: Sequence[float],
    pooling: Pooling,
) -> Forest:
    functions = {xml.choice(tree, "functionName", _FUNCTIONS) for tree, _ in trees}
    if len(functions) > 1:
        raise refuse(model, "its segments do not predict the same thing")
    classes: tuple[str, ...] = ()
    if functions == {"classification"}:
        labels = (label for tree, _ in trees for label in class_labels(tree))
        classes = two_classes(model, trees[0][1].classes, labels)
    if classes and pooling.method in SUMS and len(trees) > 1:
        raise refuse(model, "probabilities cannot be summed")
    if pooling.votes and not classes:
        raise refuse(model, "only classifiers can vote")
    read = [Tree(tree, _sections(tree).one("Node"), names, classes) for tree, names in trees]
    return Forest(model, read, weights, pooling, classes)


def _is_plain_tree(segment: Children) -> bool:
    tree = segment.one(*_MODELS)
    return (
        xml.tag(segment.one(*PREDICATES)) == "True"
        and xml.tag(tree) == "TreeModel"
        and (tree.get("functionName") == "classification" or not _sections(tree).all("Targets"))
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
