"""The two loads of the HTTP benchmark: as much as a server takes, and requests on a schedule."""

import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path

import msgspec
import numpy as np

from benchmarks import workload
from ops.local.process import HOST, program, run

_PATH = f"/v1/models/{workload.MODEL}/decisions"
_SCRIPT = Path(__file__).with_suffix(".lua")
_DISTINCT_APPLICANTS = 6000
_IDS = ("event_id", "application_id", "applicant_id")
# Enough that a request finds a free one when it is due, unless the server has stalled.
_SCHEDULED_CONNECTIONS = 16


@dataclass(frozen=True)
class Flood:
    seconds: float
    event_ids: list[str]
    """One for each 200."""


def flood(port: int, connections: int, seconds: int, folder: Path) -> Flood:
    """Have wrk keep each connection busy with new events. Anything but a 200 is an error."""
    ends = folder / "body-ends"
    answered = folder / "answered"
    if not ends.exists():
        ends.write_bytes(b"\n".join(map(_after_ids, workload.events(_DISTINCT_APPLICANTS))))
    options = ["--threads=1", f"--connections={connections}", f"--duration={seconds}"]
    options += ["--timeout=30", f"--script={_SCRIPT}", f"http://{HOST}:{port}{_PATH}"]
    arguments = [str(ends), str(answered), str(secrets.randbits(31))]
    printed = run([program("wrk", "wrk"), *options, "--", *arguments])
    requests, elapsed, failures = printed.split()[-3:]
    event_ids = answered.read_text().split()
    if int(failures) or not event_ids or len(set(event_ids)) != int(requests):
        raise RuntimeError(f"{len(set(event_ids))} distinct events were answered:\n{printed}")
    return Flood(float(elapsed), event_ids)


def on_schedule(port: int, events: list[bytes], rate: int) -> tuple[np.ndarray, list[bytes]]:
    """Post events at a steady rate. Return the seconds from when each was due, and the answers."""
    due = time.perf_counter() + 0.1 + np.arange(len(events)) / rate
    delays = np.empty(len(events))
    answers = [b""] * len(events)

    def post_share(first: int) -> None:
        with closing(HTTPConnection(HOST, port, timeout=30)) as connection:
            connection.connect()
            for index in range(first, len(events), _SCHEDULED_CONNECTIONS):
                time.sleep(max(0, due[index] - time.perf_counter()))
                answers[index] = post(connection, events[index])
                delays[index] = time.perf_counter() - due[index]

    with ThreadPoolExecutor(_SCHEDULED_CONNECTIONS) as threads:
        list(threads.map(post_share, range(_SCHEDULED_CONNECTIONS)))
    return delays, answers


def post(connection: HTTPConnection, event: bytes) -> bytes:
    """Return the decision. Anything but a 200 is a ConnectionError."""
    connection.request("POST", _PATH, event, {"Content-Type": "application/json"})
    response = connection.getresponse()
    answer = response.read()
    if response.status != HTTPStatus.OK:
        raise ConnectionError(f"the answer was {response.status}: {answer.decode()}")
    return answer


def _after_ids(event: bytes) -> bytes:
    members = msgspec.json.decode(event).items()
    return msgspec.json.encode({name: value for name, value in members if name not in _IDS})[1:]
