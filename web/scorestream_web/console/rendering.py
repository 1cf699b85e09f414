"""Pages as responses, with the headers that keep them private."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from urllib.parse import quote

from starlette.responses import HTMLResponse, Response

from scorestream.reports.render.html import templates
from scorestream_web.console.elements import ConsolePage, Link
from scorestream_web.console.jobs import Download
from scorestream_web.console.sessions import new_token

SAFE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; form-action 'self'; base-uri 'none';"
        " frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_PACKAGE = "scorestream_web.console"

# Refusals name the command line's options, which here are fields, links or settings.
_FIELD_OF_OPTION = {
    "--after": "Next page",
    "--allow-missing": "Inputs that may be missing",
    "--at": "From (UTC)",
    "--from": "From (UTC)",
    "--needed": "What the applicant reads",
    "--notice-reason": "What the applicant reads",
    "--percent": "Percent",
    "--public-key": "[console] public_key",
    "--reason": "Reason",
    "--term": "Terms",
    "--to": "Before (UTC)",
}
_COMMAND_OR_OPTION = re.compile(r"`[^`]*`|(?<!\S)--[a-z-]+")


@dataclass(frozen=True)
class Frame:
    """What surrounds a page. `typed` goes back into the form that sent it to `path`."""

    csrf_token: str = ""
    login: str | None = None
    roles: Sequence[str] = ()
    menu: Sequence[Link] = ()
    path: str = ""
    typed: Mapping[str, str] = field(default_factory=dict)
    message: str | None = None
    error: str | None = None
    page_token: str = field(default_factory=new_token)
    """Tells a form that is sent twice from one that was opened and filled in twice."""


def page_response(page: ConsolePage, frame: Frame, status: int = 200) -> Response:
    html = templates(_PACKAGE).get_template("console.html").render(page=page, frame=frame)
    refresh = f"0; url={page.continues_at}" if page.continues_at else "1"
    headers = {"Refresh": refresh} if page.unfinished else None
    return HTMLResponse(html.encode(errors="replace"), status, headers)


def download_response(download: Download) -> Response:
    """A file is always saved and never shown, since a lender's template may hold anything."""
    disposition = f"attachment; filename*=UTF-8''{quote(download.name, safe='')}"
    headers = {"Content-Disposition": disposition}
    return Response(download.content, headers=headers, media_type="application/octet-stream")


@cache
def style_sheet() -> str:
    return templates(_PACKAGE).get_template("console.css").render()


def sentence(text: str) -> str:
    """Return an error's text as a sentence. One that starts with a name keeps its spelling."""
    text = _COMMAND_OR_OPTION.sub(_as_field, text)
    first_word = text.partition(" ")[0]
    text = text[0].upper() + text[1:] if first_word.isalpha() else text
    return text if text.endswith(".") else f"{text}."


def _as_field(match: re.Match[str]) -> str:
    label = _FIELD_OF_OPTION.get(match[0])
    return f"“{label}”" if label else match[0]
