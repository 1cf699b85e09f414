"""The contenders of the stream benchmark, and how each is started on a run.

The batch sizes and the numbers of processes or threads are for two cores. To look for better
ones: python -m benchmarks.stream --only jvm --batch-size 2000 --parallelism 3
"""

import hashlib
import json
import secrets
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.peers_floor import write_ready_made
from benchmarks.peers_jvm import java_command
from benchmarks.peers_own_table import INPUT_LAYOUT, INPUT_NAMES
from benchmarks.stream_rig import COMPRESSION, SCORESTREAM, Rig, Run, Table
from ops.local.kafka import cache_folder
from ops.local.postgres import Database

_PYTHON_PEERS = Path(__file__).with_name("peers_python")


@dataclass(frozen=True)
class Contender:
    """A worker under test. It runs until it is ended. `settings` are environment variables."""

    name: str
    launch: Callable[["Contender", Run], list[str]]
    parallelism: int
    batch_size: int | None
    settings: Mapping[str, str] = field(default_factory=dict)
    table: Table = Table.OWN
    is_peer: bool = False
    has_policy: bool = False
    """Whether its version has rules, an offer and a second card."""

    def command(self, run: Run) -> list[str]:
        return self.launch(self, run)


def _ours(contender: Contender, run: Run) -> list[str]:
    batch = ["--batch-size", str(contender.batch_size)] if contender.batch_size else []
    return [*SCORESTREAM, "worker", "--processes", str(contender.parallelism), *batch]


def _floor(contender: Contender, run: Run) -> list[str]:
    ready_made = run.rig.home / f"ready-made-{run.feed.topic}-{contender.batch_size}"
    if not ready_made.exists():
        write_ready_made(ready_made, run.rig.model, run.feed.count, contender.batch_size)
    plan = _plan(contender, run, ready_made=str(ready_made))
    return [sys.executable, str(_PYTHON_PEERS / "floor.py"), plan]


def _bare(contender: Contender, run: Run) -> list[str]:
    return [sys.executable, str(_PYTHON_PEERS / "bare.py"), _plan(contender, run)]


def _jvm(contender: Contender, run: Run) -> list[str]:
    return [*java_command("StreamWorker"), "batch", _plan(contender, run)]


def _jvm_copy(contender: Contender, run: Run) -> list[str]:
    plan = _plan(contender, run, input_layout=str(INPUT_LAYOUT), input_names=INPUT_NAMES)
    return [*java_command("StreamWorker"), "copy", plan]


def _python(contender: Contender, run: Run) -> list[str]:
    # Its batch is whatever comes between two commits, so live traffic needs them more often.
    interval = 1.0 if run.feed.count else 0.01
    plan = _plan(contender, run, commit_interval_seconds=interval)
    return [_peer_python(), str(_PYTHON_PEERS / "quix.py"), plan]


OURS = Contender("ours", _ours, parallelism=2, batch_size=None)
POLICY = Contender("policy", _ours, parallelism=2, batch_size=None, has_policy=True)
FLOOR = Contender("floor", _floor, parallelism=2, batch_size=8000, is_peer=True)
JVM = Contender("jvm", _jvm, parallelism=2, batch_size=5000, table=Table.RELEASED, is_peer=True)
JVM_COPY = Contender("jvm_copy", _jvm_copy, parallelism=2, batch_size=5000, is_peer=True)
PYTHON = Contender(
    "python", _python, parallelism=2, batch_size=5000, table=Table.RELEASED, is_peer=True
)
BARE = Contender("bare", _bare, parallelism=1, batch_size=5000, table=Table.RELEASED, is_peer=True)
"""Only its latency is timed."""
CONTENDERS = {each.name: each for each in (OURS, JVM, JVM_COPY, FLOOR, PYTHON, POLICY)}


def _plan(contender: Contender, run: Run, **extras: object) -> str:
    return write_plan(
        run.rig,
        run.database,
        bootstrap_servers=run.rig.kafka.bootstrap_servers,
        applications=run.feed.topic,
        decisions=run.topics["decisions"],
        group=run.group,
        compression=COMPRESSION,
        batch_size=contender.batch_size,
        parallelism=contender.parallelism,
        **extras,
    )


def write_plan(rig: Rig, database: Database, **extras: object) -> str:
    """Write what a peer needs to know, model.toml's content included, and return the path."""
    config = rig.model.config
    good, bad = map(float, config.scaling.good_odds.split(":"))
    # Each code has a second wording, for a missing value, under a number of its own.
    ordinary = {}
    missing = {}
    for number, (code, text) in enumerate(rig.model.reason_table):
        (ordinary if text == config.reasons.get(code) else missing)[code] = number
    plan = {
        "database_url": database.url_for("worker"),
        "pmml": str(rig.pmml),
        "version": 1,
        "base_score": config.scaling.base_score,
        "good_odds": good / bad,
        "pdo": config.scaling.pdo,
        "decline_at_or_below": config.policy.decline_at_or_below,
        "refer_at_or_below": config.policy.refer_at_or_below,
        "grades": dict(sorted(config.grades.items(), key=lambda grade: -grade[1])),
        "reasons": [{"code": code, "text": text} for code, text in rig.model.reason_table],
        "reason_numbers": ordinary,
        "missing_reason_numbers": missing,
    }
    path = rig.home / f"plan-{secrets.token_hex(4)}.json"
    path.touch(mode=0o600)
    path.write_text(json.dumps(plan | extras))
    return str(path)


def _peer_python() -> str:
    """Return the interpreter of the Python peer's environment, made the first time."""
    requirements = _PYTHON_PEERS / "requirements.txt"
    digest = hashlib.sha256(requirements.read_bytes() + sys.version.encode()).hexdigest()[:12]
    home = cache_folder() / f"python-peer-{digest}"
    python, installed = str(home / "bin" / "python"), home / "installed"
    if not installed.exists():
        print(f"Installing the Python peer into {home}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", home], check=True)
        install = ["install", "--quiet", "--disable-pip-version-check", "--requirement"]
        subprocess.run([python, "-m", "pip", *install, requirements], check=True)
        installed.touch()
    return python
