"""A function being written in LLVM's assembly language: instructions, branches and loops.

LLVM's time grows faster than a function's length. So a long function is cut into parts as it is
written, and a value that another part needs is passed through the workspace: memory whose address
is the first parameter of every function.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from scorestream.errors import ScorestreamError
from scorestream.pmml.native.machine import MachineCode
from scorestream.pmml.native.registers import Flag, Integer, Number, R, Register, Variable

MAX_INSTRUCTIONS = 5_000_000
_PART_INSTRUCTIONS = 1_500
_MODULE_PARTS = 10
_ENTRY = "entry"

Change = tuple[Variable[Any], Register]
"""A variable, and its value before a branch or a loop."""


@dataclass(eq=False)
class _Part:
    name: str
    lines: list[str] = field(default_factory=lambda: ["start:"])
    block: str = "start"
    calls: "list[_Part]" = field(default_factory=list)


@dataclass(slots=True)
class Birthplace:
    """The line after which a register has its value, and where it is kept for other parts."""

    part: _Part
    line: int
    workspace_offset: int | None = None


class Branch:
    """The body of `Code.when`."""

    def __init__(self, variables: Sequence[Variable[Any]]) -> None:
        self.changes: list[Change] = [(variable, variable.value) for variable in variables]

    def result(self, value: R, otherwise: R) -> Variable[R]:
        """Return what will hold, after the branch, this value, or `otherwise` if it was skipped."""
        variable = Variable(value)
        self.changes.append((variable, otherwise))
        return variable


class Code:
    """A function that takes a workspace's address and some more integers, and returns one."""

    def __init__(self, parameters: int) -> None:
        self.workspace, *self.parameters = (Integer(self, f"%p{n}") for n in range(parameters + 1))
        self.workspace_bytes = 0
        self._signature = ", ".join(f"i64 %p{n}" for n in range(parameters + 1))
        self._numbers = count()
        self._declarations: dict[str, None] = {}
        self._referenced: list[object] = []
        self._part = _Part(_ENTRY)
        self._parts = [self._part]
        self._caller = self._part
        """The part that holds the innermost open branch or loop, and so calls any new part."""

    def number(self, value: Number | float) -> Number:
        return value if isinstance(value, Number) else Number.of(self, value)

    def integer(self, value: Integer | int) -> Integer:
        return value if isinstance(value, Integer) else Integer(self, f"{value:d}", constant=value)

    def flag(self, value: Flag | bool) -> Flag:
        return value if isinstance(value, Flag) else Flag(self, f"{value:d}", constant=value)

    def address(self, owner: object, address: int) -> Integer:
        """Return an address that is valid while its owner lives, and keep the owner alive."""
        self._referenced.append(owner)
        return self.integer(address)

    def function(self, machine_code: MachineCode) -> Integer:
        """Return the address of other compiled code, and keep that alive."""
        return self.address(machine_code, machine_code.address)

    def reserve(self, size: int) -> int:
        """Return the offset of that many new bytes of the workspace."""
        offset = self.workspace_bytes
        self.workspace_bytes += -(-size // 8) * 8
        return offset

    def stack_cells(self, count: int) -> Integer:
        """Return the address of a few 64-bit cells, for a short function with no workspace."""
        name, lines = self._assemble(f"alloca [{count} x i64]; ptrtoint ptr $ to i64")
        self._part.lines[0] += "\n" + "\n".join(lines)
        return Integer(self, name)

    def compute(self, kind: type[R], template: str, *operands: Register, lanes: int = 1) -> R:
        """Add instructions, and return the result of the last.

        In the template, `{}` is the next operand, `; ` parts instructions, `$` is the result of
        the one before, and `^` that of the first.
        """
        self._make_room()
        result = kind(self, self._write(self._fill(template, operands)), lanes)
        result.origin = Birthplace(self._part, len(self._part.lines) - 1)
        return result

    def store(self, template: str, *operands: Register) -> None:
        """Add instructions as `compute` does, of which the last is a store and has no result."""
        self._make_room()
        self._write(self._fill(template, operands))

    def call(self, kind: type[R], function: str | Integer, *arguments: Register) -> R:
        """Call a function of LLVM or of the C library by name, or any function by address."""
        listed = ", ".join(f"{argument.type} {{}}" for argument in arguments)
        if isinstance(function, Integer):
            steps = f"inttoptr i64 {{}} to ptr; call {kind.scalar_type} $({listed})"
            return self.compute(kind, steps, function, *arguments)
        types = ", ".join(argument.type for argument in arguments)
        self._declarations[f"declare {kind.scalar_type} @{function}({types})"] = None
        return self.compute(kind, f"call {kind.scalar_type} @{function}({listed})", *arguments)

    @contextmanager
    def when(self, condition: Flag, *variables: Variable[Any]) -> Iterator[Branch]:
        """Run the body only if the condition holds. The body may change these variables."""
        branch = Branch(variables)
        body = self._label()
        end = self._label()
        test = self._name_here(condition)
        before = self._part.block
        jump = len(self._part.lines)
        self._part.lines.append("")
        self._start_block(body)
        with self._body():
            yield branch
        changed = [self._name_here(variable.value) for variable, _ in branch.changes]
        last = self._part.block
        self._part.lines.append(f"br label %{end}")
        # What stands if the body is skipped is known only now, and belongs before the jump.
        mark = len(self._part.lines)
        unchanged = [self._name_here(value) for _, value in branch.changes]
        loads = self._part.lines[mark:]
        del self._part.lines[mark:]
        self._part.lines[jump] = "\n".join([*loads, f"br i1 {test}, label %{body}, label %{end}"])
        self._start_block(end)
        merged = self._merged(branch.changes)
        self._finish_merge(merged, self._phis(merged, unchanged, before, changed, last))

    @contextmanager
    def loop(
        self, stop: Integer | int, *variables: Variable[Any], start: Integer | int = 0
    ) -> Iterator[Integer]:
        """Run the body for each of `range(start, stop)`. The body may change these variables."""
        counter = Variable(self.integer(start))
        changes = [(variable, variable.value) for variable in (counter, *variables)]
        head = self._label()
        body = self._label()
        end = self._label()
        limit = self._name_here(self.integer(stop))
        initial = [self._name_here(value) for _, value in changes]
        before = self._part.block
        self._part.lines.append(f"br label %{head}")
        self._start_block(head)
        merged = self._merged(changes)
        phi_line = len(self._part.lines)
        self._finish_merge(merged, "")
        index = counter.value
        more = self._write(f"icmp slt i64 {index.name}, {limit}")
        self._part.lines.append(f"br i1 {more}, label %{body}, label %{end}")
        self._start_block(body)
        with self._body():
            yield index
        following = [self._write(f"add i64 {index.name}, 1")]
        following += [self._name_here(variable.value) for variable in variables]
        phis = self._phis(merged, initial, before, following, self._part.block)
        self._part.lines[phi_line] = phis
        self._part.lines.append(f"br label %{head}")
        self._start_block(end)
        for variable, value in merged:
            variable.value = value

    def compile(self, result: Integer | int) -> MachineCode:
        """End the function by returning this, and compile it."""
        self._part = self._parts[0]
        self._part.lines.append(f"ret i64 {self._name_here(self.integer(result))}")
        for part in self._parts[1:]:
            part.lines.append("ret i64 0")
        starts = range(0, len(self._parts), _MODULE_PARTS)
        modules = (self._module(self._parts[start : start + _MODULE_PARTS]) for start in starts)
        machine_code = MachineCode(modules, _ENTRY, self._referenced)
        # Registers refer to this object, so it would hold these until the next collection.
        self._parts = []
        self._referenced = []
        return machine_code

    def _module(self, parts: Sequence[_Part]) -> str:
        lines = ["!0 = !{}", *self._declarations]
        elsewhere = [called for part in parts for called in part.calls if called not in parts]
        lines += [f"declare i64 @{part.name}({self._signature})" for part in elsewhere]
        for part in parts:
            lines += [f"define i64 @{part.name}({self._signature}) nounwind {{", *part.lines, "}"]
            part.lines = []
        return "\n".join(lines)

    def _fill(self, template: str, operands: Sequence[Register]) -> str:
        return template.format(*map(self._name_here, operands))

    def _write(self, instructions: str) -> str:
        """Add instructions to the present part, and return the name of the last result."""
        name, lines = self._assemble(instructions)
        self._part.lines += lines
        return name

    def _assemble(self, instructions: str) -> tuple[str, list[str]]:
        name = first = ""
        lines = []
        for instruction in instructions.split("; "):
            line = instruction.replace("$", name).replace("^", first)
            name = f"%v{next(self._numbers)}"
            first = first or name
            lines.append(line if line.startswith("store") else f"{name} = {line}")
        return name, lines

    def _name_here(self, value: Register) -> str:
        """Return a value's name in the present part, fetching it if another part computes it."""
        origin = value.origin
        if origin is None or origin.part is self._part:
            return value.name
        is_new = origin.workspace_offset is None
        if is_new:
            origin.workspace_offset = self.reserve(8 * value.lanes)
        cell = f"add i64 %p0, {origin.workspace_offset}; inttoptr i64 $ to ptr"
        if is_new:
            _, lines = self._assemble(f"{cell}; store {value.type} {value.name}, ptr $, align 8")
            origin.part.lines[origin.line] += "\n" + "\n".join(lines)
        return self._write(f"{cell}; load {value.type}, ptr $, align 8")

    def _make_room(self) -> None:
        if len(self._part.lines) < _PART_INSTRUCTIONS:
            return
        if len(self._parts) * _PART_INSTRUCTIONS > MAX_INSTRUCTIONS:
            raise ScorestreamError(
                f"the model compiles to more than the limit of {MAX_INSTRUCTIONS:,} instructions; "
                "use fewer segments or formulas"
            )
        self._part = _Part(f"part{len(self._parts)}")
        self._parts.append(self._part)
        self._caller.calls.append(self._part)
        self._caller.lines.append(f"call i64 @{self._part.name}({self._signature})")

    @contextmanager
    def _body(self) -> Iterator[None]:
        """Whatever parts a body is cut into, it ends in the part where it began."""
        outer_caller = self._caller
        self._caller = self._part
        yield
        self._part = self._caller
        self._caller = outer_caller

    def _label(self) -> str:
        return f"b{next(self._numbers)}"

    def _start_block(self, label: str) -> None:
        self._part.lines.append(f"{label}:")
        self._part.block = label

    def _merged(self, changes: Sequence[Change]) -> list[Change]:
        """Return a new register for each variable, for where two paths meet."""
        return [
            (variable, type(value)(self, f"%v{next(self._numbers)}", value.lanes))
            for variable, value in changes
        ]

    def _finish_merge(self, merged: Sequence[Change], phis: str) -> None:
        # Nothing may come between phi instructions, so their values are born on a line after them.
        self._part.lines += [phis, ""]
        for variable, value in merged:
            value.origin = Birthplace(self._part, len(self._part.lines) - 1)
            variable.value = value

    @staticmethod
    def _phis(
        merged: Sequence[Change],
        first_values: Sequence[str],
        first_block: str,
        second_values: Sequence[str],
        second_block: str,
    ) -> str:
        """Return the instructions that pick each value by the block from which the code came."""
        return "\n".join(
            f"{value.name} = phi {value.type} [{a}, %{first_block}], [{b}, %{second_block}]"
            for (_, value), a, b in zip(merged, first_values, second_values, strict=True)
        )
