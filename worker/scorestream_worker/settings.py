"""What a worker is told."""

from typing import Annotated

import msgspec
from msgspec.structs import replace

from scorestream_worker.messages.settings import ClientSettings, MessageSettings

_Positive = Annotated[int, msgspec.Meta(ge=1)]


class Topics(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`[topics]`. The prefix goes before every topic, and before the default consumer group."""

    prefix: str = ""
    applications: str = "applications"
    decisions: str = "decisions"
    dead_letters: str = "applications-dead-letter"
    outcomes: str = "outcomes"
    tallies: str = "tallies"
    alerts: str = "alerts"

    def name(self, purpose: str) -> str:
        """Return the full name of the topic that a key of this section configures."""
        return f"{self.prefix}{getattr(self, purpose)}"


class WorkerOptions(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`[worker]`."""

    model: str | None = None
    processes: _Positive = 1
    batch_size: Annotated[int, msgspec.Meta(ge=1, le=50_000)] = 8000
    transactional_id: str | None = None
    metrics_host: str = "127.0.0.1"
    metrics_port: Annotated[int, msgspec.Meta(ge=1, le=65_535)] | None = None


class Cluster(msgspec.Struct, frozen=True):
    """A Kafka cluster: librdkafka's settings for it, and our topics in it."""

    client: ClientSettings
    topics: Topics = Topics()

    @property
    def group(self) -> str:
        return str(self.client.get("group.id") or f"{self.topics.prefix}scorestream")

    def __repr__(self) -> str:
        return f"Cluster({self.client.get('bootstrap.servers')})"


class WorkerSettings(msgspec.Struct, frozen=True):
    database_url: str
    cluster: Cluster
    options: WorkerOptions = WorkerOptions()
    drain: bool = False
    messages: MessageSettings = MessageSettings()

    def for_process(self, number: int) -> "WorkerSettings":
        """Return these with a suffix on each name that Kafka lets only one client have."""
        options = self.options
        if options.transactional_id:
            options = replace(options, transactional_id=f"{options.transactional_id}-{number}")
        client = dict(self.cluster.client)
        if instance := client.get("group.instance.id"):
            client["group.instance.id"] = f"{instance}-{number}"
        return replace(self, options=options, cluster=replace(self.cluster, client=client))

    def __repr__(self) -> str:
        return f"WorkerSettings({self.cluster}, {self.options})"
