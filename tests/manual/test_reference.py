"""The pages of settings and commands, and the manual's index, held to what exists."""

import re
import tomllib

import msgspec
import pytest

from scorestream_cli.common.settings import SECTIONS, _Database
from scorestream_registry.audit_log import Retention
from scorestream_registry.notice_desk import Lender, NoticeSettings
from scorestream_web.api.settings import ServeSettings
from scorestream_web.console.settings import ConsoleSettings
from scorestream_worker.messages.settings import MessageOptions
from scorestream_worker.monitor.settings import MonitorSettings
from scorestream_worker.settings import Topics, WorkerOptions
from tests.manual import commands
from tests.support import ROOT

DOCS = ROOT / "docs"
SETTINGS = (DOCS / "settings.md").read_text()
STRUCTS = {
    "database": _Database,
    "topics": Topics,
    "worker": WorkerOptions,
    "messages": MessageOptions,
    "serve": ServeSettings,
    "console": ConsoleSettings,
    "monitor": MonitorSettings,
    "lender": Lender,
    "notices": NoticeSettings,
    "retention": Retention,
}
PASSED_TO_CLIENTS = {"kafka", "schema_registry"}


def documented_defaults(section):
    """Each key in a section's table, with the cell that gives its default."""
    text = SETTINGS.split(f"\n## [{section}]\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (`[^|]+)\|([^|]*)\|", text, re.MULTILINE)
    return {key: default.strip() for keys, default in rows for key in re.findall("`(.+?)`", keys)}


def test_every_section_of_the_settings_is_on_the_page():
    headings = re.findall(r"^## \[(\w+)\]$", SETTINGS, re.MULTILINE)
    assert set(headings) == set(SECTIONS) == STRUCTS.keys() | PASSED_TO_CLIENTS


@pytest.mark.parametrize("section", STRUCTS)
def test_every_setting_is_on_the_page_with_its_default(section):
    documented = documented_defaults(section)
    defaults = msgspec.structs.asdict(STRUCTS[section]())
    assert documented.keys() == defaults.keys()
    for key, default in defaults.items():
        if isinstance(default, str | int | float) and default != "":
            assert documented[key] == f"`{str(default).lower()}`", key


def test_the_example_settings_are_valid():
    [example] = re.findall(r"```toml\n(.*?)```", SETTINGS, re.DOTALL)
    for section, values in tomllib.loads(example).items():
        if section not in PASSED_TO_CLIENTS:
            msgspec.convert(values, STRUCTS[section])


def test_the_list_of_commands_is_current():
    assert commands.PAGE.read_text() == commands.render(), "run python -m tests.manual.commands"


def test_the_index_has_every_page():
    linked = re.findall(r"\]\(([^)#]+)", (DOCS / "README.md").read_text())
    pages = {page.relative_to(DOCS).as_posix() for page in DOCS.rglob("*.md")}
    assert pages - set(linked) == {"README.md"}


def test_every_link_leads_somewhere():
    pages = [*ROOT.glob("*.md"), *DOCS.rglob("*.md"), *ROOT.glob("[eo]*/**/README.md")]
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
