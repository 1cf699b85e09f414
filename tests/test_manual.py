"""The tutorial and the governance page, run as they stand."""

import secrets

from ops.local.postgres import ROLES
from tests.manual.shell import run_blocks, shell_blocks
from tests.support import ROOT, cards
from tests.support.desk import Desk
from tests.support.estate import Estate


def test_the_tutorial(tmp_path, postgres_database, bootstrap_servers, prefix):
    # The first block installs and starts the services, and the last stops them.
    _, *steps, _ = shell_blocks("tutorial.md")
    # Other users of the machine can read a command's arguments.
    assert "--database-url" not in "".join(steps)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    settings = {f"{role.upper()}_DATABASE_URL": postgres_database.url_for(role) for role in ROLES}
    settings["SCORESTREAM_DATABASE_URL"] = postgres_database.url
    settings["SCORESTREAM_KAFKA_BOOTSTRAP_SERVERS"] = bootstrap_servers
    settings["SCORESTREAM_TOPICS_PREFIX"] = prefix
    printed = run_blocks(steps, tmp_path, settings)
    assert "Equal Credit Opportunity Act" in printed
    assert "Verified" in printed
    assert Estate(tmp_path, postgres_database).count() == 2000
    assert "late_payments" in (tmp_path / "tutorial/monitoring.html").read_text()


def test_the_governance_page(tmp_path, postgres, postgres_database):
    estate = Estate(tmp_path, postgres_database)
    estate.release("personal-loan", cards.card())
    desk = Desk(estate)
    desk.settle(cards.application(1, model="personal-loan"))
    desk.close()
    (tmp_path / "card.pmml").write_bytes(cards.pmml(high_income_points=60))
    (tmp_path / "model.toml").write_text(cards.toml())
    (tmp_path / "applications.csv").write_text("income,home\n90000,own\n")
    login = f"model_risk_{secrets.token_hex(4)}"
    postgres.execute(f"CREATE ROLE {login} LOGIN")
    script = "".join(shell_blocks("governance.md")).replace("model_risk", login)
    script = script.replace(
        "model register", f"model register --database-url {estate.url('maker')}"
    )
    run_blocks([script], tmp_path, estate.env())
    history = estate.sql("SELECT version, role FROM deployment_history ORDER BY effective_at")
    assert history == [(1, "champion"), (2, "shadow"), (2, "challenger"), (1, "champion")]
