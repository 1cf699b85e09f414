"""A version in a modeller's terms, and what differs between two."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from scorestream.pmml import xml
from scorestream.reports.render.document import Document, Facts, Section, Table, Text, formatted
from scorestream.scoring import Model

MAX_PMML_CHANGES = 40

# Elements that never change a score.
_INERT = ("Header", "MiningBuildTask", "ModelVerification", "ModelStats", "ModelExplanation")


@dataclass(frozen=True)
class Change:
    """None stands for something that one version does not have."""

    part: str
    item: str
    before: Any
    after: Any


def settings(model: Model) -> dict[tuple[str, str], Any]:
    """model.toml by section and key, less what is shown with each characteristic."""
    config = msgspec.to_builtins(model.config)
    config.pop("reference", None)
    config.get("baselines", {}).pop("values", None)
    policy = model.config.policy
    config["policy"] = config.get("policy", {}) | {
        "notices": policy.notices,
        "max_reasons": policy.max_reasons,
    }
    flat = {
        (section, key): value for section, table in config.items() for key, value in _leaves(table)
    }
    flat.pop(("policy", "rules"), None)
    for number, rule in enumerate(policy.rules, 1):
        condition = f"{rule.field} {rule.operator} {formatted(rule.value)}".strip()
        flat["policy", f"rule {number}"] = f"{rule.outcome} if {condition} ({rule.code})"
    return flat


def describe(model: Model, name: str, facts: Sequence[tuple[str, object]] = ()) -> Document:
    description = model.description
    low, high = description.score_range or (None, None)
    summary = [
        *facts,
        ("Kind", description.kind),
        ("Scores", None if low is None else f"{formatted(low)} to {formatted(high)}"),
        ("A high score is", "bad" if model.high_is_bad else "good"),
        ("Initial score", description.initial_score),
        ("Digest", model.definition.digest),
    ]
    points = [
        [c.name if first else "", c.baseline if first else None, each.label, each.points, each.code]
        for c in model.characteristics
        for first, each in ((number == 0, each) for number, each in enumerate(c.bins))
    ]
    options = [(f"[{section}]", key, value) for (section, key), value in settings(model).items()]
    columns = ["Characteristic", "Baseline", "Attribute", "Points", "Reason code"]
    return Document(
        name,
        sections=[
            Section("", [Facts(summary)]),
            Section("Points", [Table(columns, points)]),
            Section("Scale, policy and wording", [Table(["Section", "Key", "Value"], options)]),
        ],
    )


def changes(before: Model, after: Model) -> list[Change]:
    old, new = _items(before), _items(after)
    found = [
        Change(*key, old.get(key), new.get(key))
        for key in {**old, **new}
        if old.get(key) != new.get(key)
    ]
    parts = list(dict.fromkeys(change.part for change in found))
    found.sort(key=lambda change: parts.index(change.part))
    found += _pmml_changes(before, after)
    if before.config.reference != after.config.reference:
        found.append(Change("reference", "sample size", _sample_size(before), _sample_size(after)))
    if not found and before.definition.digest != after.definition.digest:
        item = "the file's order, layout or notes"
        found.append(Change("pmml", item, before.definition.digest, after.definition.digest))
    return found


def changes_document(found: Sequence[Change], before: str, after: str) -> Document:
    rows = [(change.part, change.item, change.before, change.after) for change in found]
    block = Table(["Part", "Item", before, after], rows) if rows else Text("They are the same.")
    return Document(f"From {before} to {after}", sections=[Section("", [block])])


def _leaves(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            listed = isinstance(value, list | tuple)
            yield prefix + key, ", ".join(map(str, value)) if listed else value


def _items(model: Model) -> dict[tuple[str, str], Any]:
    items: dict[tuple[str, str], Any] = {
        ("model", "kind"): model.description.kind,
        ("model", "initial score"): model.description.initial_score,
        ("model", "a high score is"): "bad" if model.high_is_bad else "good",
    }
    for characteristic in model.characteristics:
        items[characteristic.name, "baseline"] = characteristic.baseline
        # Where two attributes have one condition, only the first can ever match.
        for each in reversed(characteristic.bins):
            points = "varies" if each.points is None else each.points
            items[characteristic.name, f"points: {each.label}"] = points
            items[characteristic.name, f"reason code: {each.label}"] = (
                None if each.code == characteristic.field else each.code
            )
    return items | {
        (f"[{section}]", key): value for (section, key), value in settings(model).items()
    }


def _pmml_changes(before: Model, after: Model) -> list[Change]:
    """Elements that no bin shows: treatments, transformations, coefficients, tree nodes."""
    old, new = (Counter(_lines(xml.parse(model.definition.pmml))) for model in (before, after))
    found = [Change("pmml", "removed", line, None) for line in old - new]
    found += [Change("pmml", "added", None, line) for line in new - old]
    if len(found) > MAX_PMML_CHANGES:
        return [Change("pmml", "elements that differ", (old - new).total(), (new - old).total())]
    return found


def _lines(element: xml.Element) -> Iterator[str]:
    tag, inside = xml.tag(element), xml.contents(element)
    if tag in _INERT:
        return
    if tag == "Attribute":
        inside = [child for child in inside if xml.tag(child) == "ComplexPartialScore"]
    elif tag != "Characteristic":
        attributes = [f"{name!s}={value!s}" for name, value in sorted(element.items())]
        yield " ".join([tag, *attributes, *(element.text or "").split()])
    for child in inside:
        yield from _lines(child)


def _sample_size(model: Model) -> int | None:
    return None if model.reference is None else model.reference.volume
