"""Our own HTTP servers as real processes, and a client for them."""

import json
import subprocess
import time
from contextlib import contextmanager

import httpx

from tests.support import SCORESTREAM, environment
from tests.support.estate import wait_until


class Server:
    """A running `serve` or `console`. `.client` asks it, and `.log` is what it has logged."""

    def __init__(self, process, log_path):
        self.process = process
        self._log_path = log_path
        [listening] = wait_until(lambda: self.events("listening"))
        self.url = listening["url"]
        self.client = httpx.Client(base_url=self.url, timeout=60, trust_env=False)

    @property
    def log(self):
        return self._log_path.read_text()

    def events(self, name):
        assert self.process.poll() is None, self.log
        lines = [line for line in self.log.splitlines(keepends=True) if line.endswith("}\n")]
        return [line for line in map(json.loads, lines) if line["event"] == name]

    def wait_until_ready(self):
        wait_until(lambda: self.client.get("/ready").status_code == 200)

    def decide(self, application, model="loan", **details):
        return self.client.post(f"/v1/models/{model}/decisions", json=application, **details)


@contextmanager
def running(estate, command, *options, role=None, env=None, port=0):
    log_path = estate.folder / f"{command}-{time.monotonic_ns()}.log"
    with log_path.open("w") as log:
        process = subprocess.Popen(
            [*SCORESTREAM, command, "--port", str(port), *map(str, options)],
            cwd=estate.folder,
            env=environment(estate.env(role) | (env or {})),
            stdout=log,
            stderr=log,
        )
    try:
        server = Server(process, log_path)
        with server.client:
            yield server
    finally:
        process.terminate()
        try:
            process.wait(30)
        finally:
            process.kill()
            print(log_path.read_text())


@contextmanager
def api(estate, *options, **details):
    """`scorestream serve`, once it is ready."""
    with running(estate, "serve", *options, role="worker", **details) as server:
        server.wait_until_ready()
        yield server
