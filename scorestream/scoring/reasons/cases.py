"""Whether a factor cost points for an ordinary value, a special code or a missing value.

Each case has its own wording: someone whose income is unknown is not told that it is too low.
"""

from itertools import accumulate

from scorestream.pmml.inputs import MISSING, VALID, InputField
from scorestream.pmml.native.kernel import Kernel
from scorestream.pmml.native.memory import Integers, Numbers
from scorestream.pmml.native.registers import Flag, Integer, Variable
from scorestream.pmml.predicates import Predicate, Test
from scorestream.pmml.values import NUMERIC, fold, single
from scorestream.scoring.config import Config
from scorestream.scoring.engine.compiled import CompiledModel
from scorestream.scoring.engine.factors import Factor
from scorestream.scoring.engine.thin_data import last_absent_state
from scorestream.scoring.formats import Fix

ORDINARY_CASE, SPECIAL_CASE, MISSING_CASE = range(CASES := 3)


class Cases:
    """Tables by factor, and by attribute as `Ranker` numbers them."""

    def __init__(self, engine: CompiledModel, config: Config) -> None:
        has_fix = config.has_fix(Fix.SPECIAL_REASONS)
        fields = engine.document.inputs
        self._last_absent_states = [
            last_absent_state(field)
            if has_fix or field.treatment.missing_replacement is None
            else MISSING
            for field in fields
        ]
        lines = [[engine.field_index[name] for name in factor.fields] for factor in engine.factors]
        self._has_one_field_each = all(len(own) == 1 for own in lines)
        self._lines = [line for own in lines for line in own]
        self._line_starts = list(accumulate(map(len, lines), initial=0))
        declared = {fold(name): codes for name, codes in config.fields.special_codes.items()}
        codes = [
            [(line, code) for line in own for code in _special_codes(fields[line], declared)]
            for own in (lines if has_fix else ())
        ]
        self._special = [pair for own in codes for pair in own]
        self._special_starts = list(accumulate(map(len, codes), initial=0))
        self._for_missing = [
            has_fix and is_for_missing
            for factor in engine.factors
            for is_for_missing in (False, *_attributes_for_missing(factor))
        ]

    def emit(self, kernel: Kernel, factor: Integer, attribute: Integer) -> Integer:
        """Emit the case. A factor's value is missing if all of its fields are."""
        code = kernel.code
        is_missing = self._emit_all_absent(kernel, factor)
        if any(self._for_missing):
            is_missing |= Integers.constant(code, self._for_missing)[attribute].differs(0)
        present = self._emit_is_special(kernel, factor).choose_integer(SPECIAL_CASE, ORDINARY_CASE)
        return is_missing.choose_integer(MISSING_CASE, present)

    def _emit_all_absent(self, kernel: Kernel, factor: Integer) -> Flag:
        code = kernel.code

        def is_absent(position: Integer) -> Flag:
            line = Integers.constant(code, self._lines)[position]
            state = kernel.state(line)
            last = Integers.constant(code, self._last_absent_states)[line]
            return state.differs(VALID) & (state <= last)

        if self._has_one_field_each:
            return is_absent(factor)
        starts = Integers.constant(code, self._line_starts)
        all_absent = Variable(starts[factor] < starts[factor + 1])
        with code.loop(starts[factor + 1], all_absent, start=starts[factor]) as position:
            all_absent.value &= is_absent(position)
        return all_absent.value

    def _emit_is_special(self, kernel: Kernel, factor: Integer) -> Flag:
        code = kernel.code
        found = Variable(code.flag(False))
        if self._special:
            starts = Integers.constant(code, self._special_starts)
            lines = Integers.constant(code, [line for line, _ in self._special])
            values = Numbers.constant(code, [value for _, value in self._special])
            with code.loop(starts[factor + 1], found, start=starts[factor]) as position:
                found.value |= kernel.value(lines[position]).equals(values[position])
        return found.value


def _special_codes(field: InputField, declared: dict[str, tuple[float, ...]]) -> list[float]:
    codes = declared.get(fold(field.name), ()) if field.type in NUMERIC else ()
    return [single(code) if field.type == "float" else code for code in codes]


def _attributes_for_missing(factor: Factor) -> list[bool]:
    """Such an attribute may test a ratio, which is missing although one of its fields is not."""
    if factor.characteristic is None:
        return [False]
    return [_tests_for_missing(item.predicate) for item in factor.characteristic.attributes]


def _tests_for_missing(predicate: Predicate) -> bool:
    return isinstance(predicate, Test) and predicate.operator == "isMissing"
