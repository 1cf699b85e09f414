"""Writes docs/commands.md from the commands' own help: `python -m tests.manual.commands`."""

import click

from scorestream_cli.main import scorestream
from tests.support import ROOT

PAGE = ROOT / "docs" / "commands.md"

INTRODUCTION = """\
# Commands

<!-- Do not edit: `python -m tests.manual.commands` writes this page from the commands' help. -->

Add `--help` to any command for what its options mean. Options in **bold** are required. `MODEL` is
a PMML file, `NAME` (the live version), `NAME@3` or `NAME@DIGEST`.

| Exit status | Means |
|---|---|
| 0 | Fine |
| 1 | It ran, and has a finding: a failed check, a row in error, a letter held back |
| 2 | It could not run, or was refused |
| 130, 143, 141 | It was cut short by Ctrl-C, SIGTERM or a closed pipe |

These options are shared, and left out below:

| Commands that | Take |
|---|---|
| Use the database | `--database-url`, in place of the [setting](settings.md#database) |
| Use Kafka | `--bootstrap-servers`, in place of the [setting](settings.md#kafka) |
| Read a [table](files.md) | `--charset`, `--decimal`, `--sheet`, `--missing`, `--no-header` |
"""
TABLE_HEADER = "| Command | Does | Options |\n|---|---|---|\n"


def subcommands(group):
    context = click.Context(group)
    return {name: group.get_command(context, name) for name in group.list_commands(context)}


def summary(command):
    """The first paragraph of a command's help, on one line."""
    return " ".join(command.help.split("\n\n")[0].split())


def row(name, command):
    context = click.Context(command)
    arguments = [piece for param in command.params for piece in param.get_usage_pieces(context)]
    usage = " ".join([name, *arguments]).replace("|", r"\|")
    options = []
    for param in command.params:
        flag = f"`{param.opts[0]}`"
        if isinstance(param, click.Option) and flag not in INTRODUCTION:
            options.append(f"**{flag}**" if param.required else flag)
    return f"| `{usage}` | {summary(command)} | {' '.join(options)} |\n"


def render():
    """The whole page: a table of the plain commands, and then one for each group."""
    commands = subcommands(scorestream)
    groups = {name: each for name, each in commands.items() if isinstance(each, click.Group)}
    page = f"{INTRODUCTION}\n## scorestream\n\n{TABLE_HEADER}"
    page += "".join(row(name, each) for name, each in commands.items() if name not in groups)
    for group_name, group in groups.items():
        page += f"\n## scorestream {group_name}\n\n{summary(group)}\n\n{TABLE_HEADER}"
        for name, command in subcommands(group).items():
            page += row(f"{group_name} {name}", command)
    return page


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
