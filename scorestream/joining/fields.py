"""Rows of COPY's fields, regrouped by column."""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np

from scorestream.pmml.native.code import Code
from scorestream.pmml.native.memory import Integers
from scorestream.pmml.native.python_objects import append_bytes, call_api, python_function
from scorestream.pmml.native.registers import Integer, Variable

_LENGTH_BYTES = 4


def fields_by_column(rows: list[bytes], start: int, width: int) -> list[bytes]:
    """Return each column's fields end to end. Every row has `width` of them, from `start` on."""
    columns: list[bytes] = []
    sizes = np.fromiter(map(len, rows), np.int64, len(rows))
    ends = sizes.cumsum()
    cursors = ends - sizes + start
    joined = b"".join(rows)
    column = bytearray(len(joined))
    _compiled()(0, joined, len(rows), width, cursors.ctypes.data, ends.ctypes.data, column, columns)
    if cursors.tobytes() != ends.tobytes():
        raise ValueError(f"a row does not have {width} fields")
    return columns


@cache
def _compiled() -> Callable[..., int]:
    """A field that would pass the end of its row is not copied, and puts the cursor past it."""
    code = Code(7)
    joined, rows, width, cursor_memory, end_memory, column, columns = code.parameters
    source = call_api("PyBytes_AsString", joined)
    target = call_api("PyByteArray_AsString", column)
    cursors = Integers(cursor_memory)
    with code.loop(width):
        used = Variable(code.integer(0))
        with code.loop(rows, used) as row:
            cursor = cursors[row]
            end = Integers(end_memory)[row]
            size = Variable(code.integer(_LENGTH_BYTES))
            with code.when(cursor + _LENGTH_BYTES <= end, size):
                sent = Integers(source + cursor, np.int32)[0]
                length = code.call(Integer, "llvm.bswap.i64", sent) >> 32
                size.value += sent.equals(-1).choose_integer(0, length)
            with code.when(cursor + size.value <= end, used):
                code.call(Integer, "memcpy", target + used.value, source + cursor, size.value)
                used.value += size.value
            cursors[row] = cursor + size.value
        append_bytes(columns, target, used.value)
    word = ctypes.c_int64
    passed = ctypes.py_object
    return python_function(code.compile(0), word, word, passed, *[word] * 4, passed, passed)
