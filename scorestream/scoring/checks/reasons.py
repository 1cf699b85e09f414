"""Whether every decline would have a worded reason, and whether the policy can take effect."""

from collections.abc import Iterator

from scorestream.pmml.models.scorecard import Scorecard
from scorestream.pmml.values import show
from scorestream.scoring.checks.findings import Finding, Severity
from scorestream.scoring.model import Model
from scorestream.scoring.reasons.wording import truncated_list
from scorestream.scoring.results import DECLINE
from scorestream.scoring.scorer import Scorer


def check_decisions(model: Model) -> Iterator[Finding]:
    """Yield the findings about reasons, wording, cut-offs and the sample."""
    severity: Severity = "error" if model.config.policy.notices else "warning"
    yield from _reasons(model.scorer, severity)
    yield from _wording(model.scorer, severity)
    yield from _cut_offs(model)
    for place, caution in model.scorer.engine.document.names.cautions:
        fix = 'If that is not meant, give one side dataType="double"'
        yield Finding("warning", "integer_division", place, caution, fix)
    yield from check_sample(model)


def check_sample(model: Model) -> Iterator[Finding]:
    """Yield a warning if the baselines rest on only part of the sample."""
    if model.reference and model.reference.errors:
        total = model.reference.errors + model.reference.volume
        message = f"{model.reference.errors:,} of its {total:,} rows could not be scored"
        fix = "They are left out of the baselines; `scorestream score` shows each one's fault"
        yield Finding("warning", "sample_errors", "the sample", message, fix)


def _reasons(scorer: Scorer, severity: Severity) -> Iterator[Finding]:
    engine = scorer.engine
    if engine.bands.decline is None:
        return
    if not scorer.rankers or len(scorer.factors) < len(engine.factors):
        if engine.obstacle:
            fix = f"The {engine.obstacle} is not a sum of parts; refer instead of declining"
        elif all(isinstance(section.part.source, Scorecard) for section in engine.sections):
            fix = 'Add [baselines] with method = "max", or method = "cutoff" and a --sample'
        else:
            fix = 'Add [baselines] with method = "cutoff", and give a --sample'
        message = "the version can decline, but has no reasons to give"
        yield Finding(severity, "no_reasons", "[policy]", message, fix)
    elif (score := scorer.declined_at_baselines) is not None:
        message = (
            f"an applicant at every baseline would score {score:.6g} and be declined, "
            "with no reason that cost points"
        )
        fix = 'Use method = "cutoff" under [baselines], with a --sample, or move the cut-off'
        yield Finding(severity, "unexplained_decline", "[baselines]", message, fix)


def _wording(scorer: Scorer, severity: Severity) -> Iterator[Finding]:
    engine, config, table = scorer.engine, scorer.config, scorer.table
    if scorer.unworded:
        declines = engine.bands.decline is not None or any(
            rule.outcome == DECLINE for rule in engine.rules
        )
        message = f"no wording for {truncated_list(scorer.unworded, 50)}"
        fix = 'Add a line such as CODE = "Level of income" for each, under [reasons] in model.toml'
        yield Finding(severity if declines else "warning", "no_wording", "[reasons]", message, fix)
    sections = {"[reasons]": config.reasons, "[missing_reasons]": config.missing_reasons}
    for language, wording in config.languages.items():
        place = f"[languages.{language}.reasons]"
        sections[place] = wording.reasons
        sections[f"[languages.{language}.missing_reasons]"] = wording.missing_reasons
        translated = set(map(table.code_for, wording.reasons))
        worded = [code for code in map(table.code_for, config.reasons) if code]
        if lacking := [code for code in worded if code not in translated]:
            message = f"no translation for {truncated_list(lacking)}"
            fix = "Add it, or notices will use the default wording"
            yield Finding("warning", "no_translation", place, message, fix)
    for place, texts in sections.items():
        if unknown := [key for key in texts if table.code_for(key) is None]:
            message = f"the version never gives {truncated_list(unknown)}"
            fix = f"Its codes are {truncated_list(table.codes)}"
            if not table.codes:
                fix = "It has no reasons until model.toml has [baselines]"
            yield Finding("warning", "unused_wording", place, message, fix)


def _cut_offs(model: Model) -> Iterator[Finding]:
    bands, limits = model.scorer.engine.bands, model.description.score_range
    if limits and bands.high_is_bad is not None and len(set(map(bands.outcome, limits))) == 1:
        low, high = (show(round(limit, 6)) for limit in limits)
        message = f"scores run from {low} to {high}, so the cut-offs treat everyone alike"
        fix = "Check that the cut-offs are on the model's scale"
        yield Finding("warning", "cut_off_out_of_range", "[policy]", message, fix)
    for rule in model.scorer.engine.rules:
        field, strings = rule.field, model.scorer.engine.document.names.strings
        if field.type == "string" and field.valid:
            named = map(strings.text, rule.test.values)
            if unknown := [text for text in named if text not in field.valid]:
                message = (
                    f"{truncated_list(unknown)} is not among the model's values for {field.name}"
                )
                fix = f"Those are {truncated_list(list(map(str, field.valid)))}"
                yield Finding("warning", "unknown_value", f"rule {rule.code}", message, fix)
