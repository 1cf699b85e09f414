"""The faults. Each strikes while a round of events is under way, and then lifts."""

import re
import shutil
import signal
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from unittest.mock import patch

import httpx
import psutil
from confluent_kafka import TopicPartition

from ops.local.process import free_ports
from scorestream_worker.kafka import clients
from scorestream_worker.kafka.offsets import extents
from scorestream_worker.kafka.topics import create_topics
from scorestream_worker.metrics import LAST_TURN
from tests.faults import http_faults, storage_faults
from tests.faults.drill import PATIENCE_SECONDS, POLL_SECONDS, SESSION_SECONDS, events
from tests.faults.tripwire import STEPS
from tests.support.estate import wait_until

MEMORY_CAP_MB = 300
# One response of zstd's can grow to 150 MB, and each of three brokers may send one at once.
COMPRESSED_FLOOD_CAP_MB = 700


def _trip(drill, step, name):
    worker = drill.arm(step, name)
    drill.send()
    process = psutil.Process(worker.pid)
    halted = (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE)
    # In case the other worker took the whole round before the group had settled. It takes some
    # hundreds in one batch to reach a COPY.
    wait_until(
        lambda: process.status() in halted or drill.traffic.send(drill.traffic.fresh(1000)),
        PATIENCE_SECONDS,
    )
    return worker


def killed_at(step, drill):
    assert _trip(drill, step, "SIGKILL").wait() == -signal.SIGKILL
    drill.start_worker(0)


def frozen_at(step, drill):
    """The other worker must finish the round alone. The woken one must then do no harm."""
    worker = _trip(drill, step, "SIGSTOP")
    drill.settle()
    worker.send_signal(signal.SIGCONT)
    drill.traffic.send(drill.traffic.fresh(100))


def killed_at_random(drill):
    drill.send()
    time.sleep(drill.random.uniform(0, 0.3))
    slot = drill.random.randrange(2)
    drill.workers[slot].kill()
    drill.workers[slot].wait()
    drill.start_worker(slot)


def rolling_restart(drill):
    drill.send()
    for slot in (0, 1):
        assert drill.stop_workers([slot]) == [0]
        drill.wait_for_partitions(drill.start_worker(slot))


def broker_killed(drill):
    drill.send()
    admin = clients.admin(drill.estate.cluster, error_cb=lambda _: None)
    # It leads partitions like the others, and its loss is the hardest on a client.
    broker = drill.kafka.brokers[drill.group().coordinator.id]
    broker.process.kill()
    drill.traffic.send(drill.traffic.fresh(1000))
    drill.settle()
    broker.start()

    def in_sync():
        topics = admin.list_topics(timeout=30).topics.values()
        return all(len(each.isrs) == 3 for topic in topics for each in topic.partitions.values())

    wait_until(in_sync, PATIENCE_SECONDS)


def postgres_killed(drill):
    drill.send()
    drill.postgres.process.kill()
    drill.postgres.start()


def postgres_restarted(drill):
    drill.send()
    drill.postgres.stop()
    drill.postgres.start()


def postgres_frozen(drill):
    drill.send()
    drill.postgres.process.freeze()
    drill.traffic.send(drill.traffic.fresh(100))
    time.sleep(POLL_SECONDS + SESSION_SECONDS)
    drill.postgres.process.thaw()


def postgres_full(drill):
    """A trigger raises the error of a full disk, which needs no right to mount one."""
    drill.estate.sql(
        "CREATE OR REPLACE FUNCTION no_space() RETURNS trigger LANGUAGE plpgsql AS "
        "$$ BEGIN RAISE disk_full USING MESSAGE = 'No space left on device'; END $$"
    )
    drill.estate.sql("CREATE TRIGGER no_space AFTER INSERT ON seals EXECUTE FUNCTION no_space()")
    seen = [len(events(worker)) for worker in drill.workers.values()]
    drill.send()
    wait_until(lambda: drill.logged_since(seen, "No space"))
    drill.estate.sql("DROP TRIGGER no_space ON seals")


