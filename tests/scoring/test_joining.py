"""Joining columns into rows, against what Python itself would write."""

import struct
import sys

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scorestream.joining import Choices, Form, fields_by_column, join_rows

seeded = settings(derandomize=True, max_examples=100, deadline=None)


@seeded
@given(st.lists(st.floats(), max_size=50))
def test_numbers_are_written_as_msgspec_writes_them(numbers):
    expected = [msgspec.json.encode(number + 0.0) for number in numbers]
    for column in (numbers, np.array(numbers, float), np.repeat(numbers, 2).astype(float)[::2]):
        assert join_rows(len(numbers), [(Form.JSON_NUMBER, column)]) == expected
    plain = join_rows(len(numbers), [(Form.JSON_PLAIN_NUMBER, numbers)])
    assert plain == [text.removesuffix(b".0") for text in expected]


def test_more_numbers_than_are_remembered_each_keep_their_own_text():
    numbers = np.tile(np.random.default_rng(1).normal(size=10_000), 2)
    written = join_rows(len(numbers), [(Form.JSON_NUMBER, numbers)])
    assert list(map(float, written)) == numbers.tolist()


@seeded
@given(st.lists(st.tuples(st.text(), st.binary(), st.integers(0, 70_000)), max_size=5))
def test_texts_of_any_length_are_written_whole(rows):
    texts = [text for text, _, _ in rows]
    blobs = [blob + b"x" * more for _, blob, more in rows]
    pieces = [(Form.TEXT, texts), (Form.TEXT_FIELD, blobs), *[(Form.JSON_NUMBER, -1e-300)] * 40]
    assert join_rows(len(rows), pieces) == [
        text.encode() + struct.pack("!i", len(blob)) + blob + b"-1e-300" * 40
        for text, blob in zip(texts, blobs, strict=True)
    ]


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8"])
def test_an_empty_lead_leaves_out_the_next_piece_only(dtype):
    lead = Choices((b"a=", "b=", b""), np.array([1, -1, 0], dtype))
    pieces = [(Form.LEAD, lead), (Form.JSON_PLAIN_NUMBER, [1, 2, 3]), (Form.TEXT, ";")]
    assert join_rows(3, pieces) == [b"b=1;", b";", b"a=3;"]


@pytest.mark.parametrize(
    "piece",
    [
        (Form.TEXT, [b"too few"]),
        (Form.TEXT, [b"a", None]),
        (Form.TEXT, [b"a", 1]),
        (Form.TEXT, ("a", "tuple")),
        (Form.TEXT, ["a", "\ud800"]),
        (Form.TEXT, np.zeros(2, int)),
        (Form.TEXT, Choices((b"a",), np.array([0, 1]))),
        (Form.TEXT, Choices((b"a",), np.array([0, -2]))),
        (Form.TEXT, Choices((b"a",), [0, 0])),
        (Form.TEXT, Choices([b"a"], np.array([0, 0]))),
        (Form.INTEGER_FIELD, [0, 2**31]),
        (Form.INTEGER_FIELD, np.zeros(2)),
        (Form.INTEGER_FIELD, np.zeros(2, np.uint8)),
        (Form.BIG_INTEGER_FIELD, [0, 2**63]),
        (Form.BIG_INTEGER_FIELD, np.zeros(2, ">i8")),
        (Form.DOUBLE_FIELD, np.zeros(3)),
        (Form.DOUBLE_FIELD, np.zeros((2, 2))),
        (Form.DOUBLE_FIELD, np.zeros(2, np.float32)),
        (Form.DOUBLE_FIELD, np.array(1.0)),
        (Form.JSON_NUMBER, [0.123456, "text"]),
        (Form.JSON_NUMBER, [None, 0.654321]),
    ],
)
def test_a_column_that_does_not_suit_is_an_error_and_never_a_wrong_row(piece):
    with pytest.raises((ValueError, TypeError, IndexError, OverflowError, SystemError)):
        join_rows(2, [piece])
    assert join_rows(1, [(Form.JSON_NUMBER, 0.654321)]) == [b"0.654321"]


def test_nothing_is_kept_of_the_columns():
    array = np.zeros(3)
    text = "not interned " * 3
    before = sys.getrefcount(array), sys.getrefcount(text)
    join_rows(3, [(Form.DOUBLE_FIELD, array), (Form.TEXT, [text] * 3)])
    assert (sys.getrefcount(array), sys.getrefcount(text)) == before


@seeded
@given(st.lists(st.lists(st.none() | st.binary(), min_size=3, max_size=3), max_size=5))
def test_fields_are_regrouped_by_column(table):
    columns = [(Form.TEXT_FIELD, [row[place] for row in table]) for place in range(3)]
    rows = join_rows(len(table), [(Form.TEXT, b"head"), *columns])
    expected = [b"".join(join_rows(len(table), [column])) for column in columns]
    nulls = b"\xff" * 4 * len(table)
    found = fields_by_column(rows, len(b"head"), 3)
    assert found == [None if column == nulls else column for column in expected]


@pytest.mark.parametrize(
    "row", [b"", b"\0\0\0", b"\0\0\0\2a", b"\xff\xff\xff\xfe", b"\x7f\xff\xff\xff", bytes(5)]
)
def test_a_row_that_is_not_its_fields_is_an_error(row):
    with pytest.raises(ValueError, match="does not have 1 fields"):
        fields_by_column([bytes(4), row], 0, 1)
