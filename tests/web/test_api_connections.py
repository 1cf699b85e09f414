"""However requests are cut into packets, each gets its own answer, in order."""

import json
import random
import socket
import time
from contextlib import ExitStack, contextmanager
from http.client import parse_headers
from itertools import pairwise
from urllib.parse import urlsplit

import pytest

from tests.support.cards import application
from tests.support.estate import wait_until
from tests.support.servers import api


def post(number, host="localhost", more=""):
    body = json.dumps(application(number))
    head = f"POST /v1/models/loan/decisions HTTP/1.1\r\nHost: {host}\r\n{more}"
    head += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    return (head + body).encode()


def chunked(number):
    head, _, body = post(number).partition(b"Content-Length")
    body = body.partition(b"\r\n\r\n")[2]
    return head + b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)


@contextmanager
def connected(server):
    address = urlsplit(server.url)
    with socket.create_connection((address.hostname, address.port), 60) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with connection.makefile("rb") as answers:
            yield connection, answers


def next_answer(answers):
    """Its status, headers and event."""
    status = int(answers.readline().split()[1])
    headers = parse_headers(answers)
    body = json.loads(answers.read(int(headers["content-length"])))
    return status, headers, body.get("event_id")


@pytest.mark.parametrize("seed", range(5))
def test_requests_are_answered_in_order_however_they_are_cut(lender, seed):
    rng = random.Random(seed)
    kinds = [(post, 200)] * 4 + [(chunked, 200), (lambda n: post(n, host="elsewhere"), 400)]
    sent = [(f"{seed}-{number}", *rng.choice(kinds)) for number in range(30)]
    stream = b""
    cuts = [0]
    for number, write, _ in sent:
        request = write(number)
        chances = {rng.randrange(200): 0.2, request.index(b"\r\n\r\n") + 4: 0.4, len(request): 0.8}
        cuts += [len(stream) + at for at in sorted(chances) if rng.random() < chances[at]]
        stream += request
    cuts.append(len(stream))
    with connected(lender.server) as (connection, answers):
        for start, end in pairwise(cuts):
            connection.sendall(stream[start:end])
            time.sleep(rng.choice([0, 0.001, 0.01, 0.03]))
        got = [next_answer(answers) for _ in sent]

    expected = [(status, f"e{number}" if status == 200 else None) for number, _, status in sent]
    assert [(status, event) for status, _, event in got] == expected


def test_an_offer_of_http_2_is_ignored_and_never_makes_a_dead_letter(lender):
    offer = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAEAAEAA\r\n"
    letters = lender.count("dead_letters")
    with connected(lender.server) as (connection, answers):
        for pause in (0, 0.005, 0.1):
            head, blank_line, body = post(f"h2c-{pause}", more=offer).partition(b"\r\n\r\n")
            connection.sendall(head + blank_line)
            time.sleep(pause)
            connection.sendall(body)
            assert next_answer(answers)[2] == f"eh2c-{pause}"
        connection.sendall(post("before") + post("pipelined", more=offer))
        assert [next_answer(answers)[0] for _ in range(2)] == [200, 400]
    assert lender.count("dead_letters") == letters


def test_a_request_that_names_two_hosts_is_refused(lender):
    with connected(lender.server) as (connection, answers):
        connection.sendall(post("two-hosts", host="elsewhere", more="Host: localhost\r\n"))
        assert answers.readline().split()[1] == b"400"
    assert not lender.sql("SELECT 1 FROM audit_log WHERE event_id = 'etwo-hosts'")


def test_a_request_within_a_body_is_only_a_body(lender):
    inner = post("inner")
    head = post("outer").partition(b"Content-Length")[0]
    with connected(lender.server) as (connection, answers):
        connection.sendall(head + b"Content-Length: %d\r\n\r\n" % len(inner))
        time.sleep(0.1)
        connection.sendall(inner)
        assert next_answer(answers)[0] == 422
    assert not lender.sql("SELECT 1 FROM audit_log WHERE event_id = 'einner'")


def test_an_answer_has_the_same_headers_whichever_way_its_request_went(lender):
    with connected(lender.server) as (connection, answers):
        connection.sendall(post("same"))
        _, quick, _ = next_answer(answers)
        connection.sendall(chunked("same"))
        _, slow, _ = next_answer(answers)
        connection.sendall(post("same", more="Connection: close\r\n"))
        assert next_answer(answers)[0] == 200
        assert answers.read() == b""
    assert dict(quick) | {"date": ""} == dict(slow) | {"date": ""}
    assert quick["date"]


def test_a_lone_request_after_a_crowd_is_answered_without_company(lender):
    with ExitStack() as stack:
        crowd = [stack.enter_context(connected(lender.server)) for _ in range(40)]
        for turn in range(3):
            for number, (connection, _) in enumerate(crowd):
                connection.sendall(post(f"crowd-{turn}-{number}"))
            assert {next_answer(answers)[0] for _, answers in crowd} == {200}
            connection, answers = crowd[0]
            connection.sendall(post(f"lone-{turn}"))
            assert next_answer(answers)[2] == f"elone-{turn}"


def test_a_request_that_is_being_recorded_at_sigterm_is_answered(lender):
    waiting = "SELECT 1 FROM pg_locks WHERE NOT granted AND relation = 'event_keys'::regclass"
    with api(lender) as server, connected(server) as (connection, answers):
        with lender.transaction() as owner:
            owner.exec_driver_sql("LOCK TABLE event_keys")
            connection.sendall(post("last"))
            wait_until(lambda: lender.sql(waiting))
            server.process.terminate()
            time.sleep(0.5)
        status, _, event = next_answer(answers)
        assert (status, event) == (200, "elast")
        assert answers.read() == b""
