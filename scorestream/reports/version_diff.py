"""What differs between two versions, in a modeller's terms."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import msgspec

from scorestream.pmml import xml
from scorestream.reports.render.document import Document, Section, Table, Text, formatted
from scorestream.scoring import OUTCOMES, Model
from scorestream.scoring.config import Rule

MAX_PMML_CHANGES = 40

# Elements that never change a score.
_INERT = ("Header", "MiningBuildTask", "ModelVerification", "ModelStats", "ModelExplanation")

# Values by the part of a version that they are in, and their name within it.
Items = dict[tuple[str, str], object]


@dataclass(frozen=True)
class VersionChange:
    """One item that differs. None stands for something that one version does not have."""

    part: str
    item: str
    before: object
    after: object


def rule_condition(rule: Rule) -> str:
    """When a rule fires, as model.toml has it."""
    return rule.when or f"{rule.field} {rule.operator} {formatted(rule.value)}".strip()


def flat_settings(model: Model) -> Items:
    """model.toml by section and key, less the baselines, the sample's counts and other cards."""
    sections = msgspec.to_builtins(model.config)
    for left_out in ("reference", "cards", "format"):
        sections.pop(left_out, None)
    sections.get("baselines", {}).pop("values", None)
    policy = model.config.policy
    defaults = {"notices": policy.notices, "max_reasons": policy.max_reasons}
    sections["policy"] = sections.get("policy", {}) | defaults
    sections["policy"].pop("rules", None)
    flat = {(part, key): value for part, table in sections.items() for key, value in _leaves(table)}
    # A rule goes by its code, so that adding one does not seem to change all that follow.
    seen: Counter[str] = Counter()
    for rule in policy.rules:
        seen[rule.code] += 1
        name = rule.code if seen[rule.code] == 1 else f"{rule.code} ({seen[rule.code]})"
        flat["rules", name] = f"{rule.outcome} if {rule_condition(rule)}"
    return flat


def changes(before: Model, after: Model) -> list[VersionChange]:
    """Everything that differs, part by part. Empty only if the two have one digest."""
    found = _card_changes(before, after)
    for name in before.cards | after.cards:
        old = before.cards.get(name)
        new = after.cards.get(name)
        if old and new:
            inside = _card_changes(old, new)
            found += [replace(each, part=f"card {name}: {each.part}") for each in inside]
        else:
            found.append(VersionChange("[cards]", name, _card_summary(old), _card_summary(new)))
    old_fixes = before.definition.missing_fixes
    new_fixes = after.definition.missing_fixes
    found += [
        VersionChange("fixes", fix.value, fix not in old_fixes, fix not in new_fixes)
        for fix in [*old_fixes, *new_fixes]
        if (fix in old_fixes) != (fix in new_fixes)
    ]
    if not found and before.definition != after.definition:
        item = "the file's order, layout or notes"
        found.append(VersionChange("pmml", item, before.definition.digest, after.definition.digest))
    return found


def changes_section(title: str, found: Sequence[VersionChange], before: str, after: str) -> Section:
    """The differences as a table, whose columns are headed by the versions' names."""
    rows = [(each.part, each.item, each.before, each.after) for each in found]
    block = Table(["Part", "Item", before, after], rows) if rows else Text("They are the same.")
    return Section(title, [block])


def changes_document(found: Sequence[VersionChange], before: str, after: str) -> Document:
    section = changes_section("", found, before, after)
    return Document(f"From {before} to {after}", sections=[section])


def _card_changes(before: Model, after: Model) -> list[VersionChange]:
    old = _items(before)
    new = _items(after)
    found = [
        VersionChange(*key, old.get(key), new.get(key))
        for key in old | new
        if old.get(key) != new.get(key)
    ]
    parts = list(dict.fromkeys(each.part for each in found))
    found.sort(key=lambda each: parts.index(each.part))
    old_order = [name for part, name in old if part == "[rules]" and (part, name) in new]
    new_order = [name for part, name in new if part == "[rules]" and (part, name) in old]
    if old_order != new_order:
        found.append(VersionChange("[rules]", "order", ", ".join(old_order), ", ".join(new_order)))
    found += _pmml_changes(before, after)
    if before.config.reference != after.config.reference:
        found.append(
            VersionChange("reference", "sample", _sample_summary(before), _sample_summary(after))
        )
    return found


def _leaves(table: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    """The values of nested tables, under dotted keys."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        elif isinstance(value, list | tuple):
            yield prefix + key, ", ".join(map(str, value))
        else:
            yield prefix + key, value


def _items(model: Model) -> Items:
    items: Items = {
        ("model", "kind"): model.description.kind,
        ("model", "initial score"): model.description.initial_score,
        ("model", "a high score is"): "bad" if model.high_is_bad else "good",
    }
    for characteristic in model.characteristics:
        items[characteristic.name, "baseline"] = characteristic.baseline
        # Where two attributes have one condition, only the first can ever match.
        for each in reversed(characteristic.bins):
            points = "varies" if each.points is None else each.points
            code = None if each.code == characteristic.field else each.code
            items[characteristic.name, f"points: {each.label}"] = points
            items[characteristic.name, f"reason code: {each.label}"] = code
    settings = flat_settings(model)
    return items | {(f"[{part}]", key): value for (part, key), value in settings.items()}


def _card_summary(card: Model | None) -> str | None:
    return None if card is None else f"{card.description.kind} {card.definition.digest[:12]}"


def _pmml_changes(before: Model, after: Model) -> list[VersionChange]:
    """Elements that no bin shows: treatments, transformations, coefficients, tree nodes."""
    if before.definition.pmml == after.definition.pmml:
        return []
    old = Counter(_lines(xml.parse(before.definition.pmml)))
    new = Counter(_lines(xml.parse(after.definition.pmml)))
    found = [VersionChange("pmml", "removed", line, None) for line in old - new]
    found += [VersionChange("pmml", "added", None, line) for line in new - old]
    if len(found) > MAX_PMML_CHANGES:
        return [
            VersionChange("pmml", "elements that differ", (old - new).total(), (new - old).total())
        ]
    return found


def _lines(element: xml.Element) -> Iterator[str]:
    """Each element that can change a score as a line of text, less the bins, which are shown."""
    tag = xml.tag(element)
    inside = xml.contents(element)
    if tag in _INERT:
        return
    if tag == "Attribute":
        inside = [child for child in inside if xml.tag(child) == "ComplexPartialScore"]
    elif tag != "Characteristic":
        attributes = [f"{name!s}={value!s}" for name, value in sorted(element.items())]
        yield " ".join([tag, *attributes, *(element.text or "").split()])
    for child in inside:
        yield from _lines(child)


def _sample_summary(model: Model) -> str | None:
    """The sample's size, and how the version decides it."""
    tally = model.reference
    if tally is None:
        return None
    counts = zip(OUTCOMES, tally.outcomes, strict=False)
    outcomes = [f"{count:,} {outcome}" for outcome, count in counts if count]
    return ", ".join([f"{tally.volume:,} applications", *outcomes])
