"""`scorestream console`."""

import click

from scorestream_cli.common.extras import require_web_extra
from scorestream_cli.common.options import database_option, setting_option
from scorestream_cli.common.settings import database_url, section
from scorestream_registry.notice_desk import Lender, NoticeSettings


@click.command()
@setting_option("--host", "console", "host", metavar="ADDRESS", help="Default: 127.0.0.1.")
@setting_option("--port", "console", "port", type=int, help="Default: 8001.")
@database_option
def console() -> None:
    """Serve pages for underwriters, compliance staff, checkers and operators.

    People sign in with their own PostgreSQL login, so the database URL needs none. On SQLite
    the console is for one person, who opens the printed link.

    \b
    Example:
      scorestream console --database-url postgresql://db.example.com/scorestream
    """
    require_web_extra("console")
    from scorestream_web.console.server import run_console
    from scorestream_web.console.settings import ConsoleSettings, Installation

    lender = section("lender", Lender)
    installation = Installation(database_url(), lender, section("notices", NoticeSettings))
    run_console(installation, section("console", ConsoleSettings), click.echo)
