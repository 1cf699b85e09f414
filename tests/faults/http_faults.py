"""Faults under HTTP load. Every 200 that a client sees goes into the ledger for the checker."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx

from ops.local.process import free_ports
from tests.faults.drill import PATIENCE_SECONDS
from tests.support import SCORESTREAM
from tests.support.estate import wait_until

_CLIENTS = 8
_EVENTS = 1200


def server_killed(drill):
    with _under_load(drill) as load:
        for slot, number in ((0, signal.SIGKILL), (1, signal.SIGTERM), (0, signal.SIGKILL)):
            load.wait_for_answers()
            load.servers[slot].send_signal(number)
            status = load.servers[slot].wait(60)
            assert status == (0 if number == signal.SIGTERM else -number)
            load.start_server(slot)


def postgres_killed_under_http(drill):
    with _under_load(drill) as load:
        load.wait_for_answers()
        drill.postgres.process.kill()
        drill.postgres.start()


def one_event_by_http_and_kafka(drill):
    with _under_load(drill) as load:
        load.wait_for_answers()
        drill.traffic.send(load.numbers)


@contextmanager
def _under_load(drill):
    """Two servers, and clients that ask until each of their events has been answered."""
    load = _Load(drill)
    with ThreadPoolExecutor(_CLIENTS) as clients:
        asking = [clients.submit(load.ask, load.numbers[n::_CLIENTS]) for n in range(_CLIENTS)]
        try:
            yield load
        finally:
            load.is_hurrying = True
        for client in asking:
            client.result()
    for server in load.servers.values():
        server.terminate()
        server.wait(60)


class _Load:
    def __init__(self, drill):
        self.numbers = drill.traffic.fresh(_EVENTS)
        self.servers = {}
        self.is_hurrying = False
        self._drill = drill
        self._ports = free_ports([0, 0])
        self._deadline = time.monotonic() + PATIENCE_SECONDS
        for slot in (0, 1):
            self.start_server(slot)

    def start_server(self, slot):
        command = [*SCORESTREAM, "serve", "--port", str(self._ports[slot])]
        self.servers[slot] = self._drill.start_process(f"server-{slot}", command, {})

    def wait_for_answers(self):
        """Until both servers are ready, and a few more requests have been answered."""
        with httpx.Client(trust_env=False) as client:
            for port in self._ports:
                wait_until(lambda port=port: _is_ready(client, port), PATIENCE_SECONDS)
        answers = self._drill.traffic.answers
        enough = len(answers) + 20
        wait_until(lambda: len(answers) >= enough, PATIENCE_SECONDS)

    def ask(self, numbers):
        """Until the fault has lifted, events are repeated, so that the load outlasts it."""
        with httpx.Client(timeout=30, trust_env=False) as client:
            for position, number in enumerate(numbers):
                self._ask_until_answered(client, number)
                while position == len(numbers) - 1 and not self.is_hurrying:
                    self._ask_until_answered(client, number)
                    time.sleep(0.05)
                if not self.is_hurrying:
                    time.sleep(0.05)

    def _ask_until_answered(self, client, number):
        body = self._drill.traffic.message(number)
        attempt = number // _CLIENTS
        while time.monotonic() < self._deadline:
            url = f"http://127.0.0.1:{self._ports[attempt % 2]}/v1/models/loan/decisions"
            with suppress(httpx.TransportError):
                answer = client.post(
                    url, content=body, headers={"content-type": "application/json"}
                )
                assert answer.status_code in (200, 503), answer.text
                if answer.status_code == 200:
                    self._drill.traffic.answers.append(answer.content)
                    return
            attempt += 1
            time.sleep(0.05)
        raise AssertionError(f"event {number} was never answered")


def _is_ready(client, port):
    with suppress(httpx.TransportError):
        return client.get(f"http://127.0.0.1:{port}/ready").status_code == 200
    return False
