"""Three brokers, a PostgreSQL and two workers that may be harmed, and an operator's hands."""

import json
import random
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager

import psutil

from benchmarks import workload
from ops.local import folder
from ops.local.kafka import Kafka
from ops.local.postgres import Postgres
from ops.local.process import NotInstalled
from scorestream.errors import Outage
from scorestream.scoring import load
from scorestream_worker.kafka import clients
from scorestream_worker.kafka.offsets import extents
from tests.faults.traffic import Traffic
from tests.support import ROOT, SCORESTREAM, environment
from tests.support.estate import Estate, wait_until

PARTITIONS = 4
SESSION_SECONDS = 3
POLL_SECONDS = 6
PATIENCE_SECONDS = 240

# Short sessions, so that a hundred faults do not take hours.
_BROKERS = {
    "group.min.session.timeout.ms": 1000,
    "group.consumer.min.session.timeout.ms": 1000,
    "group.consumer.session.timeout.ms": SESSION_SECONDS * 1000,
    "group.consumer.min.heartbeat.interval.ms": 200,
    "group.consumer.heartbeat.interval.ms": 300,
    "broker.session.timeout.ms": 4000,
    "broker.heartbeat.interval.ms": 500,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
}
_CLASSIC = {
    "SCORESTREAM_KAFKA_SESSION_TIMEOUT_MS": str(SESSION_SECONDS * 1000),
    "SCORESTREAM_KAFKA_HEARTBEAT_INTERVAL_MS": "300",
}
PROTOCOLS = {
    "classic": _CLASSIC,
    "cooperative": _CLASSIC
    | {"SCORESTREAM_KAFKA_PARTITION_ASSIGNMENT_STRATEGY": "cooperative-sticky"},
    "consumer": {"SCORESTREAM_KAFKA_GROUP_PROTOCOL": "consumer"},
}


@contextmanager
def drill(seed, round_events, capacity, brokers=3, small_disk=False):
    with folder.temporary() as home, ExitStack() as stack:
        disk = stack.enter_context(_small_disk(home / "disk")) if small_disk else home
        wal_size = "64MB" if small_disk else "2GB"
        wal = {"max_wal_size": wal_size, "min_wal_size": "32MB"}
        postgres = Postgres.launch(disk / "postgres", settings=wal)
        kafka = Kafka.launch(home / "kafka", brokers=brokers, settings=_BROKERS)
        site = Drill(home, postgres, kafka, seed, round_events, capacity)
        try:
            site.start_workers()
            yield site
        except BaseException:
            print(*site.log_tails(), sep="\n")
            raise
        finally:
            for process in site.processes:
                process.kill()
                process.wait()


@contextmanager
def _small_disk(path):
    path.mkdir()
    options = ["-t", "tmpfs", "-o", "size=400m,mode=0711"]
    mounted = subprocess.run(["mount", *options, "tmpfs", path], capture_output=True, text=True)
    if mounted.returncode != 0:
        raise NotInstalled(f"a small disk needs the right to mount: {mounted.stderr.strip()}")
    try:
        yield path
    finally:
        try:
            folder.remove(path / "postgres")
        finally:
            subprocess.run(["umount", path], check=True)


