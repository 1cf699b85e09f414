"""The kinds of column, and how generated code takes a row's value from each."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scorestream.pmml.native.memory import Integers, Members
from scorestream.pmml.native.python_objects import call_api, has_type, succeeds
from scorestream.pmml.native.registers import Flag, Integer, Variable

Plain = bytes | str | float | None


class Choices(NamedTuple):
    """A column of few distinct values: for each row, an index into them. -1 is the last."""

    values: tuple[Plain, ...]
    indexes: NDArray[np.signedinteger[Any]]


Column = Plain | list[Any] | NDArray[Any] | Choices
"""The one value of every row, or a value for each. An array has doubles or signed integers."""

OPEN_COLUMN = np.dtype(
    [
        # CPython's Py_buffer, which describes an array.
        ("data", "i8"),
        ("owner", "i8"),
        ("size", "i8"),
        ("item_size", "i8"),
        ("is_read_only", "i4"),
        ("dimensions", "i4"),
        ("format", "i8"),
        ("shape", "i8"),
        ("strides", "i8"),
        ("unused", "2i8"),
        # The addresses of objects, or 0.
        ("constant", "i8"),
        ("list", "i8"),
        ("choices", "i8"),
        ("form", "i8"),
    ]
)
_WITH_STRIDES_AND_FORMAT = 0x1C
_SIGNED_FORMATS = b"bhilq"


class Cell(NamedTuple):
    """A row's value: an object, or else (if that is 0) the 64 bits of an array's number."""

    item: Integer
    bits: Integer


def open_column(column: Members, source: Integer, rows: Integer, wants_doubles: Flag) -> Flag:
    """Emit the filling of a blank OPEN_COLUMN, and whether the source is fit to be read."""
    code = source.code
    values = Variable(source)
    is_choices = has_type(source, Choices)
    with code.when(is_choices, values):
        column.integers("choices")[0] = call_api("PyTuple_GetItem", source, code.integer(0))
        values.value = call_api("PyTuple_GetItem", source, code.integer(1))
    is_list = has_type(source, list)
    is_array = has_type(values.value, np.ndarray)
    is_fit = Variable(~is_choices)
    with code.when(is_list, is_fit):
        column.integers("list")[0] = source
        is_fit.value = call_api("PyList_Size", source).equals(rows)
    with code.when(is_array, is_fit):
        is_fit.value = _open_array(column, values.value, rows, wants_doubles & ~is_choices)
    column.integers("constant")[0] = (is_list | is_array).choose_integer(0, source)
    return is_fit.value


def close_column(column: Members) -> None:
    """Emit the release of its array, if it has one."""
    call_api("PyBuffer_Release", column.address)


def read_cell(column: Members, row: Integer) -> Cell:
    """Emit a row's value. A choice that does not exist is no object, and sets an exception."""
    code = row.code
    item = Variable(column.integer("constant"))
    bits = Variable(code.integer(0))
    with code.when(column.integer("list").differs(0), item):
        item.value = call_api("PyList_GetItem", column.integer("list"), row)
    with code.when(column.integer("data").differs(0), item, bits):
        address = column.integer("data") + row * Integers(column.integer("strides"))[0]
        for size in (1, 2, 4, 8):
            with code.when(column.integer("item_size").equals(size), bits):
                bits.value = Integers(address, f"i{size}")[0]
        choices = column.integer("choices")
        with code.when(choices.differs(0), item):
            last = call_api("PyTuple_Size", choices) - 1
            index = bits.value.equals(-1).choose_integer(last, bits.value)
            item.value = call_api("PyTuple_GetItem", choices, index)
    return Cell(item.value, bits.value)


def _open_array(column: Members, array: Integer, rows: Integer, wants_doubles: Flag) -> Flag:
    code = array.code
    is_fit = Variable(code.flag(False))
    request = array, column.address, code.integer(_WITH_STRIDES_AND_FORMAT)
    is_open = succeeds("PyObject_GetBuffer", *request)
    with code.when(is_open & column.integer("dimensions").equals(1), is_fit):
        # In any byte order but the machine's own, the format starts with a sign.
        letter = Integers(column.integer("format"), np.int8)[0]
        is_signed = code.flag(False)
        for signed in _SIGNED_FORMATS:
            is_signed |= letter.equals(signed)
        has_type_wanted = (wants_doubles & letter.equals(ord("d"))) | (~wants_doubles & is_signed)
        is_fit.value = has_type_wanted & Integers(column.integer("shape"))[0].equals(rows)
    return is_fit.value
