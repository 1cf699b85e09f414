"""How long each page of the console takes on a run's database. `benchmarks.audit` calls this."""

import os
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median
from urllib.parse import urlsplit

import httpx
import psycopg

from benchmarks import workload
from benchmarks.stream_rig import SCORESTREAM, Run

_VISITS = 5
_LENDER = {"NAME": "Example Lending", "ADDRESS": "1 Main Street"}
_LENDER |= {"AGENCY_NAME": "An agency", "AGENCY_ADDRESS": "Its address"}


def page_milliseconds(run: Run) -> dict[str, tuple[float, float]]:
    """Return each page's median and slowest time over a few visits, the first included."""
    with psycopg.connect(run.database.url) as connection:
        query = (
            "SELECT application_id, applicant_id FROM decisions WHERE outcome = 'decline' LIMIT 1"
        )
        [(application, applicant)] = connection.execute(query)
    paths = {
        "Overview": "/",
        "Referrals": "/referrals",
        "Applications": "/applications",
        "Declined applications": "/applications?outcome=decline",
        "Search by id": f"/applications?id={applicant}",
        "An application": f"/application?id={application}",
        "An applicant": f"/applicant?id={applicant}",
        "Notices": "/notices",
        "Overdue notices": "/notices?overdue=yes",
        "Letters": f"/letters?id={application}",
        "Holds": "/holds",
        "Evidence": "/evidence",
        "Models": "/models",
        "A review paper": f"/version?version={workload.MODEL}",
    }
    with _signed_in(run) as client:
        times = {
            name: [_visit(client, path) for _ in range(_VISITS)] for name, path in paths.items()
        }
    return {name: (median(each), max(each)) for name, each in times.items()}


def _visit(client: httpx.Client, path: str) -> float:
    started = time.perf_counter()
    client.get(path).raise_for_status()
    return 1000 * (time.perf_counter() - started)


@contextmanager
def _signed_in(run: Run) -> Iterator[httpx.Client]:
    url = run.database.url_for("privacy")
    settings = {f"SCORESTREAM_LENDER_{key}": value for key, value in _LENDER.items()}
    with subprocess.Popen(
        [*SCORESTREAM, "console", "--port", "0"],
        env=os.environ | settings | {"SCORESTREAM_DATABASE_URL": url},
        cwd=run.rig.home,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as console:
        try:
            address = console.stdout.readline().strip()
            with httpx.Client(base_url=address, timeout=120, trust_env=False) as client:
                token = re.search('name="csrf_token" value="(.+?)"', client.get("/sign-in").text)[1]
                login = {"login": urlsplit(url).username, "password": urlsplit(url).password}
                client.post("/sign-in", data={"csrf_token": token, **login})
                yield client
        finally:
            console.terminate()
