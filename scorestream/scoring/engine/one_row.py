"""One application, from its dict to its Result, in a single call of machine code.

It runs the same program as a batch. Whatever is out of the ordinary, errors included, it leaves to
the batch path, which knows how to word it.
"""

import ctypes
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from scorestream.pmml.native.code import Code
from scorestream.pmml.native.kernel import Program
from scorestream.pmml.native.memory import Integers, Members
from scorestream.pmml.native.python_objects import call_api, constant_object, python_function
from scorestream.pmml.native.registers import Integer, Number, Variable
from scorestream.scoring.inputs.records import FeatureReader, Record
from scorestream.scoring.results import OUTCOMES, Reason, Result, has_reasons

RowFunction = Callable[[Record], Result | None]


def compile_one_row(
    reader: FeatureReader,
    program: Program,
    grades: Sequence[str],
    reasons: Sequence[tuple[str, str | None]],
) -> RowFunction:
    """Return a function that gives an application's result, or None to leave it to a batch."""
    if program.python_calls:
        return lambda record: None
    code = Code(1)
    (record,) = code.parameters
    lines = len(reader.fields)
    sizes = [program.workspace_bytes, 8 * lines, program.result_type.itemsize, lines + 1]
    offsets = np.cumsum([0, *sizes]).tolist()
    memory = call_api("PyMem_Malloc", code.integer(offsets[-1]))
    workspace, values, members, states = (memory + offset for offset in offsets[:-1])
    declined = Variable(memory.equals(0).count())
    with code.when(declined.value.equals(0), declined):
        declined.value = reader.ordinary.emit_read(record, values, states)
    with code.when(declined.value.equals(0), declined):
        declined.value = program.call_for_one_row(workspace, values, states, members)
    result = Variable(code.integer(0))
    with code.when(declined.value.equals(0), result):
        result.value = _make_result(Members(members, program.result_type), program, grades, reasons)
    with code.when(declined.value.differs(0), result):
        result.value = _new_reference(constant_object(code, None))
    call_api("PyMem_Free", memory)
    function = python_function(
        code.compile(result.value), ctypes.py_object, ctypes.c_void_p, ctypes.py_object
    )
    return partial(function, None)


def _make_result(
    members: Members,
    program: Program,
    grades: Sequence[str],
    table: Sequence[tuple[str, str | None]],
) -> Integer:
    width = program.result_type["reasons"].shape[0]
    return _construct(
        Result,
        _float_or_none(members.number("score")),
        _float_or_none(members.number("raw_score")),
        _float_or_none(members.number("bad_probability")),
        _choose(grades, members.integer("grade")),
        _choose(OUTCOMES, members.integer("outcome")),
        _make_reasons(members, width, table),
    )


def _make_reasons(members: Members, width: int, table: Sequence[tuple[str, str | None]]) -> Integer:
    code = members.address.code
    entries = members.integers("reasons")
    count = Variable(code.integer(0))
    with code.loop(width, count) as place:
        count.value += (entries[place] >= 0).count()
    # A card that gives no reasons for its scores has None, and not an empty list.
    has_list = count.value.differs(0) | has_reasons(table)
    made = Variable(code.integer(0))
    with code.when(has_list, made):
        made.value = call_api("PyList_New", count.value)
    with code.when(~has_list, made):
        made.value = _new_reference(constant_object(code, None))
    reasons = made.value
    with code.loop(reasons.equals(0).choose_integer(0, count.value)) as place:
        reason = _construct(
            Reason,
            _choose([reason_code for reason_code, _ in table], entries[place]),
            _choose([text for _, text in table], entries[place]),
            _float_or_none(members.numbers("reason_points")[place]),
        )
        call_api("PyList_SetItem", reasons, place, reason)
    return reasons


def _construct(kind: type, *arguments: Integer) -> Integer:
    """Emit a call of a class with new references, which it releases. Any may be null for no memory.

    The result is null if the call failed, and ctypes then raises the exception.
    """
    code = arguments[0].code
    passed = Integers(code.stack_cells(len(arguments)))
    complete = code.flag(True)
    for position, argument in enumerate(arguments):
        passed[position] = argument
        complete &= argument.differs(0)
    made = Variable(code.integer(0))
    with code.when(complete, made):
        count = code.integer(len(arguments))
        callee = constant_object(code, kind)
        made.value = call_api("PyObject_Vectorcall", callee, passed.address, count, code.integer(0))
    for argument in arguments:
        call_api("Py_DecRef", argument)
    return made.value


def _choose(objects: Sequence[object], index: Integer) -> Integer:
    """Emit a new reference to one of the objects, or to None for the index -1."""
    kept = (None, *objects)
    addresses = np.array(list(map(id, kept)), np.int64)
    table = Integers(index.code.address((kept, addresses), addresses.ctypes.data))
    return _new_reference(table[index + 1])


def _float_or_none(number: Number) -> Integer:
    code = number.code
    made = Variable(code.integer(0))
    with code.when(number.is_missing(), made):
        made.value = _new_reference(constant_object(code, None))
    with code.when(~number.is_missing(), made):
        made.value = call_api("PyFloat_FromDouble", number)
    return made.value


def _new_reference(value: Integer) -> Integer:
    call_api("Py_IncRef", value)
    return value
