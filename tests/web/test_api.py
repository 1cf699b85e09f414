"""`scorestream serve`, as a real process on real PostgreSQL and Kafka."""

import csv
import gzip
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import urlsplit

import jsonschema
import pytest

from ops.local import folder
from ops.local.postgres import Postgres
from ops.local.process import free_ports
from scorestream.scoring import load
from tests.support import shared
from tests.support.cards import application, card
from tests.support.estate import Estate, wait_until
from tests.support.servers import api

JSON = {"Content-Type": "application/json"}
POST = "/v1/models/loan/decisions"


@pytest.fixture
def server(lender):
    return lender.server


def without_model(number, **details):
    return {key: value for key, value in application(number, **details).items() if key != "model"}


def code_of(response):
    return response.status_code, response.json()["error"]["code"]


@contextmanager
def half_sent(server, number):
    """A connection on which the head of a request has been sent, and the rest of that request."""
    body = json.dumps(application(number)).encode()
    address = urlsplit(server.url)
    head = f"POST {POST} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    head += f"Expect: 100-continue\r\nContent-Length: {len(body)}\r\n\r\n"
    with socket.create_connection((address.hostname, address.port), 60) as connection:
        connection.sendall(head.encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        yield connection, body


def test_a_decision_is_on_record_when_it_is_answered_and_can_be_asked_for_again(lender, server):
    answer = server.decide(without_model("/ü 1"))
    assert (answer.status_code, answer.json()["score"]) == (200, 530)
    assert lender.sql("SELECT outcome FROM audit_log WHERE event_id = 'e/ü 1'") == [("decline",)]
    assert server.decide(application("/ü 1")).content == answer.content
    assert server.client.get(f"{POST}/e%2F%C3%BC%201").content == answer.content
    assert code_of(server.client.get(f"{POST}/e%00never")) == (404, "not_found")
    assert code_of(server.decide(application("/ü 1", income=1))) == (409, "conflicting_event")


def test_an_application_gives_what_stands_now_and_an_event_its_own_answer(lender, server):
    def standing(id, **query):
        return server.client.get(f"/v1/models/loan/applications/{id}", params=query)

    assert code_of(standing("A20")) == code_of(standing("A%00")) == (404, "not_found")
    declined = server.decide(application(20))
    assert standing("A20").content == declined.content
    corrected = server.decide(application(20, income=21_000, event_id="e20b"))
    assert standing("A20").content == corrected.content

    options = ["--outcome", "approve", "--reason", "Payslips seen"]
    lender.command("audit", "override", "A20", *options, role="underwriter")
    published = lender.unpublished()[-1]
    final = standing("A20")
    assert (final.json()["outcome"], final.json()["decided_by"]) == ("approve", "underwriter")
    assert final.content == published
    assert server.decide(application(20)).content == declined.content
    assert server.client.get(f"{POST}/e20").content == declined.content

    changed = server.decide(application(20, income=1, event_id="e20c"))
    assert changed.json()["outcome"] == "refer"
    assert standing("A20").content == changed.content


def test_people_who_were_decided_apart_are_never_given_each_others_outcome(server):
    url = "/v1/models/loan/applications/A21"
    first = server.decide(application(21, applicant_id="P1"))
    server.decide(application(21, income=90_000, applicant_id="P2", event_id="e21b"))
    assert code_of(server.client.get(url)) == (409, "several_applicants")
    assert server.client.get(url, params={"applicant_id": "P1"}).content == first.content
    assert code_of(server.client.get(url, params={"applicant": "P1"})) == (400, "unknown_parameter")

    joint = server.decide(application(22, applicants=[{"applicant_id": p} for p in ("P1", "P2")]))
    assert server.client.get("/v1/models/loan/applications/A22").content == joint.content


def test_what_cannot_be_scored_is_a_dead_letter_and_no_value_is_logged(lender, server):
    assert code_of(server.decide(application(2, income="a secret"))) == (422, "invalid_value")
    assert code_of(server.decide(application(3, model="other"))) == (422, "invalid_field")
    assert code_of(server.decide(without_model(4), model="other")) == (404, "unknown_model")
    assert code_of(server.decide(without_model(4), model="%00")) == (404, "unknown_model")
    assert code_of(server.client.post(POST, content=b"{", headers=JSON))[0] == 422
    assert lender.count("dead_letters WHERE event_id IN ('e2', 'e3', 'e4')") == 3
    assert "secret" not in server.log


@pytest.mark.parametrize(
    ("details", "status"),
    [
        ({"headers": {"Content-Type": "text/plain"}}, 415),
        ({"headers": JSON | {"Content-Encoding": "gzip"}}, 415),
        ({"headers": JSON | {"Host": "pages.example"}}, 400),
        ({"headers": JSON, "content": b" " * 300_000}, 413),
        ({"headers": JSON, "content": [b" " * 100_000] * 3}, 413),
    ],
    ids=["a form", "compressed", "another host", "too large", "too large in chunks"],
)
def test_what_a_web_page_or_a_flood_could_send_is_refused_unrecorded(
    lender, server, details, status
):
    before = lender.count(), lender.count("dead_letters")
    sent = {"content": json.dumps(application(5))} | details
    assert server.client.post(POST, **sent).status_code == status
    assert (lender.count(), lender.count("dead_letters")) == before


def test_requests_that_come_together_share_a_transaction_and_get_their_own_answers(lender, server):
    numbers = [1000 + n // 2 for n in range(200)]
    with ThreadPoolExecutor(32) as pool:
        answers = list(pool.map(lambda n: server.decide(application(n)).json(), numbers))
    assert [answer["event_id"] for answer in answers] == [f"e{n}" for n in numbers]
    assert answers[::2] == answers[1::2]
    query = "SELECT count(*), count(DISTINCT seal) FROM audit_log WHERE event_id LIKE 'e1___'"
    [(decisions, transactions)] = lender.sql(query)
    assert transactions < decisions == 100


def test_openapi_types_the_inputs_and_describes_the_answers(server):
    document = server.client.get("/openapi.json").json()
    operation = document["paths"][POST]["post"]

    def check(value, described):
        schema = described["content"]["application/json"]["schema"]
        jsonschema.validate(value, schema | {"components": document["components"]})

    check(application(6), operation["requestBody"])
    with pytest.raises(jsonschema.ValidationError, match="'plenty' is not of type 'number'"):
        check(application(6, income="plenty"), operation["requestBody"])
    for answer in (
        server.decide(application(6)),
        server.decide(application(7, income="plenty")),
        server.client.post(POST, content=b"x"),
    ):
        check(answer.json(), operation["responses"][str(answer.status_code)])


def test_another_address_needs_a_token(lender):
    refused = lender.run("serve", "--host", "0.0.0.0", role="worker", status=2)
    assert "SCORESTREAM_SERVE_TOKEN" in refused.stderr


def test_an_empty_token_file_does_not_turn_the_token_off(tmp_path, lender):
    (tmp_path / "token").write_text("\n")
    env = {"SCORESTREAM_SERVE_TOKEN_FILE": str(tmp_path / "token")}
    refused = lender.run("serve", "--port", "0", role="worker", status=2, env=env)
    assert "token of [serve] is blank" in refused.stderr


def test_an_erased_event_is_known_by_the_model_in_its_url(tmp_path):
    estate = Estate(tmp_path)
    estate.release("loan", card())
    sent = without_model(1, income=90_000, applicant_id="P1")
    with api(estate) as server:
        server.decide(sent)
        estate.command("audit", "erase", "A1", "--reason", "Request", "--retention-months", "0")
        for damage in {"application_id": None}, {"model": "other"}, {"model": 5}:
            assert code_of(server.decide(sent | damage)) == (410, "erased")
    assert estate.count("dead_letters") == 0


def test_a_login_without_the_worker_role_is_told_so_without_a_traceback(lender):
    refused = lender.run("serve", "--port", "0", role="auditor", status=2)
    assert "worker" in refused.stderr
    assert "Traceback" not in refused.stderr


def test_a_retry_after_a_deployment_gets_the_first_answer(tmp_path, postgres_database):
    estate = Estate(tmp_path, postgres_database)
    estate.release("loan", card())
    sent = application(1) | {"features": {"income": 90_000}}
    with api(estate) as server:
        first = server.decide(sent)
        estate.release("loan", card(income="salary"))
        assert server.decide(application(2)).json()["version"] == 2
        assert server.decide(sent).content == first.content
    assert estate.count("dead_letters") == 0


def test_a_token_a_limit_and_a_clean_drain_on_sqlite(tmp_path):
    estate = Estate(tmp_path)
    estate.release("loan", card())
    settings = {"MAX_IN_FLIGHT": "1", "PUBLISH": "false"}
    env = {f"SCORESTREAM_SERVE_{key}": value for key, value in settings.items()}
    as_pasted = {
        "SCORESTREAM_SERVE_TOKEN": "t0ken\n",
        "SCORESTREAM_SERVE_ALLOWED_HOSTS": "Api.example:8443, fd00::1",
    }
    with api(estate, env=env | as_pasted) as server:
        for host, status in ("api.example", 200), ("[fd00::1]:80", 200), ("example", 400):
            assert server.client.get("/openapi.json", headers={"Host": host}).status_code == status
        for header, status in ("", 401), ("Bearer t0ke", 401), ("bearer t0ken", 200):
            answer = server.decide(application(1), headers={"Authorization": header})
            assert answer.status_code == status
        assert server.client.get(f"{POST}/e1").status_code == 401
        assert server.client.get("/v1/models/loan/applications/A1").status_code == 401
    [port] = free_ports([0])
    with (
        api(estate, "--metrics-port", port, env=env) as server,
        half_sent(server, 2) as (connection, body),
    ):
        busy = server.decide(application(3))
        assert (*code_of(busy), busy.headers["Retry-After"]) == (503, "busy", "1")
        assert wait_until(lambda: server.events("busy"))[0]["refused"] == 1
        metrics = server.client.get(f"http://127.0.0.1:{port}/metrics").text
        assert "scorestream_turned_away_total 1.0" in metrics
        server.process.terminate()
        connection.sendall(body)
        assert connection.recv(100).startswith(b"HTTP/1.1 200")
        assert server.process.wait(30) == 0
    assert (estate.count(), estate.count("outbox")) == (2, 0)


def test_an_outage_is_a_503_and_never_a_dead_letter(tmp_path):
    with folder.temporary() as home:
        postgres = Postgres.launch(home / "postgres")
        estate = Estate(tmp_path, postgres.create_database())
        estate.release("loan", card())
        with api(estate) as server:
            postgres.process.freeze()
            try:
                answer = server.decide(application(1))
                assert (*code_of(answer), answer.headers["Retry-After"]) == (
                    503,
                    "unavailable",
                    "1",
                )
                assert server.client.get("/live").status_code == 200
                assert "may be frozen" in server.events("waiting")[0]["cause"]
                wait_until(lambda: "waiting for the database" in server.client.get("/ready").text)
            finally:
                postgres.process.thaw()
            wait_until(lambda: server.decide(application(1)).status_code == 200)
        assert (estate.count(), estate.count("dead_letters")) == (1, 0)


def test_http_and_kafka_give_one_decision_and_workers_publish_it(
    tmp_path, postgres_database, bootstrap_servers, prefix
):
    estate = Estate(tmp_path, postgres_database, bootstrap_servers, prefix)
    estate.release("loan", card())
    both = [application(n) for n in range(100)]
    with estate.worker(), api(estate, "--processes", 2) as server, ThreadPoolExecutor(8) as pool:
        wait_until(lambda: estate.count("workers") == 3)
        answering = pool.map(lambda each: server.decide(each).json(), [*both, application(100)])
        estate.send(both[::-1])
        answers = {answer["event_id"]: answer for answer in answering}
        wait_until(lambda: len({each["event_id"] for each in estate.read("decisions")}) == 101)
    assert all(each == answers[each["event_id"]] for each in estate.read("decisions"))
    assert estate.count() == 101
    estate.run("audit", "verify", role="auditor")


def test_real_loans_get_the_expected_answers(lender, server):
    club = shared("lending-club")
    model = load(club / "model.pmml", club / "model.toml", club / "applications.csv")
    lender.release("club", model)
    wait_until(lambda: "club" in server.client.get("/openapi.json").text)
    with (club / "applications.csv").open() as file:
        loans = list(csv.DictReader(file))
    with gzip.open(club / "expected.jsonl.gz") as file:
        expected = list(map(json.loads, file))

    def decided(row):
        sent = {"event_id": row, "application_id": row, "features": loans[row]}
        return server.decide(sent, model="club").json()

    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(decided, range(len(loans))))
    assert [(a["score"], a["outcome"], [r["code"] for r in a["reasons"]]) for a in answers] == [
        (each["score"], each["outcome"], each["reasons"]) for each in expected
    ]


def test_a_record_that_cannot_be_read_does_not_stop_the_server(tmp_path):
    estate = Estate(tmp_path)
    estate.release("loan", card())
    with api(estate) as server:
        assert server.decide(application(1)).status_code == 200
        estate.tamper("UPDATE versions SET settings = '{}'")
        assert code_of(server.client.get("/v1/models/loan/applications/A1")) == (500, "unreadable")
        assert server.decide(application(2)).status_code == 200
        assert "loan@1" in server.events("lookup_failed")[0]["cause"]


def test_a_damaged_live_version_is_named_and_leaves_the_other_models_served(tmp_path):
    estate = Estate(tmp_path)
    estate.release("car", card())
    estate.release("loan", card())
    estate.tamper("UPDATE versions SET settings = '{}' WHERE model = 'car'")
    with api(estate) as server:
        paths = server.client.get("/openapi.json").json()["paths"]
        assert {path.split("/")[3] for path in paths if path.startswith("/v1")} == {"loan"}
        assert server.decide(application(1, model="car"), model="car").status_code == 404
        assert server.decide(application(2)).status_code == 200
        [refusal] = wait_until(lambda: server.events("version_refused"))
        assert "car@1" in refusal["cause"]
