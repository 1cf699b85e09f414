"""The fields that a row's hash covers, in order.

Stored seals depend on these lists. To cover another field, add a format; never edit this one.
"""

FORMAT = 1

_FIELDS = {
    "decisions": """
        key seal decided_at received_at submitted_at score raw_score bad_probability source_offset
        source_partition version salt model event_id application_id applicant_id outcome grade
        reasons inputs language credit_report
    """,
    "dead_letter_records": """
        key seal recorded_at received_at source_offset source_partition version source_topic salt
        model event_id application_id applicant_id code field message payload
    """,
    "versions": "seal model version digest pmml settings",
    "reason_texts": "seal model version number code text",
    "model_events": """
        seal id model version action role percent effective_at recorded_at actor self_declared
        reason
    """,
}

SEALED_FIELDS = {table: tuple(names.split()) for table, names in _FIELDS.items()}
