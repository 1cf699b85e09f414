"""A version as one SQL query that gives the same scores, outcomes and reasons."""

from collections.abc import Sequence
from typing import NamedTuple

from scorestream.errors import ScorestreamError
from scorestream.pmml.native.maths import DECIMAL_SCALE, RELATIVE_NOISE, SIZE_OF_TERMS
from scorestream.points_tables.card import PointsCharacteristic
from scorestream.points_tables.from_model import NO_ATTRIBUTE, table_of
from scorestream.points_tables.partition import Partition
from scorestream.points_tables.sql_rules import absence_lookup, rule_lookups
from scorestream.points_tables.sql_text import (
    NULL,
    sql_case,
    sql_double,
    sql_lookup,
    sql_name,
    sql_number,
    sql_string,
)
from scorestream.scoring import Model
from scorestream.scoring.formats import Fix
from scorestream.scoring.results import MISSING_INFORMATION

DEFAULT_TABLE = "applications"

_FLAGS = {True: "1", False: "0", None: NULL}
_DECISION = "row_id, application_id, score, grade, outcome, error"


class _Cause(NamedTuple):
    """What a column makes a reason when it has one value."""

    column: str
    value: int
    code: str
    shortfall: float | None
    """None for a reason of the policy, which comes before those of the points."""


def write_sql(model: Model, table: str = DEFAULT_TABLE) -> str:
    """Return the query. It reads the rows of `table`, which may be `schema.table`.

    Raises ScorestreamError for a version that has anything which the query would leave out.
    """
    config = model.config
    try:
        for section in ("values", "cards", "offer"):
            if getattr(config, section):
                raise ScorestreamError(f"it has [{section}]")
        query = _Query(model, table)
    except ScorestreamError as error:
        raise ScorestreamError(
            f"this version cannot be written as SQL: {error}. Use `scorestream score` instead"
        ) from None
    return query.text()


