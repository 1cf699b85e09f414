"""Server processes that outlive the command that starts them, and can be made to fail."""

import os
import re
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HOST = "127.0.0.1"
START_TIMEOUT_SECONDS = 180
_ERROR_LINE = re.compile(r"\b(ERROR|FATAL|PANIC|DETAIL|[Ee]rror:|Caused by)|\w(Exception|Error):")
_QUOTED_LINES = 12


class ServiceError(Exception):
    """A service could not be started or stopped."""


class NotInstalled(ServiceError):
    """A program is missing. The message says what to install."""


def program(name: str, package: str) -> str:
    """Return the path of a program, or say which Debian package has it."""
    path = shutil.which(name)
    if path is None:
        raise NotInstalled(f"{name} is not installed (on Debian: apt-get install {package})")
    return path


def run(command: Sequence[str | Path], **options: Any) -> str:
    """Run a program to its end and return its output, which a failure quotes."""
    result = subprocess.run(command, capture_output=True, text=True, **options)
    if result.returncode != 0:
        status = result.returncode
        how = f"was ended by signal {-status}" if status < 0 else f"failed with status {status}"
        name = Path(command[0]).name
        raise ServiceError(f"{name} {how}:\n{causes_in(result.stdout + result.stderr)}")
    return str(result.stdout)


def causes_in(output: str) -> str:
    """Return the first lines that report an error or lead up to one, or else the last lines.

    A Java server follows its error with pages about shutting down.
    """
    lines = [line for line in output.splitlines() if line.strip()]
    is_error = [bool(_ERROR_LINE.search(line)) for line in lines]
    # PostgreSQL names a wrong setting on the line before its error.
    errors = [line for n, line in enumerate(lines) if any(is_error[n : n + 2])]
    chosen = errors[:_QUOTED_LINES] or lines[-_QUOTED_LINES:] or ["It printed nothing."]
    return "\n".join(line[:500] for line in chosen)


def free_ports(preferred: Sequence[int]) -> list[int]:
    """Return a distinct free port for each one preferred: itself if it is free. 0 means any."""
    ports = []
    with ExitStack() as held:
        for port in preferred:
            probe = held.enter_context(socket.socket())
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                probe.bind((HOST, port))
            except OSError:
                probe.bind((HOST, 0))
            probe.listen()
            ports.append(probe.getsockname()[1])
    return ports


@dataclass(frozen=True)
class Process:
    """The server that keeps its files in `folder`. Any process may find it by that folder."""

    folder: Path

    @property
    def log(self) -> Path:
        return self.folder / "server.log"

    def spawn(self, command: Sequence[str | Path], **options: Any) -> None:
        """Start the server detached. Its command line must name a path in its folder."""
        if self.pids():
            raise ServiceError(f"the server in {self.folder} is already running")
        with self.log.open("w") as log:
            # The shell exits at once, so the server is nobody's child to wait for.
            starter = ["sh", "-c", '"$@" >&2 & echo $!', "sh", *command]
            pid = subprocess.check_output(
                starter, stderr=log, cwd=self.folder, start_new_session=True, **options
            )
        (self.folder / "pid").write_bytes(pid)

    def pids(self) -> list[int]:
        """Return the server's process id and then its children's, or nothing if it has ended."""
        try:
            server = int((self.folder / "pid").read_text())
        except FileNotFoundError:
            return []
        listing = run([program("ps", "procps"), "-A", "-ww", "-o", "pid=,ppid=,args="])
        rows = [line.split(maxsplit=2) for line in listing.splitlines()]
        # After a reboot the id may be a stranger's, so the command line must agree.
        if not any(int(row[0]) == server and str(self.folder) in row[-1] for row in rows):
            return []
        return [server, *(int(row[0]) for row in rows if int(row[1]) == server)]

    def wait_until(self, ready: Callable[[], bool]) -> None:
        """Wait for the server to be ready, and quote its log if it dies or takes too long."""
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while not ready():
            time.sleep(0.2)
            if not self.pids() or time.monotonic() > deadline:
                causes = causes_in(self.log.read_text(errors="replace"))
                raise ServiceError(f"{self.folder.name} did not start. From its log:\n{causes}")

    def freeze(self) -> None:
        """Halt the server with its connections left open, as a stalled machine would."""
        # The server goes first, so that it starts no child that the second look would miss.
        _send(self.pids()[:1], signal.SIGSTOP)
        _send(self.pids(), signal.SIGSTOP)

    def thaw(self) -> None:
        """Let a frozen server go on."""
        _send(self.pids(), signal.SIGCONT)

    def kill(self) -> None:
        """End the server and its children with no chance to tidy up, and wait for that."""
        self.freeze()
        pids = self.pids()
        _send(pids, signal.SIGKILL)
        _wait_gone(pids)

    def stop(self, request: signal.Signals = signal.SIGTERM) -> None:
        """Ask the server to shut down, and wait until it has."""
        self.thaw()
        pids = self.pids()[:1]
        _send(pids, request)
        _wait_gone(pids)


def _send(pids: Sequence[int], number: signal.Signals) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def _wait_gone(pids: Sequence[int]) -> None:
    deadline = time.monotonic() + START_TIMEOUT_SECONDS
    for pid in pids:
        # A zombie has ended, though a container without an init process lists it for ever.
        state = ["ps", "-o", "stat=", "-p", str(pid)]
        while subprocess.run(state, capture_output=True).stdout.strip()[:1] not in (b"", b"Z"):
            if time.monotonic() > deadline:
                raise ServiceError(f"process {pid} did not end")
            time.sleep(0.05)
