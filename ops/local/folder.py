"""The scratch folder that holds a set of servers, and their end."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ops.local.process import Process


def create() -> Path:
    """Return a new folder in which to launch servers."""
    # /tmp is often memory, where fsync would cost nothing and a large run would not fit.
    parent = os.environ.get("TMPDIR") or "/var/tmp"
    folder = Path(tempfile.mkdtemp(prefix="scorestream-", dir=parent))
    # Started by root, PostgreSQL runs as another user, who must pass through.
    folder.chmod(0o711)
    return folder


def remove(folder: Path) -> None:
    """End every server under the folder, and delete their data."""
    # Unlike Path.rglob, os.walk passes over what a running server deletes meanwhile.
    for home in [Path(path) for path, _, names in os.walk(folder) if "pid" in names]:
        process = Process(home)
        if (home / "data" / "PG_VERSION").exists():
            # Its immediate shutdown, unlike a kill, gives back its shared memory.
            process.stop(signal.SIGQUIT)
        else:
            process.kill()
    if folder.exists():
        shutil.rmtree(folder)


@contextmanager
def temporary() -> Iterator[Path]:
    """Yield a new folder, and remove it with its servers afterwards, or if we are killed."""
    folder = create()
    command = [sys.executable, "-m", __name__, str(folder)]
    root = Path(__file__).parents[2]
    with subprocess.Popen(command, cwd=root, stdin=subprocess.PIPE, start_new_session=True) as heir:
        try:
            yield folder
        finally:
            remove(folder)
            heir.kill()


if __name__ == "__main__":
    # Standard input ends when the process that holds the folder does.
    sys.stdin.read()
    remove(Path(sys.argv[1]))
