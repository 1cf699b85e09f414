"""Rows of COPY's fields, regrouped by column."""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np

from scorestream.pmml.native.code import Code
from scorestream.pmml.native.memory import Integers
from scorestream.pmml.native.python_objects import (
    append_bytes,
    call_api,
    constant_object,
    python_function,
)
from scorestream.pmml.native.registers import Integer, Variable

_LENGTH_BYTES = 4
_CURSOR_BYTES = 8


def fields_by_column(rows: list[bytes], start: int, width: int) -> list[bytes | None]:
    """Return each column's fields end to end, or None if all are null.

    Every row has `width` of them, from `start` on.
    """
    columns: list[bytes | None] = []
    memory = bytearray(_CURSOR_BYTES * len(rows) + sum(map(len, rows)))
    if not _compiled()(0, rows, start, width, memory, columns):
        raise ValueError(f"a row does not have {width} fields")
    return columns


@cache
def _compiled() -> Callable[..., int]:
    """A field that would pass the end of its row is not copied, and puts the cursor past it."""
    code = Code(5)
    rows, start, width, memory, columns = code.parameters
    count = call_api("PyList_Size", rows)
    cursors = Integers(call_api("PyByteArray_AsString", memory))
    target = cursors.address + count * _CURSOR_BYTES
    with code.loop(width):
        used, values = (Variable(code.integer(0)) for _ in range(2))
        with code.loop(count, used, values) as number:
            row = call_api("PyList_GetItem", rows, number)
            field = call_api("PyBytes_AsString", row) + start + cursors[number]
            room = call_api("PyBytes_Size", row) - start - cursors[number]
            size = Variable(code.integer(_LENGTH_BYTES))
            with code.when(room >= _LENGTH_BYTES, size, values):
                sent = Integers(field, np.int32)[0]
                length = code.call(Integer, "llvm.bswap.i64", sent) >> 32
                size.value += sent.equals(-1).choose_integer(0, length)
                values.value += sent.differs(-1).count()
            with code.when(size.value <= room, used):
                code.call(Integer, "memcpy", target + used.value, field, size.value)
                used.value += size.value
            cursors[number] += size.value
        with code.when(values.value.equals(0)):
            call_api("PyList_Append", columns, constant_object(code, None))
        with code.when(values.value.differs(0)):
            append_bytes(columns, target, used.value)
    are_whole = Variable(code.flag(True))
    with code.loop(count, are_whole) as number:
        size_of_row = call_api("PyBytes_Size", call_api("PyList_GetItem", rows, number))
        are_whole.value &= size_of_row.equals(start + cursors[number])
    word = ctypes.c_int64
    passed = ctypes.py_object
    machine_code = code.compile(are_whole.value.count())
    return python_function(machine_code, word, word, passed, word, word, passed, passed)
