"""Running a command in this process, which saves the second that its imports take."""

from contextlib import chdir

from click.testing import CliRunner

from scorestream_cli.main import scorestream


def invoke(lender, *arguments, role=None, env=None, status=0):
    """Return the command's standard output."""
    with chdir(lender.folder):
        settings, words = lender.env(role) | (env or {}), list(map(str, arguments))
        result = CliRunner().invoke(scorestream, words, env=settings, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stdout
