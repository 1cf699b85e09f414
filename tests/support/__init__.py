"""What tests in every folder share."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SCORESTREAM = [sys.executable, "-m", "scorestream_cli"]


def shared(relative):
    """A file of the outside test data, which lies beside the checkout. Skips without it."""
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"the outside test data has no {relative}", allow_module_level=True)
    return path


def environment(settings=None):
    """This process's environment with only the given scorestream settings."""
    others = {k: v for k, v in os.environ.items() if not k.startswith("SCORESTREAM_")}
    return others | (settings or {})


def run(*arguments, cwd=None, env=None, status=0, timeout=180):
    """Run the real command and check its exit status."""
    result = subprocess.run(
        [*SCORESTREAM, *map(str, arguments)],
        cwd=cwd,
        env=environment(env),
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result
