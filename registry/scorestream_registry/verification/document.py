"""The result of a verification as a report, for the terminal and the console."""

from scorestream.reports.render.document import Block, Document, Facts, Section, Text
from scorestream_registry.verification.verify import Verification

_VERDICTS = {
    "verified": Text("Verified against the checkpoint.", "good"),
    "internally consistent": Text(
        "The log is internally consistent. Without a checkpoint, a cut tail or a rewritten chain "
        "would not show: see `scorestream audit checkpoint`.",
        "warning",
    ),
    "failed": Text("FAILED. The earliest fault comes first.", "bad"),
}


def verification_document(result: Verification) -> Document:
    messages = result.messages
    counts = Facts(
        [
            ("Intact rows", result.intact),
            *((f"  {table}", count) for table, count in result.intact_by_table.items()),
            ("Erased rows", result.erased),
            ("Purged rows", result.purged),
            ("Not yet checkpointed", result.not_checkpointed),
            ("Messages read", messages.read),
            ("  decisions", messages.decisions),
            ("  repeats", messages.repeats),
            ("  dead letters", messages.dead_letters),
            ("  dead letters read again", messages.repeated_dead_letters),
            ("  skipped", messages.skipped or None),
            ("Batches", result.seals),
            ("Checkpoint signed", result.checkpoint_signed_at),
        ]
    )
    blocks: list[Block] = [counts, _VERDICTS[result.status]]
    blocks += [Text(str(finding)) for finding in result.findings]
    return Document("Proof of the audit log", "", [Section("", blocks)])
