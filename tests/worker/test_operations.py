"""Metrics, probes, transactions and draining."""

import json
import re
import subprocess
import sys
from urllib.error import HTTPError, URLError
from urllib.request import ProxyHandler, build_opener

import psutil
import psycopg
import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import ConfigResource
from prometheus_client import CollectorRegistry
from prometheus_client.parser import text_string_to_metric_families

from ops.local.process import free_ports
from scorestream_worker.kafka import clients
from scorestream_worker.kafka.offsets import extents
from scorestream_worker.metrics import Metrics
from tests.support import ROOT, environment
from tests.support.cards import application, card
from tests.support.estate import wait_until


def get(port, path):
    try:
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}{path}", timeout=10) as r:
            return r.status, r.read().decode()
    except HTTPError as error:
        return error.code, error.read().decode()
    except URLError:
        return None, ""


def samples(port):
    families = text_string_to_metric_families(get(port, "/metrics")[1])
    return {(s.name, *sorted(s.labels.values())): s.value for f in families for s in f.samples}


@pytest.mark.parametrize("processes", [1, 2])
def test_probes_show_a_wait_and_metrics_add_up_over_processes(estate, processes):
    [port] = free_ports([0])
    estate.send([application(1), application(1), application(2, income="lots")], partition=0)
    estate.send([application(3), application(4, 90_000)], partition=1)
    with estate.worker("--metrics-port", port, "--processes", processes) as worker:
        wait_until(lambda: samples(port).get(("scorestream_consumer_lag",)) == 5)
        assert (get(port, "/live")[0], get(port, "/ready")[0]) == (200, 503)
        assert "is one deployed?" in get(port, "/ready")[1]
        listening = [
            c for c in psutil.Process(worker.pid).net_connections() if c.status == "LISTEN"
        ]
        assert [each.laddr for each in listening] == [("127.0.0.1", port)]
        estate.release("loan", card())
        wait_until(lambda: get(port, "/ready")[0] == 200)
        wait_until(lambda: samples(port)["scorestream_consumer_lag",] == 0)
        found = samples(port)
    assert found["scorestream_decisions_total", "1", "decline", "loan"] == 2
    assert found["scorestream_decisions_total", "1", "approve", "loan"] == 1
    assert found["scorestream_decisions_total", "1", "loan", "refer"] == 0
    assert found["scorestream_dead_letters_total", "invalid_value"] == 1
    assert found["scorestream_dead_letters_total", "too_large"] == 0
    assert found["scorestream_repeats_total",] == found["scorestream_messages_total",] - 4
    assert found["scorestream_latency_seconds_count",] >= 1


@pytest.mark.parametrize(("flags", "copies"), [([], 2), (["--transactional-id", "one"], 1)])
def test_transactions_hide_what_a_killed_worker_had_published(lender, prefix, flags, copies):
    flags = [flag.replace("one", prefix) for flag in flags]
    lender.send([application(1)])
    step = "committing" if flags else "published"
    tripwire = [sys.executable, "-m", "tests.faults.tripwire", step, "SIGKILL", *flags]
    settings = lender.env("worker") | {"SCORESTREAM_KAFKA_SESSION_TIMEOUT_MS": "6000"}
    assert (
        subprocess.run(tripwire, cwd=ROOT, env=environment(settings), timeout=120).returncode == -9
    )
    lender.drain(*flags)
    assert (len(lender.read("decisions")), lender.count()) == (copies, 1)


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_draining_ends_past_aborted_messages_and_with_idle_processes(lender, prefix, protocol):
    producer = Producer(lender.cluster.client | {"transactional.id": prefix})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(lender.cluster.topics.name("applications"), b"aborted", partition=0)
    producer.flush(30)
    producer.abort_transaction(30)
    lender.send([application(1)], partition=1)
    lender.drain("--processes", 3, env={"SCORESTREAM_KAFKA_GROUP_PROTOCOL": protocol})
    assert (lender.count(), lender.count("dead_letters")) == (1, 0)


