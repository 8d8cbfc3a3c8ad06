"""The errors for anything that the user asked for and can put right."""

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

_LONGEST_QUOTE = 80


class SpecError(ValueError):
    """Its message gives the cause and the fix."""


@dataclass(frozen=True)
class Mistake:
    path: tuple[str | int, ...]
    message: str
    line: int | None = None

    def __str__(self) -> str:
        place = "".join(f"[{part}]" if isinstance(part, int) else f".{_shortened(part)}" for part in self.path)
        parts = [f"line {self.line}" if self.line else "", place.removeprefix("."), self.message]
        return ": ".join(filter(None, parts))


class Mistakes(SpecError):
    def __init__(self, mistakes: Iterable[Mistake]) -> None:
        self.mistakes = list(mistakes)
        super().__init__(self.mistakes)

    def __str__(self) -> str:
        return "\n".join(map(str, self.mistakes))


class Collector:
    """Gathers mistakes, so that one pass reports them all."""

    def __init__(self) -> None:
        self.mistakes: list[Mistake] = []

    def add(self, message: str, *path: str | int) -> None:
        self.mistakes.append(Mistake(path, message))

    @contextmanager
    def at(self, *path: str | int) -> Iterator[None]:
        """Notes what the block raises as a mistake under `path`, and carries on after the block."""
        try:
            yield
        except Mistakes as error:
            for mistake in error.mistakes:
                self.add(mistake.message, *path, *mistake.path)
        except SpecError as error:
            self.add(str(error), *path)

    def raise_any(self) -> None:
        if self.mistakes:
            raise Mistakes(self.mistakes)


def closest(word: str, options: Iterable[str]) -> str | None:
    return _closest(word[:_LONGEST_QUOTE], tuple(options))


@lru_cache(maxsize=256)  # a slip in an anchor comes back for each endpoint
def _closest(word: str, options: tuple[str, ...]) -> str | None:
    by_letters = {_letters(option): option for option in options}
    matches = difflib.get_close_matches(_letters(word), by_letters, n=1, cutoff=0.66)
    return by_letters[matches[0]] if matches else None


def did_you_mean(word: str, options: Iterable[str]) -> str:
    option = closest(word, options)
    return f" Did you mean `{option}`?" if option else ""


def without_credentials(text: str) -> str:
    """Hides the password and the query of an address. Azure's CONTAINER@ACCOUNT is no credential."""
    rest = re.sub(r"^(.*?//|\w+:)", "", text)
    scheme = text.removesuffix(rest)
    user, at, place = rest.rpartition("@")
    is_token = scheme.endswith("//") and "/" not in user and not scheme.lower().startswith(("az", "abfs", "wasb"))
    if at and (":" in user or is_token):
        text = f"{scheme}..." if "?" in user else f"{scheme}...@{place}"
    return re.sub(r"(?s)\?.+", "?...", text) if "/" in text else text


def shown(value: object) -> str:
    """A value as a message may quote it."""
    if isinstance(value, str):
        return repr(_shortened(value))
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return repr(value) if abs(value) < 1e18 else "This number"
    return "An empty value" if value is None else "A list" if isinstance(value, list) else "A set of keys"


def _shortened(text: str) -> str:
    text = without_credentials(text)
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."


def _letters(word: str) -> str:
    return re.sub(r"[\s_-]", "", word.lower())
