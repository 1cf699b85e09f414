"""Bringing a consumer group back in step with the audit log, after a restore or a loss."""

from contextlib import closing

import msgspec
from confluent_kafka import KafkaException, TopicPartition
from sqlalchemy import Engine

from scorestream.errors import ScorestreamError
from scorestream_registry.audit.positions import Positions, reset_positions
from scorestream_registry.database.connection import writing
from scorestream_registry.database.session import actor
from scorestream_registry.seals.sealing import OpenSeal
from scorestream_worker.kafka import clients
from scorestream_worker.kafka.offsets import Extent, extents
from scorestream_worker.kafka.topics import TopicWatch
from scorestream_worker.settings import Cluster


class Resumption(msgspec.Struct, frozen=True):
    """Where one partition stood, by the group and by the audit log, and where it goes on."""

    partition: int
    committed: int | None
    recorded: int | None
    resumes_at: int
    lost: int
    """Offsets that left the topic without reaching the audit log."""


def resume_group(
    engine: Engine, cluster: Cluster, reason: str, *, dry_run: bool
) -> list[Resumption]:
    """Move the group to the first message that the log may lack, and seal a note of it."""
    stream = TopicWatch(cluster).stream
    group = stream.consumer_group
    topic = stream.topic
    with closing(clients.consumer(cluster)) as consumer, writing(engine) as connection:
        recorded = Positions(connection, stream).own
        plan = [_plan(p, extent, recorded.get(p)) for p, extent in extents(consumer, topic).items()]
        if dry_run:
            return plan
        offsets = {step.partition: step.resumes_at for step in plan}
        reset_positions(connection, stream, offsets)
        OpenSeal(connection, "resumptions").close(
            actor=actor(connection), reason=reason, group=group, topic=topic, partitions=plan
        )
        try:
            moves = [TopicPartition(topic, *each) for each in offsets.items()]
            for done in consumer.commit(offsets=moves, asynchronous=False):
                if done.error:
                    raise KafkaException(done.error)
        except KafkaException as error:
            raise ScorestreamError(
                f"group {group} could not be moved ({error.args[0].str()}): stop its workers, "
                "wait for their sessions to end, and try again"
            ) from None
    return plan


def _plan(partition: int, extent: Extent, recorded: int | None) -> Resumption:
    # Reading too much is harmless, since a repeat is never decided again.
    wanted = min(recorded or 0, extent.next_offset, extent.end)
    lost = max(0, extent.first - (recorded or 0))
    return Resumption(partition, extent.committed, recorded, max(wanted, extent.first), lost)
