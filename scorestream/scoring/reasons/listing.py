"""A decision's list of reasons: those of rules first, and then those that cost the most points."""

import math
from collections.abc import Mapping

import numpy as np

from scorestream.pmml.native.kernel import Kernel
from scorestream.pmml.native.memory import Integers
from scorestream.pmml.native.registers import Flag, Integer, Variable
from scorestream.scoring.reasons.ranking import Ranking
from scorestream.scoring.reasons.wording import ReasonTable


def emit_reasons(
    kernel: Kernel,
    table: ReasonTable,
    leading: Mapping[str, Flag],
    ranking: Ranking | None,
    count: int,
    width: int,
) -> Integer:
    """Emit the result's `reasons` and `reason_points`, and return the first entry.

    The `leading` codes that hold displace ranked reasons beyond `count`, but never each other. No
    code is given twice. `width` must have room for `count`, and for every leading code.
    """
    code = kernel.code
    entries = kernel.result_integers("reasons", np.int32, width)
    points = kernel.result_numbers("reason_points", width)
    if not width:
        return code.integer(-1)
    with code.loop(width) as place:
        entries[place] = -1
        points[place] = math.nan
    filled = Variable(code.integer(0))
    # Whether each leading code holds, after a first cell for all other codes.
    given = Integers.temporary(code, len(leading) + 1)
    given[0] = 0
    for cell, (reason, holds) in enumerate(leading.items(), 1):
        entries[filled.value] = holds.choose_integer(table.index[reason], -1)
        given[cell] = holds.count()
        filled.value += holds.count()
    if ranking is not None:
        cells = {reason: cell for cell, reason in enumerate(leading, 1)}
        cell_of = Integers.constant(code, [0, *(cells.get(c, 0) for c, _ in table.entries)])
        with code.loop(count, filled) as place:
            entry = ranking.entries[place]
            with code.when((filled.value < count) & given[cell_of[entry + 1]].equals(0), filled):
                entries[filled.value] = entry
                points[filled.value] = ranking.points[place]
                filled.value += 1
    return entries[0]