class _Query:
    """Finds each row's bins, adds their points, decides, and then ranks what cost points."""

    def __init__(self, model: Model, table: str) -> None:
        self._model = model
        self._table = ".".join(map(sql_name, table.split(".")))
        self._lookups: dict[str, str] = {}
        self._fields: dict[str, str] = {}
        self._causes: list[_Cause] = []
        self._rule_columns: dict[str, list[str]] = {"decline": [], "refer": []}
        for number, (rule, fires) in enumerate(rule_lookups(model), 1):
            column = f"rule_{number}"
            self._lookups[column] = sql_lookup(_input(fires.field.name), fires, _FLAGS.__getitem__)
            self._fields[column] = fires.field.name
            self._rule_columns[rule.outcome].append(column)
            self._causes.append(_Cause(column, 1, rule.code, None))
        exported = table_of(model)
        self._thin = self._add_thin_data()
        self._terms = [sql_double(exported.table.base_points)]
        self._has_decimals = exported.table.base_points % 1 != 0
        for line, characteristic in enumerate(exported.table.characteristics):
            self._add_characteristic(
                f"bin_{line + 1}",
                characteristic,
                exported.attributes[line],
                exported.positions[line],
            )

    def text(self) -> str:
        steps = {"binned": self._binned(), **self._scoring_steps(), "decided": self._decided()}
        if self._causes:
            steps |= self._ranking_steps()
            result = self._with_reasons()
        else:
            result = "SELECT application_id, score, grade, outcome, error\nFROM decided"
        named = ",\n".join(f"{name} AS (\n{step}\n)" for name, step in steps.items())
        digest = self._model.definition.digest
        return f"-- Written by scorestream for the version {digest}\nWITH {named}\n{result}\n"

    def _add_thin_data(self) -> str | None:
        """Return the expression that is 1 for a row referred for thin data, if any can be."""
        thin_data = self._model.scorer.thin_data
        if thin_data is None or not self._model.scorer.engine.bands.gives_outcomes:
            return None
        for position in {*thin_data.counted, *thin_data.never_missing}:
            absent = absence_lookup(self._model, position)
            lookup = sql_lookup(_input(absent.field.name), absent, _FLAGS.__getitem__)
            self._lookups[f"absent_{position + 1}"] = lookup
        count = " + ".join(f"absent_{position + 1}" for position in thin_data.counted) or "0"
        lacks = [f"absent_{position + 1} = 1" for position in thin_data.never_missing]
        self._causes.append(_Cause("thin", 1, MISSING_INFORMATION, None))
        branches = [(f"{column} = 1", "0") for column in self._rule_columns["decline"]]
        branches.append((" OR ".join([*lacks, f"{count} >= {thin_data.limit}"]), "1"))
        return sql_case(branches, "0")

    def _add_characteristic(
        self,
        column: str,
        characteristic: PointsCharacteristic,
        attributes: Partition[int],
        positions: Sequence[int],
    ) -> None:
        numbers = {at: str(at + 1) for at in positions} | {NO_ATTRIBUTE: NULL}
        field = characteristic.field
        self._lookups[column] = sql_lookup(_input(field), attributes, numbers.__getitem__)
        self._fields[column] = field
        bins = list(zip(positions, characteristic.bins, strict=True))
        points = [(numbers[at], sql_double(bin.points)) for at, bin in bins]
        self._terms.append(sql_case(points, subject=column))
        self._has_decimals |= any(bin.points % 1 != 0 for _, bin in bins)
        if (baseline := characteristic.baseline) is not None:
            direction = -1 if self._model.high_is_bad else 1
            self._causes += [
                _Cause(column, at + 1, bin.code, direction * (baseline - bin.points))
                for at, bin in bins
                if bin.code
            ]

    def _binned(self) -> str:
        columns = {"application_id": _input("application_id")} | self._lookups
        return f"{_select(columns)}\nFROM {self._table} AS a"

    def _scoring_steps(self) -> dict[str, str]:
        unreadable = [
            (f"{column} IS NULL", sql_string(f"{field} has a value that the model cannot score"))
            for column, field in self._fields.items()
        ]
        is_noisy = self._has_decimals and self._model.config.has_fix(Fix.DECIMAL_POINTS)
        total = "total" if is_noisy else "points"
        columns = {total: " +\n".join(self._terms), "error": sql_case(unreadable)}
        if self._thin:
            columns["thin"] = self._thin
        summed = f"{_select(columns, 'binned.*')}\nFROM binned"
        if not is_noisy:
            return {"scored": summed}
        exact = _select({"points": _as_decimal(total)}, "summed.*")
        return {"summed": summed, "scored": f"{exact}\nFROM summed"}

    def _decided(self) -> str:
        grades = sorted(self._model.config.grades.items(), key=lambda grade: -grade[1])
        lowest = [(f"points >= {sql_number(score)}", sql_string(name)) for name, score in grades]
        columns = {
            "row_id": "ROW_NUMBER() OVER ()",
            "score": "CASE WHEN error IS NULL THEN points END",
            "grade": _unless_in_error(lowest, NULL),
            "outcome": self._outcome(),
        }
        return f"{_select(columns, 'scored.*')}\nFROM scored"

    def _outcome(self) -> str:
        policy = self._model.config.policy
        cut_offs = {
            "decline": {"<=": policy.decline_at_or_below, ">=": policy.decline_at_or_above},
            "refer": {"<=": policy.refer_at_or_below, ">=": policy.refer_at_or_above},
        }
        branches = [("thin = 1", "'refer'")] if self._thin else []
        for outcome, limits in cut_offs.items():
            conditions = [f"{column} = 1" for column in self._rule_columns[outcome]]
            conditions += [
                f"points {sign} {sql_number(score)}"
                for sign, score in limits.items()
                if score is not None
            ]
            if conditions:
                branches.append((" OR ".join(conditions), sql_string(outcome)))
        return _unless_in_error(branches, "'approve'" if branches else NULL)

    def _ranking_steps(self) -> dict[str, str]:
        """Give each row a line for each rule and characteristic, and sum these by reason code."""
        columns = dict.fromkeys(cause.column for cause in self._causes)
        slots = {column: slot for slot, column in enumerate(columns, 1)}
        causes = ",\n".join(
            f"  ({slots[column]}, {value}, {sql_string(code)}, {int(shortfall is None)},"
            f" {sql_double(shortfall or 0)})"
            for column, value, code, shortfall in self._causes
        )
        found = sql_case([(str(slot), column) for column, slot in slots.items()], subject="s.slot")
        return {
            "causes (slot, bin, code, by_policy, shortfall)": f"VALUES\n{causes}",
            "costs": (
                f"SELECT {_DECISION}, c.code, MIN(c.slot) AS slot, MAX(c.by_policy) AS by_policy,\n"
                "  CASE WHEN MAX(c.by_policy) = 0 THEN ROUND(SUM(c.shortfall) * 1e9) / 1e9 END"
                " AS cost\n"
                "FROM decided\nCROSS JOIN (SELECT DISTINCT slot FROM causes) AS s\n"
                f"LEFT JOIN causes AS c ON error IS NULL AND c.slot = s.slot AND c.bin = {found}\n"
                f"GROUP BY {_DECISION}, c.code"
            ),
            "ranked": (
                "SELECT costs.*, CASE WHEN by_policy = 1 OR cost > 0 THEN ROW_NUMBER() OVER (\n"
                "  PARTITION BY row_id\n"
                "  ORDER BY COALESCE(by_policy, 0) DESC, COALESCE(cost, 0) DESC, slot\n"
                ") END AS place\nFROM costs"
            ),
        }

    def _with_reasons(self) -> str:
        columns = {}
        for place in range(1, self._model.reason_width + 1):
            is_given = f"place = {place}"
            if place > self._model.config.policy.max_reasons:
                is_given += " AND by_policy = 1"
            columns[f"reason_{place}"] = f"MAX(CASE WHEN {is_given} THEN code END)"
            columns[f"reason_{place}_points"] = f"MAX(CASE WHEN {is_given} THEN cost END)"
        return (
            f"{_select(columns, 'application_id, score, grade, outcome')},\n  error\n"
            f"FROM ranked\nGROUP BY {_DECISION}\nORDER BY row_id"
        )


def _as_decimal(column: str) -> str:
    """What the engine's `sum_as_decimal` makes of a sum of points."""
    nearest = f"ROUND({column} * {DECIMAL_SCALE:g}) / {DECIMAL_SCALE:g}"
    noise = f"(ABS({column}) + {SIZE_OF_TERMS:g}) * {RELATIVE_NOISE:g}"
    return sql_case([(f"ABS({nearest} - {column}) <= {noise}", nearest)], column)


def _input(name: str) -> str:
    # Qualified, because SQLite takes an unknown name in double quotes for a string.
    return f"a.{sql_name(name)}"


def _select(columns: dict[str, str], first: str | None = None) -> str:
    lines = [f"{expression} AS {name}" for name, expression in columns.items()]
    return "SELECT\n" + ",\n".join([first, *lines] if first else lines)


def _unless_in_error(branches: list[tuple[str, str]], otherwise: str) -> str:
    return sql_case([("error IS NOT NULL", "CAST(NULL AS TEXT)"), *branches], otherwise)
