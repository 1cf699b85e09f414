"""What the log says of a batch's dead letters."""

from collections import Counter
from collections.abc import Sequence

from scorestream_registry.audit.dead_letters import DeadLetter
from scorestream_registry.audit.origins import Arrivals
from scorestream_worker.logs import log

_MOST_CAUSES = 20


def log_dead_letters(letters: Sequence[DeadLetter], arrivals: Arrivals | None = None) -> None:
    """Log the commonest causes, each once, so that a flood of poison is no flood of lines."""
    if not letters:
        return
    causes = [(letter.error.code, letter.error.field) for letter in letters]
    examples = dict(zip(causes, letters, strict=True))
    for (code, field), count in Counter(causes).most_common(_MOST_CAUSES):
        index = examples[code, field].index
        place = {}
        if arrivals and arrivals.partitions and arrivals.offsets:
            place = {"partition": arrivals.partitions[index], "offset": arrivals.offsets[index]}
        log.warning("dead_letter", code=code, count=count, field=field, **place)
