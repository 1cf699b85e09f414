"""The console's forms when they are sent twice, refused, or sent after a role has gone."""

import html
import re
import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import urlsplit

import httpx
import pytest

from tests.support.cards import application, card
from tests.support.office import REFERRED, Office
from tests.support.servers import running


@pytest.fixture(scope="module")
def lender(postgres, tmp_path_factory):
    """A1 was referred by two models, and loan@2 has replaced loan@1."""
    database = postgres.create_database()
    office = Office(tmp_path_factory.mktemp("forms"), database)
    office.release("car", card())
    office.release("loan", card())
    office.release("loan", card(541))
    office.decide(application(1, **REFERRED), application(1, **REFERRED, model="car"))
    with running(office, "console") as office.console:
        yield office
    postgres.drop_database(database)


@pytest.fixture
def sign_in(lender):
    with ExitStack() as stack:

        def signed_in(login, password=None):
            client = stack.enter_context(
                httpx.Client(
                    base_url=lender.console.url, trust_env=False, timeout=60, follow_redirects=True
                )
            )
            [form] = hidden_fields(client.get("/sign-in"), "/sign-in")
            typed = {"login": login, "password": password or urlsplit(lender.url(login)).password}
            client.first_page = client.post("/sign-in", data=form | typed)
            return client

        yield signed_in


def forms(page, action):
    return re.findall(rf'<form[^>]*action="{action}".*?</form>', page.text, re.DOTALL)


def hidden_fields(page, action):
    pattern = r'type="hidden" name="(\w+)" value="(.*?)"'
    return [dict(re.findall(pattern, form)) for form in forms(page, action)]


def alert(page):
    return html.unescape(re.search(r'role="alert">(.*?)<', page.text)[1])


def double_click(client, action, values):
    with ThreadPoolExecutor(2) as clicks:
        pages = clicks.map(lambda _: client.post(action, data=values), range(2))
        return [page.status_code for page in pages]


def test_a_double_click_rolls_back_once_and_is_not_told_that_it_failed(lender, sign_in):
    client = sign_in("operator")
    [form] = hidden_fields(client.get("/version?version=loan@2"), "/withdrawal")
    preview = client.post("/withdrawal", data=form | {"act": "rollback", "reason": "Declines"})
    [confirmation] = hidden_fields(preview, "/rollout/confirm")
    assert double_click(client, "/rollout/confirm", confirmation) == [200, 200]
    assert lender.count("model_events WHERE action = 'rollback'") == 1


def test_a_double_click_places_one_hold(lender, sign_in):
    client = sign_in("privacy")
    [form] = hidden_fields(client.get("/application?id=A1"), "/application/hold")
    assert double_click(client, "/application/hold", form | {"hold_reason": "C7"}) == [200, 200]
    assert lender.count("legal_holds") == 1


def test_what_was_typed_comes_back_only_in_the_form_that_sent_it(sign_in):
    client = sign_in("privacy")
    first, _ = hidden_fields(client.get("/application?id=A1"), "/override")
    page = client.post("/override", data=first | {"outcome": "decline", "reason": "Too old a car"})
    assert ["Too old a car" in form for form in forms(page, "/override")] == [True, False]


def test_a_refused_search_keeps_its_form_and_names_the_field(sign_in):
    page = sign_in("auditor").get("/applications?from=2027-05-01&to=2026-01-01")
    assert page.status_code == 400
    assert "“Before (UTC)”" in alert(page)
    assert 'value="2027-05-01"' in forms(page, "/applications")[0]


def test_a_role_that_is_revoked_ends_the_open_sessions_rights(lender, sign_in):
    client = sign_in("underwriter")
    form, _ = hidden_fields(client.get("/application?id=A1"), "/override")
    lender.command("db", "revoke", "underwriter", "underwriter")
    refused = client.post("/override", data=form | {"outcome": "approve", "reason": "Fine"})
    for page in (refused, sign_in("underwriter").first_page):
        assert page.status_code == 403
        assert "The login underwriter has no role" in alert(page)
    assert lender.count("overrides") == 0


@pytest.mark.parametrize("change", ["PASSWORD 'another'", "NOLOGIN", "VALID UNTIL '2020-01-01'"])
def test_a_login_that_could_no_longer_sign_in_loses_its_session(lender, postgres, sign_in, change):
    login = f"ann_{secrets.token_hex(4)}"
    postgres.execute(f"CREATE ROLE {login} LOGIN PASSWORD 'first'")
    lender.command("db", "grant", login, "privacy")
    client = sign_in(login, "first")
    [form] = hidden_fields(client.get("/application?id=A1"), "/application/hold")
    postgres.execute(f"ALTER ROLE {login} {change}")
    refused = client.post("/application/hold", data=form | {"hold_reason": "Too late"})
    assert refused.url.path == "/sign-in"
    assert lender.count("legal_holds WHERE reason = 'Too late'") == 0
    postgres.execute(f"ALTER ROLE {login} LOGIN PASSWORD 'first' VALID UNTIL 'infinity'")
    assert client.get("/").url.path == "/sign-in"


def test_signing_in_leads_to_the_page_that_was_asked_for_and_never_to_another_site(lender):
    typed = {"login": "auditor", "password": urlsplit(lender.url("auditor")).password}
    with httpx.Client(base_url=lender.console.url, trust_env=False, timeout=60) as client:
        sign_in_page = client.get(client.get("/application?id=A1").headers["location"])
        [form] = hidden_fields(sign_in_page, "/sign-in")
        arrival = client.post("/sign-in", data=form | typed)
        assert arrival.headers["location"] == "/application?id=A1"
        arrival = client.post("/sign-in", data=form | typed | {"then": "//pages.example"})
        assert arrival.headers["location"] == "/"


def test_an_unknown_application_is_not_said_to_be_owed_no_letter(sign_in):
    assert "No record has that id" in alert(sign_in("auditor").get("/letters?id=A404"))
