"""Real Kafka, PostgreSQL and Chromium for every test that asks for them.

Each server starts when a test first needs it, once for all of pytest's processes. To reuse those
of `ops/services start` instead, set TEST_SERVICES=.services.
"""

import fcntl
import os
import secrets
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

from ops.local import folder
from ops.local.kafka import Kafka
from ops.local.postgres import Postgres
from ops.local.process import NotInstalled
from tests.support import NO_OUTSIDE_DATA

SERVICES = pytest.StashKey[Path]()


def pytest_configure(config):
    if not os.environ.get("TEST_SERVICES"):
        stack = ExitStack()
        config.add_cleanup(stack.close)
        home = stack.enter_context(folder.temporary())
        # The processes of pytest-xdist inherit this.
        os.environ["TEST_SERVICES"] = str(home)
    config.stash[SERVICES] = Path(os.environ["TEST_SERVICES"]).resolve()


def fail_if_skipped_in_ci(report):
    """In CI, only a test that needs the outside data may skip, and only where that is absent."""
    in_ci = os.environ.get("CI") == "true"
    skipped = report.skipped and not hasattr(report, "wasxfail")
    if in_ci and skipped and NO_OUTSIDE_DATA not in report.longrepr[2]:
        report.outcome = "failed"
        report.longrepr = f"CI must run every test. {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_if_skipped_in_ci((yield))


def launch_once(kind, home):
    with home.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            return kind.find(home) or kind.launch(home)
        except NotInstalled as error:
            pytest.skip(str(error))


@pytest.fixture(scope="session")
def postgres(pytestconfig):
    """The shared PostgreSQL server. A test that harms a server launches its own."""
    return launch_once(Postgres, pytestconfig.stash[SERVICES] / "postgres")


@pytest.fixture(scope="session")
def kafka(pytestconfig):
    """The shared Kafka cluster, of one broker. It creates no topic by itself."""
    return launch_once(Kafka, pytestconfig.stash[SERVICES] / "kafka")


@pytest.fixture
def postgres_database(postgres):
    """A new, empty database: `.url` is its owner's, `.url_for("maker")` a role's."""
    database = postgres.create_database()
    yield database
    postgres.drop_database(database)


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request):
    """Runs a test on both databases. Give it to `Estate`: it is None for SQLite."""
    return request.getfixturevalue("postgres_database") if request.param == "postgresql" else None


@pytest.fixture(scope="session")
def bootstrap_servers(kafka):
    return kafka.bootstrap_servers


@pytest.fixture
def prefix():
    """What to put before the names of topics and groups, so that no other test has them."""
    return f"test-{secrets.token_hex(4)}-"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or shutil.which("google-chrome")
    if path is None:
        pytest.skip("Chromium is not installed (on Debian: apt-get install chromium)")
    # Playwright runs an event loop in this thread, so it must end before other modules' tests.
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=["--disable-quic"])
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    """A Playwright page in headless Chromium."""
    page = browser.new_page()
    yield page
    page.close()
