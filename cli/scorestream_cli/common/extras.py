"""Whether the optional parts are installed."""

from importlib.util import find_spec

from scorestream.errors import ScorestreamError


def has_web_extra() -> bool:
    return all(map(find_spec, ("starlette", "uvicorn", "python_multipart")))


def require_web_extra(command: str) -> None:
    """Raise an error that says what to install, unless it is installed."""
    if not has_web_extra():
        raise ScorestreamError(f"`{command}` needs an extra: pip install '.[web]'")
