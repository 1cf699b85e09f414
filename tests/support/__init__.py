"""What tests in every folder share."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SCORESTREAM = [sys.executable, "-m", "scorestream_cli"]


DATA = ROOT / "tests" / "data"
OUTSIDE_DATA = ROOT.parent / "shared"
NO_OUTSIDE_DATA = "other tools' models and public loans are not part of this repository"


def shared(relative):
    """A file of the outside test data, which lies beside the checkout. Skips without it."""
    if not OUTSIDE_DATA.is_dir():
        pytest.skip(NO_OUTSIDE_DATA)
    return OUTSIDE_DATA / relative


def shared_folders(pattern):
    """Test parameters: each outside folder with a file that matches, or one case that skips."""
    if not OUTSIDE_DATA.is_dir():
        return [pytest.param(None, id="outside", marks=pytest.mark.skip(NO_OUTSIDE_DATA))]
    folders = sorted(path.parent for path in OUTSIDE_DATA.glob(pattern))
    assert folders, f"the outside test data has no {pattern}"
    return [pytest.param(folder, id=folder.name) for folder in folders]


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
