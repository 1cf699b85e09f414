"""The least that a Python worker can do for live traffic: one INSERT, and the message sent on.

Nothing is decoded, scored or hashed, and no offset is committed. Usage: python bare.py PLAN
"""

import json
import sys
from pathlib import Path

import psycopg
from confluent_kafka import Consumer, Producer

# The database makes up rows of a decision's size.
INSERT = b"""
INSERT INTO decisions (key, seal, decided_at, application_id, applicant_id, inputs)
SELECT gen_random_uuid(), 0, now(), gen_random_uuid(), gen_random_uuid(), repeat('x', 450)
FROM generate_series(1, $1::integer)
"""


def application_id(payload):
    return payload.partition(b'"application_id":"')[2].partition(b'"')[0]


def work(plan):
    common = {"bootstrap.servers": plan["bootstrap_servers"], "socket.nagle.disable": True}
    reading = {"group.id": plan["group"], "auto.offset.reset": "earliest"}
    consumer = Consumer(common | reading | {"enable.auto.commit": False})
    writing = {"enable.idempotence": True, "compression.type": plan["compression"]}
    producer = Producer(common | writing | {"linger.ms": 20})
    connection = psycopg.connect(plan["database_url"], autocommit=True)
    connection.pgconn.prepare(b"insert", INSERT)
    consumer.subscribe([plan["applications"]])
    while True:
        if messages := consumer.consume(1, 1):
            messages += consumer.consume(plan["batch_size"], 0)
            result = connection.pgconn.exec_prepared(b"insert", [b"%d" % len(messages)])
            assert result.command_tuples == len(messages), result.error_message
            for message in messages:
                producer.produce(
                    plan["decisions"], message.value(), application_id(message.value())
                )
            producer.flush()


if __name__ == "__main__":
    work(json.loads(Path(sys.argv[1]).read_text()))
