"""An Apache Kafka cluster in KRaft mode, run from the jars that Maven fetches."""

import hashlib
import json
import os
import re
import secrets
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ops.local.certificate import write_certificate
from ops.local.process import HOST, NotInstalled, Process, ServiceError, free_ports, program, run

SCRAM_USER = "scorestream"
_POM = Path(__file__).with_name("pom.xml")
_SCRAM_MODULE = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
_OLDEST_JAVA = 17


@dataclass(frozen=True)
class Broker:
    """One node, both broker and controller. `ports` maps each listener's name to its port."""

    folder: Path
    ports: Mapping[str, int]

    @property
    def process(self) -> Process:
        return Process(self.folder)

    @property
    def properties(self) -> Path:
        return self.folder / "server.properties"

    def spawn(self) -> None:
        """Start the node without waiting: it is not ready until a quorum of nodes runs."""
        options = ["-Xms256m", "-Xmx768m", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20"]
        self.process.spawn([java(), *options, "-cp", jars(), "kafka.Kafka", self.properties])

    def wait_until_ready(self) -> None:
        self.process.wait_until(lambda: b"Kafka Server started" in self.process.log.read_bytes())

    def start(self) -> None:
        """Start the node on the data that it has, and wait until it serves clients."""
        self.spawn()
        self.wait_until_ready()


@dataclass(frozen=True)
class Kafka:
    """A cluster whose files are all in one folder. A broker's node id is its index."""

    folder: Path
    ports: list[dict[str, int]]
    password: str | None

    @classmethod
    def launch(
        cls,
        folder: Path,
        *,
        port: int = 0,
        brokers: int = 1,
        secure: bool = False,
        settings: Mapping[str, object] | None = None,
    ) -> Self:
        """Start an empty cluster in a new folder, with its first broker on the port if it is free.

        `secure` adds a listener for SASL/SCRAM over TLS. `settings` go to every broker.
        """
        listeners = ["PLAINTEXT", "CONTROLLER", *(["SASL_SSL"] if secure else [])]
        free = iter(free_ports([port] + [0] * (brokers * len(listeners) - 1)))
        ports = [{name: next(free) for name in listeners} for _ in range(brokers)]
        cluster = cls(folder, ports, secrets.token_hex(16) if secure else None)
        cluster._format(settings or {})
        for broker in cluster.brokers:
            broker.spawn()
        for broker in cluster.brokers:
            broker.wait_until_ready()
        state = {"ports": ports, "password": cluster.password}
        (folder / "state.json").write_text(json.dumps(state))
        return cluster

    @classmethod
    def find(cls, folder: Path) -> Self | None:
        """Return the cluster that was launched in the folder, if one was."""
        state = folder / "state.json"
        return cls(folder, **json.loads(state.read_text())) if state.exists() else None

    @property
    def brokers(self) -> list[Broker]:
        return [Broker(self.folder / f"broker{id}", ports) for id, ports in enumerate(self.ports)]

    @property
    def bootstrap_servers(self) -> str:
        return self._addresses("PLAINTEXT")

    @property
    def certificate(self) -> Path:
        return self.folder / "certificate.pem"

    @property
    def secure_client_settings(self) -> dict[str, str]:
        """librdkafka's settings for the listener that `secure` adds."""
        if self.password is None:
            raise ValueError("this cluster was launched without secure=True")
        return {
            "bootstrap.servers": self._addresses("SASL_SSL"),
            "security.protocol": "SASL_SSL",
            "ssl.ca.location": str(self.certificate),
            "sasl.mechanism": "SCRAM-SHA-512",
            "sasl.username": SCRAM_USER,
            "sasl.password": self.password,
        }

    def _addresses(self, listener: str) -> str:
        return ",".join(f"{HOST}:{ports[listener]}" for ports in self.ports)

    def _format(self, settings: Mapping[str, object]) -> None:
        tool = [java(), "-XX:TieredStopAtLevel=1", "-cp", jars(), "kafka.tools.StorageTool"]
        tool += ["format", f"--cluster-id={secrets.token_urlsafe(16)}"]
        self.folder.mkdir(mode=0o700)
        common = self._cluster_settings()
        if self.password:
            common |= self._secure_listener()
            tool += ["--add-scram", f"SCRAM-SHA-512=[name={SCRAM_USER},password={self.password}]"]
        for id, broker in enumerate(self.brokers):
            listeners = ",".join(f"{name}://{HOST}:{port}" for name, port in broker.ports.items())
            own = {"node.id": id, "listeners": listeners, "log.dirs": broker.folder / "data"}
            lines = (f"{name}={value}\n" for name, value in {**common, **own, **settings}.items())
            broker.folder.mkdir()
            broker.properties.write_text("".join(lines))
            run([*tool, "--config", broker.properties])

    def _cluster_settings(self) -> dict[str, object]:
        voters = (f"{id}@{HOST}:{ports['CONTROLLER']}" for id, ports in enumerate(self.ports))
        replicas = min(len(self.ports), 3)
        in_sync = replicas // 2 + 1
        return {
            "process.roles": "broker,controller",
            "controller.quorum.voters": ",".join(voters),
            "controller.listener.names": "CONTROLLER",
            "listener.security.protocol.map": (
                "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL"
            ),
            "auto.create.topics.enable": "false",
            "default.replication.factor": replicas,
            "min.insync.replicas": in_sync,
            "offsets.topic.replication.factor": replicas,
            "offsets.topic.num.partitions": 4,
            "transaction.state.log.replication.factor": replicas,
            "transaction.state.log.min.isr": in_sync,
            "transaction.state.log.num.partitions": 4,
            "share.coordinator.state.topic.replication.factor": replicas,
            "share.coordinator.state.topic.min.isr": in_sync,
            "group.initial.rebalance.delay.ms": 0,
            "log.cleaner.dedupe.buffer.size": 16 << 20,
        }

    def _secure_listener(self) -> dict[str, object]:
        keystore = self.folder / "keystore.pem"
        write_certificate(self.certificate, keystore)
        keystore.write_text(keystore.read_text() + self.certificate.read_text())
        return {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
            "sasl.enabled.mechanisms": "SCRAM-SHA-512",
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": _SCRAM_MODULE,
        }


def java() -> str:
    """Return the path of a Java that is new enough for Kafka 4."""
    path = program("java", "default-jdk-headless")
    try:
        version = re.search(r"\d+", run([path, "--version"]))
    except ServiceError:  # Java 8 knows no --version.
        version = None
    if version is None or int(version.group()) < _OLDEST_JAVA:
        raise NotInstalled(f"Kafka 4 needs Java {_OLDEST_JAVA} or later, and {path} is older")
    return path


def cache_folder() -> Path:
    """Return the folder, in the user's cache, for downloads that outlive a checkout."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "scorestream"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def jars() -> str:
    """Return a broker's class path, fetching the jars the first time."""
    folder = cache_folder() / f"kafka-{hashlib.sha256(_POM.read_bytes()).hexdigest()[:12]}"
    if not folder.exists():
        maven = [program("mvn", "maven"), "--quiet", "--batch-mode", "--file", str(_POM)]
        print(f"Fetching Kafka with Maven into {folder}", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            run([*maven, "dependency:copy-dependencies", f"-DoutputDirectory={scratch}/jars"])
            # The folder appears whole or not at all, and another start may have got there first.
            with suppress(OSError):
                Path(scratch, "jars").rename(folder)
    return str(folder / "*")
