"""A small model and its traffic, recorded without Kafka or watched by real monitors."""

import json
import subprocess
import time
from contextlib import closing, contextmanager
from urllib.request import ProxyHandler, build_opener

from prometheus_client.parser import text_string_to_metric_families

from benchmarks import workload
from scorestream.scoring import load
from tests.support import SCORESTREAM, environment
from tests.support.desk import Desk
from tests.support.estate import wait_until

MODEL = workload.MODEL
CHARACTERISTICS = 5


def scorecard(folder, sample=True, seed=0):
    rows = workload.applicants(5000, CHARACTERISTICS, seed=99) if sample else None
    return load(*workload.write_scorecard(folder, CHARACTERISTICS, seed), rows)


def applications(number, seed, **features):
    """Ordinary applications, but for the given features. Each seed has ids of its own."""
    made = workload.applications(number, CHARACTERISTICS, seed)
    return [each | {"features": each["features"] | features} for each in made]


def record(estate, messages, batch=500):
    """Decide and record messages as a worker does."""
    with closing(Desk(estate)) as desk:
        for start in range(0, len(messages), batch):
            desk.decide(*messages[start : start + batch])


class RunningMonitor:
    def __init__(self, process, log):
        self.process, self._log = process, log

    def events(self, name):
        lines = self._log.read_text().splitlines(keepends=True)
        assert self.process.poll() is None, "".join(lines)
        logged = [json.loads(line) for line in lines if line.endswith("\n")]
        return [line for line in logged if line["event"] == name]

    def metric(self, name, **labels):
        [serving] = wait_until(lambda: self.events("serving_metrics"))
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{serving['port']}") as page:
            families = list(text_string_to_metric_families(page.read().decode()))
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == f"scorestream_monitor_{name}"
            and labels.items() <= sample.labels.items()
        )


@contextmanager
def monitor(estate, env=None):
    log = estate.folder / f"monitor-{time.monotonic_ns()}.log"
    with log.open("w") as stream:
        process = subprocess.Popen(
            [*SCORESTREAM, "monitor", "--metrics-port", "0"],
            cwd=estate.folder,
            env=environment(estate.env("worker") | (env or {})),
            stderr=stream,
        )
    try:
        yield RunningMonitor(process, log)
    finally:
        process.kill()
        process.wait()
        print(log.read_text())
