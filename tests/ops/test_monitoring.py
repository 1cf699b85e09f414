import json
import re
import shutil
import subprocess
from urllib.request import urlopen

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from ops.local.process import free_ports
from scorestream.scoring import build
from tests.support import ROOT, SCORESTREAM, environment
from tests.support.cards import application, card, pmml
from tests.support.estate import Estate, wait_until
from tests.support.servers import api

FOLDER = ROOT / "ops/monitoring"
RULES = yaml.safe_load((FOLDER / "alerts.yml").read_text())["groups"][0]["rules"]
PANELS = json.loads((FOLDER / "dashboard.json").read_text())["panels"]
QUERIES = [target for panel in PANELS for target in panel["targets"]]


def promtool(*arguments):
    if not shutil.which("promtool"):
        pytest.skip("promtool is not installed (on Debian: apt-get install prometheus)")
    result = subprocess.run(["promtool", *arguments], cwd=FOLDER, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_each_alert_is_quiet_and_then_fires():
    promtool("check", "config", "prometheus.yml")
    promtool("test", "rules", "alerts.test.yml")
    tested = re.findall(r"- alertname: (\w+)", (FOLDER / "alerts.test.yml").read_text())
    assert tested == [rule["alert"] for rule in RULES]


def test_the_dashboards_queries_are_valid(tmp_path):
    expressions = [query["expr"].replace("$__rate_interval", "1m") for query in QUERIES]
    rules = [{"record": f"panel{n}", "expr": each} for n, each in enumerate(expressions)]
    (tmp_path / "rules.yml").write_text(yaml.dump({"groups": [{"name": "all", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "rules.yml")


def exported(ports):
    """The labels of each metric that has a sample."""
    labels = {}
    for port in ports:
        try:
            with urlopen(f"http://127.0.0.1:{port}/metrics") as response:
                families = text_string_to_metric_families(response.read().decode())
        except OSError:
            continue
        labels |= {each.name: set(each.labels) for family in families for each in family.samples}
    return labels


def test_every_metric_and_label_that_is_named_is_exported(
    tmp_path, postgres_database, bootstrap_servers, prefix
):
    lender = Estate(tmp_path, postgres_database, bootstrap_servers, prefix, partitions=1)
    (tmp_path / "sample.csv").write_text("income,home\n" + "20000,rent\n50000,own\n" * 500)
    lender.release("loan", build(pmml(), card().config, sample=tmp_path / "sample.csv"))
    lender.send([b"", *(application(number, income=None) for number in range(6000))])
    texts = [json.dumps(each) for each in (*RULES, *QUERIES)]
    named = {name for text in texts for name in re.findall(r"scorestream_\w+", text)}
    ports = free_ports([0, 0, 0])
    command = [*SCORESTREAM, "monitor", "--metrics-port", str(ports[1])]

    with (
        lender.worker("--metrics-port", ports[0]),
        api(lender, "--metrics-port", ports[2]),
        subprocess.Popen(command, env=environment(lender.env("worker")), cwd=tmp_path) as monitor,
    ):
        try:
            wait_until(lambda: named <= exported(ports).keys())
        finally:
            labels = exported(ports)
            monitor.terminate()
            print("Not exported:", named - labels.keys())

    for text in texts:
        grouped = ", ".join(re.findall(r"by \((.*?)\)", text)).split(", ")
        used = {*grouped, *re.findall(r"(\w+)=~?\\", text), *re.findall(r"(\w+) ?}}", text)}
        theirs = (labels[name] for name in re.findall(r"scorestream_\w+", text))
        assert used <= {"", "job", "instance"}.union(*theirs), text