def postgres_restored(drill):
    server = drill.postgres
    data = server.folder / "data"
    backup = server.folder / "backup"
    server.stop()
    shutil.copytree(data, backup)
    for path in (backup, *backup.rglob("*")):
        shutil.chown(path, data.stat().st_uid)
    server.start()
    drill.redecided.append(drill.send())
    drill.settle()
    server.stop()
    shutil.rmtree(data)
    backup.rename(data)
    server.start()
    drill.resume_after_stop(["restored database"])


def topic_recreated(drill):
    """The new topic soon outgrows a small old one, so the workers' offsets may well fit it."""
    admin = clients.admin(drill.estate.cluster)
    for worker in drill.workers.values():
        worker.send_signal(signal.SIGSTOP)
    admin.delete_topics(["applications"])["applications"].result()
    wait_until(lambda: "applications" not in admin.list_topics(timeout=30).topics)
    wait_until(lambda: create_topics(drill.estate.cluster, 4, None)["applications"])
    drill.traffic.reconnect()
    drill.send()
    for worker in drill.workers.values():
        worker.send_signal(signal.SIGCONT)
    drill.resume_after_stop(["created again", "recreated"])


def _move_offsets(drill, choose):
    with closing(clients.consumer(drill.estate.cluster)) as consumer:
        found = extents(consumer, "applications")
        moves = [TopicPartition("applications", p, choose(each)) for p, each in found.items()]
        consumer.commit(offsets=moves, asynchronous=False)


