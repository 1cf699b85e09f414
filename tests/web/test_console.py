"""The console in a real browser, on PostgreSQL, under each person's own login."""

import csv
import os
import re
from urllib.parse import urlsplit

import httpx
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect
from pypdf import PdfReader

from scorestream_web.console.application import ROUTES
from tests.support.cards import application, card
from tests.support.office import APPROVED, REFERRED, Office
from tests.support.servers import running

MARKUP = '<img src=x id="injected">'
LAPTOP = {"width": 1280, "height": 800}
TABLET = {"width": 768, "height": 1024}
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def lender(postgres, tmp_path_factory):
    database = postgres.create_database()
    office = Office(tmp_path_factory.mktemp("console"), database)
    office.release("loan", card())
    office.decide(
        application(1, applicant_id="P1", submitted_at="2020-01-01T00:00:00Z"),
        application(2, **APPROVED, applicant_id="P1"),
        application(MARKUP, income=20_000, home=MARKUP),
        *(application(n, **REFERRED) for n in range(100, 160)),
    )
    # Started with the owner's URL, whose rights nobody who signs in may get.
    with running(office, "console") as office.console:
        yield office
    postgres.drop_database(database)


def credentials(lender, role):
    url = urlsplit(lender.url(role))
    return {"login": url.username, "password": url.password}


@pytest.fixture
def sign_in(lender, browser, tmp_path):
    contexts = []

    def signed_in(role):
        contexts.append(browser.new_context(base_url=lender.console.url, viewport=LAPTOP))
        page = contexts[-1].new_page()
        page.goto("/")
        # By keyboard alone.
        page.get_by_label("Login").focus()
        for text in credentials(lender, role).values():
            page.keyboard.type(text)
            page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text("Overview")
        return page

    yield signed_in
    for context in contexts:
        context.close()


def look(page):
    """Hold a page to axe's checks, and to a tablet's width. Set SCREENSHOTS=DIR to see them all."""
    if folder := os.environ.get("SCREENSHOTS"):
        name = re.sub(r"\W+", "-", page.title())
        page.screenshot(path=f"{folder}/{name}.png", full_page=True)
    found = Axe().run(page).response["violations"]
    assert [(each["id"], each["nodes"][0]["html"]) for each in found] == []
    page.set_viewport_size(TABLET)
    assert page.evaluate("document.documentElement.scrollWidth") <= TABLET["width"]
    page.set_viewport_size(LAPTOP)


def follow(page, *names):
    for name in names:
        page.get_by_role("link", name=name, exact=True).first.click()
        page.wait_for_load_state()


def submit(page, button, **values):
    form = page.locator("form", has=page.get_by_role("button", name=button)).last
    for name, value in values.items():
        control = form.locator(f"[name={name}]")
        is_list = control.evaluate("control => control.tagName") == "SELECT"
        control.select_option(value) if is_list else control.fill(value)
    form.get_by_role("button", name=button).click()
    page.wait_for_load_state()


def says(page, text, role="main"):
    expect(page.get_by_role(role)).to_contain_text(text)


def test_everyone_sees_what_is_live_and_only_their_own_pages(sign_in):
    menus = {
        "maker": ["Overview", "Models"],
        "underwriter": ["Overview", "Referrals", "Applications", "Models"],
        "auditor": ["Overview", "Applications", "Notices", "Evidence", "Holds", "Models"],
    }
    for role, menu in menus.items():
        page = sign_in(role)
        assert page.locator("nav a").all_inner_texts() == menu
        assert page.locator(".headline strong").all_inner_texts()[:3] == ["63", "1.6%", "0"]
    says(page, "Overdue notices")
    look(page)


