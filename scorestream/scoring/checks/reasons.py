"""Whether every decline by score would have a reason that cost points."""

from collections.abc import Iterator

from scorestream.pmml.models.scorecard import Scorecard
from scorestream.scoring.checks.findings import Finding, Severity
from scorestream.scoring.model import Model


def check_reasons(model: Model, severity: Severity) -> Iterator[Finding]:
    """Yield the findings on the own card's reasons, and on the sample behind its baselines."""
    yield from _declines(model, severity)
    yield from check_sample(model)


def check_sample(model: Model) -> Iterator[Finding]:
    """Yield a warning if the baselines rest on only part of the sample."""
    if model.reference and model.reference.errors:
        total = model.reference.errors + model.reference.volume
        message = f"{model.reference.errors:,} of its {total:,} rows could not be scored"
        fix = "They are left out of the baselines; `scorestream score` shows each one's fault"
        yield Finding("warning", "sample_errors", "the sample", message, fix)


def _declines(model: Model, severity: Severity) -> Iterator[Finding]:
    scorer = model.card.scorer
    engine = model.card.engine
    if engine.bands.decline is None:
        return
    if not scorer.factors or len(scorer.factors) < len(engine.factors):
        if engine.non_additive_element:
            element = engine.non_additive_element
            fix = f"The {element} is not a sum of parts; refer instead of declining"
        elif all(isinstance(group.part.source, Scorecard) for group in engine.factor_groups):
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
