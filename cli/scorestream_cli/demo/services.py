"""What the demo runs on: a folder, SQLite, an embedded Kafka cluster and real commands."""

import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.resources import files
from itertools import islice
from pathlib import Path

from confluent_kafka import Producer

from scorestream.errors import ScorestreamError
from scorestream.scoring import Model, load
from scorestream_cli.demo.applicants import MODEL, applicants, write_table
from scorestream_registry import Registry
from scorestream_registry.database.connection import connect
from scorestream_registry.database.upgrade import upgrade
from scorestream_worker.kafka.topics import create_topics
from scorestream_worker.settings import Cluster

PARTITIONS = 4  # The embedded cluster gives every topic this many.
# It holds a fetch for the whole wait, even if a message comes meanwhile.
CLIENT_SETTINGS = {"fetch.wait.max.ms": 10}
_SAMPLE_ROWS = 4000
_STOP_SECONDS = 3


class DemoServices:
    """The folder and its database outlast the demo, to be explored. The cluster does not."""

    def __init__(self, bootstrap_servers: str) -> None:
        # The cluster's offsets start again each time, so a database is never reused.
        self.folder = Path(tempfile.mkdtemp(prefix="scorestream-demo-"))
        self.cluster = Cluster({"bootstrap.servers": bootstrap_servers, **CLIENT_SETTINGS})
        self.database_url = f"sqlite:///{self.folder / 'scorestream.db'}"
        self.settings = {
            "SCORESTREAM_DATABASE_URL": self.database_url,
            "SCORESTREAM_KAFKA_BOOTSTRAP_SERVERS": bootstrap_servers,
        }
        self._running: dict[str, subprocess.Popen[bytes]] = {}
        upgrade(self.database_url)
        self.engine = connect(self.database_url)
        create_topics(self.cluster, PARTITIONS, None)

    def deploy_scorecard(self) -> Model:
        """Write the scorecard and its data into the folder, then register, approve and deploy."""
        for name in ("card.pmml", "model.toml", "scorestream.toml"):
            (self.folder / name).write_bytes(files(__package__).joinpath(name).read_bytes())
        sample = self.folder / "sample.csv"
        write_table(sample, list(islice(applicants(seed=1), _SAMPLE_ROWS)), "S")
        write_table(self.folder / "applicants.csv", list(islice(applicants(seed=2), 10)), "B")
        model = load(self.folder / "card.pmml", config=self.folder / "model.toml", sample=sample)
        registry = Registry(self.engine)
        version = registry.register(MODEL, model).version
        registry.approve(version, "For the demo")
        registry.deploy(version, "For the demo")
        return model

    def start_server(self, command: str, usual_port: int) -> str:
        """Start `serve` or `console`, and return the first link that it prints."""
        try:
            socket.create_server(("127.0.0.1", usual_port)).close()
            port = usual_port
        except OSError:
            port = 0
        self.start(command, f"--port={port}")
        log = self.folder / f"{command}.log"
        while not (link := re.search(r'(http://[^\s"]+)[\s"]', log.read_text())):
            self.check_running()
            time.sleep(0.05)
        return link[1]

    def start(self, command: str, *options: str) -> None:
        """Start a command that runs until the demo ends, with its log in the folder."""
        with (self.folder / f"{command}.log").open("w") as log:
            self._running[command] = subprocess.Popen(
                [sys.executable, "-m", "scorestream_cli.demo.child", command, *options],
                cwd=self.folder,
                env=self._environment(),
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
            )

    def check_running(self) -> None:
        for command, process in self._running.items():
            if process.poll() is not None:
                raise ScorestreamError(f"the {command} stopped: see {self.folder / command}.log")

    def run(self, *arguments: str) -> None:
        """Run a command, which prints straight to the user. A finding is no failure."""
        command = [sys.executable, "-m", "scorestream_cli", *arguments]
        if subprocess.run(command, cwd=self.folder, env=self._environment()).returncode > 1:
            raise ScorestreamError(f"`scorestream {' '.join(arguments)}` failed")

    def close(self) -> None:
        self.engine.dispose()
        for process in self._running.values():
            process.terminate()
        for process in self._running.values():
            try:
                process.communicate(timeout=_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

    def _environment(self) -> dict[str, str]:
        """The user's own settings may name a real database or cluster, so none is passed on."""
        others = {k: v for k, v in os.environ.items() if not k.startswith("SCORESTREAM_")}
        client = {
            f"SCORESTREAM_KAFKA_{key.replace('.', '_').upper()}": str(value)
            for key, value in CLIENT_SETTINGS.items()
        }
        return others | client | self.settings


@contextmanager
def open_services() -> Iterator[DemoServices]:
    # The cluster lives inside this client, and other processes can connect for as long as it does.
    with Producer({"test.mock.num.brokers": 1, "log_level": 2}) as host:
        [broker] = host.list_topics(timeout=10).brokers.values()
        with closing(DemoServices(f"{broker.host}:{broker.port}")) as services:
            yield services
