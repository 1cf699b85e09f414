"""Whether each reason that a version can give has wording that an applicant could be sent."""

import re
from collections.abc import Collection, Iterator

from scorestream.pmml.values import fold
from scorestream.scoring.checks.findings import Finding, Severity
from scorestream.scoring.config import Config
from scorestream.scoring.formats import Fix
from scorestream.scoring.model import Model
from scorestream.scoring.reasons.wording import truncated_list

_PLACEHOLDER = re.compile(
    r"(?-i:\b(TODO|TBD|TBC|FIXME|XXX+)\b)|lorem ipsum|placeholder|\?\?|\{\w*\}|"
    r"^\W*(todo|to do|tbd|tbc|fixme|xx+|n/?a|none|null|test|text|wording|"
    r"(reason|code)( code)? ?\d*|fill (me |this )?in|change ?me|\d*)\W*$",
    re.IGNORECASE,
)
# Regulation B, 1002.9(b)(2): neither a failed score nor the lender's own standards is a reason.
_NO_REASON = re.compile(
    r"(qualifying|passing) (credit )?score|credit scoring system|\bcut.?off\b|"
    r"internal (\w+ )?(standards?|polic(y|ies)|criteria|guidelines|requirements)|"
    r"meet our (\w+ )?(standards?|polic(y|ies)|criteria|guidelines|requirements)\W*$|"
    r"^\W*((your|the) )?(low |insufficient )?score( (is|was))?( too low| insufficient)?\W*$|"
    r"(normas|políticas|criterios) intern[ao]s|(puntuación|puntaje) (mínim[ao]|suficiente)",
    re.IGNORECASE,
)
_IDENTIFIER = re.compile(r"_|[a-z][A-Z]|[a-zA-Z][.\d][\w]|[a-zA-Z]\d")


def check_wording(model: Model, severity: Severity) -> Iterator[Finding]:
    """Yield the findings on wording. `severity` is that of a decline which has no reason."""
    config = model.config
    tables = [model.card.scorer.table, *([model.policy.rule_wordings] if model.policy else [])]
    codes = list(dict.fromkeys(code for table in tables for code in table.codes))

    def code_for(key: str) -> str | None:
        return next(filter(None, (table.code_for(key) for table in tables)), None)

    if not _takes_adverse_action(model):
        severity = "warning"
    unworded = list(model.card.scorer.unworded)
    unworded += [code for table in tables[1:] for code, text in table.entries if text is None]
    if unworded:
        message = f"no wording for {truncated_list(list(dict.fromkeys(unworded)), 50)}"
        fix = 'Add a line such as CODE = "Level of income" for each, under [reasons] in model.toml'
        yield Finding(severity, "no_wording", "[reasons]", message, fix)
    for language, wording in config.languages.items():
        translated = set(map(code_for, wording.reasons))
        worded = filter(None, map(code_for, config.reasons))
        if lacking := [code for code in worded if code not in translated]:
            message = f"no translation for {truncated_list(lacking)}"
            fix = "Add it, or notices will use the default wording"
            place = f"[languages.{language}.reasons]"
            yield Finding("warning", "no_translation", place, message, fix)
    if not config.has_fix(Fix.STRICT_CHECKS):
        severity = "warning"
    names = [*codes, *(item.name for item in model.inputs)]
    for place, texts in _sections(config).items():
        if unknown := [key for key in texts if code_for(key) is None]:
            message = f"the version never gives {truncated_list(unknown)}"
            fix = f"Its codes are {truncated_list(codes)}"
            if not codes:
                fix = "It has no reasons until model.toml has [baselines]"
            yield Finding("warning", "unused_wording", place, message, fix)
        for key, text in texts.items():
            if key not in unknown and (fault := wording_fault(text, names)):
                message = f'the wording of {key}, "{text}", {fault}'
                fix = 'Say what about the applicant counted against them, as in "Level of income"'
                yield Finding(severity, "unfit_wording", place, message, fix)


def wording_fault(text: str, names: Collection[str]) -> str | None:
    """Return why an applicant cannot be sent this text, given the version's fields and codes."""
    if _PLACEHOLDER.search(text):
        return "is a placeholder"
    if _NO_REASON.search(text):
        return "is not a specific reason"
    words = set(map(fold, re.findall(r"\w+(?:\.\w+)*", text)))
    # A plain word passes once it is written as a sentence: "Bankruptcy" for `bankruptcy`.
    is_sentence = not (text[0].islower() or text[1:].isupper())
    for name in names:
        is_name = fold(name) == fold(text) and not is_sentence
        if is_name or (_IDENTIFIER.search(name) and fold(name) in words):
            return "is the name of a field or a code, and not plain words"
    return None


def _takes_adverse_action(model: Model) -> bool:
    config = model.config
    return (
        model.card.engine.bands.decline is not None
        or any(rule.outcome == "decline" for rule in config.policy.rules)
        or "code" in config.offer
    )


def _sections(config: Config) -> dict[str, dict[str, str]]:
    sections = {
        "[reasons]": config.reasons,
        "[missing_reasons]": config.missing_reasons,
        "[special_reasons]": config.special_reasons,
    }
    for language, wording in config.languages.items():
        sections[f"[languages.{language}.reasons]"] = wording.reasons
        sections[f"[languages.{language}.missing_reasons]"] = wording.missing_reasons
        sections[f"[languages.{language}.special_reasons]"] = wording.special_reasons
    return sections
