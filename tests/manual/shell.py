"""Runs the manual's shell blocks as a reader would paste them."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support import ROOT, environment


def shell_blocks(page):
    return re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def run_blocks(blocks, folder, settings, findings=()):
    """Run the blocks in one shell, and return what they print.

    Every command must exit 0, except that one which begins with each of `findings` must exit 1.
    """
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    note_failures = """trap 'echo "Exit $? from $BASH_COMMAND" >&2' ERR\n"""
    result = subprocess.run(
        ["bash", "-uc", note_failures + "".join(blocks) + "true"],
        cwd=folder,
        env=environment(settings | {"PATH": path}),
        capture_output=True,
        text=True,
        timeout=600,
    )
    printed = result.stdout + result.stderr
    failures = re.findall(r"Exit \d+ from .*", result.stderr)
    assert (result.returncode, len(failures)) == (0, len(findings)), printed
    for failure, command in zip(failures, findings, strict=True):
        assert failure.startswith(f"Exit 1 from {command}"), printed
    return printed
