"""What is said about someone else's HTTP server: its command, its routes and its other names."""

import re
import shlex

from stoker.spec.errors import SpecError, shown
from stoker.spec.reading.values import read_list, read_text

_MOST_ALIASES = 32
_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"")


def read_run(value: object) -> str:
    if isinstance(value, list):
        raise SpecError("`run` is one shell line. Write it without brackets, as in `run: python app.py --port $PORT`.")
    line = read_text(value).strip()
    if not line or "\0" in line:
        raise SpecError("Give a shell line, as in `python app.py --port $PORT`.")
    return check_spaces(line)


def check_spaces(line: str) -> str:
    """A line copied from a web page may have spaces at which a shell does not split words."""
    if odd := re.search(r"[^\S\x00-\x7f]", _QUOTED.sub("", line)):
        raise SpecError(f"This has a special space (U+{ord(odd[0]):04X}). Type its spaces again, or quote that word.")
    return line


def read_args(value: object) -> tuple[str, ...]:
    try:
        is_list = isinstance(value, list)
        words = read_list(value, read_text) if is_list else tuple(shlex.split(check_spaces(read_text(value))))
    except ValueError as error:
        if isinstance(error, SpecError):
            raise
        raise SpecError("A quote is not closed. Close it, or write a list, as in [--workers, 1].") from None
    if any("\0" in word for word in words):
        raise SpecError("An argument can't hold a NUL.")
    return words


def parse_route(text: str) -> str:
    route = text.strip()
    if "://" in route:
        raise SpecError(f"{shown(text)} is a whole address. Give only its path, as in /health, and the port in `port`.")
    if not re.fullmatch(r"[!-\"$-~]{1,1024}", route) or route.lower() in ("true", "false"):
        raise SpecError(f"{shown(text)} is not a route. Write it as in /health, with spaces and accents %-encoded.")
    return route if route.startswith("/") else f"/{route}"


def read_aliases(value: object) -> tuple[str, ...]:
    aliases = tuple(dict.fromkeys(read_list(value, _read_alias)))
    if len(aliases) > _MOST_ALIASES:
        raise SpecError(f"An endpoint may have {_MOST_ALIASES} aliases, and this has {len(aliases)}.")
    return aliases


def _read_alias(value: object) -> str:
    alias = read_text(value).strip()
    if not re.fullmatch(r"\w[\w./:@+-]{0,199}", alias, re.ASCII):
        raise SpecError(f"{shown(value)} can't be an alias. Use up to 200 letters, digits and . / : @ + - _")
    return alias
