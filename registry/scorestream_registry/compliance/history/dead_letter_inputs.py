"""The inputs in a message that could not be scored, for the underwriter who must decide it."""

from collections import deque

import msgspec

from scorestream.scoring import Model

_LONGEST_PATH = 200


def inputs_in_message(payload: bytes, model: Model) -> dict[str, object] | None:
    """Return the values that are named like the model's inputs, or None if it is not JSON.

    A lender's own event may nest them anywhere. Outside `features`, each has its path.
    All else is left out, as it is from a decision, since it may be what must not count.
    """
    try:
        message = msgspec.json.decode(payload)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    found: dict[str, object] = {}
    objects = deque([("", message)] if isinstance(message, dict) else [])
    while objects:
        path, members = objects.popleft()
        for name, value in members.items():
            if isinstance(value, dict) and len(path) + len(name) < _LONGEST_PATH:
                objects.append((f"{path}{name}.", value))
            elif model.stored_name(name):
                found[f"{path}{name}".removeprefix("features.")] = value
    return found
