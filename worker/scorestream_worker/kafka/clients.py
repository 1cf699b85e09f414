"""Kafka clients, set up so that no decision can be lost."""

import logging
from collections.abc import Callable, Mapping
from typing import TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from scorestream.errors import ScorestreamError
from scorestream_worker.logs import log
from scorestream_worker.messages.settings import ClientSettings
from scorestream_worker.outages import KafkaUnavailable
from scorestream_worker.settings import Cluster

Client = TypeVar("Client")

KeepWaiting = Callable[[], bool]
"""Called now and then during a long wait, as a sign of life. False means: give up."""

REQUEST_SECONDS = 5
# The client raises a fatal error from inside a callback. If another callback runs in the same
# call, Python wraps that error in a SystemError.
CLIENT_EXCEPTIONS = (KafkaException, SystemError)

# Each setting that the guarantee rests on, with the other spellings of its value.
_CONSUMER_REQUIRED = {
    "enable.auto.commit": ["false", "0"],
    "enable.auto.offset.store": ["false", "0"],
    "auto.offset.reset": ["error"],
    "isolation.level": ["read_committed"],
}
_PRODUCER_REQUIRED = {
    "enable.idempotence": ["true", "1"],
    "acks": ["all", "-1"],
    "request.required.acks": ["all", "-1"],
}
_CONSUMER_DEFAULTS = {
    "fetch.queue.backoff.ms": 5,
    "fetch.wait.max.ms": 100,
    # About one batch of prefetch, counted after decompression.
    "queued.max.messages.kbytes": 5000,
    # The client decompresses a whole response at once, and 16 kB can grow to over 100 MB. A
    # broker always sends at least one record batch, however large, so nothing gets stuck.
    "fetch.max.bytes": 16_384,
}
# A consumer sends no messages, but the client refuses a fetch.max.bytes below this setting.
_CONSUMER_FIXED = {"message.max.bytes": 1000}
# With librdkafka's 45 s, a dead worker's partitions would lie idle that long. Under the
# "consumer" group protocol the broker sets these.
_CLASSIC_GROUP_DEFAULTS = {"session.timeout.ms": 10_000, "heartbeat.interval.ms": 1000}
_PRODUCER_DEFAULTS = {
    "partitioner": "murmur2_random",  # as Java clients
    "compression.type": "lz4",
    "linger.ms": 20,  # A flush does not wait for it.
    "message.timeout.ms": 30_000,
    "delivery.report.only.error": True,
}
# librdkafka's own lines are not JSON, and its errors reach the log through a callback anyway.
_QUIET = {"log_level": 2, "logger": logging.getLogger("librdkafka")}
_REFUSALS = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "give this Kafka user the ACLs that the manual lists",
    KafkaError.GROUP_AUTHORIZATION_FAILED: "give this Kafka user the ACLs that the manual lists",
    KafkaError.CLUSTER_AUTHORIZATION_FAILED: "give this Kafka user the ACLs that the manual lists",
    KafkaError.MSG_SIZE_TOO_LARGE: "raise the topic's max.message.bytes, or message.max.bytes",
    KafkaError.RECORD_LIST_TOO_LARGE: "raise the topic's segment.bytes",
    KafkaError.INVALID_RECORD: "check the topic's cleanup.policy and validation",
    KafkaError.FENCED_INSTANCE_ID: "give each worker a group.instance.id of its own",
    KafkaError.UNRELEASED_INSTANCE_ID: "give each worker a group.instance.id of its own",
    KafkaError._FATAL: "start the worker again",
}


def consumer(cluster: Cluster, **extra: object) -> Consumer:
    classic = cluster.client.get("group.protocol", "classic") == "classic"
    defaults = _CONSUMER_DEFAULTS | (_CLASSIC_GROUP_DEFAULTS if classic else {})
    extra = {"group.id": cluster.group, **_CONSUMER_FIXED, **extra}
    return _create(Consumer, cluster, defaults, _CONSUMER_REQUIRED, extra)


def producer(cluster: Cluster, **extra: object) -> Producer:
    return _create(Producer, cluster, _PRODUCER_DEFAULTS, _PRODUCER_REQUIRED, extra)


def admin(cluster: Cluster, **extra: object) -> AdminClient:
    return _create(AdminClient, cluster, {}, {}, extra)


def kafka_error(exception: BaseException) -> KafkaError:
    """Return the error inside one of CLIENT_EXCEPTIONS."""
    cause: BaseException | None = exception
    while cause is not None and not isinstance(cause, KafkaException):
        cause = cause.__cause__ or cause.__context__
    if cause is None:
        return KafkaError(KafkaError._FATAL, "the Kafka client failed", fatal=True)
    error: KafkaError = cause.args[0]
    return error


def failure(error: KafkaError, doing: str) -> ScorestreamError:
    """Return the error to raise: an outage, unless only an operator can mend it."""
    fix = _REFUSALS.get(error.code())
    if error.fatal():
        fix = fix or _REFUSALS[KafkaError._FATAL]
    if fix:
        return ScorestreamError(f"Kafka refused while {doing}: {error.str()}; {fix}")
    return KafkaUnavailable(f"Kafka failed while {doing}: {error.str()}")


def _create(
    kind: Callable[[ClientSettings], Client],
    cluster: Cluster,
    defaults: Mapping[str, object],
    required: Mapping[str, list[str]],
    extra: Mapping[str, object],
) -> Client:
    if not cluster.client.get("bootstrap.servers"):
        raise ScorestreamError("set SCORESTREAM_KAFKA_BOOTSTRAP_SERVERS to the brokers' HOST:PORT")
    for key, allowed in (_CONSUMER_REQUIRED | _PRODUCER_REQUIRED).items():
        if str(cluster.client.get(key, allowed[0])).lower() not in allowed:
            raise ScorestreamError(
                f"the Kafka setting {key} must stay {allowed[0]}, or decisions could be lost: "
                "remove it"
            )
    settings = {
        "client.id": "scorestream",
        "allow.auto.create.topics": False,
        "socket.nagle.disable": True,
        "reconnect.backoff.max.ms": 2000,
        **({} if "debug" in cluster.client else _QUIET),
        "error_cb": _log_error,
        **defaults,
        **cluster.client,
        **{key: allowed[0] for key, allowed in required.items()},
        **extra,
    }
    try:
        return kind(settings)
    except KafkaException as error:
        raise ScorestreamError(f"a Kafka setting is wrong: {error.args[0].str()}") from None


def _log_error(error: KafkaError) -> None:
    log.warning("kafka_error", code=error.name(), detail=error.str())
