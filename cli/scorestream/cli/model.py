"""`scorestream model`."""

import click

from scorestream.cli.main import LazyGroup

COMMANDS = {
    "check": ("model_check", "Find faults in a PMML file before registering it."),
    "register": ("model_lifecycle", "Store a new version. It does not go live."),
    "approve": ("model_lifecycle", "Allow a version to be deployed."),
    "reject": ("model_lifecycle", "Refuse a version for good."),
    "retire": ("model_lifecycle", "Take a version out of use for good."),
    "deploy": ("model_rollout", "Make an approved version live."),
    "rollback": ("model_rollout", "Go back at once to the version that was live before."),
    "withdraw": ("model_rollout", "End a challenger or shadow, or a whole model's service."),
    "cancel": ("model_rollout", "Call off scheduled deployments."),
    "list": ("model_catalog", "List the versions and their states."),
    "show": ("model_catalog", "Show a version's points, scale, cut-offs and wording."),
    "export": ("model_catalog", "Write a version's PMML and model.toml."),
    "history": ("model_catalog", "Show who did what, or what was live at a time."),
    "diff": ("model_diff", "Compare two versions."),
    "backtest": ("model_backtest", "See how a candidate would have decided."),
}


@click.group(cls=LazyGroup, lazy=COMMANDS)
def model() -> None:
    """Check, register, approve, deploy and compare models.

    MODEL is a PMML file, NAME (the live version) or NAME@3.

    \b
    Example:
      scorestream model register personal-loan card.pmml --config model.toml
    """
