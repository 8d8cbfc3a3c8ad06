"""The names of projects, pools, endpoints, environment variables and secrets."""

import re
import unicodedata

from stoker.spec.errors import SpecError, shown

NAME_PATTERN = "[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
VARIABLE_PATTERN = "[A-Za-z_][A-Za-z0-9_]{0,127}"
VARIABLE_RULE = "Use up to 128 letters, digits and underscores, and don't start with a digit."


def parse_name(text: str) -> str:
    if not re.fullmatch(NAME_PATTERN, text):
        hint = f" Did you mean `{as_name(text)}`?" if as_name(text) and shown(text) == repr(text) else ""
        raise SpecError(
            f"{shown(text)} can't be a name. Use up to 63 lower-case letters, digits and inner hyphens.{hint}"
        )
    return text


def as_name(text: str) -> str:
    """The nearest DNS label, or "" if the text has nothing to make one from."""
    unaccented = "".join(char for char in unicodedata.normalize("NFKD", text) if not unicodedata.combining(char))
    return re.sub(r"[^a-z0-9]+", "-", unaccented.casefold()).strip("-")[:63].rstrip("-")


def parse_variable_name(text: str) -> str:
    if not re.fullmatch(VARIABLE_PATTERN, text):
        name = re.sub(r"([=:]).+", r"\1...", text, flags=re.DOTALL)  # the rest may be its value
        raise SpecError(f"{shown(name)} can't name a variable or a secret. {VARIABLE_RULE}")
    return text
