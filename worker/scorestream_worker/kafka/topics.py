"""Creating our topics, and checking that a cluster can be reached and has them."""

import time
from collections.abc import Iterable
from concurrent.futures import Future

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    ClusterMetadata,
    NewTopic,
    TopicDescription,
)

from scorestream.errors import ScorestreamError
from scorestream_registry.audit.positions import HOW_TO_RESUME, Stream
from scorestream_worker.kafka import clients
from scorestream_worker.kafka.clients import REQUEST_SECONDS
from scorestream_worker.outages import KafkaUnavailable
from scorestream_worker.settings import Cluster

_DAY_MS = 86_400_000
_PURPOSES = ("applications", "decisions", "dead_letters", "outcomes", "tallies", "alerts")
RETENTION_DAYS = 14
# The tally of a batch of one is that applicant's bins, so it is not kept for long.
_TALLY_RETENTION_DAYS = 1


def create_topics(
    cluster: Cluster, partitions: int, replication: int | None, retention_days: int = RETENTION_DAYS
) -> dict[str, bool]:
    """Create those that are missing, and say of each topic whether it is new."""
    admin, metadata = _reach(cluster)
    names = {cluster.topics.name(purpose): purpose for purpose in _PURPOSES}
    missing = [name for name in names if name not in metadata.topics]
    if missing and not _is_embedded(metadata):
        copies = replication or min(3, len(metadata.brokers))
        topics = [
            NewTopic(name, partitions, copies, config=_config(names[name], copies, retention_days))
            for name in missing
        ]
        for name, future in admin.create_topics(topics, request_timeout=30).items():
            try:
                future.result()
            except KafkaException as error:
                if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise clients.failure(error.args[0], f"creating {name}") from None
    deadline = time.monotonic() + REQUEST_SECONDS
    while _missing(cluster, names) and time.monotonic() < deadline:
        time.sleep(0.05)
    return {name: name in missing for name in names}


def require_topics(cluster: Cluster, *purposes: str) -> None:
    """Raise, with the fix, unless Kafka can be reached and has these of our topics."""
    if missing := _missing(cluster, map(cluster.topics.name, purposes)):
        raise ScorestreamError(
            f"Kafka has no topic {', '.join(missing)} that this user may see: run "
            "`scorestream topics create`, or check [topics] and the user's ACLs"
        )


def require_group(cluster: Cluster) -> None:
    """Raise if the group's ACL is lacking, which a consumer would only see as timeouts."""
    admin, metadata = _reach(cluster)
    if not _is_embedded(metadata):
        asked = admin.describe_consumer_groups([cluster.group], request_timeout=REQUEST_SECONDS)
        refusal = asked[cluster.group].exception()
        if refusal and refusal.args[0].code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
            raise clients.failure(refusal.args[0], f"joining the group {cluster.group}")


class TopicWatch:
    """Knows which topic bears the input's name, and notices when another takes its place."""

    def __init__(self, cluster: Cluster) -> None:
        self._admin, metadata = _reach(cluster)
        self._topic = cluster.topics.name("applications")
        self._question = None if _is_embedded(metadata) else self._ask()
        try:
            topic_id = str(self._question.result().topic_id) if self._question else ""
        except KafkaException as error:
            raise clients.failure(error.args[0], f"describing {self._topic}") from None
        self.stream = Stream(cluster.group, self._topic, topic_id)

    def check(self) -> None:
        """Raise if the topic was recreated, as old offsets would skip its messages. Never waits."""
        if self._question is None or not self._question.done():
            return
        answer = self._question
        self._question = self._ask()
        if not answer.exception() and str(answer.result().topic_id) != self.stream.topic_id:
            raise ScorestreamError(f"{self._topic} was deleted and created again. {HOW_TO_RESUME}")

    def _ask(self) -> Future[TopicDescription]:
        topics = TopicCollection([self._topic])
        return self._admin.describe_topics(topics, request_timeout=REQUEST_SECONDS)[self._topic]


def _config(purpose: str, copies: int, retention_days: int) -> dict[str, str]:
    """A broker's own defaults may keep applicants' data for ever, or compact applications away."""
    days = _TALLY_RETENTION_DAYS if purpose == "tallies" else retention_days
    return {
        "min.insync.replicas": "2" if copies >= 3 else "1",
        "cleanup.policy": "delete",
        "retention.ms": str(days * _DAY_MS),
        # Only a closed segment is deleted.
        "segment.ms": str(_DAY_MS),
    }


def _missing(cluster: Cluster, names: Iterable[str]) -> list[str]:
    admin, metadata = _reach(cluster)
    if not _is_embedded(metadata):
        return [name for name in names if name not in metadata.topics]
    # There a topic is made by asking about it, and admin requests are never answered.
    admin = clients.admin(cluster, **{"allow.auto.create.topics": True})
    return [name for name in names if admin.list_topics(name, REQUEST_SECONDS).topics[name].error]


def _is_embedded(metadata: ClusterMetadata) -> bool:
    return str(metadata.cluster_id).startswith("mockCluster")


def _reach(cluster: Cluster) -> tuple[AdminClient, ClusterMetadata]:
    errors: list[KafkaError] = []
    admin = clients.admin(cluster, error_cb=errors.append)
    try:
        return admin, admin.list_topics(timeout=REQUEST_SECONDS)
    except KafkaException as error:
        admin.poll(0)
        causes = [each for each in errors if each.code() != KafkaError._ALL_BROKERS_DOWN]
        cause = causes[-1] if causes else error.args[0]
    if cause.code() == KafkaError._AUTHENTICATION:
        raise ScorestreamError(
            f"Kafka refused the login: {cause.str()}. Check sasl.username, sasl.password and "
            "sasl.mechanism"
        )
    raise KafkaUnavailable(
        f"Kafka cannot be reached: {cause.str()}. Check SCORESTREAM_KAFKA_BOOTSTRAP_SERVERS, "
        "security.protocol and ssl.ca.location"
    )
