from pathlib import PurePath

import pytest
import yaml
from kubernetes_validate import validate

from scorestream_cli.common.settings import client_settings, database_url
from scorestream_cli.main import scorestream
from tests.support import ROOT

FOLDER = ROOT / "ops/kubernetes"
LISTED = yaml.safe_load((FOLDER / "kustomization.yaml").read_text())["resources"]
OBJECTS = [each for name in LISTED for each in yaml.safe_load_all((FOLDER / name).read_text())]
PODS = [each["spec"]["template"]["spec"] for each in OBJECTS if "template" in each["spec"]]


def test_every_manifest_is_listed_and_fits_kubernetes_schemas():
    assert {path.name for path in FOLDER.glob("*.yaml")} == {*LISTED, "kustomization.yaml"}
    for each in OBJECTS:
        assert validate(each, "1.32", strict=True)


@pytest.mark.parametrize("pod", PODS, ids=lambda pod: pod["containers"][0]["name"])
def test_a_pods_command_and_settings_are_ones_that_scorestream_takes(pod, tmp_path, monkeypatch):
    (container,) = pod["containers"]
    command, arguments = scorestream, list(container["args"])
    while hasattr(command, "get_command"):
        command = command.get_command(None, arguments.pop(0))
    flags = command.make_context("scorestream", arguments).meta.get(f"settings.{command.name}", {})
    ports = [port["containerPort"] for port in container.get("ports", [])]
    assert ports == ([flags["metrics_port"]] if flags else [])

    (tmp_path / "scorestream.toml").write_text((FOLDER / "scorestream.toml").read_text())
    mounted = {mount["mountPath"] for mount in container["volumeMounts"]}
    monkeypatch.delenv("SCORESTREAM_DATABASE_URL", raising=False)
    for variable in container["env"]:
        path = PurePath(variable["value"])
        assert str(path.parent) in mounted
        if variable["name"].endswith("_FILE"):
            (tmp_path / path.name).write_text(f"the {path.name}")
        monkeypatch.setenv(variable["name"], str(tmp_path / path.name))
    assert database_url() == "the database-url"
    assert client_settings()["security.protocol"] == "SASL_SSL"
    assert client_settings().get("sasl.password") == ("the kafka-password" if flags else None)
