"""How long each page of the console takes on a large database. `benchmarks.audit` calls this."""

import html
import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import httpx
import psycopg

from benchmarks import workload
from benchmarks.stream_rig import SCORESTREAM
from ops.local.postgres import Database
from scorestream.scoring import load
from scorestream_registry import NoticeDesk, Registry, connect
from scorestream_registry.audit_log import AuditLog, Criteria, Subject
from scorestream_registry.notice_desk import Lender

LENDER = {
    "name": "Example Lending",
    "address": "1 Main Street",
    "agency_name": "An agency",
    "agency_address": "Its address",
}
_VISITS = 3
_STAFF_ACTIONS = 20
_UNUSED_MODEL = "car-loan"
_SQL_LOOK_UPS = [
    ("audit_log", "application_id"),
    ("audit_log", "applicant_id"),
    ("final_decisions", "application_id"),
    ("final_decisions", "applicant_id"),
]


class Timing(NamedTuple):
    median_ms: int
    slowest_ms: int


class Case(NamedTuple):
    application_id: str
    applicant_id: str


def timing(action: Callable[[], object]) -> Timing:
    """Time a few repeats, the first included."""
    times = []
    for _ in range(_VISITS):
        started = time.perf_counter()
        action()
        times.append(1000 * (time.perf_counter() - started))
    return Timing(round(median(times)), round(max(times)))


def newest_decline(database: Database) -> Case:
    query = (
        "SELECT application_id, applicant_id FROM decisions WHERE outcome = 'decline' "
        "AND credit_report IS NULL ORDER BY decided_at DESC LIMIT 1"
    )
    with psycopg.connect(database.url) as connection:
        return Case(*connection.execute(query).fetchone())


def look_ups(database: Database) -> dict[str, Timing]:
    """Time the ways to find one application or person, under the auditor's login."""
    case = newest_decline(database)
    engine = connect(database.url_for("auditor"))
    log = AuditLog(engine)
    actions = {
        "AuditLog.statuses": partial(log.statuses, case.application_id),
        "AuditLog.explain, an application": partial(log.explain, Subject(case.application_id)),
        "AuditLog.explain, an applicant": partial(log.explain, Subject(None, case.applicant_id)),
    }
    with psycopg.connect(database.url_for("auditor"), autocommit=True) as connection:
        connection.execute("SET statement_timeout = '10s'")
        for view, column in _SQL_LOOK_UPS:
            query = f"SELECT * FROM {view} WHERE {column} = %s"
            id = getattr(case, column)
            actions[f"{view} by {column}"] = partial(connection.execute, query, [id])
        timings = {name: timing(action) for name, action in actions.items()}
    engine.dispose()
    return timings


def add_staff_work(database: Database, home: Path) -> None:
    """Record overrides, letters and holds, a version to review, and a model without decisions."""
    pmml, config = workload.write_scorecard(home / "successor", seed=1)
    engine = connect(database.url_for("maker"))
    for name in (workload.MODEL, _UNUSED_MODEL):
        Registry(engine).register(name, load(pmml, config=config))
    engine.dispose()

    engine = connect(database.url_for("privacy"))
    log = AuditLog(engine)
    desk = NoticeDesk(engine, Lender(**LENDER))
    for referral in log.referrals(limit=_STAFF_ACTIONS).items:
        log.override(referral.application_id, "approve", "Payslips seen")
    for decline in log.search(Criteria(outcome="decline"), limit=_STAFF_ACTIONS).items:
        # The workload's credit reports lack the bureau's address, which a letter needs.
        if not desk.issue(decline["application_id"]).held_back:
            desk.record_sent([decline["application_id"]])
        log.hold(Subject(applicant_id=decline["applicant_id"]), "A complaint")
    engine.dispose()


def pages(case: Case) -> dict[str, list[str]]:
    """The pages to visit, under the least login that is shown all of each."""
    model = workload.MODEL
    tomorrow = (datetime.now(UTC) + timedelta(days=1)).date()
    return {
        "underwriter": [
            "/",
            "/referrals",
            f"/referrals?model={model}",
            f"/referrals?model={_UNUSED_MODEL}",
            "/applications",
            f"/applications?model={model}&outcome=decline&to={tomorrow}",
            "/applications?outcome=refer",
            "/applications?outcome=counteroffer",
            "/applications?outcome=withdrawn",
            f"/applications?model={_UNUSED_MODEL}",
            f"/applications?from={tomorrow}",
            f"/applications?id={case.applicant_id}",
            f"/application?id={case.application_id}",
            f"/applicant?id={case.applicant_id}",
        ],
        "auditor": [
            "/",
            "/notices",
            f"/notices?model={model}",
            f"/notices?model={_UNUSED_MODEL}",
            "/notices?overdue=yes",
            f"/letters?id={case.application_id}",
            "/holds",
            "/evidence",
        ],
        "checker": ["/", f"/version?version={model}@2", f"/differences?version={model}@2"],
        "operator": ["/", "/models", f"/version?version={model}@1", f"/history?model={model}"],
    }


def page_timings(database: Database, home: Path) -> dict[str, Timing]:
    """Time every page, and the page after it where it has one."""
    case = newest_decline(database)
    timings = {}
    with console(database, home) as address:
        for login, paths in pages(case).items():
            with signed_in(address, database, login) as client:
                for path in paths:
                    name = f"{login} {path}"
                    name = name.replace(case.application_id, "ID").replace(case.applicant_id, "ID")
                    timings |= _time_page(client, name, path)
    return timings


def _time_page(client: httpx.Client, name: str, path: str) -> dict[str, Timing]:
    responses = []
    found = timing(lambda: responses.append(client.get(path).raise_for_status()))
    if "Refresh" in responses[0].headers:
        name += " (shows progress)"
    timings = {name: found}
    if link := re.search('href="([^"]+)">Next page', responses[-1].text):
        following = html.unescape(link[1])
        timings[f"{name}, next page"] = timing(lambda: client.get(following).raise_for_status())
    return timings


@contextmanager
def console(database: Database, home: Path) -> Iterator[str]:
    """Run the console, and yield its address."""
    settings = {f"SCORESTREAM_LENDER_{key.upper()}": value for key, value in LENDER.items()}
    with subprocess.Popen(
        [*SCORESTREAM, "console", "--port", "0"],
        env=os.environ | settings | {"SCORESTREAM_DATABASE_URL": database.url},
        cwd=home,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


@contextmanager
def signed_in(address: str, database: Database, login: str) -> Iterator[httpx.Client]:
    with httpx.Client(base_url=address, timeout=120, trust_env=False) as client:
        token = re.search('name="csrf_token" value="(.+?)"', client.get("/sign-in").text)[1]
        typed = {"login": login, "password": database.server.passwords[login]}
        client.post("/sign-in", data={"csrf_token": token, **typed})
        yield client
