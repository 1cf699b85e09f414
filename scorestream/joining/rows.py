"""The forms in which a value can be written, and the loop that writes them."""

import ctypes
from collections.abc import Callable
from enum import IntEnum
from functools import cache

import msgspec
import numpy as np

from scorestream.joining.columns import (
    OPEN_COLUMN,
    Cell,
    Column,
    close_column,
    open_column,
    read_cell,
)
from scorestream.pmml.native.code import Code
from scorestream.pmml.native.memory import Integers, RecordArray
from scorestream.pmml.native.python_objects import (
    append_bytes,
    call_api,
    constant_object,
    has_type,
    python_function,
    to_float,
)
from scorestream.pmml.native.registers import Flag, Integer, Number, Variable


class Form(IntEnum):
    """A field is one of PostgreSQL's binary COPY: its length, or -1 for None, then its bytes."""

    TEXT = 0
    """Bytes as they are, and a str as UTF-8."""
    LEAD = 1
    """As TEXT. Where it is empty, the next piece is left out too."""
    TEXT_FIELD = 2
    BOOLEAN_FIELD = 3
    INTEGER_FIELD = 4
    BIG_INTEGER_FIELD = 5
    DOUBLE_FIELD = 6
    """NaN is null."""
    JSON_NUMBER = 7
    """NaN is null, and -0.0 is 0.0."""
    JSON_PLAIN_NUMBER = 8
    """The same, with no ".0" after a whole number."""


Piece = tuple[Form, Column]

# No piece but a text takes more room than this, and no number's JSON does.
_PIECE_BYTES = 32
_REMEMBERED_BITS = 11
_REMEMBERED = np.dtype([("bits", "i8"), ("length", "i8"), ("text", f"{_PIECE_BYTES // 8}i8")])


def join_rows(count: int, pieces: list[Piece]) -> list[bytes]:
    """Return the bytes of each row: its value from every column in turn."""
    rows: list[bytes] = []
    columns = bytearray(len(pieces) * OPEN_COLUMN.itemsize)
    row = bytearray(len(pieces) * _PIECE_BYTES)
    if not _compiled()(0, count, pieces, rows, columns, row):
        raise ValueError("a column has another length, or values that its form cannot hold")
    return rows


@cache
def _compiled() -> Callable[..., int]:
    """An exception that the C API sets on the way is raised when the function returns."""
    code = Code(5)
    count, pieces, rows, column_memory, row_memory = code.parameters
    width = call_api("PyList_Size", pieces)
    columns = RecordArray(call_api("PyByteArray_AsString", column_memory), OPEN_COLUMN)
    are_fit = Variable(code.flag(True))
    with code.loop(width, are_fit) as place:
        piece = call_api("PyList_GetItem", pieces, place)
        form, source = (call_api("PyTuple_GetItem", piece, code.integer(n)) for n in (0, 1))
        form = call_api("PyLong_AsLongLong", form)
        columns[place].integers("form")[0] = form
        are_fit.value &= open_column(columns[place], source, count, form >= Form.DOUBLE_FIELD)

    writer = _RowWriter(row_memory, width * _PIECE_BYTES)
    with code.loop(are_fit.value.choose_integer(count, 0)) as row:
        is_left_out = Variable(code.flag(False))
        with code.loop(width, is_left_out) as place:
            is_wanted = ~is_left_out.value
            is_left_out.value = code.flag(False)
            with code.when(is_wanted, is_left_out):
                column = columns[place]
                is_left_out.value = writer.write(column.integer("form"), read_cell(column, row))
        writer.finish_row(rows)

    with code.loop(width) as place:
        close_column(columns[place])
    assert not code.workspace_bytes
    word = ctypes.c_int64
    machine_code = code.compile((are_fit.value & writer.has_no_fault()).count())
    return python_function(machine_code, word, word, word, *[ctypes.py_object] * 4)


