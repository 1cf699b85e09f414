import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import pytest
from sqlalchemy import make_url

from ops.local.certificate import write_certificate
from scorestream.errors import ScorestreamError
from scorestream_worker.kafka.topics import require_topics
from scorestream_worker.settings import Cluster
from tests.support import SCORESTREAM, environment
from tests.support.cards import application
from tests.support.estate import wait_until

WRONG = "wr0ng-s3cret"


def invoke(lender, *arguments, env, role=None):
    """Run a command with a Kafka login's settings, and return its output."""
    with patch.dict(lender.settings, env):
        return lender.command(*arguments, role=role).stdout


def test_every_command_works_over_tls_with_only_its_documented_rights(lender):
    created = invoke(lender, "topics", "create", env=lender.login("topics", prefix="new-"))
    assert created.count("created") == 6

    rows = "".join(f"A{number},,own\n" for number in range(200))
    (lender.folder / "rows.csv").write_text(f"application_id,income,home\nB,much,own\n{rows}")
    submitter, worker = lender.login("submit"), lender.login("worker")
    lender.send([application(number) for number in range(1000, 3000)])
    invoke(lender, "submit", "loan", "rows.csv", role="worker", env=submitter)
    name = f"{lender.prefix}scorestream-a"
    lender.drain("--batch-size", 100, "--transactional-id", name, env=worker)
    invoke(lender, "redrive", role="worker", env=submitter)
    status = invoke(lender, "status", "--json", role="operator", env=lender.login("status"))

    assert json.loads(status)["lag"]["total"] == 1
    assert (len(lender.read("decisions")), len(lender.read("dead_letters"))) == (2200, 1)
    assert lender.read("tallies")
    assert lender.sql("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()") == [(True,)]

    lender.send([{"application_id": "A1", "outcome": "bad"}], "outcomes")
    settings = environment(lender.env("worker") | lender.login("monitor"))
    with subprocess.Popen([*SCORESTREAM, "monitor"], env=settings, cwd=lender.folder) as monitor:
        try:
            wait_until(lambda: lender.read("alerts") and lender.count("loan_outcomes"))
        finally:
            monitor.terminate()
    assert monitor.returncode == 0


@pytest.mark.parametrize("right", [("Topic", "applications"), ("Group", "scorestream")])
def test_a_worker_without_a_right_stops_and_points_to_the_acls(lender, right):
    lender.send([application(1)])
    assert "ACLs" in lender.drain(env=lender.login("worker", without=right), status=2).stderr
    assert lender.count() == 0


def test_what_is_wrong_at_start_up_is_named_with_its_fix_and_no_secret(lender):
    good, stranger = lender.login("worker"), lender.folder / "stranger.pem"
    write_certificate(stranger, lender.folder / "stranger.key")
    (lender.folder / "wrong").write_text(WRONG)
    url = make_url(lender.url("worker"))

    def database(changed):
        return {"SCORESTREAM_DATABASE_URL": changed.render_as_string(hide_password=False)}

    cases = [
        ({"SCORESTREAM_KAFKA_SASL_PASSWORD_FILE": "wrong"}, "Check sasl.username, sasl.password"),
        ({"SCORESTREAM_TOPICS_DECISIONS": "absent"}, "scorestream topics create"),
        (database(url.set(password=WRONG)), "SCORESTREAM_DATABASE_URL"),
        (database(url.update_query_dict({"sslrootcert": str(stranger)})), "certificate"),
    ]

    def refusal(case):
        return lender.drain(env=good | case[0], status=2).stderr

    with ThreadPoolExecutor(3) as pool:
        said = list(pool.map(refusal, cases))
    lender.sql("UPDATE scorestream_version SET version_num = '0000'")
    cases.append(({}, "scorestream db upgrade"))
    said.append(refusal(cases[-1]))

    for (_, fix), message in zip(cases, said, strict=True):
        assert fix in message
        assert not any(secret in message for secret in (WRONG, lender.password, url.password))


def test_each_wrong_kafka_setting_is_named(secure_servers, tmp_path):
    write_certificate(tmp_path / "stranger.pem", tmp_path / "stranger.key")
    wrong = {
        "sasl.mechanism": "PLAIN",
        "ssl.ca.location": str(tmp_path / "stranger.pem"),
        "security.protocol": "PLAINTEXT",
        "sasl.pasword": WRONG,
    }

    def refusal(key):
        settings = secure_servers[0].secure_client_settings | {key: wrong[key]}
        with pytest.raises(ScorestreamError, match=key) as refused:
            require_topics(Cluster(settings), "applications")
        return str(refused.value)

    with ThreadPoolExecutor() as pool:
        said = " ".join(pool.map(refusal, wrong))
    assert WRONG not in said
    assert secure_servers[0].password not in said
