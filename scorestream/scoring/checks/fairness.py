"""Fields that Regulation B keeps out of a score, and its rule for applicants of 62 and over."""

import re
from collections.abc import Iterator

from scorestream.pmml.values import fold
from scorestream.scoring.checks.age import check_age
from scorestream.scoring.checks.findings import Finding
from scorestream.scoring.scorer import Scorer

_HINTS = {
    "sex": r"sex|gender|male|female|pregnan\w*",
    "race": r"race|racial|ethnic\w*|hispanic",
    "religion": r"religio\w*|faith",
    "national origin": r"nationality|national origin|foreign worker|birthplace|"
    r"(country|place) of (birth|origin)|(birth|native) country",
    "marital status": r"marital\w*|married|marriage|divorced|widowed|civil status|personal status",
    "age": r"age|dob|birth\w*",
}
_THINGS_WITH_AN_AGE = re.compile(
    r"\b(accounts?|acct|credit|file|oldest|newest|trades?|tradelines?|lines?|loan|vehicle|car|"
    r"business|company|property|email|phone|device|bureau|history|relationship)\b"
)


def protected_hint(name: str) -> str | None:
    """Return the protected ground that a field's name suggests, such as "sex" or "age"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    words = " ".join(re.findall(r"[^\W\d_]+", spaced.casefold()))
    for ground, pattern in _HINTS.items():
        if re.search(rf"\b({pattern})\b", words):
            return None if ground == "age" and _THINGS_WITH_AN_AGE.search(words) else ground
    return None


def check_fairness(scorer: Scorer) -> Iterator[Finding]:
    """Yield errors for fields that model.toml declares, and warnings going by names."""
    engine, declared = scorer.engine, scorer.config.fields
    protected = set(map(fold, declared.protected))
    age = engine.reader.names.meaning(declared.age)
    if declared.age is not None and age is None:
        message = f"age names {declared.age}, which is not an input of the model"
        yield Finding("error", "unknown_field", "[fields]", message, "Correct it or remove it")
    for name in (item.name for item in engine.inputs if item.used):
        hint = protected_hint(name)
        if fold(name) in protected:
            message = "a protected field may not be scored or used by a rule"
            yield Finding("error", "protected_field", name, message, "Take it out of the model")
        elif name == age:
            yield from check_age(engine, name, "error")
        elif hint == "age" and age is None:
            yield from check_age(engine, name, "warning")
        elif hint not in (None, "age"):
            message = f"its name suggests {hint}, which is protected and may not be scored"
            fix = "If it is that, take it out of the model"
            yield Finding("warning", "protected_field", name, message, fix)
