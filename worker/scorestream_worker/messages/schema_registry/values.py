"""Numbers of the binary formats, as their sender meant them."""

import math
from collections.abc import Callable

import msgspec
import numpy as np

from scorestream_worker.messages.strict_json import JsonValue

Transcode = Callable[[bytes], bytes]
"""Turns one message from one format into another."""

# NaN becomes null, bytes become base64, and times and UUIDs their usual text.
to_json = msgspec.json.Encoder(decimal_format="number").encode


class UnsupportedSchema(Exception):
    """Says what about a writer's schema keeps us from reading its messages."""


def spell_infinity(value: JsonValue) -> JsonValue:
    """JSON has no infinity, and null would score it as missing. As text, the model refuses it."""
    if type(value) is float and math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    return value


def shortest_float32(value: float) -> JsonValue:
    """Return the shortest decimal with these bits. Widened, 0.1 would lie above a cut at 0.1."""
    return spell_infinity(float(str(np.float32(value))))
