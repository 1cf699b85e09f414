"""The code for one row, and running it over many."""

import ctypes
import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from scorestream.pmml.native.code import Code
from scorestream.pmml.native.machine import MachineCode
from scorestream.pmml.native.memory import Index, Integers, Numbers
from scorestream.pmml.native.registers import Integer, Number, Variable
from scorestream.pmml.values import Column, Strings

FAULT = "fault"
"""The member of every result that holds the number of the row's fault, or 0."""

PythonFunction = Callable[[Strings, list[float]], float]

_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_int64, ctypes.POINTER(ctypes.c_double))
_ROW_LOOP = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * 10)
_REMEMBERED_BITS = 6


class PythonCall(NamedTuple):
    """A function that generated code calls back, and how many numbers it passes."""

    function: PythonFunction
    arguments: int


class Kernel:
    """Code that reads one column of a matrix of inputs, and fills one result record."""

    def __init__(self, lines: int) -> None:
        self.code = Code(6)
        self._lines = lines
        self._values, self._value_stride, self._states, self._state_stride = self.code.parameters[
            :4
        ]
        self._result, self._callback = self.code.parameters[4:]
        self._members: dict[str, tuple[np.dtype[Any], int]] = {}
        self._result_bytes = 0
        self._python_calls: list[PythonCall] = []

    def value(self, line: Index) -> Number:
        """Return the row's value in a line of the matrix."""
        return Numbers(self._values + self._value_stride * line)[0]

    def state(self, line: Index) -> Integer:
        """Return the byte that goes with the row's value in a line."""
        return Integers(self._states + self._state_stride * line, np.int8)[0]

    def result_numbers(self, name: str, *shape: int) -> Numbers:
        """Add a member to the result. Without a shape it is one number, at index 0."""
        return Numbers(self._add_member(name, np.float64, shape))

    def result_integers(self, name: str, dtype: DTypeLike, *shape: int) -> Integers:
        """Add a member to the result. Without a shape it is one integer, at index 0."""
        return Integers(self._add_member(name, dtype, shape), dtype)

    def call_python(self, function: PythonFunction, arguments: Sequence[Number]) -> Number:
        """Return what a pure Python function makes of some values."""
        varying = [argument for argument in arguments if argument.constant is None]
        if len(varying) != 1:
            return self._call_back(function, arguments)
        # A call costs a microsecond, and a field has few values, so recent answers are kept.
        code = self.code
        slots = 2**_REMEMBERED_BITS
        keys = Integers.temporary(code, slots)
        answers = Numbers.temporary(code, slots)
        # The workspace starts as zeros, and these bits are never all zero for a value or NaN.
        key = varying[0].or_else(code.number(math.nan)).bits() + 1
        slot = key.hashed(_REMEMBERED_BITS)
        with code.when(keys[slot].differs(key)):
            answers[slot] = self._call_back(function, arguments)
            keys[slot] = key
        return answers[slot]

    def compile(self, fault: Integer) -> "Program":
        """Return the program. `fault` is the number of the row's fault, or 0."""
        self.result_integers(FAULT, np.int32)[0] = fault
        formats, offsets = zip(*self._members.values(), strict=True)
        layout = {"names": list(self._members), "formats": formats, "offsets": offsets}
        dtype = np.dtype({**layout, "itemsize": -(-self._result_bytes // 8) * 8})  # type: ignore[call-overload]
        machine_code = self.code.compile(fault)
        return Program(
            machine_code, self._lines, dtype, self.code.workspace_bytes, self._python_calls
        )

    def _add_member(self, name: str, dtype: DTypeLike, shape: tuple[int, ...]) -> Integer:
        member = np.dtype((dtype, shape))
        offset = -(-self._result_bytes // member.alignment) * member.alignment
        self._members[name] = member, offset
        self._result_bytes = offset + member.itemsize
        return self._result + offset

    def _call_back(self, function: PythonFunction, arguments: Sequence[Number]) -> Number:
        passed = Numbers.temporary(self.code, len(arguments))
        for position, argument in enumerate(arguments):
            passed[position] = argument
        number = self.code.integer(len(self._python_calls))
        self._python_calls.append(PythonCall(function, len(arguments)))
        return self.code.call(Number, self._callback, number, passed.address)


class Program(NamedTuple):
    """A compiled kernel. Threads may share it: each run has a workspace of its own."""

    machine_code: MachineCode
    lines: int
    result_type: np.dtype[np.void]
    workspace_bytes: int
    python_calls: Sequence[PythonCall]

    def run(
        self, values: Column, states: NDArray[np.uint8], strings: Strings
    ) -> tuple[NDArray[np.void], bool]:
        """Return a result for each column of the matrix, and whether any has a fault."""
        rows = values.shape[1]
        _require_layout(values, np.float64, (self.lines, rows))
        _require_layout(states, np.uint8, (self.lines, rows))
        results = np.empty(rows, self.result_type)
        workspace = np.zeros(self.workspace_bytes, np.uint8)
        raised: list[BaseException] = []
        callback = self._callback(strings, raised) if self.python_calls else None
        faults = _row_loop()(
            workspace.ctypes.data,
            self.machine_code.address,
            rows,
            values.ctypes.data,
            values.strides[0],
            states.ctypes.data,
            states.strides[0],
            results.ctypes.data,
            self.result_type.itemsize,
            0 if callback is None else ctypes.cast(callback, ctypes.c_void_p).value,
        )
        if raised:
            raise raised[0]
        return results, bool(faults)

    def call_for_one_row(
        self, workspace: Integer, values: Integer, states: Integer, result: Integer
    ) -> Integer:
        """Call it from other generated code, and return the fault. It must call no Python."""
        assert not self.python_calls
        code = workspace.code
        function = code.function(self.machine_code)
        arguments = values, code.integer(8), states, code.integer(1), result, code.integer(0)
        return code.call(Integer, function, workspace, *arguments)

    def _callback(self, strings: Strings, raised: list[BaseException]) -> Any:
        def call(number: int, passed: Any) -> float:
            function, arguments = self.python_calls[number]
            try:
                return math.nan if raised else function(strings, passed[:arguments])
            except BaseException as error:
                # An exception cannot pass through machine code. `run` raises it afterwards.
                raised.append(error)
                return math.nan

        return _CALLBACK(call)


def _require_layout(matrix: NDArray[Any], dtype: DTypeLike, shape: tuple[int, int]) -> None:
    adjacent = matrix.size == 0 or shape[1] == 1 or matrix.strides[1] == matrix.itemsize
    if not (matrix.shape == shape and matrix.dtype == dtype and adjacent):
        raise ValueError("the matrix is not laid out as the program reads it")


@cache
def _row_loop() -> Callable[..., int]:
    """Return the function that calls any kernel for each row."""
    code = Code(9)
    kernel, rows, values, value_stride, states, state_stride = code.parameters[:6]
    results, result_bytes, callback = code.parameters[6:]
    faults = Variable(code.integer(0))
    with code.loop(rows, faults) as row:
        inputs = values + row * 8, value_stride, states + row, state_stride
        result = results + row * result_bytes
        faults.value |= code.call(Integer, kernel, code.workspace, *inputs, result, callback)
    return code.compile(faults.value).as_function(_ROW_LOOP)
