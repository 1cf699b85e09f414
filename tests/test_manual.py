"""The tutorial and the governance page, run as they stand, and the manual's links."""

import os
import re
import secrets
import subprocess
import sys
from pathlib import Path

from ops.local.postgres import ROLES, binary
from tests.support import ROOT, cards, environment
from tests.support.desk import Desk
from tests.support.estate import Estate


def shell_blocks(page):
    return re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def run_script(blocks, folder, settings):
    path = [Path(sys.executable).parent, Path(binary("psql")).parent, os.environ["PATH"]]
    result = subprocess.run(
        ["bash", "-euc", "".join(blocks)],
        cwd=folder,
        env=environment(settings | {"PATH": os.pathsep.join(map(str, path))}),
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_tutorial(tmp_path, postgres_database, bootstrap_servers, prefix):
    # The first block installs and starts the services, and the last stops them.
    _, *steps, _ = shell_blocks("tutorial.md")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    settings = {f"{role.upper()}_DATABASE_URL": postgres_database.url_for(role) for role in ROLES}
    settings["SCORESTREAM_DATABASE_URL"] = postgres_database.url
    settings["SCORESTREAM_KAFKA_BOOTSTRAP_SERVERS"] = bootstrap_servers
    settings["SCORESTREAM_TOPICS_PREFIX"] = prefix
    printed = run_script(steps, tmp_path, settings)
    assert "Equal Credit Opportunity Act" in printed
    assert "Verified" in printed
    assert Estate(tmp_path, postgres_database).count() == 2000
    assert "late_payments" in (tmp_path / "tutorial/monitoring.html").read_text()


def test_the_governance_page(tmp_path, postgres, postgres_database):
    estate = Estate(tmp_path, postgres_database)
    estate.release("personal-loan", cards.card())
    desk = Desk(estate)
    desk.settle(cards.application(1, model="personal-loan"))
    desk.recorder.close()
    (tmp_path / "card.pmml").write_bytes(cards.pmml(high_income_points=60))
    (tmp_path / "model.toml").write_text(cards.toml())
    (tmp_path / "applications.csv").write_text("income,home\n90000,own\n")
    login = f"model_risk_{secrets.token_hex(4)}"
    postgres.execute(f"CREATE ROLE {login} LOGIN")
    script = "".join(shell_blocks("governance.md")).replace("model_risk", login)
    script = script.replace(
        "model register", f"model register --database-url {estate.url('maker')}"
    )
    run_script([script], tmp_path, estate.env())
    history = estate.sql("SELECT version, role FROM deployment_history ORDER BY effective_at")
    assert history == [(1, "champion"), (2, "shadow"), (2, "challenger"), (1, "champion")]


def test_every_link_leads_somewhere():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("[eo]*/**/README.md")]
    broken = []
    for page in pages:
        for path, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]+))?\)", page.read_text()):
            target = page.parent / path if path else page
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert len(pages) > 10
    assert broken == []
