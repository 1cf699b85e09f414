"""Which fields fair-lending law protects, going by model.toml or else by their names."""

import re

from scorestream.pmml.values import fold
from scorestream.scoring.config import Fields

_BIRTH = r"dob|yob|born|birth\w*"
_HINTS = {
    "sex": r"sex|gender|male|female|pregnan\w*",
    "race": r"race|racial|ethnic\w*|hispanic",
    "religion": r"religio\w*|faith",
    "national origin": r"nationality|national origin|foreign worker|birthplace|"
    r"(country|place) of (birth|origin)|(birth|native) country",
    "marital status": r"marital\w*|married|marriage|divorced|widowed|civil status|personal status",
    "public assistance": r"(public|government|social) ?assistance|welfare|food ?stamps?|tanf|"
    r"medicaid|snap (benefits?|recipient)",
    "age": rf"age|{_BIRTH}",
}
_THINGS_WITH_AN_AGE = re.compile(
    r"\b(accounts?|acct|credit|file|oldest|newest|trades?|tradelines?|lines?|loan|vehicle|car|"
    r"business|company|property|email|phone|device|bureau|history|relationship)\b"
)


def protected_hint(name: str) -> str | None:
    """Return the protected ground that a field's name suggests, such as "sex" or "age"."""
    words = _words(name)
    for ground, pattern in _HINTS.items():
        if re.search(rf"\b({pattern})\b", words):
            return None if ground == "age" and _THINGS_WITH_AN_AGE.search(words) else ground
    return None


def protected_ground(name: str, fields: Fields) -> str | None:
    """Return why a field is protected, by what [fields] declares or else by its name."""
    if fold(name) in map(fold, fields.protected):
        return "declared"
    if fold(name) == fold(fields.age or ""):
        return "age"
    return None if fold(name) in map(fold, fields.not_protected) else protected_hint(name)


def is_birth_date(name: str) -> bool:
    """Whether a field's name suggests a year or date of birth, which falls as age rises."""
    words = _words(name)
    return bool(re.search(rf"\b({_BIRTH})\b", words)) and "age" not in words.split()


def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W\d_]+", spaced.casefold()))
