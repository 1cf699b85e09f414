import re
import subprocess
from pathlib import PurePath

import pytest
import yaml
from kubernetes_validate import validate

from scorestream_cli.common.settings import client_settings, database_url
from scorestream_cli.main import scorestream
from tests.support import ROOT
from tests.support.cards import card
from tests.support.estate import Estate

FOLDER = ROOT / "ops/kubernetes"
LISTED = yaml.safe_load((FOLDER / "kustomization.yaml").read_text())["resources"]
OBJECTS = [each for name in LISTED for each in yaml.safe_load_all((FOLDER / name).read_text())]
SPECS = [each["spec"].get("jobTemplate", each)["spec"] for each in OBJECTS]
PODS = [spec["template"]["spec"] for spec in SPECS if "template" in spec]
README = (FOLDER / "README.md").read_text()
NEED_KAFKA = ("topics", "worker", "monitor")


def test_every_manifest_is_listed_and_fits_kubernetes_schemas():
    assert {path.name for path in FOLDER.glob("*.yaml")} == {*LISTED, "kustomization.yaml"}
    for each in OBJECTS:
        assert validate(each, "1.32", strict=True)


def test_jobs_create_the_schema_and_the_topics_and_take_checkpoints():
    def commands(kind):
        pods = [
            spec["template"]["spec"]
            for each, spec in zip(OBJECTS, SPECS, strict=True)
            if each["kind"] == kind
        ]
        return {" ".join(pod["containers"][0]["args"][:2]) for pod in pods}

    assert commands("Job") == {"db upgrade", "topics create"}
    assert commands("CronJob") == {"audit checkpoint"}


def test_a_worker_has_room_for_the_largest_batch_that_a_broker_takes_by_default():
    # Deflate's best ratio, and the default of max.message.bytes.
    largest_bytes = 1032 * 1_048_588
    [worker] = [pod["containers"][0] for pod in PODS if pod["containers"][0]["name"] == "worker"]
    limit_bytes = int(worker["resources"]["limits"]["memory"].removesuffix("Gi")) * 2**30
    # The client's copy, Python's, and the next batch, which the client fetches meanwhile.
    assert limit_bytes > 3 * largest_bytes + 300e6


@pytest.mark.parametrize("pod", PODS, ids=lambda pod: pod["containers"][0]["name"])
def test_a_pods_command_and_settings_are_ones_that_scorestream_takes(pod, tmp_path, monkeypatch):
    (container,) = pod["containers"]
    command = scorestream
    arguments = list(container["args"])
    while hasattr(command, "get_command"):
        command = command.get_command(None, arguments.pop(0))
    flags = command.make_context("scorestream", arguments).meta.get(f"settings.{command.name}", {})
    ports = [port["containerPort"] for port in container.get("ports", [])]
    assert ports == [flags[name] for name in ("port", "metrics_port") if name in flags]

    (tmp_path / "scorestream.toml").write_text((FOLDER / "scorestream.toml").read_text())
    mounted = {mount["mountPath"] for mount in container["volumeMounts"]}
    monkeypatch.delenv("SCORESTREAM_DATABASE_URL", raising=False)
    for variable in container["env"]:
        path = PurePath(variable["value"])
        assert str(path.parent) in mounted
        if variable["name"].endswith("_FILE"):
            (tmp_path / path.name).write_text(f"the {path.name}")
        monkeypatch.setenv(variable["name"], str(tmp_path / path.name))
    assert (database_url() == "the database-url") == (container["name"] != "topics")
    assert client_settings()["security.protocol"] == "SASL_SSL"
    password = "the kafka-password" if container["name"] in NEED_KAFKA else None
    assert client_settings().get("sasl.password") == password


@pytest.mark.parametrize("pod", PODS, ids=lambda pod: pod["containers"][0]["name"])
def test_the_readme_lists_each_secret_with_the_keys_that_its_pod_reads(pod):
    (secret,) = [each["secret"]["secretName"] for each in pod["volumes"] if "secret" in each]
    (row,) = [line for line in README.splitlines() if f"| `{secret}` |" in line]
    for key in re.findall(r"/run/secrets/scorestream/([\w.-]+)", str(pod["containers"])):
        assert f"`{key}`" in row


def test_the_readmes_key_signs_checkpoints_that_its_public_key_verifies(tmp_path):
    subprocess.run(
        "\n".join(re.findall("openssl .*", README)), shell=True, cwd=tmp_path, check=True
    )
    estate = Estate(tmp_path)
    estate.release("loan", card())
    estate.command("audit", "checkpoint", "--key", "audit.key", "--output", "latest.json")
    estate.command("audit", "verify", "--checkpoint", "latest.json", "--public-key", "audit.pub")
