"""A lender's installation for a test: a database, topics of its own, and workers."""

import json
import os
import subprocess
import time
from contextlib import chdir, contextmanager

import sqlalchemy
from click.testing import CliRunner
from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    Message,
    Producer,
    TopicPartition,
)

from scorestream.errors import ScorestreamError
from scorestream_cli.main import scorestream
from scorestream_registry.audit.outbox import oldest_messages
from scorestream_registry.database.connection import open_database, writing
from scorestream_registry.database.upgrade import upgrade
from scorestream_registry.model_registry import Registry
from scorestream_registry.models.catalog import Catalog
from scorestream_worker.kafka.topics import create_topics
from scorestream_worker.settings import Cluster, Topics
from tests.support import SCORESTREAM, environment, run


def wait_until(condition, seconds=60):
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.05)
    return value


class Estate:
    """On PostgreSQL, given `postgres_database`, each act uses its role's login. Else on SQLite.

    With `bootstrap_servers` and `prefix` it also has topics, and can run workers.
    """

    def __init__(self, folder, database=None, bootstrap_servers=None, prefix="", partitions=2):
        self.folder, self.database = folder, database
        self.settings = {"SCORESTREAM_TOPICS_PREFIX": prefix}
        upgrade(self.url())
        if bootstrap_servers:
            self.settings["SCORESTREAM_KAFKA_BOOTSTRAP_SERVERS"] = bootstrap_servers
            self.cluster = Cluster({"bootstrap.servers": bootstrap_servers}, Topics(prefix))
            create_topics(self.cluster, partitions, None)

    def url(self, role=None):
        """A role's URL, or the owner's."""
        if self.database is None:
            return f"sqlite:///{self.folder / 'scorestream.db'}"
        return self.database.url_for(role) if role else self.database.url

    def env(self, role=None):
        return self.settings | {"SCORESTREAM_DATABASE_URL": self.url(role)}

    def run(self, *arguments, role=None, status=0, env=None):
        """Run the real command."""
        return run(*arguments, cwd=self.folder, env=self.env(role) | (env or {}), status=status)

    def command(self, *arguments, role=None, status=0):
        """Run a command in this process, which is quicker. An error of ours is exit status 2."""
        outside = {name: None for name in os.environ if name.startswith("SCORESTREAM_")}
        with chdir(self.folder):
            result = CliRunner().invoke(
                scorestream, list(map(str, arguments)), env=outside | self.env(role)
            )
        if isinstance(result.exception, ScorestreamError):
            result.exit_code = 2
            result.stderr_bytes += str(result.exception).encode()
        elif not isinstance(result.exception, SystemExit | None):
            raise result.exception
        assert result.exit_code == status, result.stdout + result.stderr
        return result

    @contextmanager
    def transaction(self, role=None):
        engine = open_database(self.url(role))
        try:
            with writing(engine) as connection:
                yield connection
        finally:
            engine.dispose()

    def sql(self, statement, role=None, **parameters):
        """Run and commit a statement, and return its rows."""
        with self.transaction(role) as connection:
            result = connection.execute(sqlalchemy.text(statement), parameters)
            return result.all() if result.returns_rows else None

    @contextmanager
    def registry(self, role=None):
        """The registry's Python API under a role's login, or the owner's."""
        engine = open_database(self.url(role))
        try:
            yield Registry(engine)
        finally:
            engine.dispose()

    def tamper(self, *statements, **parameters):
        """Run statements as an administrator who has first switched every guard off."""
        if self.database is None:
            guards = self.sql("SELECT name FROM sqlite_master WHERE type = 'trigger'")
            off = [f"DROP TRIGGER {name}" for (name,) in guards]
        else:
            off = ["SET LOCAL session_replication_role = replica"]
        with self.transaction("postgres") as connection:
            for statement in off:
                connection.exec_driver_sql(statement)
            for statement in statements:
                connection.execute(sqlalchemy.text(statement), parameters)

    def register(self, name, model, approve=True):
        """Register a `scorestream.scoring.Model`, and return its VersionId."""
        with self.registry("maker") as registry:
            version = registry.register(name, model).version
        if approve:
            with self.registry("checker") as registry:
                registry.approve(version, "Validated")
        return version

    def deploy(self, version, **how):
        """Deploy a version, and return its Deployment, or None if it already had that role."""
        with self.registry("operator") as registry:
            return next(iter(registry.deploy(version, "Release", **how).started), None)

    def release(self, name, model, **how):
        """Register, approve and deploy."""
        version = self.register(name, model)
        self.deploy(version, **how)
        return version

    def send(self, messages, purpose="applications", **details):
        """Publish dicts as JSON, and bytes or None as they are."""
        producer = Producer(self.cluster.client | {"message.max.bytes": 2_000_000})
        for message in messages:
            value = json.dumps(message).encode() if isinstance(message, dict) else message
            producer.produce(self.cluster.topics.name(purpose), value, **details)
        assert producer.flush(30) == 0

    def batches(self, purpose):
        """Every committed Kafka message of a topic, some thousands at a time."""
        topic = self.cluster.topics.name(purpose)
        settings = {"group.id": "reader", "enable.partition.eof": True, "fetch.wait.max.ms": 10}
        settings["fetch.queue.backoff.ms"] = 5
        consumer = Consumer(self.cluster.client | settings | {"enable.auto.commit": False})
        unread = set(consumer.list_topics(topic, 10).topics[topic].partitions)
        consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in unread])
        while unread:
            messages = consumer.consume(10_000, 0.02)
            for end in filter(Message.error, messages):
                assert end.error().code() == KafkaError._PARTITION_EOF, end.error()
                unread.discard(end.partition())
            if data := [message for message in messages if not message.error()]:
                yield data
        consumer.close()

    def messages(self, purpose):
        """The same, partition by partition."""
        found = [message for batch in self.batches(purpose) for message in batch]
        return sorted(found, key=lambda message: (message.partition(), message.offset()))

    def read(self, purpose):
        """A topic's messages, decoded from JSON."""
        return [json.loads(message.value()) for message in self.messages(purpose)]

    def drain(self, *arguments, **details):
        """Run a worker to the end of the input."""
        return self.run("worker", "--drain", *arguments, role="worker", **details)

    @contextmanager
    def worker(self, *arguments, env=None):
        """A running worker process, whose log is the file `.log`."""
        log = self.folder / f"worker-{time.monotonic_ns()}.log"
        with log.open("w") as stream:
            process = subprocess.Popen(
                [*SCORESTREAM, "worker", *map(str, arguments)],
                cwd=self.folder,
                env=environment(self.env("worker") | (env or {})),
                stderr=stream,
            )
        process.log = log
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()
                print(log.read_text())

    def unpublished(self):
        """The messages that wait in the outbox."""
        with self.transaction() as connection:
            return [each.message for each in oldest_messages(connection, Catalog(), 10**6).messages]

    def count(self, relation="audit_log"):
        return self.sql(f"SELECT count(*) FROM {relation}")[0][0]
