"""How decisions lie on disk. No other part of the product knows.

On PostgreSQL decisions are partitioned, their keys are kept unique in a narrow table apart, and
inputs are arrays whose names are stored once. On SQLite they are one plain table. Others select
from `decisions` here, which looks the same on both, and find rows by `application_id`,
`applicant_id`, `decided_at`, or `with_keys`.
"""

from scorestream_registry.audit.rows.keys import (
    TakenKeys,
    event_key,
    event_keys,
    key_secret,
    with_keys,
)
from scorestream_registry.audit.rows.reading import (
    REDECIDED_PREFIX,
    StoredDecision,
    decisions,
    load_decisions,
    redecided_event_id,
    stream_decisions,
    was_sent,
)

__all__ = [
    "REDECIDED_PREFIX",
    "StoredDecision",
    "TakenKeys",
    "decisions",
    "event_key",
    "event_keys",
    "key_secret",
    "load_decisions",
    "redecided_event_id",
    "stream_decisions",
    "was_sent",
    "with_keys",
]
