"""The fields that a row's hash covers, in order, for each format of seal.

Stored seals depend on these lists. To cover another field, add a format; never edit one. A format
only appends fields and tables, so a row that was sealed earlier has null in those it lacks.
"""

from sqlalchemy import Table

from scorestream_registry.database.copy_format import RowFormat, row_format

FORMAT = 2
"""The format of the seals that this release writes."""

_STAFF_ACTION = "key seal recorded_at salt actor self_declared application_id applicant_id"
_FORMAT_1 = {
    "decisions": """
        key seal decided_at received_at submitted_at score raw_score bad_probability source_offset
        source_partition version salt model event_id application_id applicant_id outcome grade
        reasons inputs language credit_report
    """,
    "dead_letter_records": """
        key seal recorded_at received_at submitted_at source_offset source_partition version
        source_topic salt model event_id application_id applicant_id language credit_report code
        field message payload
    """,
    "versions": "seal model version digest pmml settings",
    "reason_texts": "seal model version number code text",
    "model_events": """
        seal id model version action role percent effective_at recorded_at actor self_declared
        reason
    """,
    "override_records": f"{_STAFF_ACTION} decision model outcome reason notice_reasons",
    "notice_records": f"{_STAFF_ACTION} decision about model due_on language reasons text html",
    "sendings": f"{_STAFF_ACTION} notice sent_at channel",
    "holds": f"{_STAFF_ACTION} reason",
    "releases": f"{_STAFF_ACTION} hold reason",
    "erasure_orders": "seal recorded_at actor self_declared kind reason retention_months manifest",
}

_ADDED_IN_FORMAT_2 = {
    "decisions": """
        details applicants inputs_changed override input_layout first_failed_at first_offset
    """,
    "dead_letter_records": "applicants payload_length payload_digest first_failed_at first_offset",
    "joint_applicants": """
        key seal recorded_at salt decision position application_id applicant_id language
        credit_report
    """,
    "override_records": "offer notice_language",
    "retention_periods": "seal recorded_at actor self_declared months reason",
    "printings": f"{_STAFF_ACTION} notice addressee locked pages pdf",
}


def _extended(
    earlier: dict[str, tuple[str, ...]], added: dict[str, str]
) -> dict[str, tuple[str, ...]]:
    return earlier | {
        table: (*earlier.get(table, ()), *names.split()) for table, names in added.items()
    }


FIELDS_BY_FORMAT = {1: _extended({}, _FORMAT_1)}
FIELDS_BY_FORMAT[2] = _extended(FIELDS_BY_FORMAT[1], _ADDED_IN_FORMAT_2)

SEALED_FIELDS = FIELDS_BY_FORMAT[FORMAT]


def sealed_format(table: Table) -> RowFormat:
    """How this release encodes a row of the table, to store it and to hash it."""
    return row_format(table, SEALED_FIELDS[table.name])
