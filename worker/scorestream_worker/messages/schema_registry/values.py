"""Numbers of the binary formats, as their sender meant them."""

import math
from typing import Any

import msgspec
import numpy as np

# NaN becomes null, bytes become base64, and times and UUIDs their usual text.
to_json = msgspec.json.Encoder(decimal_format="number").encode


class UnsupportedSchema(Exception):
    """Says what about a writer's schema keeps us from reading its messages."""


def double(value: Any) -> Any:
    """JSON has no infinity, and null would score it as missing. As text, the model refuses it."""
    if type(value) is float and math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    return value


def single(value: float) -> Any:
    """The shortest decimal with these 32 bits. Widened, 0.1 would lie above a cut at 0.1."""
    return double(float(str(np.float32(value))))
