"""Python's own objects, as generated code reads and makes them through CPython's C API.

Such code must be called with the GIL held, which `python_function` sees to.
"""

import ctypes
from collections.abc import Callable
from typing import Any

from scorestream.pmml.native.code import Code
from scorestream.pmml.native.machine import MachineCode
from scorestream.pmml.native.memory import Integers
from scorestream.pmml.native.registers import Flag, Integer, Number, Register

# An object's header ends with the address of its type.
_TYPE_INDEX = object.__basicsize__ // ctypes.sizeof(ctypes.c_void_p) - 1


def python_function(machine_code: MachineCode, result: Any, *parameters: Any) -> Callable[..., Any]:
    """Return compiled code as a callable that holds the GIL, and keeps the code in memory."""
    return machine_code.as_function(ctypes.PYFUNCTYPE(result, *parameters))


def constant_object(code: Code, value: object) -> Integer:
    """Return an object's address. It lives as long as the code."""
    return code.address(value, id(value))


def has_type(value: Integer, *types: type) -> Flag:
    """Emit whether an object is of exactly one of these types, and not of a subclass."""
    found = Integers(value)[_TYPE_INDEX]
    result = value.code.flag(False)
    for candidate in types:
        result |= found.equals(constant_object(value.code, candidate))
    return result


def call_api(name: str, *arguments: Register) -> Integer:
    """Emit a call of a function of the C API that returns an object or a 64-bit integer."""
    code = arguments[0].code
    return code.call(Integer, _address(code, name), *arguments)


def succeeds(name: str, *arguments: Register) -> Flag:
    """Emit a call of a function of the C API that returns a C int, which is 0 for success."""
    return (call_api(name, *arguments) & 0xFFFFFFFF).equals(0)


def append_bytes(to: Integer, start: Integer, length: Integer) -> None:
    """Emit adding a copy of some memory to a list."""
    made = call_api("PyBytes_FromStringAndSize", start, length)
    with to.code.when(made.differs(0)):
        call_api("PyList_Append", to, made)
        call_api("Py_DecRef", made)


def to_float(value: Integer) -> Number:
    """Emit the value of a float object."""
    return value.code.call(Number, _address(value.code, "PyFloat_AsDouble"), value)


def _address(code: Code, name: str) -> Integer:
    return code.integer(ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value or 0)
