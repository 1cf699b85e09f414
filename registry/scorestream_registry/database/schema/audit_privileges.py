"""Who may do what with decisions, seals, workers' notes and the monitor's tables."""

from scorestream_registry.database.schema.privileges import EVERY_ROLE, Role, allow

_SEALERS = [role for role in Role if role != Role.AUDITOR]
_READERS = [Role.AUDITOR, Role.UNDERWRITER, Role.PRIVACY]

allow("SELECT", on=["seals", "positions", "workers", "version_traffic"], to=EVERY_ROLE)
allow("INSERT", on="seals", to=_SEALERS)
allow("USAGE", on="seal_ids", to=_SEALERS)

_RECORDS = ["decisions", "dead_letter_records", "joint_applicants"]

allow("SELECT", on="installation", to=Role.WORKER)
allow("SELECT, INSERT", on=[*_RECORDS, "event_keys", "input_layouts"], to=Role.WORKER)
allow("SELECT", on=["decision_records", "erased_messages"], to=Role.WORKER)
allow("INSERT", on=["shadow_scores", "tallies", "referral_queue"], to=Role.WORKER)
allow("INSERT, UPDATE", on="positions", to=Role.WORKER)
allow("SELECT", on="position_resets", to=EVERY_ROLE)
allow("DELETE", on="position_resets", to=Role.WORKER)
allow(
    "EXECUTE",
    on="reset_position(text, text, text, integer, bigint)",
    to=[Role.OPERATOR, Role.WORKER],
)
allow("INSERT, UPDATE, DELETE", on="workers", to=Role.WORKER)
allow(
    "EXECUTE",
    on=[
        "begin_batch(text, bigint, bigint, integer, text, json, integer[], bigint[], bigint[])",
        "require_new_events(bigint[], bigint)",
        "tend_decisions()",
        "index_decisions()",
        "claim_outbox()",
    ],
    to=Role.WORKER,
)
allow(
    "EXECUTE",
    on=["create_decision_partition(integer, boolean, bigint)", "create_decision_indexes(integer)"],
    to=(),
)

allow("SELECT", on=[*_RECORDS, "decision_records", "event_keys", "input_layouts"], to=_READERS)
allow("SELECT", on=["audit_log", "adverse_action_reasons", "dead_letters"], to=_READERS)
allow("SELECT", on=["shadow_scores", "tallies"], to=[Role.AUDITOR, Role.PRIVACY])

allow("INSERT", on="outbox", to=[Role.WORKER, Role.UNDERWRITER, Role.PRIVACY])
allow("SELECT, DELETE", on="outbox", to=Role.WORKER)
allow("SELECT (id, added_at, records)", on="outbox", to=EVERY_ROLE)

# The monitor runs as a worker. Erasure rolls tallies up too, and removes loan outcomes.
allow("SELECT", on="tallies", to=Role.WORKER)
allow("EXECUTE", on="take_tallies(integer)", to=[Role.WORKER, Role.PRIVACY])
allow(
    "SELECT, INSERT, UPDATE, DELETE",
    on=["tally_totals", "running_totals"],
    to=[Role.WORKER, Role.PRIVACY],
)
allow("SELECT, INSERT, UPDATE", on=["watches", "alerts", "loan_outcomes"], to=Role.WORKER)
allow("USAGE", on="alerts_id_seq", to=Role.WORKER)
allow("SELECT, DELETE", on="loan_outcomes", to=Role.PRIVACY)
allow("SELECT", on=["tally_totals", "running_totals", "loan_outcomes"], to=Role.AUDITOR)
allow("SELECT", on="alerts", to=EVERY_ROLE)
