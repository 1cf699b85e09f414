"""Reading ordinary values in machine code, which is compiled once and serves every model.

It decides nothing. It applies tables made by asking `InputField.read`, and leaves any value that
they do not cover to that method. `gather` turns objects into numbers, and `settle` treats them.
"""

import ctypes
import math
from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from scorestream.pmml.inputs import MISSING, VALID, InputField
from scorestream.pmml.native import maths
from scorestream.pmml.native.code import Code
from scorestream.pmml.native.machine import MachineCode
from scorestream.pmml.native.memory import Integers, Members, Numbers, RecordArray
from scorestream.pmml.native.python_objects import (
    call_api,
    constant_object,
    has_type,
    python_function,
    to_float,
)
from scorestream.pmml.native.registers import Integer, Number, Variable
from scorestream.pmml.step_functions import Indexes
from scorestream.pmml.values import NUMERIC, Strings
from scorestream.scoring.inputs.feature_rows import ABSENT, Row

UNKNOWN = math.inf
"""In place of a value that `gather` could not turn into a number."""
UNREAD = 3
"""The state of a value that `settle` leaves to `InputField.read`."""

# What `gather` finds about a record, as bits.
NOT_A_DICT = 1
MAY_HAVE_ALIAS = 2
"""A field is absent, and the record has a key that is no field's exact name."""
NO_OWN_FIELD = 4
HAS_UNKNOWN = 8

# Past this many declared numbers, looking through them all would slow the ordinary ones.
_MOST_LISTED = 64
_LARGEST_CODE = 2**53

_FIELD = np.dtype(
    [
        ("name", "i8"),  # The address of a str.
        ("codes", "i8"),  # The address of a dict of floats by value, or 0 for a numeric field.
        ("low", "f8"),  # Numbers from `low` to `high` are taken as they are.
        ("high", "f8"),
        ("if_missing", "f8"),
        ("missing_state", "i4"),
        ("is_whole", "i1"),
        ("is_single", "i1"),
        ("is_own", "i1"),
        ("is_first", "i1"),  # Of the fields with this name.
        ("listed", "i8"),  # The address of an array of _LISTED.
        ("listed_count", "i8"),
    ]
)
_LISTED = np.dtype([("received", "f8"), ("value", "f8"), ("state", "i8")])


class OrdinaryValues:
    """The tables for some fields. `own` names those of which a record must have at least one."""

    def __init__(
        self, fields: Sequence[InputField], strings: Strings, own: Collection[str]
    ) -> None:
        self._strings = strings
        self.codes = [{} if item.type in NUMERIC else self._codes(item) for item in fields]
        """For each field that is not numeric, the code of each ordinary value."""
        self._names = [item.name for item in fields]
        self._listed = [self._listed_numbers(item) for item in fields]
        self._table = np.zeros(len(fields), _FIELD)
        firsts = {name: line for line, name in reversed(list(enumerate(self._names)))}
        for line, item in enumerate(fields):
            self._fill(line, item)
            self._table[line]["is_own"] = not own or item.name in own
            self._table[line]["is_first"] = firsts[item.name] == line
        self._address = self._table.ctypes.data
        self._needs_a_field = bool(own)

    def gather(self, records: list[Any], values: int, stride: int, findings: int) -> int:
        """Fill a matrix, given by its address and the bytes from one line to the next.

        Each record's findings go to a byte at `findings`. Returns all of them together.
        """
        arguments = self._address, len(self._table), values, stride, findings
        found: int = _gather_all()(0, records, *arguments)
        return found if self._needs_a_field else found & ~NO_OWN_FIELD

    def gather_rows(
        self, rows: list[Row], positions: Indexes, values: int, stride: int, findings: int
    ) -> int:
        """As `gather`. `positions` says where a row has each field's value, or is -1."""
        arguments = positions.ctypes.data, self._address, len(self._table), values, stride, findings
        found: int = _gather_rows()(0, rows, *arguments)
        return found if self._needs_a_field else found & ~NO_OWN_FIELD

    def settle(self, rows: int, values: int, states: int, stride: int) -> int:
        """Treat a matrix's values, set their states, and return how many are UNREAD.

        `stride` is the number of cells from one line to the next, in both matrices.
        """
        table = self._address, len(self._table)
        unread: int = _settle()[0](0, *table, rows, values, states, stride)
        return unread

    def emit_read(self, record: Integer, values: Integer, states: Integer) -> Integer:
        """Emit both steps for one record. The result is 0 if all its values are ordinary."""
        code = record.code
        table = code.address(self, self._address), code.integer(len(self._table))
        one = code.integer(1)
        gather, settle = code.function(_gather_one()), code.function(_settle()[1])
        unusual = Variable(code.call(Integer, gather, one, record, *table, values, code.integer(8)))
        with code.when(unusual.value.equals(0), unusual):
            unusual.value = code.call(Integer, settle, one, *table, one, values, states, one)
        return unusual.value

    def _fill(self, line: int, item: InputField) -> None:
        row = self._table[line]
        row["name"] = id(self._names[line])
        row["low"] = -_LARGEST_CODE
        row["high"] = _LARGEST_CODE
        if item.type in NUMERIC:
            has_room = len(item.special) + len(item.valid) <= _MOST_LISTED or not item.special
            row["low"], row["high"] = item.plain if has_room else (math.inf, -math.inf)
        else:
            row["codes"] = id(self.codes[line])
        if_missing = item.read(None)
        row["if_missing"] = self._strings.code(if_missing.value)
        row["missing_state"] = UNREAD if if_missing.error else MISSING
        row["is_whole"] = item.type == "integer"
        row["is_single"] = item.type == "float"
        row["listed"] = self._listed[line].ctypes.data
        row["listed_count"] = len(self._listed[line])

    def _codes(self, item: InputField) -> dict[object, float]:
        candidates: list[object] = [True, False, "true", "false"]
        if item.type != "boolean":
            candidates = list(item.categories)
        readings = {value: item.read(value) for value in candidates}
        return {
            value: float(self._strings.code(reading.value))
            for value, reading in readings.items()
            if reading.state == VALID
        }

    def _listed_numbers(self, item: InputField) -> Any:
        declared = [*item.special, *item.valid] if item.type in NUMERIC else []
        listed = []
        for number in declared if len(declared) <= _MOST_LISTED else ():
            value, state, _, error = item.read(number)
            listed.append((number, self._strings.code(value), UNREAD if error else state))
        return np.array(listed, _LISTED)


