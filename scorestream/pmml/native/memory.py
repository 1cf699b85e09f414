"""Arrays and records as generated code reads and writes them.

No index is checked, so each must be within bounds for every input, even one that is at fault.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from scorestream.pmml.native.code import Code
from scorestream.pmml.native.registers import Integer, Number

Index = Integer | int


class Numbers:
    """An array of 64-bit floats, taken `lanes` at a time."""

    def __init__(self, address: Integer, lanes: int = 1) -> None:
        self.address = address
        self._lanes = lanes
        self._type = Number.type_of(lanes)

    @classmethod
    def constant(
        cls, code: Code, values: Sequence[float] | NDArray[np.float64], lanes: int = 1
    ) -> "Numbers":
        """Return a table that lives as long as the code."""
        return cls(_keep(code, np.array(values, np.float64)), lanes)

    @classmethod
    def temporary(cls, code: Code, size: int, lanes: int = 1) -> "Numbers":
        """Return part of the workspace, which holds whatever an earlier row left there."""
        return cls(code.workspace + code.reserve(8 * size * lanes), lanes)

    def __getitem__(self, index: Index) -> Number:
        steps = f"{_element(self._type)}; load {self._type}, ptr $, align 8"
        return self.address.code.compute(
            Number, steps, *_located(self.address, index), lanes=self._lanes
        )

    def __setitem__(self, index: Index, value: Number | float) -> None:
        code = self.address.code
        steps = f"{_element(self._type)}; store {self._type} {{}}, ptr $, align 8"
        code.store(steps, *_located(self.address, index), code.number(value).spread(self._lanes))


class Integers:
    """An array of signed integers of one size."""

    def __init__(self, address: Integer, dtype: DTypeLike = np.int64) -> None:
        self.address = address
        self._size = np.dtype(dtype).itemsize
        self._type = f"i{8 * self._size}"

    @classmethod
    def constant(cls, code: Code, values: Sequence[int] | NDArray[np.integer[Any]]) -> "Integers":
        """Return a table of 32-bit integers that lives as long as the code."""
        return cls(_keep(code, np.array(values, np.int32)), np.int32)

    @classmethod
    def temporary(cls, code: Code, size: int) -> "Integers":
        """Return part of the workspace, which holds whatever an earlier row left there."""
        return cls(code.workspace + code.reserve(8 * size))

    def clear(self, count: int) -> None:
        """Set the first `count` to -1, which stands for none."""
        code = self.address.code
        code.call(Integer, "memset", self.address, *map(code.integer, (0xFF, count * self._size)))

    def __getitem__(self, index: Index) -> Integer:
        steps = f"{_element(self._type)}; load {self._type}, ptr $, align 1"
        if self._type != "i64":
            steps += f"; sext {self._type} $ to i64"
        return self.address.code.compute(Integer, steps, *_located(self.address, index))

    def __setitem__(self, index: Index, value: Integer | int) -> None:
        code = self.address.code
        cast = "bitcast" if self._type == "i64" else "trunc"
        narrow = f"{cast} i64 {{}} to {self._type}"
        steps = f"{narrow}; {_element(self._type)}; store {self._type} ^, ptr $, align 1"
        code.store(steps, code.integer(value), *_located(self.address, index))


class Members:
    """One record of a NumPy structured type. A member that is an array takes an index."""

    def __init__(self, address: Integer, dtype: np.dtype[np.void]) -> None:
        self.address = address
        self._fields: Mapping[str, Any] = dtype.fields or {}

    def numbers(self, name: str) -> Numbers:
        return Numbers(self.address + self._fields[name][1])

    def integers(self, name: str) -> Integers:
        dtype, offset = self._fields[name][:2]
        return Integers(self.address + offset, dtype.base)

    def number(self, name: str) -> Number:
        return self.numbers(name)[0]

    def integer(self, name: str) -> Integer:
        return self.integers(name)[0]


class RecordArray:
    """An array of a NumPy structured type."""

    def __init__(self, address: Integer, dtype: np.dtype[np.void]) -> None:
        self._address = address
        self._dtype = dtype

    @classmethod
    def constant(cls, code: Code, records: NDArray[np.void]) -> "RecordArray":
        """Return a table that lives as long as the code."""
        return cls(_keep(code, np.ascontiguousarray(records)), records.dtype)

    def starting_at(self, index: Integer) -> "RecordArray":
        """Return the records from this one on."""
        return RecordArray(self[index].address, self._dtype)

    def __getitem__(self, index: Integer) -> Members:
        return Members(self._address + index * self._dtype.itemsize, self._dtype)


def _keep(code: Code, array: NDArray[Any]) -> Integer:
    return code.address(array, array.ctypes.data)


def _element(element_type: str) -> str:
    return f"inttoptr i64 {{}} to ptr; getelementptr {element_type}, ptr $, i64 {{}}"


def _located(address: Integer, index: Index) -> tuple[Integer, Integer]:
    return address, address.code.integer(index)
