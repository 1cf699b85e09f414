"""Small PMML files, written in a line or two."""

from scorestream.errors import InvalidApplication
from scorestream.scoring import build
from scorestream.scoring.config import to_config

ALWAYS = "<True/>"


def pmml(model, shared="", declared=None, **fields):
    """A file whose fields are name="type". Each SCHEMA in the model becomes their MiningSchema."""
    fields = fields or {"x": "double"}
    dictionary = "".join(
        f'<DataField name="{name}" dataType="{kind}">{(declared or {}).get(name, "")}</DataField>'
        for name, kind in fields.items()
    )
    schema = "".join(f'<MiningField name="{name}"/>' for name in fields)
    return (
        f'<PMML xmlns="http://www.dmg.org/PMML-4_4" version="4.4">\n'
        f"<DataDictionary>{dictionary}</DataDictionary>\n"
        f"<TransformationDictionary>{shared}</TransformationDictionary>\n"
        f"{model.replace('SCHEMA', f'<MiningSchema>{schema}</MiningSchema>')}</PMML>"
    ).encode()


def when(field, operator, value=None):
    written = "" if value is None else f'value="{value}"'
    return f'<SimplePredicate field="{field}" operator="{operator}" {written}/>'


def both(*predicates):
    return f'<CompoundPredicate booleanOperator="and">{"".join(predicates)}</CompoundPredicate>'


def characteristic(*attributes, code=None, baseline=None):
    """Each attribute is a predicate and its points."""
    body = "".join(
        f'<Attribute partialScore="{points}">{p}</Attribute>' for p, points in attributes
    )
    own = f'reasonCode="{code}" baselineScore="{baseline}"' if code else ""
    return f"<Characteristic {own}>{body}</Characteristic>"


def scorecard(*characteristics, extra="", options=""):
    codes = str("reasonCode" in "".join(characteristics)).lower()
    return (
        f'<Scorecard functionName="regression" useReasonCodes="{codes}" {options}>SCHEMA{extra}'
        f"<Characteristics>{''.join(characteristics)}</Characteristics></Scorecard>"
    )


def linear(intercept=0, extra="", **coefficients):
    return (
        f'<RegressionModel functionName="regression">SCHEMA{extra}'
        f'<RegressionTable intercept="{intercept}">{_terms(coefficients)}</RegressionTable>'
        "</RegressionModel>"
    )


def logistic(intercept=0, extra="", **coefficients):
    """The probability of class 1."""
    return (
        f'<RegressionModel functionName="classification" normalizationMethod="logit">SCHEMA{extra}'
        f'<RegressionTable intercept="{intercept}" targetCategory="1">{_terms(coefficients)}'
        '</RegressionTable><RegressionTable intercept="0" targetCategory="0"/></RegressionModel>'
    )


def node(predicate, score, *children, options=""):
    return f'<Node score="{score}" {options}>{predicate}{"".join(children)}</Node>'


def tree(root, options=""):
    return f'<TreeModel functionName="regression" {options}>SCHEMA{root}</TreeModel>'


def segmented(method, *segments, extra="", function="regression"):
    """Each segment is a predicate and a model, and perhaps a weight."""
    body = "".join(
        f'<Segment weight="{(*weight, 1)[0]}">{predicate}{model}</Segment>'
        for predicate, model, *weight in segments
    )
    return (
        f'<MiningModel functionName="{function}">SCHEMA{extra}'
        f'<Segmentation multipleModelMethod="{method}">{body}</Segmentation></MiningModel>'
    )


def output(name, body="", options=""):
    return f'<Output><OutputField name="{name}" {options}>{body}</OutputField></Output>'


def model_of(document, sample=None, **settings):
    """The model under the model.toml whose sections are given."""
    return build(document, to_config(settings), sample)


def raw(model, **features):
    """The raw score, or the error's code."""
    try:
        return model.score(features).raw_score
    except InvalidApplication as error:
        return error.code


def _terms(coefficients):
    return "".join(
        f'<NumericPredictor name="{n}" coefficient="{c}"/>' for n, c in coefficients.items()
    )
