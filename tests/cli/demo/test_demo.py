import json
import re
import shlex
import signal
import sqlite3
import subprocess
import sys
import sysconfig
import venv
import zipfile
from contextlib import closing
from pathlib import Path

import httpx
import psutil
import pytest
from confluent_kafka import Producer

from tests.support import ROOT, SCORESTREAM, environment, run


def read_until(process, text):
    output = ""
    for line in process.stdout:
        output += line
        if text in line:
            return output
    pytest.fail(f"the demo ended before it said {text!r}:\n{output}")


def exported(output):
    return dict(shlex.split(line)[0].split("=", 1) for line in re.findall("export (.*)", output))


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    """`demo --keep`, run by a user whose own settings name places that it must leave alone."""
    home = tmp_path_factory.mktemp("home")
    (home / "scorestream.toml").write_text('[topics]\nprefix = "mine-"\n')
    mine = {
        "SCORESTREAM_DATABASE_URL": f"sqlite:///{home}/mine.db",
        "SCORESTREAM_TOPICS_PREFIX": "x",
    }
    with subprocess.Popen(
        [*SCORESTREAM, "demo", "--keep"],
        cwd=home,
        env=environment(mine | {"TMPDIR": str(tmp_path_factory.mktemp("temporary"))}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            output = read_until(process, "Ctrl-C")
            children = psutil.Process(process.pid).children()
            yield process, output
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
    assert len(children) == 4
    assert not any(child.is_running() for child in children)
    assert [path.name for path in home.iterdir()] == ["scorestream.toml"]


def test_kept_demo_is_on_record_and_answers_a_users_producer(kept):
    process, output = kept
    settings = exported(output)
    folder = Path(settings["SCORESTREAM_DATABASE_URL"].removeprefix("sqlite:///")).parent

    declined = re.search(r"Why was (\w+) declined", output)[1]
    with closing(sqlite3.connect(folder / "scorestream.db")) as database:
        assert database.execute("SELECT count(*) FROM audit_log").fetchone() == (1 + 4000 + 1500,)
        query = "SELECT text FROM adverse_action_reasons WHERE application_id = ?"
        reasons = database.execute(query, [declined]).fetchall()
    assert len(reasons) == 4
    assert all(text in output for (text,) in reasons)
    assert re.search("ALERT +annual_income has moved", output)
    assert str(folder / "monitoring.html") in output
    assert "annual_income" in (folder / "monitoring.html").read_text()

    example = re.search(r'\{"event_id":"mine.*', output)[0]
    producer = Producer({"bootstrap.servers": re.search(r"bootstrap.servers=(\S+)", output)[1]})
    producer.produce("applications", example)
    producer.flush(10)
    read_until(process, json.loads(example)["application_id"])

    suggested = re.findall(r"^  scorestream (.*)", output.partition("Try next")[2], re.MULTILINE)
    assert len(suggested) == 5
    for command in suggested:
        run(*shlex.split(command), cwd=folder, env=settings)
    read_until(process, "B000")


def test_kept_demo_has_a_console_and_answers_the_readmes_curl(kept):
    process, output = kept
    link = re.search(r"console in a browser: (\S+)", output)[1]
    with httpx.Client(follow_redirects=True, trust_env=False, timeout=60) as client:
        assert "personal-loan@2" in client.get(link).text
    address = re.search(r"curl (http://[^/]+)", output)[1]
    command = re.search(r"^curl .*?'$", (ROOT / "README.md").read_text(), re.M | re.S)[0]
    command = command.replace("http://127.0.0.1:8000", address).replace(
        "curl", "curl --noproxy '*'"
    )
    answer = json.loads(subprocess.run(command, shell=True, capture_output=True).stdout)
    assert answer["outcome"] == "decline"
    read_until(process, answer["application_id"])


def test_demo_runs_from_a_wheel_and_does_without_the_monitor(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target=wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    # Every library but Faust, and no .pth file to lead back into the checkout.
    for library in Path(sysconfig.get_path("purelib")).iterdir():
        if not library.name.startswith(("faust", "scorestream")) and library.suffix != ".pth":
            (tmp_path / "site" / library.name).symlink_to(library)
    venv.create(tmp_path / "venv", symlinks=True)

    result = subprocess.run(
        [tmp_path / "venv/bin/python", "-m", "scorestream_cli", "demo"],
        cwd=tmp_path,
        env=environment({"PYTHONPATH": str(tmp_path / "site"), "TMPDIR": str(tmp_path)}),
        capture_output=True,
        text=True,
        timeout=180,
    )

    assert result.returncode == 0, result.stdout + result.stderr
    assert "4,000 of 4,000 on record" in result.stdout
    assert "it is not installed" in result.stdout
    assert len(list(tmp_path.glob("scorestream-demo-*/monitoring.html"))) == 1
