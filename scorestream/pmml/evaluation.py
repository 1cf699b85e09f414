"""What is known while the code for one row is written: its fields, faults and predictions.

Every expression and model has an `emit` method, which adds the code that computes it. Expressions
are computed whether or not their value will be used, since that needs no jump. So each is told when
it is `needed`, and a fault counts only then.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scorestream.errors import InvalidApplication
from scorestream.pmml.native.kernel import FAULT, Kernel, Program
from scorestream.pmml.native.memory import Integers, Numbers
from scorestream.pmml.native.registers import Flag, Integer, Number, Variable
from scorestream.pmml.values import Column, Plain, Strings

Needed = Flag | bool
"""Whether the value will be used."""


class Fault(NamedTuple):
    """Why a row has no result."""

    code: str
    field: str | None
    message: str


class Prediction(NamedTuple):
    """What a model made of the row. Each number is NaN if the model did not run."""

    ran: Flag
    value: Number
    """A number, or the probability of the first class."""
    total: Number
    """The sum of the model's parts, before any link function or Target."""
    vote: Number
    """1 if it predicts the first class, and 0 if the second."""


class Trace(NamedTuple):
    """How a scorecard, regression or set of trees came by its sum, for explaining it."""

    points: Sequence[Number] = ()
    """Of each characteristic or term."""
    attributes: Sequence[Integer] = ()
    """The position of each characteristic's matching attribute, or -1."""
    columns: Numbers | None = None
    """The values that trees test."""
    leaves: Integers | None = None
    """The state at which each tree ended."""


class CompiledCode(NamedTuple):
    """A program, and what its numbered faults mean."""

    program: Program
    faults: Sequence[Fault]

    def run(
        self, values: Column, states: NDArray[np.uint8], strings: Strings
    ) -> tuple[NDArray[np.void], dict[int, InvalidApplication]]:
        """Return each row's result record, and the first fault of each row that has one."""
        results, any_fault = self.program.run(values, states, strings)
        if not any_fault:
            return results, {}
        rows = np.flatnonzero(results[FAULT])
        numbers = results[FAULT][rows].tolist()
        errors = {number: InvalidApplication(*self.faults[number - 1]) for number in set(numbers)}
        return results, dict(zip(rows.tolist(), map(errors.__getitem__, numbers), strict=True))


class EvaluationContext:
    """The code for one row, as it is being written. Each field is computed once."""

    def __init__(self, fields: Sequence[object]) -> None:
        """`fields` has the input field of each line of the matrix that the code will read."""
        self.kernel = Kernel(len(fields))
        self.code = self.kernel.code
        self.on_trace: Callable[[object, Trace], None] = lambda model, trace: None
        """Called within the code of each scorecard, regression or set of trees, with its trace."""
        self.reason_code: Callable[[int], Number] | None = None
        """Emits the reason code of a rank, once scoring is over."""
        self.may_abstain = False
        """Whether a model that has no prediction gives NaN, in place of a fault."""
        self._lines = {field: line for line, field in enumerate(fields)}
        self._faults: list[Fault] = []
        self._no_fault = self.code.integer(0)
        self._fault = Variable(self._no_fault)
        self._derived: dict[object, tuple[Number, Integer]] = {}
        self._predictions: dict[object, Prediction] = {}

    def input(self, field: object) -> Number:
        """Emit an input's value."""
        return self.kernel.value(self._lines[field])

    def derived(
        self, field: object, emit: "Callable[[EvaluationContext, Needed], Number]", needed: Needed
    ) -> Number:
        """Emit a derived field's value, and its fault if it has one and is needed."""
        if field not in self._derived:
            earlier = self._fault.value
            self._fault.value = self._no_fault
            self._derived[field] = emit(self, True), self._fault.value
            self._fault.value = earlier
        value, fault = self._derived[field]
        if fault is not self._no_fault:
            self._record(self.code.flag(needed), fault)
        return value

    def call_python(
        self, function: Callable[..., Plain], types: Sequence[str], arguments: Sequence[Number]
    ) -> Number:
        """Emit a call of a function of plain values. A missing argument makes it missing."""

        def call(strings: Strings, numbers: list[float]) -> float:
            values = list(map(strings.plain, numbers, types))
            return math.nan if None in values else float(strings.code(function(*values)))

        return self.kernel.call_python(call, arguments)

    def fail(self, condition: Flag, fault: Fault) -> None:
        """Emit that the row has no result if the condition holds. Its first fault stands."""
        self._faults.append(fault)
        self._record(condition, self.code.integer(len(self._faults)))

    def fail_to_predict(self, condition: Flag, fault: Fault) -> None:
        """As `fail`, for a model with no prediction, which an ensemble may do without."""
        if not self.may_abstain:
            self.fail(condition, fault)

    @contextmanager
    def when(self, condition: Flag, *variables: Variable[Number]) -> Iterator[None]:
        """Run the body only if the condition holds. It may change these variables, and fail."""
        if condition.constant:
            yield
            return
        derived = dict(self._derived)
        earlier = set(self._predictions)
        skipped = self.prediction(None)
        with self.code.when(condition, self._fault, *variables) as branch:
            yield
            made = {
                model: list(map(branch.result, prediction, skipped))
                for model, prediction in self._predictions.items()
                if model not in earlier
            }
        self._derived = derived
        for model, parts in made.items():
            self._predictions[model] = Prediction(*(part.value for part in parts))  # type: ignore[arg-type]

    def keep(self, model: object, prediction: Prediction) -> None:
        """Keep a model's prediction for its Output fields."""
        self._predictions[model] = prediction

    def prediction(self, model: object) -> Prediction:
        """Return what a model has made of the row so far."""
        missing = self.code.number(math.nan)
        not_run = Prediction(self.code.flag(False), missing, missing, missing)
        return self._predictions.get(model, not_run)

    @contextmanager
    def supposing(self, predictions: Mapping[object, Prediction]) -> Iterator[None]:
        """Let the body's expressions see these predictions in place of the real ones."""
        derived = self._derived
        real = self._predictions
        self._derived = {}
        self._predictions = {**real, **predictions}
        yield
        self._derived = derived
        self._predictions = real

    def missing_if_faulty(self, emit: "Callable[[EvaluationContext, Needed], Number]") -> Number:
        """Emit a value that is missing where it has a fault, which then does not fail the row."""
        earlier = self._fault.value
        self._fault.value = self._no_fault
        value = emit(self, True)
        if self._fault.value is not self._no_fault:
            value = self._fault.value.equals(0).choose(value, math.nan)
        self._fault.value = earlier
        return value

    def compile(self) -> CompiledCode:
        """Return the finished code."""
        return CompiledCode(self.kernel.compile(self._fault.value), self._faults)

    def _record(self, condition: Flag, fault: Integer) -> None:
        if condition.constant == 0:
            return
        earlier = self._fault.value
        found = condition.choose_integer(fault, 0)
        is_first = self.code.flag(True) if earlier is self._no_fault else earlier.equals(0)
        self._fault.value = is_first.choose_integer(found, earlier)
