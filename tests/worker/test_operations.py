"""Metrics, probes, transactions and draining."""

import subprocess
import sys
from urllib.error import URLError
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest
from confluent_kafka import Producer
from prometheus_client.parser import text_string_to_metric_families

from ops.local.process import free_ports
from tests.support import ROOT, environment
from tests.support.cards import application, card
from tests.support.estate import wait_until


def get(port, path):
    try:
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}{path}", timeout=10) as r:
            return r.status, r.read().decode()
    except URLError as error:
        return getattr(error, "code", None), ""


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
    assert found["scorestream_dead_letters_total", "invalid_value"] == 1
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
