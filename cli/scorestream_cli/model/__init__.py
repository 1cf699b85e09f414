"""`scorestream model`."""

import click

from scorestream_cli.common.lazy_group import LazyGroup

COMMANDS = {
    "check": ("check", "Find faults in a PMML file before registering it."),
    "import": ("points_tables", "Turn a points table into a PMML Scorecard."),
    "register": ("lifecycle", "Store a new version. It does not go live."),
    "amend": ("lifecycle", "Store a new version made from a stored one."),
    "calibrate": ("calibrate", "Move a model to a new bad rate, with the same ranking."),
    "approve": ("lifecycle", "Allow a version to be deployed."),
    "reject": ("lifecycle", "Refuse a version for good."),
    "retire": ("lifecycle", "Take a version out of use for good."),
    "deploy": ("rollout", "Make an approved version live."),
    "rollback": ("rollout", "Go back at once to the version that was live before."),
    "withdraw": ("rollout", "End a challenger or shadow, or a whole model's service."),
    "cancel": ("rollout", "Call off scheduled deployments."),
    "list": ("show", "List the versions, with their states, owners and review dates."),
    "show": ("show", "Show a version's points and policy, or write its review paper."),
    "export": ("export", "Write a version as PMML and model.toml, a workbook or SQL."),
    "schema": ("schema", "Print the application that a model takes, as a schema."),
    "history": ("show", "Show who did what, or what was live at a time."),
    "diff": ("diff", "Compare two versions."),
    "backtest": ("backtest", "See how a candidate would have decided."),
}


@click.group(cls=LazyGroup, package=__name__, commands_by_name=COMMANDS)
def model() -> None:
    """Check, register, approve, deploy and compare models.

    MODEL is a PMML file, NAME (the live version), NAME@3 or NAME@DIGEST.

    \b
    Example:
      scorestream model register personal-loan card.pmml --config model.toml
    """