def test_of_two_workers_that_share_a_transactional_id_one_exits_and_says_why(lender, prefix):
    flags = "--transactional-id", prefix
    with lender.worker(*flags) as first:
        wait_until(lambda: "assigned" in first.log.read_text())
        with lender.worker(*flags) as second:
            wait_until(lambda: "assigned" in second.log.read_text())
            for partition in (0, 1):
                lender.send([application(partition)], partition=partition)
            assert first.wait(60) == 2
            wait_until(lambda: len(lender.read("decisions")) == 2)
            assert second.poll() is None
    last_line = json.loads(first.log.read_text().splitlines()[-1])
    assert last_line["event"] == "stopped"
    assert "--transactional-id of its own" in last_line["cause"]


def test_a_transaction_that_times_out_is_an_outage_and_not_a_rival(lender, prefix):
    lender.send([application(1)])
    flags = ["--transactional-id", prefix, "--drain"]
    tripwire = [sys.executable, "-m", "tests.faults.tripwire", "committing", "SIGSTOP", *flags]
    settings = lender.env("worker") | {
        "SCORESTREAM_KAFKA_TRANSACTION_TIMEOUT_MS": "1000",
        "SCORESTREAM_KAFKA_SESSION_TIMEOUT_MS": "45000",
    }
    topic = lender.cluster.topics.name("decisions")
    reader = clients.consumer(lender.cluster)
    with psutil.Popen(
        tripwire, cwd=ROOT, env=environment(settings), stderr=subprocess.PIPE
    ) as worker:
        try:
            wait_until(lambda: worker.status() == psutil.STATUS_STOPPED)
            # The broker's abort marker follows the decision.
            wait_until(lambda: sum(each.end for each in extents(reader, topic).values()) == 2)
            worker.resume()
            log = worker.communicate(timeout=60)[1].decode()
        finally:
            reader.close()
            if worker.poll() is None:
                worker.kill()
    assert worker.returncode == 0, log
    assert "transaction timed out" in log
    assert len(lender.read("decisions")) == 1


def test_a_new_topic_has_a_retention_of_its_own(estate):
    admin = clients.admin(estate.cluster)
    topic = ConfigResource("topic", estate.cluster.topics.name("applications"))
    [described] = admin.describe_configs([topic]).values()
    assert int(described.result()["retention.ms"].value) == 14 * 24 * 3600 * 1000


def test_the_log_names_who_held_scoring_up(lender):
    version = lender.register("loan", card(520)).version
    with lender.worker() as worker, psycopg.connect(lender.url("operator")) as careless:
        wait_until(lambda: '"live"' in worker.log.read_text())
        careless.execute(
            "INSERT INTO model_events (model, version, action, role, reason, seal) "
            f"VALUES ('loan', {version}, 'deploy', 'champion', 'By hand', 1)"
        )
        careless.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        lender.send([application(1)])
        wait_until(lender.count, 30)
        blocker = f"login operator, process {careless.info.backend_pid}"
        careless.rollback()
    lines = map(json.loads, worker.log.read_text().splitlines())
    [held_up] = [line for line in lines if line["event"] == "scoring_held_up"]
    assert blocker in held_up["cause"]


def test_each_process_is_a_static_member_of_its_own(lender):
    lender.send([application(1)])
    env = {"SCORESTREAM_KAFKA_GROUP_INSTANCE_ID": "pod"}
    admin = clients.admin(lender.cluster)

    def members():
        (group,) = admin.describe_consumer_groups([lender.cluster.group]).values()
        return not group.exception() and {m.group_instance_id for m in group.result().members}

    with lender.worker("--processes", 2, env=env) as worker:
        wait_until(lambda: members() == {"pod-0", "pod-1"} and lender.count() == 1)
        assert worker.poll() is None


def test_every_dead_letter_code_in_the_manual_is_counted_from_zero():
    manual = (ROOT / "docs/messages.md").read_text()
    table = manual[manual.index("| Code | Cause |") :].partition("\n\n")[0]
    first_cells = "".join(row.split("|")[1] for row in table.splitlines())
    registry = CollectorRegistry()
    Metrics(registry)
    for code in re.findall(r"`(\w+)`", first_cells):
        assert registry.get_sample_value("scorestream_dead_letters_total", {"code": code}) == 0
