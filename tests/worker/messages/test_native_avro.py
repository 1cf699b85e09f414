"""The compiled reader either gives up on a message, or gives what fastavro gives."""

import json
import math
import random
import struct
import uuid
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from io import BytesIO

import fastavro
import msgspec
import pytest

from scorestream_worker.messages.schema_registry.avro import AvroReader
from tests.support.producers import record
from tests.worker.messages.test_fuzzing import damaged

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MONEY = {"logicalType": "decimal", "precision": 12, "scale": 2}


def logical(kind, name):
    return {"type": kind, "logicalType": name}


def any_real(rng):
    return rng.choice(
        [
            round(rng.uniform(-1e5, 1e5), rng.randrange(5)),
            round(rng.uniform(0.001, 1), rng.randrange(1, 9)),
            2.0 ** rng.randrange(-10, 24),
            rng.choice([0.0, -0.0, math.nan]),
        ]
    )


def money(rng):
    return Decimal(rng.randrange(-(10**11), 10**11)).scaleb(-2)


KINDS = {
    "flag": ("boolean", lambda rng: rng.random() < 0.5),
    "count": (["null", "long"], lambda rng: rng.choice([None, 0, rng.randrange(-(2**61), 2**61)])),
    "real": (["null", "double"], lambda rng: rng.choice([any_real(rng), rng.random() * 1e-30])),
    "single": ("float", any_real),
    "text": ("string", lambda rng: "".join(rng.choices('ab "\\/:{é€😀', k=rng.randrange(9)))),
    "home": ({"type": "enum", "name": "Home", "symbols": ["rent", "own"]}, lambda _: "own"),
    "homes": ({"type": "array", "items": "Home"}, lambda rng: ["rent"] * rng.randrange(3)),
    "debts": (
        {"type": "map", "values": "int"},
        lambda rng: dict.fromkeys("abc"[: rng.randrange(4)], 7),
    ),
    "money": ({"type": "bytes", **MONEY}, money),
    "wide": ({"type": "fixed", "name": "Wide", "size": 16, **MONEY}, money),
    "born": (
        logical("int", "date"),
        lambda rng: date(1900, 1, 1) + timedelta(rng.randrange(60_000)),
    ),
    "sent": (logical("long", "timestamp-millis"), lambda rng: rng.randrange(4 * 10**9) * 500),
    "seen": (logical("long", "timestamp-micros"), lambda rng: rng.randrange(4 * 10**15)),
    "id": (logical("string", "uuid"), lambda rng: uuid.UUID(int=rng.getrandbits(128))),
}
SCHEMA = record("All", **{name: kind for name, (kind, _) in KINDS.items()})


def written(schema, value):
    stream = BytesIO()
    fastavro.schemaless_writer(stream, schema, value)
    return stream.getvalue()


def parsed(text):
    """With types and signs, which equality would overlook."""
    return repr(msgspec.json.decode(text))


@pytest.fixture(scope="module")
def reader():
    return AvroReader(json.dumps(SCHEMA), {})


@pytest.fixture(scope="module")
def bodies():
    rng = random.Random(0)
    schema = fastavro.parse_schema(SCHEMA)
    values = ({name: draw(rng) for name, (_, draw) in KINDS.items()} for _ in range(3000))
    return [written(schema, value) for value in values]


def test_ordinary_messages_are_all_read_as_fastavro_reads_them(reader, bodies):
    texts = reader.in_bulk([b"frame" + body for body in bodies], len(b"frame"))
    assert list(map(parsed, texts)) == [parsed(reader(body)) for body in bodies]


def test_damaged_messages_are_given_up_or_read_alike(reader, bodies):
    rng = random.Random(1)
    broken = [damaged(body, rng) for body in bodies * 3]
    read = {
        body: text for body, text in zip(broken, reader.in_bulk(broken, 0), strict=True) if text
    }
    assert 100 < len(read) < len(broken) / 2
    for body, text in read.items():
        try:
            expected = parsed(reader(body))
        except UnicodeDecodeError:
            with pytest.raises(ValueError, match=r"(?i)utf-8"):
                parsed(text)
        else:
            assert parsed(text) == expected


def test_any_32_bits_are_given_up_or_read_as_their_shortest_decimal():
    rng = random.Random(2)
    reader = AvroReader('"float"', {})
    bodies = [rng.randbytes(4) for _ in range(20_000)]
    bodies += [struct.pack("<f", 2.0**power) for power in range(-40, 30)]
    read = [pair for pair in zip(bodies, reader.in_bulk(bodies, 0), strict=True) if pair[1]]
    assert len(read) > 2000
    assert [parsed(text) for _, text in read] == [parsed(reader(body)) for body, _ in read]


def test_a_message_that_outgrows_the_output_is_given_up_beside_one_that_fits():
    schema = {"type": "array", "items": record("Item", **{"n" * 1000: "boolean"})}
    small, large = (written(schema, [{"n" * 1000: True}] * count) for count in (1, 5000))
    texts = AvroReader(json.dumps(schema), {}).in_bulk([large, small, large], 0)
    assert [bool(text) for text in texts] == [False, True, False]
