"""The contenders of the stream benchmark, and how each is started on a run.

The batch sizes and the numbers of processes or threads are for two cores. To look for better
ones: python -m benchmarks.stream --only jvm --batch-size 2000 --parallelism 3
"""

import hashlib
import json
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.peers_floor import write_ready_made
from benchmarks.peers_jvm import java_command
from benchmarks.stream_rig import COMPRESSION, SCORESTREAM, Run
from ops.local.kafka import cache_folder

_PYTHON_PEERS = Path(__file__).with_name("peers_python")


@dataclass(frozen=True)
class Contender:
    """A worker under test. It runs until it is ended. `settings` are environment variables."""

    name: str
    launch: Callable[["Contender", Run], list[str]]
    parallelism: int
    batch_size: int | None
    settings: Mapping[str, str] = field(default_factory=dict)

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


def _jvm(contender: Contender, run: Run) -> list[str]:
    return [*java_command("StreamWorker"), "batch", _plan(contender, run)]


def _jvm_copy(contender: Contender, run: Run) -> list[str]:
    return [*java_command("StreamWorker"), "copy", _plan(contender, run)]


def _python(contender: Contender, run: Run) -> list[str]:
    # Its batch is whatever comes between two commits, so live traffic needs them more often.
    interval = 1.0 if run.feed.count else 0.01
    plan = _plan(contender, run, commit_interval_seconds=interval)
    return [_peer_python(), str(_PYTHON_PEERS / "quix.py"), plan]


OURS = Contender("ours", _ours, parallelism=2, batch_size=None)
FLOOR = Contender("floor", _floor, parallelism=2, batch_size=5000)
JVM = Contender("jvm", _jvm, parallelism=2, batch_size=5000)
JVM_COPY = Contender("jvm_copy", _jvm_copy, parallelism=2, batch_size=5000)
PYTHON = Contender("python", _python, parallelism=2, batch_size=5000)
CONTENDERS = {each.name: each for each in (OURS, FLOOR, JVM, JVM_COPY, PYTHON)}


def _plan(contender: Contender, run: Run, **extras: object) -> str:
    """Write what a peer needs to know, model.toml's content included, and return the path."""
    model = run.rig.model
    scaling, policy = model.config.scaling, model.config.policy
    good, bad = map(float, scaling.good_odds.split(":"))
    plan = {
        "bootstrap_servers": run.rig.kafka.bootstrap_servers,
        "applications": run.feed.topic,
        "decisions": run.topics["decisions"],
        "group": run.group,
        "database_url": run.database.url_for("worker"),
        "compression": COMPRESSION,
        "batch_size": contender.batch_size,
        "parallelism": contender.parallelism,
        "pmml": str(run.rig.pmml),
        "version": 1,
        "base_score": scaling.base_score,
        "good_odds": good / bad,
        "pdo": scaling.pdo,
        "decline_at_or_below": policy.decline_at_or_below,
        "refer_at_or_below": policy.refer_at_or_below,
        "grades": dict(sorted(model.config.grades.items(), key=lambda grade: -grade[1])),
        "reasons": [{"code": code, "text": text} for code, text in model.reason_table],
    }
    path = run.rig.home / f"{run.group}.json"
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
