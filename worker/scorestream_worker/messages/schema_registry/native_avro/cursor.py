"""Emitting LLVM code that reads an input buffer and writes an output buffer, within their bounds.

Methods here run once, at compile time: each adds the instructions that its name describes. Every
integer and address is 64 bits wide. Giving up only sets a flag, after which reads yield zeros.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

Value = Any
"""An LLVM value. llvmlite has no type annotations."""

BYTE = ir.IntType(8)
WORD = ir.IntType(64)
POINTER = BYTE.as_pointer()


def word(number: int) -> Value:
    return WORD(number)


class Cursor:
    """The positions are the module's globals, so only one thread may run its code at a time."""

    def __init__(self) -> None:
        self.module = ir.Module()
        self.code: Value = None
        """The builder of the function that is being emitted."""
        self.read_at = self._global("read_at")
        self.read_end = self._global("read_end")
        self.write_at = self._global("write_at")
        self.write_end = self._global("write_end")
        self.gave_up = self._global("gave_up")

    def function(self, name: str, body: Callable[..., Value], *types: Value) -> Value:
        """Return the named function, emitting it at first use. The body returns a word or None."""
        if name not in self.module.globals:
            function = ir.Function(self.module, ir.FunctionType(WORD, types), name)
            caller = self.code
            self.code = ir.IRBuilder(function.append_basic_block())
            self.code.ret(body(*function.args) or word(0))
            self.code = caller
        return self.module.globals[name]

    def call(self, body: Callable[..., Value], *arguments: Value) -> Value:
        """Emit a call of a function with this body, in place of a copy of the body."""
        function = self.function(body.__name__, body, *(each.type for each in arguments))
        return self.code.call(function, arguments)

    def variable(self, initial: Value) -> Value:
        with self.code.goto_entry_block():
            variable = self.code.alloca(initial.type)
        self.code.store(initial, variable)
        return variable

    def add_to(self, variable: Value, amount: Value) -> None:
        self.code.store(self.code.add(self.code.load(variable), amount), variable)

    @contextmanager
    def while_(self, condition: Callable[[], Value]) -> Iterator[None]:
        test = self.code.append_basic_block()
        body = self.code.append_basic_block()
        end = self.code.append_basic_block()
        self.code.branch(test)
        self.code.position_at_end(test)
        self.code.cbranch(condition(), body, end)
        self.code.position_at_end(body)
        yield
        self.code.branch(test)
        self.code.position_at_end(end)

    @contextmanager
    def repeat(self, count: Value) -> Iterator[Value]:
        """Loop over the indexes below `count`, unless we give up first."""
        index = self.variable(word(0))

        def goes_on() -> Value:
            is_fine = self.code.icmp_signed("==", self.code.load(self.gave_up), word(0))
            return self.code.and_(is_fine, self.code.icmp_signed("<", self.code.load(index), count))

        with self.while_(goes_on):
            yield self.code.load(index)
            self.add_to(index, word(1))

    def give_up(self) -> None:
        self.code.store(word(1), self.gave_up)
        self.code.store(self.code.load(self.read_end), self.read_at)

    def require(self, condition: Value) -> None:
        with self.code.if_then(self.code.not_(condition), likely=False):
            self.give_up()

    def require_between(self, value: Value, low: int, high: int) -> None:
        self.require(self.is_between(value, low, high))

    def is_between(self, value: Value, low: int, high: int) -> Value:
        return self.code.icmp_unsigned("<=", self.code.sub(value, word(low)), word(high - low))

    def read_byte(self) -> Value:
        byte = self.variable(word(0))
        with self._taking(self.read_at, self.read_end, word(1)) as source:
            self.code.store(self.code.zext(self.code.load(source), WORD), byte)
        return self.code.load(byte)

    def write_byte(self, byte: Value) -> None:
        with self._taking(self.write_at, self.write_end, word(1)) as target:
            self.code.store(self.code.trunc(byte, BYTE), target)

    def write_bytes(self, source: Value, length: Value) -> None:
        """Copy from memory of our own, such as a constant."""
        copy = self.module.declare_intrinsic("llvm.memcpy", [POINTER, POINTER, WORD])
        with self._taking(self.write_at, self.write_end, length) as target:
            self.code.call(copy, [target, source, length, ir.IntType(1)(0)])

    def write(self, text: bytes) -> None:
        self.write_bytes(self.constant(text), word(len(text)))

    def constant(self, text: bytes) -> Value:
        """Return a pointer to the text, with a NUL after it."""
        array = ir.Constant(ir.ArrayType(BYTE, len(text) + 1), bytearray(text + b"\0"))
        name = self.module.get_unique_name("text")
        variable = ir.GlobalVariable(self.module, array.type, name)
        variable.initializer = array
        variable.global_constant = True
        variable.linkage = "internal"
        return variable.bitcast(POINTER)

    def scratch(self, size: int) -> Value:
        """Return a pointer to this many bytes on the stack."""
        with self.code.goto_entry_block():
            return self.code.bitcast(self.code.alloca(WORD, size // 8), POINTER)

    @contextmanager
    def _taking(self, position: Value, end: Value, length: Value) -> Iterator[Value]:
        """Run the body with a pointer to the next bytes and move past them, or else give up."""
        start = self.code.load(position)
        fits = self.code.icmp_unsigned("<=", length, self.code.sub(self.code.load(end), start))
        with self.code.if_else(fits, likely=True) as (if_it_fits, otherwise):
            with if_it_fits:
                self.code.store(self.code.add(start, length), position)
                yield self.code.inttoptr(start, POINTER)
            with otherwise:
                self.give_up()

    def _global(self, name: str) -> Value:
        variable = ir.GlobalVariable(self.module, WORD, name)
        variable.initializer = word(0)
        variable.linkage = "internal"
        return variable
