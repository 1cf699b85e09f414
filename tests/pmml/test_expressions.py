"""Transformations and built-in functions."""

import math

import pytest

from tests.support.pmml import linear, model_of, output, pmml, raw

X, Y, S = (f'<FieldRef field="{name}"/>' for name in "xys")
INVALID = "invalid_result"


def const(value, kind=None):
    typed = f'dataType="{kind}"' if kind else ""
    return f"<Constant {typed}>{value}</Constant>"


def apply(function, *arguments, options=""):
    return f'<Apply function="{function}" {options}>{"".join(arguments)}</Apply>'


def value_of(expression, shared="", **features):
    """The expression's value as an Output field, where undefined shows as null too."""
    model = linear(extra=output("v", expression, 'feature="transformedValue"'))
    model = model_of(pmml(model, shared, x="double", y="double", s="string"))
    scores = model.score_records([{"x": None, **features}], outputs=True)
    return scores.outputs["v"][0].as_py()


def scored(expression, kind="double", shared="", **features):
    """The expression as a model's whole result."""
    derived = f'<DerivedField name="v" dataType="{kind}">{expression}</DerivedField>'
    document = pmml(linear(v=1), shared + derived, x="double", y="double", s="string")
    return raw(model_of(document), **features)


@pytest.mark.parametrize(
    ("function", "x", "y", "expected"),
    [
        ("-", 7, 2, 5),
        ("/", 7, 2, 3.5),
        ("pow", 2, 10, 1024),
        ("modulo", -11, 3, 1),
        ("threshold", 3, 3, 0),
        ("threshold", 4, 3, 1),
        ("+", 1, None, None),
        ("pow", None, 0, None),
        ("min", 4, None, 4),
        ("max", None, None, None),
        ("sum", 4, None, 4),
        ("product", 4, 3, 12),
        ("avg", 4, None, 4),
        ("median", 4, 7, 5.5),
        ("median", None, 7, 7),
        ("greaterOrEqual", 3, 3, True),
        ("notEqual", 3, None, None),
    ],
)
def test_functions_of_two(function, x, y, expected):
    assert value_of(apply(function, X, Y), x=x, y=y) == expected


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        ("ln", math.e, 1),
        ("log10", 1000, 3),
        ("sqrt", 9, 3),
        ("abs", -2, 2),
        ("floor", -1.5, -2),
        ("ceil", -1.5, -1),
        ("round", 2.5, 3),
        ("rint", 2.5, 2),
        ("isMissing", None, True),
        ("isNotMissing", 0, True),
    ],
)
def test_functions_of_one(function, x, expected):
    assert value_of(apply(function, X), x=x) == pytest.approx(expected)


def test_text_functions():
    code = apply("uppercase", apply("substring", apply("trimBlanks", S), const(2), const(3)))
    assert value_of(apply("concat", code, const("-"), const(7)), s=" abcde ") == "BCD-7"
    assert value_of(apply("isIn", apply("lowercase", S), const("a"), const("b")), s="B") is True
    assert value_of(apply("stringLength", S), s=None) is None


def test_a_constant_takes_the_type_of_the_field_beside_it():
    assert value_of(apply("equal", S, const("007")), s="007") is True
    assert value_of(apply("equal", const("007"), S), s="7") is False


def test_an_undefined_result_is_an_error_and_not_a_missing_value():
    assert (
        scored(apply("if", apply("isMissing", apply("ln", X)), const(1), const(2)), x=-1) == INVALID
    )
    lenient = apply("ln", X, options='invalidValueTreatment="asMissing" defaultValue="9"')
    assert scored(lenient, x=-1) == 9


def test_the_branch_not_taken_cannot_fail():
    shared = f'<DerivedField name="root" dataType="double">{apply("sqrt", X)}</DerivedField>'
    guarded = apply("if", apply("lessThan", X, const(0)), const(0), '<FieldRef field="root"/>')
    assert [scored(guarded, shared=shared, x=x) for x in (-4, 4)] == [0, 2]


def test_casts_keep_the_value_or_fail():
    assert [scored(X, "integer", x=x) for x in (3, 3.5)] == [3, INVALID]
    assert [scored(S, "double", s=s) for s in ("2.5", "two")] == [2.5, INVALID]
    assert scored(X, "float", x=0.1) == 0.10000000149011612


def test_discretize():
    bins = (
        '<Discretize field="x" mapMissingTo="none" defaultValue="other">'
        '<DiscretizeBin binValue="low"><Interval closure="openClosed" leftMargin="0" '
        'rightMargin="5"/></DiscretizeBin><DiscretizeBin binValue="high">'
        '<Interval closure="closedOpen" leftMargin="5" rightMargin="9"/>'
        "</DiscretizeBin></Discretize>"
    )
    found = [value_of(bins, x=x) for x in (0, 5, 5.1, 9, None)]
    assert found == ["other", "low", "high", "other", "none"]


def test_map_values_on_two_fields():
    table = (
        '<MapValues outputColumn="v" defaultValue="0" mapMissingTo="-1">'
        '<FieldColumnPair field="s" column="s"/><FieldColumnPair field="x" column="x"/>'
        "<InlineTable><row><s>own</s><x>1</x><v>10</v></row><row><s>own</s><x>2</x><v>20</v></row>"
        "</InlineTable></MapValues>"
    )
    pairs = [("own", 2), ("Own ", 1), ("rent", 1), ("own", None)]
    assert [value_of(table, s=s, x=x) for s, x in pairs] == [20, 10, 0, -1]


@pytest.mark.parametrize(
    ("outliers", "beyond"), [("asIs", 3), ("asExtremeValues", 2), ("asMissingValues", None)]
)
def test_norm_continuous(outliers, beyond):
    norms = "".join(f'<LinearNorm orig="{a}" norm="{b}"/>' for a, b in [(0, 0), (10, 1), (30, 2)])
    line = f'<NormContinuous field="x" outliers="{outliers}">{norms}</NormContinuous>'
    assert [value_of(line, x=x) for x in (5, 20, 50)] == [0.5, 1.5, beyond]


def test_norm_discrete():
    indicator = '<NormDiscrete field="s" value="own" mapMissingTo="0.5"/>'
    assert [value_of(indicator, s=s) for s in ("own", "rent", None)] == [1, 0, 0.5]


def test_a_defined_function_sees_its_parameters_and_not_the_fields_of_the_same_name():
    function = (
        '<DefineFunction name="ratio" dataType="double"><ParameterField name="x"/>'
        f'<ParameterField name="y" dataType="double"/>{apply("/", X, Y)}</DefineFunction>'
    )
    assert value_of(apply("ratio", Y, const(4)), function, x=100, y=2) == 0.5
