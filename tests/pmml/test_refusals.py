"""What is not implemented, or past a limit, is refused at load by name and line."""

import pytest

from scorestream.errors import ScorestreamError
from scorestream.pmml.xml import MAX_BYTES, MAX_ELEMENTS
from tests.support.pmml import (
    ALWAYS,
    linear,
    logistic,
    model_of,
    output,
    pmml,
    raw,
    segmented,
    when,
)

X = '<FieldRef field="x"/>'
READS_R = (
    '<OutputField name="s" feature="transformedValue"><FieldRef field="r"/></OutputField></Output>'
)


def derived(name, expression):
    return f'<DerivedField name="{name}" dataType="double">{expression}</DerivedField>'


def nested(depth):
    return pmml(
        linear(v=1), derived("v", '<Apply function="abs">' * depth + X + "</Apply>" * depth)
    )


def function(name, body):
    return f'<DefineFunction name="{name}"><ParameterField name="x"/>{body}</DefineFunction>'


def doubling_functions():
    call = '<Apply function="f{}">' + X + "</Apply>"
    functions = [
        function(f"f{n}", f'<Apply function="+">{call.format(n - 1) * 2}</Apply>')
        for n in range(1, 30)
    ]
    return pmml(linear(v=1), function("f0", X) + "".join(functions) + derived("v", call.format(29)))


def long_chain_of_fields():
    fields = [derived(f"d{n}", f'<FieldRef field="d{n - 1}"/>') for n in range(1, 2000)]
    return pmml(linear(d1999=1), derived("d0", X) + "".join(fields))


def entities():
    levels = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 10}">' for n in range(1, 10))
    return f'<!DOCTYPE PMML [<!ENTITY e0 "ha">{levels}]><PMML version="&e9;"/>'.encode()


REFUSED = {
    "NeuralNetwork at line 4: not implemented": lambda: pmml("<NeuralNetwork/>"),
    'function "normalIDF" is not implemented': lambda: pmml(
        linear(v=1), derived("v", f'<Apply function="normalIDF">{X}</Apply>')
    ),
    "Aggregate at line 3": lambda: pmml(linear(v=1), derived("v", '<Aggregate field="x"/>')),
    'normalizationMethod="simplemax"': lambda: pmml(logistic().replace("logit", "simplemax")),
    'multipleModelMethod="median"': lambda: pmml(segmented("median", (ALWAYS, linear()))),
    'dataType="blob"': lambda: pmml(linear(), x="blob"),
    "make one of a date with dateDaysSinceYear": lambda: pmml(linear(x=1), x="date"),
    'feature="residual"': lambda: pmml(
        linear(extra=output("r", options='feature="residual"').replace("</Output>", READS_R))
    ),
    "a reason code as an input": lambda: pmml(
        segmented(
            "modelChain",
            (ALWAYS, linear(extra=output("r", options='feature="reasonCode"'))),
            (when("r", "equal", "A"), linear()),
        )
    ),
    "needs a number": lambda: pmml(linear(x=1), x="string"),
    'coefficient="NaN" is not a number': lambda: pmml(linear(x="NaN")),
    "in terms of itself": lambda: pmml(linear(v=1), derived("v", '<FieldRef field="v"/>')),
    "DOCTYPE at line 1": lambda: b'<!DOCTYPE PMML SYSTEM "absent.dtd">' + pmml(linear()),
    "DOCTYPE|entity": entities,
    "not well-formed": lambda: b"name,score\nA,1\n",
    "nested more than 200": lambda: nested(220),
    "PMML is nested more than 200": lambda: nested(5000),
    "expressions are nested": long_chain_of_fields,
    "limit of 200,000 expressions": doubling_functions,
    "limit of 100 chained": lambda: pmml(segmented("modelChain", *[(ALWAYS, linear())] * 101)),
    "limit of 64 MiB": lambda: b" " * (MAX_BYTES + 1),
    "limit of 1,000,000 elements": lambda: b"<a/>" * (MAX_ELEMENTS + 1),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refused(message):
    with pytest.raises(ScorestreamError, match=message):
        model_of(REFUSED[message]())


def test_nesting_up_to_the_limit_is_scored():
    assert raw(model_of(nested(190)), x=-3) == 3


def test_the_longest_chain_is_scored():
    links = [
        (ALWAYS, linear(1, output(f"p{n}"), **{f"p{n - 1}" if n else "x": 1})) for n in range(100)
    ]
    model = model_of(pmml(segmented("modelChain", *links)))
    assert raw(model, x=0) == 100
    assert model.description.kind == "regression"


def test_utf_16_is_read():
    assert raw(model_of(pmml(linear(é=2), é="double").decode().encode("utf-16")), é=2) == 4
