"""No applicant's value and no secret reaches a log, a metric, a dead letter or a traceback."""

import json
import subprocess
import sys
from urllib.request import urlopen

from sqlalchemy import make_url

from ops.local.process import free_ports
from tests.support import environment
from tests.support.cards import application
from tests.support.estate import wait_until
from tests.support.producers import avro
from tests.support.schema_registry import running_registry

TEXT, NUMBER = "Zq7Private", 48151623
REGISTRY_PASSWORD = "r3gistry-s3cret"
PERSON = {"applicant_id": TEXT, "credit_report": {"bureau": TEXT, "score": NUMBER}, "name": TEXT}


def marked_messages(registry):
    """Two decisions, and then dead letters of every kind that a sender can cause."""
    good = application(1, NUMBER, TEXT, **PERSON)
    text, binary = json.dumps(good).encode(), avro(registry)(application(2, NUMBER, TEXT))
    return [
        good,
        binary,
        application(1, NUMBER + 1, TEXT),
        *(application(3, income) for income in (TEXT, [NUMBER], {TEXT: NUMBER}, TEXT + "\0")),
        application(4, model=TEXT),
        *(application(5, **{name: [TEXT]}) for name in ("event_id", "language", "credit_report")),
        application(6, submitted_at=TEXT),
        application(7) | {"features": TEXT},
        application(8) | {"features": {"other": TEXT}},
        application(9, name=TEXT * 30_000),
        {"features": good["features"]},
        text[:-9],
        text.replace(b"Private", b"Private\xff"),
        text.replace(b"%d" % NUMBER, b"%de999" % NUMBER),
        text.replace(b'"home"', b'"income"'),
        text.replace(b'"%b"' % TEXT.encode(), b"[" * 40 + b'"%b"' % TEXT.encode() + b"]" * 40),
        TEXT.encode(),
        binary[:-1],
        binary.replace(b"Private", b"Privat\xff"),
        b"\0" + NUMBER.to_bytes(4) + TEXT.encode(),
    ]


def assert_clean(lender, *outputs):
    passwords = lender.password, make_url(lender.url("worker")).password, REGISTRY_PASSWORD
    for output in outputs:
        assert output
        for mark in (TEXT, str(NUMBER)[:-1], *passwords):
            assert mark.lower() not in output.lower()


def test_nothing_leaks_from_good_messages_bad_messages_or_a_database_error(lender):
    (port,) = free_ports([0])
    with running_registry() as registry:
        messages = marked_messages(registry)
        lender.send(messages, key=TEXT, headers={"customer": TEXT, "traceparent": "00"})
        registry.login = f"worker:{REGISTRY_PASSWORD}"
        env = lender.login("worker") | {
            "SCORESTREAM_SCHEMA_REGISTRY_URL": registry.url,
            "SCORESTREAM_SCHEMA_REGISTRY_BASIC_AUTH_USER_INFO": registry.login,
            "SCORESTREAM_KAFKA_DEBUG": "conf,security",
        }

        def scrape():
            with urlopen(f"http://127.0.0.1:{port}/metrics") as response:
                return response.read().decode()

        with lender.worker("--metrics-port", port, env=env) as worker:
            wait_until(lambda: lender.count("dead_letters") == len(messages) - 2)
            wait_until(lambda: f"scorestream_messages_total {len(messages)}" in scrape())
            metrics = scrape()
            # PostgreSQL's own message for this quotes the whole row.
            lender.sql("ALTER TABLE decisions ADD CHECK (event_id <> 'e99')")
            lender.send([application(99, NUMBER, TEXT)])
            assert worker.wait(60) == 2
        redriven = lender.run("redrive", "--dry-run", role="worker", env=env)

    published = [
        repr((each.key(), each.value(), each.headers()))
        for purpose in ("dead_letters", "decisions", "tallies")
        for each in lender.messages(purpose)
    ]
    assert len(published) > len(messages)
    assert "CheckViolation" in worker.log.read_text()
    assert TEXT in str(lender.sql("SELECT inputs FROM audit_log"))
    causes = str(lender.sql("SELECT code, field, message FROM dead_letters"))
    assert_clean(lender, worker.log.read_text(), metrics, causes, *published)
    assert_clean(lender, redriven.stdout, redriven.stderr)


# Stands for a bug of ours, or a library that quotes what it failed on.
FAULTY = """
import os
from scorestream_cli.main import main
from scorestream_worker.messages.codec import Decoder

def decode(self, origin, *more):
    raise ValueError(origin.payloads, dict(os.environ))

Decoder.decode = decode
main()
"""


def test_a_crash_shows_its_frames_and_not_its_data(lender):
    lender.send([application(1, TEXT)])
    lender.drain()
    lender.send([application(2, NUMBER, TEXT)])
    for command in (["worker", "--drain"], ["redrive"]):
        crash = subprocess.run(
            [sys.executable, "-c", FAULTY, *command],
            env=environment(lender.env("worker")),
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert crash.returncode == 2
        assert "ValueError" in crash.stderr
        assert "decode" in crash.stderr
        assert_clean(lender, crash.stdout + crash.stderr)