@cache
def _gather_one() -> MachineCode:
    code = Code(5)
    record, table, lines, values, stride = code.parameters
    findings = Variable(code.integer(NOT_A_DICT))

    def by_name(line: Integer, field: Members) -> Integer:
        return call_api("PyDict_GetItemWithError", record, field.integer("name"))

    with code.when(has_type(record, dict), findings):
        gathered = _emit_gathering(by_name, table, lines, values, stride)
        has_other_keys = gathered.keys < call_api("PyDict_Size", record)
        may_have_alias = (gathered.present < lines) & has_other_keys
        findings.value = gathered.findings | may_have_alias.choose_integer(MAY_HAVE_ALIAS, 0)
    return code.compile(findings.value)


class _Gathered(NamedTuple):
    findings: Integer
    present: Integer
    """How many fields have a value."""
    keys: Integer
    """How many different names those have."""


def _emit_gathering(
    fetch: Callable[[Integer, Members], Integer],
    table: Integer,
    lines: Integer,
    values: Integer,
    stride: Integer,
) -> _Gathered:
    """Emit one record's column of the matrix. `fetch` emits a field's object, or 0 for none."""
    code = table.code
    present, own, keys, unknown = (Variable(code.integer(0)) for _ in range(4))
    with code.loop(lines, present, own, keys, unknown) as line:
        field = RecordArray(table, _FIELD)[line]
        received = fetch(line, field)
        number = Variable(code.number(math.nan))
        with code.when(received.differs(0), number, present, own, keys):
            number.value = _to_number(received, field.integer("codes"))
            present.value += 1
            own.value |= field.integer("is_own")
            keys.value += field.integer("is_first")
        Numbers(values + line * stride)[0] = number.value
        unknown.value |= number.value.equals(UNKNOWN).count()
    findings = own.value.equals(0).choose_integer(NO_OWN_FIELD, 0) | unknown.value * HAS_UNKNOWN
    return _Gathered(findings, present.value, keys.value)