def test_two_underwriters_cannot_overwrite_each_other_unawares(lender, sign_in):
    first, second = sign_in("underwriter"), sign_in("privacy")
    follow(first, "Referrals")
    look(first)
    follow(first, "Next page", "A159")
    says(first, "Level of income")
    look(first)
    second.goto("/application?id=A159")

    submit(first, "Record the decision", outcome="decline", reason="The payslip is forged")
    says(first, "give “What the applicant reads”", "alert")
    expect(first.get_by_label("Your reason")).to_have_value("The payslip is forged")
    submit(first, "Record the decision", notice_reasons="Unable to verify income")
    says(first, "A159 is recorded as: decline", "status")

    submit(second, "Record the decision", outcome="approve", reason="Looks fine")
    says(second, "underwriter made it decline", "alert")
    says(second, "The payslip is forged")
    stands = "SELECT outcome, actor FROM final_decisions WHERE application_id = 'A159'"
    assert lender.sql(stands) == [("decline", "underwriter")]


def test_compliance_finds_a_person_and_sends_an_overdue_letter(lender, sign_in):
    page = sign_in("privacy")
    follow(page, "Applications")
    look(page)
    submit(page, "Search", id="P1")
    follow(page, "Applicant P1")
    look(page)
    follow(page, "A1")
    says(page, "30000")  # The income that would have passed.
    submit(page, "Place a hold", hold_reason="Complaint 7")
    says(page, "Complaint 7")
    look(page)

    follow(page, "Overview", "Overdue notices")
    look(page)
    follow(page, "A1")
    says(page, "Level of income")
    assert lender.count("notices") == 0
    submit(page, "Issue this letter")
    look(page)
    with page.expect_download() as download:
        submit(page, "Download", name="Zoë Example", address="1 High Street\nSpringfield, IL 62701")
    assert "Zoë Example" in PdfReader(download.value.path()).pages[0].extract_text()
    submit(page, "Record as sent", channel="post")
    assert lender.sql("SELECT actor FROM notices WHERE sent_at IS NOT NULL") == [("privacy",)]


def test_compliance_draws_a_sample_verifies_and_reads_the_pack(sign_in):
    page = sign_in("auditor")
    follow(page, "Evidence")
    look(page)
    submit(page, "Draw the sample", outcome="refer", size="5", format="csv")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download sample-5-of-").click()
    with download.value.path().open(encoding="utf-8-sig") as file:
        assert [row["outcome"] for row in csv.DictReader(file)] == ["refer"] * 5
    follow(page, "Evidence")
    submit(page, "Verify the log")
    says(page, "internally consistent")
    look(page)
    follow(page, "Evidence")
    submit(page, "Make the pack", model="loan@1")
    says(page, "Monitoring: loan@1")
    look(page)


def test_a_checker_approves_and_an_operator_deploys_schedules_and_rolls_back(lender, sign_in):
    lender.release("car", card())
    for cutoff in (545, 548):
        lender.register("car", card(cutoff), approve=False)
    checker = sign_in("checker")
    follow(checker, "car@2")
    look(checker)
    follow(checker, "Differences from the live version")
    says(checker, "545")
    follow(checker, "Review paper")
    submit(checker, "Record the verdict", verdict="approved", reason=MARKUP)
    follow(checker, "Overview", "car@3")
    submit(checker, "Record the verdict", verdict="rejected", reason="Too strict")
    follow(checker, "Models")
    look(checker)

    operator = sign_in("operator")
    follow(operator, "car@2")
    look(operator)
    submit(operator, "Preview", at="2199-01-01T09:00", reason="Later")
    submit(operator, "Make this change")
    operator.goto("/version?version=car@2")
    submit(operator, "Preview", reason="Now")
    says(operator, "What changes for car")
    look(operator)
    assert lender.count("model_events WHERE reason = 'Now'") == 0
    submit(operator, "Make this change")
    says(operator, "car@2 is the champion", "status")
    assert operator.locator("#injected").count() == 0
    operator.goto("/version?version=car@2")
    submit(operator, "Preview", act="rollback", reason="Declines doubled")
    submit(operator, "Make this change")
    says(operator, "car@1 is the champion", "status")
    acts = "SELECT action, actor FROM model_events WHERE model = 'car' ORDER BY id"
    assert [tuple(row) for row in lender.sql(acts)][5:10] == [
        ("approve", "checker"),
        ("reject", "checker"),
        ("deploy", "operator"),
        ("deploy", "operator"),
        ("rollback", "operator"),
    ]


