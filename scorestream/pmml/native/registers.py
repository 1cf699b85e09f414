"""Values that generated code will hold. Each operator adds an instruction to that code."""

import builtins
import math
import struct
from typing import TYPE_CHECKING, Generic, Self, TypeVar

if TYPE_CHECKING:
    from scorestream.pmml.native.code import Birthplace, Code

# Knuth's multiplier, as a signed number. It spreads any bits over the highest ones.
_HASH = -0x61C8864680B583EB


class Register:
    """A value in generated code: a constant, a parameter or an instruction's result."""

    __slots__ = ("code", "constant", "lanes", "name", "origin")
    __array_ufunc__ = None
    """Makes NumPy's scalars leave arithmetic to these classes."""
    scalar_type = ""

    def __init__(
        self, code: "Code", name: str, lanes: int = 1, constant: float | None = None
    ) -> None:
        self.code = code
        self.name = name
        self.lanes = lanes
        """How many values it holds side by side, for instructions that work on all at once."""
        self.constant = constant
        """Its value, if that is known while the code is written."""
        self.origin: Birthplace | None = None
        """Where it is computed, unless it is a constant or a parameter."""

    def __bool__(self) -> bool:
        raise TypeError("its value is not known until the code runs; use choose or Code.when")

    @classmethod
    def type_of(cls, lanes: int) -> str:
        """Return LLVM's name for the type."""
        return cls.scalar_type if lanes == 1 else f"<{lanes} x {cls.scalar_type}>"

    @property
    def type(self) -> str:
        return self.type_of(self.lanes)

    def spread(self, lanes: int) -> Self:
        """Return the value in each of that many lanes, unless it has as many already."""
        if self.lanes >= lanes:
            return self
        vector = self.type_of(lanes)
        steps = (
            f"insertelement {vector} poison, {self.type} {{}}, i32 0; "
            f"shufflevector {vector} $, {vector} poison, <{lanes} x i32> zeroinitializer"
        )
        return self.code.compute(type(self), steps, self, lanes=lanes)

    def _binary(self, kind: "builtins.type[R]", operation: str, other: "Register") -> "R":
        lanes = max(self.lanes, other.lanes)
        template = f"{operation} {self.type_of(lanes)} {{}}, {{}}"
        operands = self.spread(lanes), other.spread(lanes)
        return self.code.compute(kind, template, *operands, lanes=lanes)


class Flag(Register):
    """True or false."""

    __slots__ = ()
    scalar_type = "i1"

    def __and__(self, other: "Flag | bool") -> "Flag":
        return self._logic("and", self.code.flag(other), neutral=True)

    def __or__(self, other: "Flag | bool") -> "Flag":
        return self._logic("or", self.code.flag(other), neutral=False)

    __rand__ = __and__
    __ror__ = __or__

    def __invert__(self) -> "Flag":
        if self.constant is not None:
            return self.code.flag(not self.constant)
        return self.code.compute(Flag, "xor i1 {}, true", self)

    def choose(self, then: "Number | float", otherwise: "Number | float") -> "Number":
        """Return one of two numbers, without a jump."""
        return self._select(self.code.number(then), self.code.number(otherwise))

    def choose_integer(self, then: "Integer | int", otherwise: "Integer | int") -> "Integer":
        """Return one of two integers, without a jump."""
        return self._select(self.code.integer(then), self.code.integer(otherwise))

    def to_number(self) -> "Number":
        """Return 1 or 0."""
        return self.choose(1.0, 0.0)

    def count(self) -> "Integer":
        """Return how many of its lanes are true: for an ordinary flag, 1 or 0."""
        if self.lanes == 1:
            return self.code.compute(Integer, "zext i1 {} to i64", self)
        steps = f"bitcast {self.type} {{}} to i{self.lanes}; zext i{self.lanes} $ to i64"
        return self.code.call(Integer, "llvm.ctpop.i64", self.code.compute(Integer, steps, self))

    def _logic(self, operation: str, other: "Flag", neutral: bool) -> "Flag":
        for known, unknown in ((self, other), (other, self)):
            if known.constant is not None:
                return unknown if known.constant == neutral else known
        return self.code.compute(Flag, f"{operation} i1 {{}}, {{}}", self, other)

    def _select(self, then: "R", otherwise: "R") -> "R":
        if self.constant is not None:
            return then if self.constant else otherwise
        lanes = max(self.lanes, then.lanes, otherwise.lanes)
        choice = f"{then.type_of(lanes)} {{}}"
        template = f"select {self.type} {{}}, {choice}, {choice}, !unpredictable !0"
        choices = then.spread(lanes), otherwise.spread(lanes)
        return self.code.compute(type(then), template, self, *choices, lanes=lanes)


