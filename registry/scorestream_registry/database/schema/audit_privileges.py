"""Who may do what with decisions, seals, workers' notes and the monitor's tables."""

from scorestream_registry.database.schema.privileges import EVERY_ROLE, Role, allow

_SEALERS = [role for role in Role if role != Role.AUDITOR]
_READERS = [Role.AUDITOR, Role.UNDERWRITER, Role.PRIVACY]

allow("SELECT", on=["seals", "positions", "workers", "feature_names"], to=EVERY_ROLE)
allow("INSERT", on="seals", to=_SEALERS)
allow("USAGE", on="seal_ids", to=_SEALERS)

allow("SELECT", on="installation", to=Role.WORKER)
allow("SELECT, INSERT", on=["decisions", "dead_letter_records"], to=Role.WORKER)
allow("INSERT", on=["shadow_scores", "tallies"], to=Role.WORKER)
allow("INSERT, UPDATE", on="positions", to=[Role.WORKER, Role.OPERATOR])
allow("INSERT, UPDATE, DELETE", on=["workers", "feature_names"], to=Role.WORKER)
allow("SELECT", on=["decisions", "dead_letter_records"], to=_READERS)
allow("SELECT", on=["audit_log", "adverse_action_reasons", "dead_letters"], to=_READERS)
allow("SELECT", on=["shadow_scores", "tallies"], to=[Role.AUDITOR, Role.PRIVACY])
allow("UPDATE", on=["decisions", "dead_letter_records"], to=Role.PRIVACY)
allow("DELETE", on="shadow_scores", to=Role.PRIVACY)

# The monitor runs as a worker. Erasure rolls tallies up too, and removes loan outcomes.
allow("SELECT, DELETE", on="tallies", to=[Role.WORKER, Role.PRIVACY])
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
