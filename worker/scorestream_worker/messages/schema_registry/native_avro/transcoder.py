"""Compiling an Avro schema into one function that turns a block of messages into lines of JSON."""

import ctypes
from array import array
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import msgspec
import numpy as np

from scorestream.pmml.native.machine import MachineCode
from scorestream_worker.messages.schema_registry.native_avro.cursor import WORD, Value, word
from scorestream_worker.messages.schema_registry.native_avro.scalars import Scalars
from scorestream_worker.messages.strict_json import JsonValue

_OUTPUT_BYTES = 2 * 1024 * 1024
# A named type is written out wherever it is used. Values past this many are left to fastavro.
_MAX_VALUES = 3000
_ENTRY = "transcode"
# This kind of function keeps the interpreter's lock, so two threads never share the cursor.
_SIGNATURE = ctypes.PYFUNCTYPE(
    ctypes.c_int64,
    ctypes.c_char_p,
    ctypes.c_void_p,
    ctypes.c_int64,
    ctypes.c_int64,
    ctypes.c_void_p,
)


class NativeTranscoder:
    def __init__(self, schema: JsonValue, named: Mapping[str, JsonValue]) -> None:
        """Take a schema that fastavro has parsed, and in which no record contains itself."""
        emitter = _SchemaEmitter(named)
        emitter.function(_ENTRY, partial(emitter.block, schema), *[WORD] * 5)
        self._machine_code = MachineCode([str(emitter.module)], _ENTRY, None)
        self._function = _SIGNATURE(self._machine_code.address)
        self._output = np.empty(_OUTPUT_BYTES, np.uint8)

    def __call__(self, payloads: Sequence[bytes], frame_bytes: int) -> list[bytes]:
        """Return the JSON of what follows each payload's frame. It is empty where we gave up."""
        lengths = array("q", map(len, payloads))
        if min(lengths) < frame_bytes or len(payloads) >= _OUTPUT_BYTES:
            return [b""] * len(payloads)
        lengths_address, count = lengths.buffer_info()
        output_address = self._output.ctypes.data
        size = self._function(
            b"".join(payloads), lengths_address, count, frame_bytes, output_address
        )
        return self._output[: size - 1].tobytes().split(b"\n")


class _SchemaEmitter(Scalars):
    def __init__(self, named: Mapping[str, JsonValue]) -> None:
        super().__init__()
        self._named = named
        self._values_left = _MAX_VALUES

    def block(
        self,
        schema: JsonValue,
        data: Value,
        lengths: Value,
        count: Value,
        frame_bytes: Value,
        output: Value,
    ) -> Value:
        """Write a line for each message, and return how many bytes that took."""
        code = self.code
        message = self.function("message", partial(self._value, schema))
        code.store(data, self.read_end)
        code.store(output, self.write_at)
        # Room is kept for the line ends, which must be written even when nothing else fits.
        code.store(code.sub(code.add(output, word(_OUTPUT_BYTES)), count), self.write_end)
        code.store(word(0), self.gave_up)
        with self.repeat(count) as index:
            length = code.load(code.gep(code.inttoptr(lengths, WORD.as_pointer()), [index]))
            code.store(code.add(code.load(self.read_end), frame_bytes), self.read_at)
            self.add_to(self.read_end, length)
            line_start = code.load(self.write_at)
            code.call(message, [])
            self.require(code.icmp_signed("==", code.load(self.read_at), code.load(self.read_end)))
            with code.if_then(code.icmp_signed("!=", code.load(self.gave_up), word(0))):
                code.store(line_start, self.write_at)
                code.store(word(0), self.gave_up)
            self.add_to(self.write_end, word(1))
            self.write(b"\n")
        return code.sub(code.load(self.write_at), output)

    def _value(self, schema: JsonValue) -> None:
        self._values_left -= 1
        if self._values_left < 0:
            self.give_up()
            return
        match schema:
            case str(name) if name in self._named:
                self._value(self._named[name])
            case str(name):
                self._primitive(name)
            case list(branches):
                self._choice([partial(self._value, branch) for branch in branches])
            case {"type": "enum", "symbols": symbols}:
                self._choice([partial(self.write, msgspec.json.encode(each)) for each in symbols])
            case {"type": "record", "fields": fields}:
                self._record(fields)
            case {"type": "array", "items": items}:
                self._items(b"[", partial(self._value, items), b"]")
            case {"type": "map", "values": values}:
                self._items(b"{", partial(self._member, values), b"}")
            case {"type": "float"}:
                self.call(self.float)
            case {"logicalType": _}:
                self._logical(schema)
            case {"type": str(name)}:
                self._primitive(name)
            case _:
                self.give_up()

    def _primitive(self, name: str) -> None:
        readers = {
            "boolean": self.boolean,
            "int": self.long,
            "long": self.long,
            "float": self.float,
            "double": self.double,
            "string": self.string,
        }
        if name == "null":
            self.write(b"null")
        elif name in readers:
            self.call(readers[name])
        else:
            self.give_up()

    def _logical(self, schema: JsonValue) -> None:
        match schema["type"], schema["logicalType"]:
            case "int", "date":
                self.call(self.date)
            case "long", "timestamp-millis":
                self.call(self.timestamp, word(1000))
            case "long", "timestamp-micros":
                self.call(self.timestamp, word(1_000_000))
            case "string", "uuid":
                self.call(self.uuid)
            case "bytes" | "fixed", "decimal":
                size = schema["size"] if schema["type"] == "fixed" else None
                self.decimal(size, schema["precision"], schema.get("scale", 0))
            case _:
                self.give_up()

    def _record(self, fields: list[JsonValue]) -> None:
        self.write(b"{")
        for number, field in enumerate(fields):
            self.write((b"," if number else b"") + msgspec.json.encode(field["name"]) + b":")
            self._value(field["type"])
        self.write(b"}")

    def _member(self, values: JsonValue) -> None:
        self.call(self.string)
        self.write(b":")
        self._value(values)

    def _choice(self, branches: Sequence[Callable[[], None]]) -> None:
        """Read an index, and go on with the branch that it names."""
        code = self.code
        unknown = code.append_basic_block()
        end = code.append_basic_block()
        switch = code.switch(self.call(self.read_long), unknown)
        for index, emit_branch in enumerate(branches[: max(0, self._values_left)]):
            self._values_left -= 1
            block = code.append_basic_block()
            switch.add_case(word(index), block)
            code.position_at_end(block)
            emit_branch()
            code.branch(end)
        code.position_at_end(unknown)
        self.give_up()
        code.branch(end)
        code.position_at_end(end)

    def _items(self, opening: bytes, emit_item: Callable[[], None], closing: bytes) -> None:
        """Items come in counted blocks, and a count of zero ends them."""
        code = self.code
        self.write(opening)
        first_item_at = code.load(self.write_at)
        count = self.variable(self._read_length())
        with self.while_(lambda: code.icmp_signed(">", code.load(count), word(0))):
            with self.repeat(code.load(count)):
                with code.if_then(code.icmp_signed("!=", code.load(self.write_at), first_item_at)):
                    self.write(b",")
                emit_item()
            code.store(self._read_length(), count)
        self.write(closing)