def test_an_applicants_text_stays_text(sign_in):
    page = sign_in("auditor")
    follow(page, "Applications", f"A{MARKUP}")
    says(page, MARKUP)
    assert page.locator("#injected").count() == 0


def token_of(response):
    return re.search(r'name="csrf_token" value="(.+?)"', response.text)[1]


def post_sign_in(client, **typed):
    return client.post("/sign-in", data={"csrf_token": token_of(client.get("/sign-in")), **typed})


@pytest.fixture
def client(lender):
    with httpx.Client(base_url=lender.console.url, trust_env=False, timeout=60) as client:
        yield client


PAGES_OF_ALL = {"/", "/models", "/version", "/differences", "/history"}
READING = {"/applications", "/application", "/applicant"}
AUDITING = {"/notices", "/letters", "/letters/download", "/holds"}
AUDITING |= {"/evidence", "/pack", "/sample", "/verify", "/job"}


@pytest.mark.parametrize(
    ("role", "allowed"),
    [
        ("maker", set()),
        ("worker", set()),
        ("checker", {"/review"}),
        ("operator", {"/rollout", "/withdrawal", "/rollout/confirm"}),
        ("underwriter", READING | {"/referrals", "/override"}),
        ("auditor", READING | AUDITING),
    ],
)
def test_every_other_page_and_change_is_refused(lender, client, role, allowed):
    assert {client.request("POST" if r.back else "GET", r.path).status_code for r in ROUTES} == {
        303
    }
    post_sign_in(client, **credentials(lender, role))
    values = {"csrf_token": token_of(client.get("/")), "id": "A100"}
    for route in ROUTES:
        if route.path not in allowed | PAGES_OF_ALL:
            answer = client.request("POST" if route.back else "GET", route.path, data=values)
            assert answer.status_code == 403, route.path
            assert "role" in answer.text


def test_a_change_needs_the_sessions_token_and_no_page_is_cached(lender, client):
    typed = credentials(lender, "privacy")
    assert client.post("/sign-in", data=typed).status_code == 403
    cookie = post_sign_in(client, **typed).headers["set-cookie"]
    assert "HttpOnly" in cookie
    assert typed["password"] not in cookie + lender.console.log
    hold = {"id": "A100", "hold_reason": "Forged", "csrf_token": "guess"}
    assert client.post("/application/hold", data=hold).status_code == 403
    assert client.get("/application/hold", params=hold).status_code == 405
    assert lender.count("legal_holds WHERE reason = 'Forged'") == 0
    page = client.get("/application?id=A100")
    assert page.headers["cache-control"] == "no-store"
    assert page.headers["content-security-policy"].startswith("default-src 'none'")
    assert client.get("/", headers={"Host": "pages.example"}).status_code == 400
    client.post("/sign-out", data={"csrf_token": token_of(page)})
    assert client.get("/").headers["location"] == "/sign-in"


def test_failed_sign_ins_are_slowed_and_the_urls_login_is_never_used(lender, client):
    owner = credentials(lender, None)["login"]
    assert post_sign_in(client, login=owner, password="").status_code == 403
    assert post_sign_in(client, login="", password="").status_code == 403
    answers = [post_sign_in(client, login="nobody", password="x").status_code for _ in range(8)]
    assert answers[:3] == [403] * 3
    assert 429 in answers


def test_on_sqlite_only_the_printed_link_opens_it(tmp_path):
    office = Office(tmp_path)
    with running(office, "console") as console:
        assert console.client.get("/sign-in?token=guess").status_code == 403
        link = re.search(r"^http\S+", console.log, re.MULTILINE)[0]
        assert "No version is deployed" in console.client.get(link, follow_redirects=True).text
    assert "one person" in office.run("console", "--host", "0.0.0.0", status=2).stderr
