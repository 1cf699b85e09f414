"""Running `client.js`, which uses kafkajs and its Schema Registry client as they come."""

import hashlib
import json
import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from ops.local.kafka import cache_folder

_HERE = Path(__file__).parent


def node_client(**job):
    """Run one job, and return the finished process."""
    if not shutil.which("node") or not shutil.which("npm"):
        pytest.skip("Node is not installed (on Debian: apt-get install nodejs npm)")
    return subprocess.run(
        ["node", _HERE / "client.js"],
        input=json.dumps(job),
        env=os.environ | {"NODE_PATH": str(_modules())},
        capture_output=True,
        text=True,
        timeout=90,
    )


def _modules():
    """They are installed once, into the user's cache."""
    manifest = (_HERE / "package.json").read_bytes()
    folder = cache_folder() / f"node-{hashlib.sha256(manifest).hexdigest()[:12]}"
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            project = Path(scratch, "project")
            project.mkdir()
            (project / "package.json").write_bytes(manifest)
            options = ["--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts"]
            subprocess.run(["npm", "install", "--silent", *options], cwd=project, check=True)
            with suppress(OSError):
                project.rename(folder)
    return folder / "node_modules"
