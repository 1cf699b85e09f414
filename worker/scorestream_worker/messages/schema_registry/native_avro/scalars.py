"""Emitting code that reads one of Avro's scalar values and writes it as JSON.

The JSON must parse to what `AvroReader` gives for the same bytes by way of fastavro.
"""

from llvmlite import ir

from scorestream_worker.messages.schema_registry.native_avro.cursor import (
    BYTE,
    POINTER,
    WORD,
    Cursor,
    Value,
    word,
)

_INT = ir.IntType(32)
_FLOAT = ir.FloatType()
_DOUBLE = ir.DoubleType()
# Up to here, a 32-bit float times a power of ten is exact as a double.
_MAX_DECIMAL_PLACES = 12
# The years 1000 to 9999, in seconds since 1970.
_FIRST_SECOND = -30_610_224_000
_LAST_SECOND = 253_402_300_799
_SCRATCH_BYTES = 128
_UUID = b"00000000-0000-0000-0000-000000000000"


class Scalars(Cursor):
    def read_long(self) -> Value:
        """Read a zigzag varint of up to nine bytes."""
        code = self.code
        bits = self.variable(word(0))
        shift = self.variable(word(0))
        byte = self.variable(word(0x80))
        with self.while_(lambda: code.icmp_signed(">=", code.load(byte), word(0x80))):
            self.require_between(code.load(shift), 0, 56)
            code.store(self.read_byte(), byte)
            seven_bits = code.and_(code.load(byte), word(0x7F))
            self.add_to(bits, code.shl(seven_bits, code.load(shift)))
            self.add_to(shift, word(7))
        sign = code.neg(code.and_(code.load(bits), word(1)))
        return code.xor(code.lshr(code.load(bits), word(1)), sign)

    def long(self) -> None:
        self.call(self._write_integer, self.call(self.read_long))

    def boolean(self) -> None:
        is_true = self.code.icmp_signed("!=", self.read_byte(), word(0))
        text = self.code.select(is_true, self.constant(b"true "), self.constant(b"false"))
        self.write_bytes(text, word(5))

    def string(self) -> None:
        """The JSON parser checks the UTF-8. Control characters are left to fastavro."""
        code = self.code
        length = self._read_length()
        self.write(b'"')
        with self.repeat(length):
            byte = self.read_byte()
            self.require_between(byte, 0x20, 0xFF)
            is_quote = code.icmp_signed("==", byte, word(ord('"')))
            is_backslash = code.icmp_signed("==", byte, word(ord("\\")))
            with code.if_then(code.or_(is_quote, is_backslash), likely=False):
                self.write(b"\\")
            self.write_byte(byte)
        self.write(b'"')

    def uuid(self) -> None:
        """Only the usual spelling, since fastavro turns any other into that."""
        self.require_between(self.call(self.read_long), len(_UUID), len(_UUID))
        self.write(b'"')
        for pattern in _UUID:
            byte = self.read_byte()
            if pattern == ord("-"):
                self.require_between(byte, pattern, pattern)
            else:
                is_digit = self.is_between(byte, ord("0"), ord("9"))
                self.require(self.code.or_(is_digit, self.is_between(byte, ord("a"), ord("f"))))
            self.write_byte(byte)
        self.write(b'"')

    def double(self) -> None:
        number = self.code.bitcast(self._read_little_endian(8), _DOUBLE)
        self._write_real(number, is_single=False)

    def float(self) -> None:
        single = self.code.bitcast(self.code.trunc(self._read_little_endian(4), _INT), _FLOAT)
        self._write_real(self.code.fpext(single, _DOUBLE), is_single=True)

    def decimal(self, size: int | None, precision: int, scale: int) -> None:
        """Read a big-endian integer of this size, or else of the size that precedes it."""
        code = self.code
        length = self._read_length() if size is None else word(size)
        self.require(code.icmp_signed(">", length, word(0)))
        limit = 10 ** min(precision, 16) - 1
        unscaled = self.variable(code.sext(code.trunc(self.read_byte(), BYTE), WORD))
        with self.repeat(code.sub(length, word(1))):
            self.require_between(code.load(unscaled), -limit, limit)
            shifted = code.shl(code.load(unscaled), word(8))
            code.store(code.or_(shifted, self.read_byte()), unscaled)
        self.require_between(code.load(unscaled), -limit, limit)
        self.call(self._write_integer, code.load(unscaled))
        if scale:
            self.write(b"e-%d" % scale)

    def date(self) -> None:
        days = self.call(self.read_long)
        self.require_between(days, _FIRST_SECOND // 86_400, _LAST_SECOND // 86_400)
        self._write_time(self.code.mul(days, word(86_400)), b'"%Y-%m-%d"')

    def timestamp(self, ticks_per_second: Value) -> None:
        code = self.code
        ticks = self.call(self.read_long)
        seconds = code.sdiv(ticks, ticks_per_second)
        self.require(code.icmp_signed(">=", ticks, word(0)))
        self.require_between(seconds, 0, _LAST_SECOND)
        self._write_time(seconds, b'"%Y-%m-%dT%H:%M:%S')
        per_tick = code.sdiv(word(1_000_000), ticks_per_second)
        microseconds = code.mul(code.srem(ticks, ticks_per_second), per_tick)
        with code.if_then(code.icmp_signed("!=", microseconds, word(0))):
            self._write_formatted(b".%06lld", microseconds)
        self.write(b'Z"')

    def _read_length(self) -> Value:
        length = self.call(self.read_long)
        self.require(self.code.icmp_signed(">=", length, word(0)))
        return length

    def _read_little_endian(self, size: int) -> Value:
        bits = word(0)
        for index in range(size):
            bits = self.code.or_(bits, self.code.shl(self.read_byte(), word(8 * index)))
        return bits

    def _write_integer(self, number: Value) -> None:
        code = self.code
        is_negative = code.icmp_signed("<", number, word(0))
        with code.if_then(is_negative):
            self.write(b"-")
        rest = self.variable(code.select(is_negative, code.neg(number), number))
        digits = self.scratch(_SCRATCH_BYTES)
        first = self.variable(word(_SCRATCH_BYTES))

        def needs_a_digit() -> Value:
            has_none = code.icmp_signed("==", code.load(first), word(_SCRATCH_BYTES))
            return code.or_(has_none, code.icmp_signed("!=", code.load(rest), word(0)))

        with self.while_(needs_a_digit):
            self.add_to(first, word(-1))
            digit = code.add(code.urem(code.load(rest), word(10)), word(ord("0")))
            code.store(code.trunc(digit, BYTE), code.gep(digits, [code.load(first)]))
            code.store(code.udiv(code.load(rest), word(10)), rest)
        length = code.sub(word(_SCRATCH_BYTES), code.load(first))
        self.write_bytes(code.gep(digits, [code.load(first)]), length)

    def _write_real(self, number: Value, *, is_single: bool) -> None:
        """Write NaN as null, and a number with the fewest decimal places that read back as it."""
        code = self.code
        absolute = code.call(self.module.declare_intrinsic("llvm.fabs", [_DOUBLE]), [number])
        with code.if_then(code.fcmp_unordered("uno", number, number)):
            self.write(b"null")
            code.ret(word(0))
        # Past 2**24 a 32-bit float's shortest form may end in zeros, which this would not find.
        largest = _DOUBLE(2.0**24 if is_single else 1e308)
        self.require(code.fcmp_ordered("<", absolute, largest))
        power = self.variable(_DOUBLE(1))
        with self.repeat(word(_MAX_DECIMAL_PLACES + 1)) as places:
            rint = self.module.declare_intrinsic("llvm.rint", [_DOUBLE])
            digits = code.call(rint, [code.fmul(absolute, code.load(power))])
            read_back = code.fdiv(digits, code.load(power))
            if is_single:
                read_back = code.fpext(code.fptrunc(read_back, _FLOAT), _DOUBLE)
            is_exact = code.fcmp_ordered("<", digits, _DOUBLE(2.0**53))
            with code.if_then(code.and_(is_exact, code.fcmp_ordered("==", read_back, absolute))):
                with code.if_then(code.icmp_signed("<", code.bitcast(number, WORD), word(0))):
                    self.write(b"-")
                self.call(self._write_integer, code.fptosi(digits, WORD))
                self.write(b"e-")
                self.call(self._write_integer, places)
                code.ret(word(0))
            code.store(code.fmul(code.load(power), _DOUBLE(10)), power)
        if is_single:
            self.give_up()
        else:
            self._write_formatted(b"%.16e", number)

    def _write_formatted(self, pattern: bytes, value: Value) -> None:
        text = self.scratch(_SCRATCH_BYTES)
        signature = ir.FunctionType(_INT, [POINTER, WORD, POINTER], var_arg=True)
        arguments = [text, word(_SCRATCH_BYTES), self.constant(pattern), value]
        length = self.code.call(self._c_function("snprintf", signature), arguments)
        self.write_bytes(text, self.code.zext(length, WORD))

    def _write_time(self, seconds: Value, pattern: bytes) -> None:
        code = self.code
        # A time that we have given up on may be one that the C library cannot convert.
        seconds = code.select(
            self.is_between(seconds, _FIRST_SECOND, _LAST_SECOND), seconds, word(0)
        )
        parts = self.scratch(_SCRATCH_BYTES)
        text = self.scratch(_SCRATCH_BYTES)
        gmtime = self._c_function("gmtime_r", ir.FunctionType(POINTER, [POINTER, POINTER]))
        strftime = self._c_function(
            "strftime", ir.FunctionType(WORD, [POINTER, WORD, POINTER, POINTER])
        )
        code.call(gmtime, [code.bitcast(self.variable(seconds), POINTER), parts])
        length = code.call(strftime, [text, word(_SCRATCH_BYTES), self.constant(pattern), parts])
        self.write_bytes(text, length)

    def _c_function(self, name: str, signature: Value) -> Value:
        return self.module.globals.get(name) or ir.Function(self.module, signature, name)
