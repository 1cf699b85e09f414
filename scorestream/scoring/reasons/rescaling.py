"""Turning shortfalls into points of the score, where a model's sum is in other units.

That is so for a sum of probabilities, for a link such as probit, and for a result that an Output
field transforms. All of a row's shortfalls are multiplied by one number, so that they add up to its
distance from an applicant who is at every baseline. Their order does not change.
"""

import math
from collections.abc import Sequence

from scorestream.pmml.evaluation import EvaluationContext
from scorestream.pmml.models.links import LINKS
from scorestream.pmml.models.scorecard import Scorecard
from scorestream.pmml.native.memory import Numbers
from scorestream.pmml.native.registers import Flag, Number, Variable
from scorestream.scoring.engine.compiled import CompiledModel
from scorestream.scoring.engine.factors import FactorGroup
from scorestream.scoring.engine.scale import logit

_LEAST_DISTANCE = 1e-9


def emit_rescaling(
    context: EvaluationContext,
    engine: CompiledModel,
    alternative: Sequence[FactorGroup],
    scored_the_row: Flag,
    shortfalls: Numbers,
) -> None:
    """Emit the change to an alternative's shortfalls, if they need one."""
    scale = engine.scale
    if any(isinstance(group.part.source, Scorecard) for group in alternative):
        return
    if engine.output_field is None and (
        scale.output != "probability" or alternative[0].part.log_odds
    ):
        return
    code = context.code
    start = alternative[0].first
    stop = alternative[-1].first + len(alternative[-1].factors)
    with context.when(scored_the_row):
        total = Variable(code.number(0))
        with code.loop(stop, total, start=start) as line:
            total.value += shortfalls[line]
        distance = (abs(total.value) < _LEAST_DISTANCE).choose(_LEAST_DISTANCE, total.value)
        own, at_baselines = _raw_scores(context, engine, alternative[0], distance)
        if scale.output == "probability":
            own = logit(own)
            at_baselines = logit(at_baselines)
        slope = abs((own - at_baselines) / distance)
        if scale.output != "points":
            slope *= abs(scale.factor) or 1.0
        # Where the result is undefined or flat, the model's own units are better than no reasons.
        if engine.output_field is not None or alternative[0].part.link is not None:
            slope = ((slope > 0) & slope.is_finite()).choose(slope, 1.0)
        with code.loop(stop, start=start) as line:
            shortfalls[line] *= slope


def _raw_scores(
    context: EvaluationContext, engine: CompiledModel, group: FactorGroup, distance: Number
) -> tuple[Number, Number]:
    """Emit the row's raw score, and that of an applicant at every baseline."""
    prediction = context.prediction(engine.subject).value
    raw_shift = distance / (group.cost * group.points_per_unit or 1.0)
    link = group.part.link
    if link is None and engine.output_field is None:
        raw = engine.scale.raw(prediction)
        return raw, raw + raw_shift
    shift = -raw_shift if engine.scale.falls else raw_shift
    if link is not None:
        function = LINKS[link.name]
        argument = link.argument.emit(context, False)
        moved = argument + shift * math.copysign(1, link.weight)
        shift = (function(moved) - function(argument)) * link.weight
    if engine.output_field is None:
        return engine.scale.raw(prediction), engine.scale.raw(prediction + shift)
    emit_for = engine.output_field.emit_for
    return emit_for(context, prediction), emit_for(context, prediction + shift)