class Drill:
    def __init__(self, home, postgres, kafka, seed, round_events, capacity):
        self.home = home
        self.postgres = postgres
        self.database_disk = postgres.folder.parent
        self.kafka = kafka
        self.random = random.Random(seed)
        self.round_events = round_events
        self.estate = Estate(home, postgres.database, kafka.bootstrap_servers, "", PARTITIONS)
        self.model = load(*workload.write_scorecard(home, seed=seed))
        self.estate.release("loan", self.model)
        self.traffic = Traffic(self.estate.cluster, seed, capacity)
        self.processes = []
        """Every process of ours that the drill has started."""
        self.workers = {}
        self._orders = home / "tripwire"
        self.worker_settings = {}
        self.protocol = "classic"
        self.transactions = False
        self.redecided = []
        """Events whose first record went with a restored database."""

    def start_process(self, name, command, settings):
        """Start a process under the workers' login. Its log is the file `.log`."""
        log = self.home / f"{name}.log"
        env = environment(self.estate.env("worker") | settings)
        with log.open("w") as stream:
            process = subprocess.Popen(command, cwd=ROOT, env=env, stderr=stream)
        process.log = log
        self.processes.append(process)
        return process

    def send(self):
        """One round of new events."""
        numbers = self.traffic.fresh(self.round_events)
        self.traffic.send(numbers)
        return numbers

    def start_worker(self, slot, *tripwire):
        """The one in slot 0 can be armed, now or later."""
        launcher = [sys.executable, "-m", "tests.faults.tripwire"]
        armed = tripwire or ("later", self._orders)
        command = [*launcher, *armed] if slot == 0 else [*SCORESTREAM, "worker"]
        command += ["--batch-size", str(min(5000, self.round_events // 6))]
        command += ["--transactional-id", f"worker-{slot}"] if self.transactions else []
        poll_interval = {"SCORESTREAM_KAFKA_MAX_POLL_INTERVAL_MS": str(POLL_SECONDS * 1000)}
        settings = PROTOCOLS[self.protocol] | poll_interval | self.worker_settings
        self.workers[slot] = self.start_process(f"worker-{slot}", command, settings)
        return self.workers[slot]

    def arm(self, step, signal_name):
        """Have the worker in slot 0 signal itself when it next reaches the step, and return it."""
        worker = self.workers[0]
        self.wait_for_partitions(worker)
        self._orders.write_text(f"{step} {signal_name}")
        worker.send_signal(signal.SIGUSR1)
        wait_until(lambda: not self._orders.exists(), PATIENCE_SECONDS)
        return worker

    def restart_workers(self, **settings):
        """Stop both cleanly, and start them with these variables besides the usual ones."""
        assert self.stop_workers() == [0, 0]
        self.worker_settings = settings
        self.start_workers()

    def logged_since(self, line_counts, text):
        """Whether any worker has logged the text since its log had that many lines."""
        logs = zip(self.workers.values(), line_counts, strict=True)
        return any(text in str(events(worker)[count:]) for worker, count in logs)

    def start_workers(self):
        for slot in (0, 1):
            self.start_worker(slot)
        for worker in self.workers.values():
            self.wait_for_partitions(worker)

    def wait_for_partitions(self, worker):
        wait_until(
            lambda: worker.poll() is not None or any(e.get("partitions") for e in events(worker)),
            PATIENCE_SECONDS,
        )

    def stop_workers(self, slots=(0, 1)):
        """Returns their exit statuses."""
        stopping = [self.workers[slot] for slot in slots]
        for worker in stopping:
            wait_until(lambda worker=worker: events(worker))
            worker.terminate()
        statuses = [worker.wait(120) for worker in stopping]
        if len(stopping) == len(self.workers):
            # One that stops amid a rebalance stays a member until its session ends, and the
            # offsets of a group with members cannot be moved.
            wait_until(lambda: not self.group().members, PATIENCE_SECONDS)
        return statuses

    def group(self):
        admin = clients.admin(self.estate.cluster, error_cb=lambda _: None)
        (described,) = admin.describe_consumer_groups([self.estate.cluster.group]).values()
        return described.result()

    def lag(self):
        with closing(clients.consumer(self.estate.cluster, error_cb=lambda _: None)) as consumer:
            try:
                return sum(each.lag for each in extents(consumer, "applications").values())
            except Outage:
                return None

    def settle(self):
        """Wait until the workers, with no help, have committed and published everything.

        Each must also be past its start-up, at which an outage rightly ends it.
        """

        def caught_up():
            exits = [worker.poll() for worker in self.workers.values()]
            assert exits == [None, None], f"a worker stopped by itself: {exits}"
            have_started = all(map(_has_started, self.workers.values()))
            return (have_started and self.lag() == 0 and self._outbox_is_empty()) or time.sleep(0.2)

        wait_until(caught_up, PATIENCE_SECONDS)

    def _outbox_is_empty(self):
        try:
            return self.estate.count("outbox") == 0
        except Outage:
            return False

    def resume_after_stop(self, cause):
        """A worker must stop, naming the cause and the command. Run that, and start again."""
        stopped = wait_until(
            lambda: [worker for worker in self.workers.values() if worker.poll() is not None],
            PATIENCE_SECONDS,
        )[0]
        said = events(stopped)[-1]["cause"]
        assert stopped.poll() == 2
        assert any(words in said for words in cause), said
        assert "scorestream topics resume" in said
        self.stop_workers()
        self._forget_killed_workers()
        resumed = self.estate.run(
            "topics", "resume", "--reason", "Drill", "--json", role="operator"
        )
        self.start_workers()
        return json.loads(resumed.stdout)

    def _forget_killed_workers(self):
        """In place of waiting thirty seconds, for which their last reports still count."""
        killed = [str(each.pid) for each in self.processes if each.poll() == -signal.SIGKILL]
        self.estate.sql(
            "DELETE FROM workers WHERE split_part(name, '/', 2) = ANY(:ids)", ids=killed
        )

    def log_tails(self):
        return [log.read_text()[-3000:] for log in sorted(self.home.glob("*.log"))]


def _has_started(worker):
    """A tripwire can freeze a worker that has started before its versions are compiled."""
    is_frozen = psutil.Process(worker.pid).status() == psutil.STATUS_STOPPED
    return is_frozen or '"event": "live"' in worker.log.read_text()


def events(worker):
    return [json.loads(line) for line in worker.log.read_text().split("\n")[:-1]]
