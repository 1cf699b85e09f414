"""A version's Scorecard as a points table, where it is one."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass

from scorestream.errors import ScorestreamError
from scorestream.pmml.expressions import InputReference
from scorestream.pmml.inputs import Reading
from scorestream.pmml.models.scorecard import CardCharacteristic, Scorecard
from scorestream.pmml.values import Strings
from scorestream.points_tables.card import (
    BinCondition,
    PointsBin,
    PointsCharacteristic,
    PointsTable,
)
from scorestream.points_tables.partition import Partition, partition
from scorestream.scoring import Model

NO_ATTRIBUTE = -1


@dataclass(frozen=True)
class ModelTable:
    """A version's points table, and how each input finds its attribute in the PMML."""

    table: PointsTable
    attributes: list[Partition[int]]
    """By characteristic. A value that cannot be scored has the result NO_ATTRIBUTE."""
    positions: list[list[int]]
    """By characteristic, the position in the PMML of each bin's attribute."""


def table_of(model: Model) -> ModelTable:
    """Return the table that gives the model's scores, or say why no table can."""
    document = model.scorer.engine.document
    scorecard = document.model
    if not isinstance(scorecard, Scorecard):
        raise _no_table(f"its kind is: {model.description.kind}")
    scaling = model.config.scaling
    if scorecard.target or scaling.output_field or scaling.model_output not in (None, "points"):
        raise _no_table("its score is not the plain sum of its points")
    characteristics = []
    partitions = []
    positions = []
    notes: list[str] = []
    for source, shown in zip(scorecard.characteristics, model.characteristics, strict=True):
        attributes = _attributes(source, shown.name, document.names.strings)
        reached = sorted(attributes.conditions.keys() - {NO_ATTRIBUTE})
        if not reached:
            raise _no_table(f"no value of {shown.field} matches an attribute of {shown.name}")
        bins = [
            PointsBin(attributes.conditions[at], source.attributes[at].points, shown.bins[at].code)
            for at in reached
        ]
        characteristics.append(
            PointsCharacteristic(
                shown.name, attributes.field.name, attributes.kind, tuple(bins), shown.baseline
            )
        )
        partitions.append(attributes)
        positions.append(reached)
        notes += [f"{shown.name}: {note}" for note in _beyond_a_table(attributes)]
    table = PointsTable(scorecard.initial, tuple(characteristics), model.high_is_bad, notes)
    return ModelTable(table, partitions, positions)


def _attributes(characteristic: CardCharacteristic, name: str, strings: Strings) -> Partition[int]:
    if any(attribute.formula for attribute in characteristic.attributes):
        raise _no_table(f"{name} has points that a formula gives")
    steps = characteristic.steps
    operand = next(iter(characteristic.operands), None)
    if steps is None or not isinstance(operand, InputReference):
        raise _no_table(f"{name} does not test exactly one input field as it is received")
    if operand.field.type not in ("double", "float", "integer", "string", "boolean"):
        raise _no_table(f"{name} tests a {operand.field.type}")
    codes = Strings(strings)

    def attribute_of(reading: Reading) -> int:
        if reading.error:
            return NO_ATTRIBUTE
        if reading.value is None:
            return int(steps.missing)
        return int(steps.results[bisect_right(steps.edges, codes.code(reading.value))])

    return partition(operand.field, attribute_of)


def _beyond_a_table(attributes: Partition[int]) -> Iterator[str]:
    """Yield what the PMML does with unusual values, which no row of a table can say."""
    refused = attributes.conditions.get(NO_ATTRIBUTE, BinCondition())
    takes_malformed = attributes.if_malformed != NO_ATTRIBUTE
    if attributes.kind != "text" and takes_malformed:
        yield f"the PMML scores a value that is no {attributes.kind}; an imported card will not"
    listed = [each for at, each in attributes.conditions.items() if at != NO_ATTRIBUTE]
    spans = [span for condition in listed for span in condition.ranges]
    if (refused.categories and takes_malformed) or any(
        number in span for number in refused.numbers for span in spans
    ):
        yield "the PMML refuses some single values, which an imported card will score"
    if attributes.field.type == "float":
        yield "the PMML rounds values to about seven digits before it finds their bin"


def _no_table(reason: str) -> ScorestreamError:
    return ScorestreamError(f"the model is no points table, since {reason}")
