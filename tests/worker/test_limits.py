"""No message, however large or well compressed, stalls a partition or fills a worker's memory."""

import hashlib
import json
import re
from pathlib import Path

from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from scorestream_worker.kafka import clients
from scorestream_worker.kafka.offsets import extents
from tests.support.cards import application
from tests.support.estate import wait_until

MEGABYTE = 1_000_000


def send_compressed(lender, messages, codec, **settings):
    large = {"message.max.bytes": 900 * MEGABYTE, "compression.type": codec, "linger.ms": 1000}
    producer = Producer(lender.cluster.client | large | settings)
    topic = lender.cluster.topics.name("applications")
    producer.list_topics(topic, 10)
    failures = []
    for message in messages:
        value = json.dumps(message).encode() if isinstance(message, dict) else message
        producer.produce(topic, value, partition=0, on_delivery=lambda e, _: failures.append(e))
    assert producer.flush(120) == 0
    assert not any(failures)


def peak_megabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024


def test_each_message_of_a_record_batch_that_will_not_open_is_a_dead_letter(lender):
    lender.send([application(0)], partition=0)
    together = [*map(application, range(1, 6)), b" " * 120 * MEGABYTE, application(7)]
    send_compressed(lender, together, "zstd", **{"batch.size": 200 * MEGABYTE})
    lender.send([application(8)], partition=0)

    log = lender.drain("--batch-size", 5).stderr

    letters = lender.sql('SELECT "offset", code FROM dead_letters ORDER BY 1')
    assert letters == [(offset, "unreadable_batch") for offset in range(1, 8)]
    assert sorted(each["source"]["offset"] for each in lender.read("dead_letters")) == [
        *range(1, 8)
    ]
    assert sorted(each["event_id"] for each in lender.read("decisions")) == ["e0", "e8"]
    assert '"waiting"' not in log


def test_only_the_start_of_a_huge_message_is_kept_with_its_length_and_hash(lender):
    huge = json.dumps(application(1, note="x" * 30 * MEGABYTE)).encode()
    send_compressed(lender, [huge], "gzip")

    lender.drain()

    columns = "application_id, code, payload, payload_length, payload_digest"
    expected = ("A1", "too_large", huge[:1024], len(huge), hashlib.sha256(huge).digest())
    assert lender.sql(f"SELECT {columns} FROM dead_letter_records") == [expected]


def test_floods_of_large_compressible_messages_fit_a_workers_memory(lender):
    valid = (application(number, note="x" * 250_000) for number in range(1200))
    send_compressed(lender, valid, "gzip")
    send_compressed(lender, (b"x" * 900_000 for _ in range(400)), "zstd")

    with lender.worker() as worker:
        wait_until(lambda: (lender.count(), lender.count("dead_letters")) == (1200, 400), 120)
        # The manual allows 300 MB, and 150 more for a flood from one broker.
        assert peak_megabytes(worker) < 450


def test_offsets_move_past_a_transactions_marker_so_an_emptied_topic_is_no_loss(lender, prefix):
    topic = lender.cluster.topics.name("applications")
    producer = Producer(lender.cluster.client | {"transactional.id": prefix})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(topic, json.dumps(application(1)), partition=0)
    producer.commit_transaction(30)
    consumer = clients.consumer(lender.cluster)

    with lender.worker():
        wait_until(lambda: extents(consumer, topic)[0].committed == 2)
    admin = AdminClient(lender.cluster.client)
    for future in admin.delete_records([TopicPartition(topic, 0, 2)]).values():
        future.result()
    lender.send([application(2)], partition=0)
    lender.drain()

    consumer.close()
    assert lender.count() == 2