class _RowWriter:
    """Emits writing into a bytearray, in which `spare` bytes are free after every text."""

    def __init__(self, memory: Integer, spare: Integer) -> None:
        self._code = code = memory.code
        self._memory = memory
        self._spare = spare
        self._start, self._size, self._used, self._faults, self._text, self._length = (
            Integers(code.stack_cells(1)) for _ in range(6)
        )
        self._used[0] = 0
        self._faults[0] = 0
        self._look_at_memory()

    def has_no_fault(self) -> Flag:
        return self._faults[0].equals(0)

    def write(self, form: Integer, cell: Cell) -> Flag:
        """Emit one piece, and whether the next is to be left out."""
        code = self._code
        is_null = cell.item.equals(constant_object(code, None))
        is_null &= (form >= Form.TEXT_FIELD) & (form <= Form.DOUBLE_FIELD)
        is_text = form <= Form.TEXT_FIELD
        is_double = form >= Form.DOUBLE_FIELD
        is_empty = Variable(code.flag(False))
        with code.when(is_null):
            self._put_length(code.integer(-1))
        with code.when(is_text & ~is_null, is_empty):
            is_empty.value = self._put_text(cell.item, form.equals(Form.TEXT_FIELD)).equals(0)
        with code.when(~is_text & ~is_double & ~is_null):
            self._put_integer(form, cell)
        with code.when(is_double & ~is_null):
            self._put_double(form, cell)
        return is_empty.value & form.equals(Form.LEAD)

    def finish_row(self, rows: Integer) -> None:
        """Emit adding what has been written to a list, as bytes."""
        append_bytes(rows, self._start[0], self._used[0])
        self._used[0] = 0

    def _put_text(self, item: Integer, is_field: Flag) -> Integer:
        """Emit copying a str or bytes, and return its length."""
        code = self._code
        self._find_text(item)
        with code.when(self._size[0] < self._room_needed()):
            call_api("PyByteArray_Resize", self._memory, self._room_needed() * 2)
            self._look_at_memory()
        length = self._length[0]
        with code.when(self._size[0] >= self._room_needed()):
            with code.when(is_field):
                self._put_length(length)
            code.call(Integer, "memcpy", self._end(), self._text[0], length)
            self._used[0] += length
        return length

    def _find_text(self, item: Integer) -> None:
        code = self._code
        self._text[0] = self._start[0]
        self._length[0] = 0
        self._faults[0] |= item.equals(0).count()
        with code.when(item.differs(0)):
            is_str = has_type(item, str)
            with code.when(is_str):
                self._text[0] = call_api("PyUnicode_AsUTF8AndSize", item, self._length.address)
            with code.when(~is_str):
                call_api("PyBytes_AsStringAndSize", item, self._text.address, self._length.address)
        self._length[0] = self._text[0].equals(0).choose_integer(0, self._length[0])

    def _put_integer(self, form: Integer, cell: Cell) -> None:
        code = self._code
        whole = Variable(cell.bits)
        with code.when(cell.item.differs(0), whole):
            whole.value = call_api("PyLong_AsLongLong", cell.item)
        sizes = {Form.BOOLEAN_FIELD: 1, Form.INTEGER_FIELD: 4, Form.BIG_INTEGER_FIELD: 8}
        for own_form, size in sizes.items():
            with code.when(form.equals(own_form)):
                largest = 2 ** (8 * size - 1) - 1
                self._faults[0] |= ((whole.value > largest) | (whole.value < ~largest)).count()
                self._put_length(code.integer(size))
                self._put_big_endian(whole.value, size)

    def _put_double(self, form: Integer, cell: Cell) -> None:
        code = self._code
        number = Variable(cell.bits.bits_as_number())
        with code.when(cell.item.differs(0), number):
            number.value = to_float(cell.item)
        is_field = form.equals(Form.DOUBLE_FIELD)
        with code.when(is_field):
            is_missing = number.value.is_missing()
            self._put_length(is_missing.choose_integer(-1, 8))
            with code.when(~is_missing):
                self._put_big_endian(number.value.bits(), 8)
        with code.when(~is_field):
            self._put_json(number.value + 0.0, form.equals(Form.JSON_PLAIN_NUMBER))

    def _put_json(self, number: Number, is_plain: Flag) -> None:
        """msgspec writes it. Scores and points have few values, so recent ones are remembered."""
        code = self._code
        remembered = RecordArray.constant(code, np.zeros(2**_REMEMBERED_BITS, _REMEMBERED))
        slot = remembered[number.bits().hashed(_REMEMBERED_BITS)]
        text = slot.integers("text")
        with code.when(
            slot.integer("bits").differs(number.bits()) | slot.integer("length").equals(0)
        ):
            slot.integers("length")[0] = 0
            encode = constant_object(code, msgspec.json.Encoder().encode)
            made = call_api("PyFloat_FromDouble", number)
            with code.when(made.differs(0)):
                encoded = call_api("PyObject_CallOneArg", encode, made)
                call_api("Py_DecRef", made)
                self._find_text(encoded)
                with code.when(self._length[0] <= _PIECE_BYTES):
                    code.call(Integer, "memcpy", text.address, self._text[0], self._length[0])
                    slot.integers("length")[0] = self._length[0]
                call_api("Py_DecRef", encoded)
            slot.integers("bits")[0] = number.bits()
        for word in range(_PIECE_BYTES // 8):
            Integers(self._end())[word] = text[word]
        length = slot.integer("length")
        self._faults[0] |= length.equals(0).count()
        ending = Integers(text.address + length - 2, np.int16)[0]
        is_whole = ending.equals(int.from_bytes(b".0", "little"))
        self._used[0] += length - (is_plain & is_whole).choose_integer(2, 0)

    def _put_length(self, length: Integer) -> None:
        self._put_big_endian(length, 4)

    def _put_big_endian(self, whole: Integer, size: int) -> None:
        swapped = self._code.call(Integer, "llvm.bswap.i64", whole)
        Integers(self._end())[0] = swapped >> (64 - 8 * size)
        self._used[0] += size

    def _end(self) -> Integer:
        return self._start[0] + self._used[0]

    def _room_needed(self) -> Integer:
        return self._used[0] + self._length[0] + self._spare

    def _look_at_memory(self) -> None:
        self._start[0] = call_api("PyByteArray_AsString", self._memory)
        self._size[0] = call_api("PyByteArray_Size", self._memory)