def _to_number(received: Integer, codes: Integer) -> Number:
    """Emit a number as it is, a category's code, NaN for None, or else UNKNOWN."""
    code = received.code
    is_numeric = codes.equals(0)
    number = Variable(received.equals(constant_object(code, None)).choose(math.nan, UNKNOWN))
    with code.when(is_numeric & has_type(received, float), number):
        number.value = to_float(received)
    with code.when(is_numeric & has_type(received, int), number):
        # The second argument receives a flag, and -1 is returned, if the integer is too large.
        overflow = Integers(code.stack_cells(1), np.int32)
        whole = call_api("PyLong_AsLongLongAndOverflow", received, overflow.address)
        number.value = overflow[0].equals(0).choose(whole.to_number(), UNKNOWN)
    with code.when(~is_numeric & has_type(received, str, bool, int), number):
        found = call_api("PyDict_GetItemWithError", codes, received)
        with code.when(found.differs(0), number):
            number.value = to_float(found)
    return number.value


@cache
def _gather_all() -> Callable[..., int]:
    code = Code(6)
    records, table, lines, values, stride, findings = code.parameters
    gather = code.function(_gather_one())
    together = Variable(code.integer(0))
    with code.loop(call_api("PyList_Size", records), together) as row:
        record = call_api("PyList_GetItem", records, row)
        cell = values + row * 8
        found = code.call(Integer, gather, code.workspace, record, table, lines, cell, stride)
        Integers(findings, np.int8)[row] = found
        together.value |= found
    word = ctypes.c_int64
    return python_function(code.compile(together.value), word, word, ctypes.py_object, *[word] * 5)


@cache
def _gather_rows() -> Callable[..., int]:
    code = Code(7)
    rows, positions, table, lines, values, stride, findings = code.parameters
    together = Variable(code.integer(0))
    with code.loop(call_api("PyList_Size", rows), together) as number:
        row = call_api("PyList_GetItem", rows, number)

        def by_position(line: Integer, field: Members) -> Integer:
            position = Integers(positions)[line]
            received = Variable(code.integer(0))
            with code.when(position >= 0, received):
                item = call_api("PyTuple_GetItem", row, position)
                received.value = item.equals(constant_object(code, ABSENT)).choose_integer(0, item)
            return received.value

        found = _emit_gathering(by_position, table, lines, values + number * 8, stride).findings
        Integers(findings, np.int8)[number] = found
        together.value |= found
    word = ctypes.c_int64
    return python_function(code.compile(together.value), word, word, ctypes.py_object, *[word] * 6)


@cache
def _settle() -> tuple[Callable[..., int], MachineCode]:
    code = Code(6)
    table, lines, rows, values, states, stride = code.parameters
    unread = Variable(code.integer(0))
    with code.loop(lines, unread) as line:
        field = RecordArray(table, _FIELD)[line]
        rules = _Rules(field)
        line_values = Numbers(values + line * stride * 8)
        line_states = Integers(states + line * stride, np.int8)
        with code.loop(rows, unread) as row:
            value, state = _treat(rules, line_values[row])
            line_values[row] = value
            line_states[row] = state
            unread.value += state.equals(UNREAD).count()
    machine_code = code.compile(unread.value)
    return python_function(machine_code, *[ctypes.c_int64] * 8), machine_code


def _treat(rules: "_Rules", received: Number) -> tuple[Number, Integer]:
    """Emit the value and state that a field's tables give a number."""
    code = received.code
    number = Variable(received)
    with code.when(rules.is_single, number):
        number.value = received.to_single()
    given = number.value
    is_ordinary = (given >= rules.low) & (given <= rules.high)
    is_ordinary &= ~rules.is_whole | maths.floor(given).equals(given)
    value = Variable(given.or_else(rules.if_missing))
    if_present = is_ordinary.choose_integer(VALID, UNREAD)
    state = Variable(given.is_missing().choose_integer(rules.missing_state, if_present))
    with code.loop(rules.listed_count, value, state) as position:
        listed = rules.listed[position]
        matches = given.equals(listed.number("received"))
        value.value = matches.choose(listed.number("value"), value.value)
        state.value = matches.choose_integer(listed.integer("state"), state.value)
    return value.value, state.value


class _Rules:
    """A field's row of the table, loaded once for all of its values."""

    def __init__(self, field: Members) -> None:
        self.low = field.number("low")
        self.high = field.number("high")
        self.if_missing = field.number("if_missing")
        self.missing_state = field.integer("missing_state")
        self.is_whole = field.integer("is_whole").differs(0)
        self.is_single = field.integer("is_single").differs(0)
        self.listed = RecordArray(field.integer("listed"), _LISTED)
        self.listed_count = field.integer("listed_count")
