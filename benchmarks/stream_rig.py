"""Fresh Kafka and PostgreSQL for benchmarks of workers, and a clean slate for each run.

with fresh_rig() as rig:
    feed = rig.feed(workload.events(600_000))
    with rig.run(feed) as run:
        print(throughput(run, OURS, warm_up=100_000).rate)
"""

import secrets
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from pathlib import Path

import psycopg
from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from benchmarks import workload
from ops.local import folder
from ops.local.kafka import Kafka
from ops.local.postgres import Database, Postgres
from scorestream.scoring import Model, load
from scorestream_registry import Registry, connect
from scorestream_registry.database.upgrade import upgrade

SCORESTREAM = [sys.executable, "-m", "scorestream_cli"]
PARTITIONS = 6
COMPRESSION = "lz4"
RUNS_TO_WARM_THE_BROKER = 3
"""The first runs on a new broker also pay for compiling its code, and so are not counted."""
# Long enough for all of a contender's processes to join before partitions are first dealt out.
_BROKER_SETTINGS = {"group.initial.rebalance.delay.ms": 1000}
_TOPIC_LOOKS = 600
_OUTPUTS = ("decisions", "dead_letters", "tallies")
_RELEASED_TABLE = Path(__file__).with_name("released_table.sql")


class Table(Enum):
    """Where decisions are recorded. The value names what shows them with `inputs` as an object."""

    OWN = "decision_records"
    RELEASED = "decisions"


@dataclass(frozen=True)
class Feed:
    """A topic of applications, which any number of runs may read."""

    topic: str
    count: int


class Rig:
    def __init__(self, home: Path, postgres: Postgres) -> None:
        self.home = home
        self.postgres = postgres
        self.pmml, self.config = workload.write_scorecard(home / "model")

    @cached_property
    def kafka(self) -> Kafka:
        """The broker, which starts when it is first needed."""
        return Kafka.launch(self.home / "kafka", settings=_BROKER_SETTINGS)

    @cached_property
    def admin(self) -> AdminClient:
        return AdminClient(self._client)

    @property
    def _client(self) -> dict:
        return {"bootstrap.servers": self.kafka.bootstrap_servers, "log_level": 2}

    @cached_property
    def policy_model(self) -> Model:
        pmml, config = workload.write_policy(self.home / "policy")
        return load(pmml, config=config)

    @cached_property
    def model(self) -> Model:
        return load(self.pmml, config=self.config)

    def feed(self, events: Iterable[bytes] = ()) -> Feed:
        """Return a new topic that holds the events."""
        topic = self.create_topic("applications")
        return Feed(topic, self.send(topic, events))

    def send(self, topic: str, events: Iterable[bytes]) -> int:
        """Add events to a topic, evenly over its partitions, and return how many there were."""
        failures, count = [], 0
        producer = self.producer(
            {"linger.ms": 50, "on_delivery": lambda error, _: failures.append(error)}
        )
        for count, event in enumerate(events, 1):
            producer.produce(topic, event, partition=count % PARTITIONS)
            if count % 50_000 == 0:
                producer.flush()
        producer.flush()
        if failures:
            raise KafkaException(failures[0])
        return count

    def producer(self, settings: dict) -> Producer:
        common = {"enable.idempotence": True, "compression.type": COMPRESSION}
        common |= {"delivery.report.only.error": True}
        return Producer(self._client | common | settings)

    def reader(self, topic: str, from_start: bool) -> Consumer:
        """Return a consumer of all of a topic's partitions, from their start or present end."""
        settings = {"group.id": "reader", "enable.auto.commit": False, "fetch.queue.backoff.ms": 10}
        consumer = Consumer(self._client | settings)
        partitions = [TopicPartition(topic, number) for number in range(PARTITIONS)]
        for partition in partitions:
            partition.offset = 0 if from_start else consumer.get_watermark_offsets(partition)[1]
        consumer.assign(partitions)
        return consumer

    def create_topic(self, kind: str) -> str:
        name = f"{kind}-{secrets.token_hex(4)}"
        self.admin.create_topics([NewTopic(name, PARTITIONS)])[name].result()
        # The broker may take a moment to lead the new partitions. Unless it is made to ask again,
        # the client keeps its first answer.
        for _ in range(_TOPIC_LOOKS):
            with suppress(KafkaException):
                self.admin.list_topics(name, timeout=5)
                self.count(name)
                return name
            time.sleep(0.05)
        raise RuntimeError(f"the topic {name} never became ready")

    def count(self, *topics: str) -> int:
        """Return how many messages the topics hold."""
        ends = {
            TopicPartition(topic, partition): OffsetSpec.latest()
            for topic in topics
            for partition in range(PARTITIONS)
        }
        return sum(end.result().offset for end in self.admin.list_offsets(ends).values())

    @contextmanager
    def database(self, table: Table = Table.OWN, model: Model | None = None) -> Iterator[Database]:
        """Yield a new database: ours with the model live, or one with only the released table."""
        database = self.postgres.create_database()
        if table is Table.OWN:
            upgrade(database.url)
            _deploy(database, model or self.model, "champion")
        else:
            with psycopg.connect(database.url) as connection:
                connection.execute(_RELEASED_TABLE.read_text())
        # No run pays for writing out the pages of the one before.
        self.postgres.execute("CHECKPOINT")
        yield database
        self.postgres.drop_database(database)

    @contextmanager
    def run(
        self, feed: Feed, table: Table = Table.OWN, model: Model | None = None
    ) -> Iterator["Run"]:
        """Yield a new group, new output topics and a new `database`."""
        with self.database(table, model) as database, self.run_on(database, feed) as run:
            yield run

    @contextmanager
    def run_on(self, database: Database, feed: Feed) -> Iterator["Run"]:
        """Yield a new group and new output topics, for a database that may hold decisions."""
        topics = {kind: self.create_topic(kind) for kind in _OUTPUTS}
        yield Run(self, feed, database, topics)
        for deleted in self.admin.delete_topics(list(topics.values())).values():
            deleted.result()