def offsets_rewound(drill):
    drill.send()
    drill.stop_workers()
    _move_offsets(drill, lambda at: max(at.first, at.next_offset - drill.round_events // 4))
    drill.start_workers()


def offsets_skipped(drill):
    drill.stop_workers()
    drill.send()
    _move_offsets(drill, lambda at: at.end)
    drill.start_workers()
    drill.resume_after_stop(["skipped"])


def _delete_records(drill, ends):
    """Return whether it succeeded. On a busy machine the request can time out."""
    admin = clients.admin(drill.estate.cluster)
    futures = admin.delete_records(ends, request_timeout=15, operation_timeout=10).values()
    return not any(future.exception() for future in futures)


def offsets_aged_out(drill):
    drill.stop_workers()
    numbers = drill.traffic.fresh(drill.round_events)
    drill.traffic.send(numbers, lost=True)
    with closing(clients.consumer(drill.estate.cluster)) as consumer:
        found = extents(consumer, "applications")
    ends = [TopicPartition("applications", p, each.end) for p, each in found.items()]
    wait_until(lambda: _delete_records(drill, ends), PATIENCE_SECONDS)
    drill.start_workers()
    plan = drill.resume_after_stop(["aged out"])
    assert sum(step["lost"] for step in plan) == len(numbers)
    drill.traffic.send(numbers)


def aborted_input(drill):
    for commit in (False, True, False):
        drill.traffic.send_in_transaction(drill.traffic.fresh(1000), commit=commit)
    drill.send()


def one_event_on_two_partitions(drill):
    numbers = drill.traffic.fresh(drill.round_events)
    for worker in drill.workers.values():
        worker.send_signal(signal.SIGSTOP)
    for start in range(0, len(numbers), 2000):
        part = numbers[start : start + 2000]
        drill.traffic.send(part, partition=0)
        drill.traffic.send(part[::-1], partition=3)
    for worker in drill.workers.values():
        worker.send_signal(signal.SIGCONT)


def flood_of_repeats(drill):
    numbers = drill.send()
    drill.traffic.send(drill.random.choices(numbers[:50], k=drill.round_events))


def flood_of_poison(drill):
    large = [drill.random.randbytes(300_000), b"[" * 200_000, b'{"a": "%b"}' % (b"x" * 900_000)]
    small = [None, b"{", b"\xff", b'{"event_id": "0", "event_id": "1"}', b"[]"]
    drill.traffic.send_poison(drill.random.choices(large, k=600))
    drill.traffic.send_poison(drill.random.choices(small, k=drill.round_events // 2))
    drill.send()
    drill.settle()
    _check_memory(drill, MEMORY_CAP_MB)


def flood_of_compressed_messages(drill):
    for codec in ("gzip", "lz4", "snappy", "zstd"):
        drill.traffic.send_poison([b"x" * 900_000] * 400, {"compression.type": codec})
    drill.send()
    drill.settle()
    _check_memory(drill, COMPRESSED_FLOOD_CAP_MB)
    drill.restart_workers()


def huge_messages(drill):
    """One that the client will not decompress, amid others in its batch, and one that it will."""
    # The client's own default, since copying and hashing such a message can outlast the drill's.
    drill.restart_workers(SCORESTREAM_KAFKA_MAX_POLL_INTERVAL_MS="300000")
    large = {"message.max.bytes": 900_000_000, "batch.size": 200_000_000, "linger.ms": 1000}
    neighbours = [b"[]"] * 20
    together = [*neighbours, b" " * 120_000_000, *neighbours]
    drill.traffic.send_poison(together, large | {"compression.type": "zstd"}, partition=0)
    drill.traffic.send_poison([b"x" * 560_000_000], large | {"compression.type": "gzip"})
    drill.send()
    drill.settle()
    [(longest,)] = drill.estate.sql("SELECT max(length(payload)) FROM dead_letter_records")
    assert longest <= 256 * 1024
    _check_memory(drill, 2 * 560 + COMPRESSED_FLOOD_CAP_MB)
    # Their peak memory is now that of the message.
    drill.restart_workers()


def brokers_frozen(drill):
    """For longer than a Kafka transaction may last. No worker may take that for a rival."""
    [port] = free_ports([0])
    assert drill.stop_workers([0]) == [0]
    with patch.dict(drill.worker_settings, SCORESTREAM_WORKER_METRICS_PORT=str(port)):
        drill.start_worker(0)
    drill.send()
    worker = _trip(drill, "publishing", "SIGSTOP")
    for broker in drill.kafka.brokers:
        broker.process.freeze()
    worker.send_signal(signal.SIGCONT)
    time.sleep(25)
    # `/live` judges by this time, and allows a minute.
    metrics = httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text
    last_turn = float(re.search(rf"(?m)^{LAST_TURN} (.+)", metrics)[1])
    assert time.time() - last_turn < 22, "the worker gave no sign of life while it waited"
    for broker in drill.kafka.brokers:
        broker.process.thaw()


def _check_memory(drill, cap_mb):
    for worker in drill.workers.values():
        status = Path(f"/proc/{worker.pid}/status").read_text()
        peak_mb = int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024
        assert peak_mb < cap_mb, f"a worker took {peak_mb:.0f} MB"


def switch(drill, protocol, transactions):
    drill.protocol = protocol
    drill.transactions = transactions
    drill.restart_workers()


FAULTS = {
    **{f"killed_when_{step}": partial(killed_at, step) for step in STEPS},
    **{f"frozen_when_{s}": partial(frozen_at, s) for s in ("copying", "recorded", "published")},
    **{
        fault.__name__: fault
        for fault in (
            killed_at_random,
            rolling_restart,
            broker_killed,
            postgres_killed,
            postgres_restarted,
            postgres_frozen,
            postgres_full,
            postgres_restored,
            topic_recreated,
            offsets_rewound,
            offsets_skipped,
            offsets_aged_out,
            aborted_input,
            one_event_on_two_partitions,
            flood_of_repeats,
            flood_of_poison,
        )
    },
}
# In the order in which they strike. The last meet Kafka transactions.
SLOW_FAULTS = {
    fault.__name__: fault
    for fault in (
        http_faults.server_killed,
        http_faults.postgres_killed_under_http,
        http_faults.one_event_by_http_and_kafka,
        storage_faults.killed_while_a_partition_closes,
        storage_faults.pooled_postgres_killed,
        storage_faults.clock_stepped_back,
        huge_messages,
        flood_of_compressed_messages,
        storage_faults.killed_while_the_outbox_is_published,
        brokers_frozen,
    )
}
