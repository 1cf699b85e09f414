"""The Python peer: Quix Streams, jpmml-evaluator and psycopg. Usage: python quix.py PLAN

Quix Streams flushes a sink before it commits offsets, so the sink records and then publishes.
jpmml-evaluator scores a batch faster than pypmml, and unlike it ranks tied reasons correctly.
"""

import hashlib
import json
import multiprocessing
import os
import sys
from bisect import bisect_right
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from uuid import UUID
from xml.etree import ElementTree

import orjson
import pandas as pd
import psycopg
from confluent_kafka import KafkaException, Producer
from jpmml_evaluator import make_evaluator
from quixstreams import Application
from quixstreams.sinks import BaseSink

COPY = """COPY decisions (key, version, decided_at, score, bad_probability, outcome, grade, reasons,
    seal, received_at, raw_score, source_offset, source_partition, salt, model, event_id,
    application_id, applicant_id, inputs, credit_report) FROM STDIN (FORMAT binary)"""
# A uuid's binary form is its bytes, so the key is written as those.
TYPES = ["bytea", "int4", "timestamptz", "float8", "float8", "text", "text", "text"]
TYPES += ["int8", "timestamptz", "float8", "int8", "int4", "bytea", *["text"] * 6]
LOOK_UP = """SELECT key, version, decided_at, score, bad_probability, outcome, grade, reasons::json
    FROM decisions WHERE key = ANY (%s)"""


class Decision(NamedTuple):
    version: int
    decided_at: datetime
    score: float
    bad_probability: float
    outcome: str
    grade: str
    reasons: list


def shortfall_finder(characteristic):
    """Return a function from a value to the points that it loses.

    PMML has no Output field for a reason's points, so they are looked up beside the evaluator.
    """
    cuts, ranges, listed = [], [], {}
    for attribute in characteristic:
        lost = float(characteristic.get("baselineScore")) - float(attribute.get("partialScore"))
        test = attribute.findall(".//{*}SimplePredicate")[-1]
        if test.get("operator") in ("equal", "isMissing"):
            listed[test.get("value")] = lost
        else:
            cuts.append(float(test.get("value")))
            ranges.append(lost)
    del cuts[-1:]
    return lambda value: listed[value] if value in listed else ranges[bisect_right(cuts, value)]


class Decider:
    def __init__(self, plan):
        self.plan = plan
        self.evaluator = make_evaluator(plan["pmml"], backend="jpype").verify()
        self.ordinary = plan["reason_numbers"]
        self.missing = plan["missing_reason_numbers"]
        characteristics = ElementTree.parse(plan["pmml"]).iterfind(".//{*}Characteristic")
        self.shortfall = {each.get("name"): shortfall_finder(each) for each in characteristics}
        self.verdicts = {}

    def decide(self, records):
        now, version = datetime.now(UTC), self.plan["version"]
        results = self.evaluator.evaluateAll(pd.DataFrame(records), parallelism=1)
        columns = [results[name].tolist() for name in results]
        for features, score, *codes in zip(records, *columns, strict=True):
            reasons = []
            for code in codes:
                value = features[code]
                numbers = self.missing if value is None else self.ordinary
                reasons.append((numbers[code], self.shortfall[code](value)))
            verdict = self.verdicts.get(score) or self.verdict(score)
            yield Decision(version, now, score, *verdict, reasons)

    def verdict(self, score):
        plan = self.plan
        good_odds = plan["good_odds"] * 2 ** ((score - plan["base_score"]) / plan["pdo"])
        outcome = "refer" if score <= plan["refer_at_or_below"] else "approve"
        outcome = "decline" if score <= plan["decline_at_or_below"] else outcome
        grade = next(name for name, lowest in plan["grades"].items() if score >= lowest)
        self.verdicts[score] = 1 / (1 + good_odds), outcome, grade
        return self.verdicts[score]