class Number(Register):
    """A 64-bit float. Every comparison with NaN is false."""

    __slots__ = ()
    scalar_type = "double"

    @classmethod
    def of(cls, code: "Code", value: float) -> Self:
        """Return a constant, written exactly."""
        return cls(code, f"0x{struct.pack('>d', value).hex()}", constant=float(value))

    def __add__(self, other: "Number | float") -> "Number":
        return self._arithmetic("fadd", other)

    def __sub__(self, other: "Number | float") -> "Number":
        return self._arithmetic("fsub", other)

    def __mul__(self, other: "Number | float") -> "Number":
        return self._arithmetic("fmul", other)

    def __truediv__(self, other: "Number | float") -> "Number":
        return self._arithmetic("fdiv", other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: float) -> "Number":
        return self.code.number(other) - self

    def __rtruediv__(self, other: float) -> "Number":
        return self.code.number(other) / self

    def __neg__(self) -> "Number":
        return self.code.compute(Number, "fneg double {}", self)

    def __abs__(self) -> "Number":
        return self.code.call(Number, "llvm.fabs.f64", self)

    def __lt__(self, other: "Number | float") -> Flag:
        return self._compare("olt", other)

    def __le__(self, other: "Number | float") -> Flag:
        return self._compare("ole", other)

    def __gt__(self, other: "Number | float") -> Flag:
        return self._compare("ogt", other)

    def __ge__(self, other: "Number | float") -> Flag:
        return self._compare("oge", other)

    def equals(self, other: "Number | float") -> Flag:
        return self._compare("oeq", other)

    def is_missing(self) -> Flag:
        """Whether it is NaN."""
        if self.constant is not None:
            return self.code.flag(math.isnan(self.constant))
        return self._compare("uno", 0.0)

    def is_finite(self) -> Flag:
        return abs(self) < math.inf

    def or_else(self, replacement: "Number | float") -> "Number":
        """Return the number, or the replacement if it is missing."""
        if isinstance(replacement, float) and math.isnan(replacement):
            return self
        return self.is_missing().choose(replacement, self)

    def to_single(self) -> "Number":
        """Return the nearest 32-bit float."""
        return Single.of(self).to_number()

    def bits(self) -> "Integer":
        """Return its 64 bits. For positive numbers these are in the same order."""
        return self.code.compute(Integer, "bitcast double {} to i64", self)

    def _arithmetic(self, operation: str, other: "Number | float") -> "Number":
        return self._binary(Number, operation, self.code.number(other))

    def _compare(self, relation: str, other: "Number | float") -> Flag:
        return self._binary(Flag, f"fcmp {relation}", self.code.number(other))


class Single(Register):
    """A 32-bit float, for a long sum that must round as its maker's did."""

    __slots__ = ()
    scalar_type = "float"

    @classmethod
    def of(cls, number: Number) -> Self:
        return number.code.compute(cls, "fptrunc double {} to float", number)

    def __add__(self, other: "Single") -> "Single":
        return self._binary(Single, "fadd", other)

    def to_number(self) -> Number:
        return self.code.compute(Number, "fpext float {} to double", self)


class Integer(Register):
    """A signed 64-bit integer, or an address."""

    __slots__ = ()
    scalar_type = "i64"

    def __add__(self, other: "Integer | int") -> "Integer":
        return self if isinstance(other, int) and other == 0 else self._arithmetic("add", other)

    def __sub__(self, other: "Integer | int") -> "Integer":
        return self._arithmetic("sub", other)

    def __mul__(self, other: "Integer | int") -> "Integer":
        return self._arithmetic("mul", other)

    def __and__(self, other: "Integer | int") -> "Integer":
        return self._arithmetic("and", other)

    def __or__(self, other: "Integer | int") -> "Integer":
        return self._arithmetic("or", other)

    def __rshift__(self, other: int) -> "Integer":
        return self._arithmetic("lshr", other)

    def __lt__(self, other: "Integer | int") -> Flag:
        return self._compare("slt", other)

    def __le__(self, other: "Integer | int") -> Flag:
        return self._compare("sle", other)

    def __gt__(self, other: "Integer | int") -> Flag:
        return self._compare("sgt", other)

    def __ge__(self, other: "Integer | int") -> Flag:
        return self._compare("sge", other)

    def equals(self, other: "Integer | int") -> Flag:
        return self._compare("eq", other)

    def differs(self, other: "Integer | int") -> Flag:
        return self._compare("ne", other)

    def to_number(self) -> Number:
        return self.code.compute(Number, "sitofp i64 {} to double", self)

    def bits_as_number(self) -> Number:
        """Return the number that has these 64 bits."""
        return self.code.compute(Number, "bitcast i64 {} to double", self)

    def hashed(self, bits: int) -> "Integer":
        """Return that many bits, which depend on all of its own."""
        return (self * _HASH) >> (64 - bits)

    def _arithmetic(self, operation: str, other: "Integer | int") -> "Integer":
        return self._binary(Integer, operation, self.code.integer(other))

    def _compare(self, relation: str, other: "Integer | int") -> Flag:
        return self._binary(Flag, f"icmp {relation}", self.code.integer(other))


R = TypeVar("R", bound=Register)


class Variable(Generic[R]):
    """A value that a loop or a branch may change. Name it to `Code.loop` or `Code.when`."""

    def __init__(self, value: R) -> None:
        self.value = value
