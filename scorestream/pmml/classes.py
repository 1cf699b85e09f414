"""The two classes of a classifier."""

from collections.abc import Iterable, Sequence

from scorestream.pmml.values import to_literal
from scorestream.pmml.xml import Element, refuse, unsupported


def class_position(classes: Sequence[str], label: str) -> int | None:
    """Return which class a label means, so that 1.0 is 1 and TRUE is true."""
    if label in classes:
        return classes.index(label)
    for data_type in ("double", "boolean"):
        values = [to_literal(name, data_type) for name in classes]
        if None not in values and (value := to_literal(label, data_type)) in values:
            return values.index(value)
    return None


def two_classes(model: Element, declared: Sequence[str], used: Iterable[str]) -> tuple[str, ...]:
    """Return the target's declared values or, if those do not fit, the ones that the model uses."""
    labels = list(dict.fromkeys(used))
    if len(declared) == 2 and all(class_position(declared, label) is not None for label in labels):
        return tuple(declared)
    if len(labels) > 2 or (len(labels) < 2 < len(declared)):
        advice = "fit the model to a target of good and bad only"
        raise unsupported(model, "classification into more than two classes", advice)
    if len(labels) < 2:
        raise refuse(model, "it does not name both classes; list them as the target's Values")
    return tuple(labels)