class Settler(BaseSink):
    """Settles all of a checkpoint's partitions as one batch."""

    def __init__(self, plan):
        super().__init__()
        self.plan = plan
        self.decider = Decider(plan)
        self.connection = psycopg.connect(plan["database_url"], autocommit=True)
        self.pending, self.failures = [], []
        self.producer = Producer(
            {
                "bootstrap.servers": plan["bootstrap_servers"],
                "enable.idempotence": True,
                "acks": "all",
                "compression.type": plan["compression"],
                "partitioner": "murmur2_random",
                "linger.ms": 50,
                "delivery.report.only.error": True,
                "on_delivery": lambda error, _: self.failures.append(error),
            }
        )

    def add(self, value, key, timestamp, headers, topic, partition, offset):
        self.pending.append((value, timestamp, offset, partition))

    def flush(self):
        batch, self.pending = self.pending, []
        if batch:
            applications = [application for application, *_ in batch]
            names = (f"{each['model']}\0{each['event_id']}".encode() for each in applications)
            keys = [hashlib.sha256(name).digest()[:16] for name in names]
            decisions = self.decider.decide([each["features"] for each in applications])
            stored = self.record_once(
                dict(zip(keys, zip(decisions, batch, strict=True), strict=True))
            )
            self.publish(applications, [stored[key] for key in keys])

    def record_once(self, fresh):
        """Commit the new rows, and return every key's stored decision."""
        stored = {}
        while True:
            try:
                self.insert(fresh)
                return stored | {key: decision for key, (decision, _) in fresh.items()}
            except psycopg.errors.UniqueViolation:
                for key, *row in self.connection.execute(LOOK_UP, [[UUID(bytes=k) for k in fresh]]):
                    stored[key.bytes] = Decision(*row)
                    del fresh[key.bytes]

    def insert(self, fresh):
        salts = os.urandom(16 * len(fresh))
        with self.connection.cursor().copy(COPY) as copy:
            copy.set_types(TYPES)
            for index, key in enumerate(sorted(fresh)):
                decision, (application, timestamp, offset, partition) = fresh[key]
                report = application.get("credit_report")
                copy.write_row(
                    (
                        key,
                        *decision[:-1],
                        orjson.dumps(decision.reasons).decode(),
                        0,
                        datetime.fromtimestamp(timestamp / 1000, UTC),
                        decision.score,
                        offset,
                        partition,
                        salts[16 * index : 16 * index + 16],
                        application["model"],
                        application["event_id"],
                        application["application_id"],
                        application.get("applicant_id"),
                        orjson.dumps(application["features"]).decode(),
                        report and orjson.dumps(report).decode(),
                    )
                )

    def publish(self, applications, decisions):
        wording, topic = self.plan["reasons"], self.plan["decisions"]
        for application, decision in zip(applications, decisions, strict=True):
            message = {
                "event_id": application["event_id"],
                "application_id": application["application_id"],
                "model": application["model"],
                "version": decision.version,
                "decided_at": decision.decided_at,
                "score": round(decision.score),
                "raw_score": decision.score,
                "bad_probability": decision.bad_probability,
                "grade": decision.grade,
                "outcome": decision.outcome,
                "reasons": [{**wording[n], "points": points} for n, points in decision.reasons],
                "decided_by": "model",
            }
            self.producer.produce(topic, orjson.dumps(message), application["application_id"])
        self.producer.flush()
        if self.failures:
            raise KafkaException(self.failures[0])


def work(plan):
    application = Application(
        plan["bootstrap_servers"],
        consumer_group=plan["group"],
        auto_offset_reset="earliest",
        commit_every=plan["batch_size"],
        commit_interval=plan["commit_interval_seconds"],
        consumer_poll_timeout=plan["commit_interval_seconds"],
        consumer_extra_config={"isolation.level": "read_committed", "fetch.queue.backoff.ms": 10},
        loglevel="WARNING",
    )
    topic = application.topic(plan["applications"], value_deserializer="json")
    application.dataframe(topic).sink(Settler(plan))
    application.run()


if __name__ == "__main__":
    plan = json.loads(Path(sys.argv[1]).read_text())
    for _ in range(plan["parallelism"]):
        multiprocessing.Process(target=work, args=[plan]).start()
