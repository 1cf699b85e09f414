"""The fields that a row's hash covers, in order.

Stored seals depend on these lists. To cover another field, add a format; never edit this one.
"""

FORMAT = 1

_ACT = "key seal recorded_at salt actor self_declared application_id applicant_id"
_FIELDS = {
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
    "override_records": f"{_ACT} decision model outcome reason notice_reasons",
    "notice_records": f"{_ACT} decision about model due_on language reasons text html",
    "sendings": f"{_ACT} notice sent_at channel",
    "holds": f"{_ACT} reason",
    "releases": f"{_ACT} hold reason",
    "erasure_orders": "seal recorded_at actor self_declared kind reason retention_months manifest",
}

SEALED_FIELDS = {table: tuple(names.split()) for table, names in _FIELDS.items()}
