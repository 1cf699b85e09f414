"""Starting the console."""

from collections.abc import Callable

from scorestream.errors import ScorestreamError
from scorestream_registry import connect
from scorestream_web.console.application import build_console
from scorestream_web.console.elements import url
from scorestream_web.console.sessions import new_token
from scorestream_web.console.settings import ConsoleSettings, Installation
from scorestream_web.console.signing_in import SIGN_IN
from scorestream_web.listening import address_of, is_loopback, listen, run_application
from scorestream_worker.logs import log, relay_library_errors
from scorestream_worker.supervisor import stop_on_signals


def run_console(
    installation: Installation, settings: ConsoleSettings, show_link: Callable[[str], object]
) -> None:
    """Serve until SIGTERM or SIGINT. The link may hold a secret, so it is not logged."""
    if not installation.has_logins:
        if not is_loopback(settings.host):
            raise ScorestreamError(
                "SQLite has no logins, so its console is for one person on this machine:"
                " leave out --host, or use PostgreSQL"
            )
        connect(installation.database_url).dispose()
    relay_library_errors()
    token = new_token()
    application = build_console(installation, settings, token)
    with listen(settings.host, settings.port) as listener:
        address = address_of(listener)
        show_link(address + ("/" if installation.has_logins else url(SIGN_IN, token=token)))
        log.info("listening", url=address)
        run_application(application, listener, stop_on_signals())
