"""No container engine is needed: the file is validated, and its commands run outside containers."""

import re
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from ops.local.postgres import ROLES
from ops.local.process import free_ports
from tests.support import ROOT, SCORESTREAM, environment, run

SERVERS = ("worker", "monitor", "serve", "console")


@pytest.fixture(scope="module")
def services():
    if shutil.which("docker-compose") is None:
        pytest.skip("docker-compose is not installed (on Debian: apt-get install docker-compose)")
    config = subprocess.check_output(["docker-compose", "config"], cwd=ROOT)
    return yaml.safe_load(config)["services"]


def test_ports_are_published_on_loopback_only(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert len(ports) == 7
    assert all("127.0.0.1" in str(port) for port in ports)


@pytest.mark.parametrize("name", SERVERS)
def test_each_port_that_a_server_opens_can_be_reached_from_outside_its_container(services, name):
    command = " ".join(services[name]["command"])
    for prefix, port in re.findall(r"--(metrics-|)port=(\d+)", command):
        assert f"--{prefix}host=0.0.0.0" in command
        assert port in str(services[name]["ports"])


def test_passwords_are_random_and_survive_a_restart(tmp_path):
    def make_logins(name):
        folders = [tmp_path / name / "all", tmp_path / name / "workers"]
        for folder in folders:
            folder.mkdir(parents=True, exist_ok=True)
        subprocess.run([ROOT / "ops/compose/make-logins.sh", *folders, "6543"], check=True)
        assert {path.name for path in folders[1].iterdir()} == {"worker.url", "serve.token"}
        return {path.name: path.read_text() for path in folders[0].iterdir()}

    first = make_logins("one")
    assert make_logins("one") == first
    both = [*first.items(), *make_logins("other").items()]
    passwords = {text for name, text in both if name.endswith(".password")}
    assert len(passwords) == 2 * len(["postgres", "owner", *ROLES])
    maker = f"postgresql://maker:{first['maker.password']}@127.0.0.1:6543/scorestream"
    assert f"export MAKER_DATABASE_URL={maker}\n" in first["host.env"]
    assert first["postgres.password"] not in first["host.env"]


def test_a_new_stack_turns_healthy_with_no_model_yet(
    services, postgres_database, bootstrap_servers, prefix, tmp_path
):
    def settings(name):
        given = services[name]["environment"]
        here = {"SCORESTREAM_TOPICS_PREFIX": prefix}
        if "SCORESTREAM_KAFKA_BOOTSTRAP_SERVERS" in given:
            here["SCORESTREAM_KAFKA_BOOTSTRAP_SERVERS"] = bootstrap_servers
        if secret := given.get("SCORESTREAM_DATABASE_URL_FILE"):
            login = Path(secret).stem
            (tmp_path / login).write_text(postgres_database.url_for(login) + "\n")
            here["SCORESTREAM_DATABASE_URL_FILE"] = str(tmp_path / login)
        if "SCORESTREAM_DATABASE_URL" in given:
            here["SCORESTREAM_DATABASE_URL"] = re.sub("//.*@", "//", postgres_database.url)
        if "SCORESTREAM_SERVE_TOKEN_FILE" in given:
            here["SCORESTREAM_SERVE_TOKEN"] = secrets.token_hex(16)
        return here

    def on_free_ports(words):
        """Outside a container, nothing may listen beyond loopback."""
        on_loopback = (word.replace("0.0.0.0", "127.0.0.1") for word in words)
        return [re.sub(r"\d{4}", lambda port: str(ports[port[0]]), word) for word in on_loopback]

    def healthy(name):
        check = on_free_ports(services[name]["healthcheck"]["test"][2:])
        return subprocess.run([sys.executable, *check], capture_output=True).returncode == 0

    for name in ("migrate", "topics"):
        run(*services[name]["command"], env=settings(name))
    ports = dict(zip(["9464", "9465", "9466", "8000", "8001"], free_ports([0] * 5), strict=True))
    with ExitStack() as stack:
        for name in SERVERS:
            assert not healthy(name)
            command = [*SCORESTREAM, *on_free_ports(services[name]["command"])]
            process = stack.enter_context(
                subprocess.Popen(command, env=environment(settings(name)))
            )
            stack.callback(process.terminate)
        deadline = time.monotonic() + 120
        while not all(map(healthy, SERVERS)):
            assert time.monotonic() < deadline
            time.sleep(0.5)
