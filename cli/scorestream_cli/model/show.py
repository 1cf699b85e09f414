"""`scorestream model list`, `show`, `export` and `history`."""

import sys
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from scorestream.errors import ScorestreamError
from scorestream_cli.common import documents
from scorestream_cli.common.model_argument import is_file, resolve_model
from scorestream_cli.common.options import FILE, Moment, database_option, transaction
from scorestream_cli.common.output import cell, json_option, print_json, print_table, say

if TYPE_CHECKING:
    from scorestream_registry.models.status import VersionStatus


@click.command("list")
@click.argument("name", required=False)
@json_option
@database_option
def list_versions(name: str | None, as_json: bool) -> None:
    """List every version, or those of NAME, with its state and what it is live as.

    \b
    Example:
      scorestream model list
    """
    from scorestream_registry.models.status import standings

    with transaction() as connection:
        found = standings(connection, name)
    if as_json:
        print_json(found)
    elif found:
        print_standings(found)
    else:
        say("No model is registered. Next: scorestream model register NAME FILE")


@click.command()
@click.argument("reference", metavar="MODEL")
@click.option("--config", type=FILE, help="The model.toml of a PMML file.")
@click.option("--sample", type=FILE, help="The table on which its baselines are computed.")
@documents.output_option
@json_option
@database_option
def show(
    reference: str, config: Path | None, sample: Path | None, output: Path | None, as_json: bool
) -> None:
    """Show a version's points, baselines, scale, cut-offs and wording.

    \b
    Example:
      scorestream model show personal-loan@3
    """
    import msgspec

    from scorestream.reports.version_diff import describe

    model = resolve_model(reference, config, sample)
    data = {**msgspec.to_builtins(model.description), "config": model.config}
    data["digest"] = model.definition.digest
    facts: list[tuple[str, object]] = []
    if not is_file(reference):
        standing = _standing(reference)
        reference, data = standing.name, msgspec.to_builtins(standing) | data
        facts = [
            ("State", standing.state),
            ("Live as", _roles(standing) or None),
            ("Registered", f"{cell(standing.registered_at)} by {standing.registered_by}"),
            (
                "Approved",
                standing.approved_at and f"{cell(standing.approved_at)} by {_approver(standing)}",
            ),
        ]
    documents.show(describe(model, reference, facts), data, as_json=as_json, output=output)


@click.command()
@click.argument("reference", metavar="MODEL")
@click.option(
    "--out",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write model.pmml and model.toml here. Default: the PMML alone, to standard output.",
)
@database_option
def export(reference: str, out: Path | None) -> None:
    """Write a version's PMML, byte for byte, and a model.toml that reproduces its digest.

    \b
    Example:
      scorestream model export personal-loan@3 --out personal-loan-3
    """
    model = resolve_model(reference)
    if out is None:
        sys.stdout.buffer.write(model.definition.pmml)
        say("That is the PMML alone. For its model.toml too, use --out DIR.")
        return
    files = {
        out / "model.pmml": model.definition.pmml,
        out / "model.toml": model.config_toml().encode(),
    }
    for path, content in files.items():
        if path.exists() and path.read_bytes() != content:
            raise ScorestreamError(f"{path} exists with other content: choose another folder")
    out.mkdir(parents=True, exist_ok=True)
    for path, content in files.items():
        path.write_bytes(content)
        click.echo(path)


@click.command()
@click.argument("name")
@click.option("--at", type=Moment(), help="Show what was live then. UTC unless it has a zone.")
@json_option
@database_option
def history(name: str, at: datetime | None, as_json: bool) -> None:
    """Show who did what to a model, when and why, or what was live at a time.

    \b
    Example:
      scorestream model history personal-loan --at 2027-03-03T14:05+01:00
    """
    if at is None:
        _print_events(name, as_json)
    else:
        _print_live(name, at, as_json)


def print_standings(found: Sequence["VersionStatus"], title: str | None = None) -> None:
    columns = ["Version", "State", "Live as", "Maker", "Registered", "Approved by", "Digest"]
    rows = [
        (s.name, s.state, _roles(s), s.registered_by, s.registered_at, _approver(s), s.digest[:12])
        for s in found
    ]
    print_table(columns, rows, title)


def _print_events(name: str, as_json: bool) -> None:
    from scorestream_registry.models import events
    from scorestream_registry.models.versions import version_states

    with transaction() as connection:
        version_states(connection, name)
        found = events.history(connection, name)
    if as_json:
        print_json(found)
        return
    rows = [
        (
            event.recorded_at,
            event.action,
            event.version,
            _role(event.role, event.percent),
            event.effective_at if event.effective_at > event.recorded_at else None,
            event.actor + (" (self-declared)" if event.self_declared else ""),
            event.reason,
        )
        for event in found
    ]
    print_table(["Time", "Action", "Version", "As", "Scheduled for", "By", "Reason"], rows)


def _print_live(name: str, at: datetime, as_json: bool) -> None:
    import msgspec

    from scorestream_registry.models.status import standings

    with transaction() as connection:
        live = [(s, d) for s in standings(connection, name, at) for d in s.live]
    if as_json:
        people = ("registered_by", "registered_at", "approved_by", "approved_at", "self_declared")
        print_json(
            [msgspec.to_builtins(d) | {key: getattr(s, key) for key in people} for s, d in live]
        )
    elif live:
        columns = [
            "Version",
            "As",
            "From",
            "Until",
            "Maker",
            "Approved by",
            "Deployed by",
            "Reason",
        ]
        rows = [
            (
                s.name,
                _role(d.role, d.percent),
                d.effective_at,
                d.ended_at,
                s.registered_by,
                _approver(s),
                d.actor,
                d.reason,
            )
            for s, d in live
        ]
        print_table(columns, rows, f"Live at {cell(at)}")
    if not live:
        say(f"No version of {name} was live at {cell(at)}.")
        sys.exit(1)


def _standing(reference: str) -> "VersionStatus":
    from scorestream_registry.models.status import standings
    from scorestream_registry.models.versions import find_version

    with transaction() as connection:
        model, version = find_version(connection, reference)
        return next(each for each in standings(connection, model) if each.version == version)


def _role(role: str | None, percent: float | None) -> str | None:
    return f"{role} ({cell(percent)}%)" if percent else role


def _roles(standing: "VersionStatus") -> str:
    due = [f"{_role(d.role, d.percent)} from {cell(d.effective_at)}" for d in standing.scheduled]
    return ", ".join([*(str(_role(d.role, d.percent)) for d in standing.live), *due])


def _approver(standing: "VersionStatus") -> str | None:
    claimed = " (self-declared)" if standing.self_declared else ""
    return standing.approved_by and standing.approved_by + claimed