@dataclass(frozen=True)
class Run:
    """Where one contender reads, records and publishes, once."""

    rig: Rig
    feed: Feed
    database: Database
    topics: dict[str, str]
    group: str = field(default_factory=lambda: f"group-{secrets.token_hex(4)}")

    @property
    def settings(self) -> dict[str, str]:
        """The environment variables that point `scorestream worker` at this run."""
        topics = {"applications": self.feed.topic, **self.topics}
        return {
            "SCORESTREAM_DATABASE_URL": self.database.url_for("worker"),
            "SCORESTREAM_KAFKA_BOOTSTRAP_SERVERS": self.rig.kafka.bootstrap_servers,
            "SCORESTREAM_KAFKA_GROUP_ID": self.group,
            **{f"SCORESTREAM_TOPICS_{kind.upper()}": name for kind, name in topics.items()},
        }

    def answered(self) -> int:
        """Return how many decisions and dead letters have been published."""
        return self.rig.count(self.topics["decisions"], self.topics["dead_letters"])

    def deploy(self, model: Model, role: str = "champion") -> None:
        _deploy(self.database, model, role)


def _deploy(database: Database, model: Model, role: str) -> None:
    """Register, approve and deploy the workload's next version, each under its own login."""
    with _registry(database, "maker") as registry:
        version = registry.register(workload.MODEL, model).version
    with _registry(database, "checker") as registry:
        registry.approve(version, "Benchmark")
    with _registry(database, "operator") as registry:
        registry.deploy(version, "Benchmark", role=role)


@contextmanager
def _registry(database: Database, login: str) -> Iterator[Registry]:
    engine = connect(database.url_for(login))
    yield Registry(engine)
    engine.dispose()


@contextmanager
def fresh_rig() -> Iterator[Rig]:
    """Yield a rig on servers of its own, which end with it."""
    with folder.temporary() as home:
        yield Rig(home, Postgres.launch(home / "postgres"))
