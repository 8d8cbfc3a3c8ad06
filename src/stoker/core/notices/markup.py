"""Bodies that Slack, Mattermost and Discord all take, and in which any text stays text.

Only Slack can be told to leave text alone. So text goes in a code block, with all that could end that, ping or link
broken up.
"""

import re
from collections.abc import Sequence
from itertools import accumulate

MOST_CHARACTERS = 2000  # Discord's limit, and the lowest of the three
_LONGEST_START, _LONGEST_END = 400, 300  # a notice starts with what happened, and ends with what to do
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_ACTIVE = re.compile(r"@|:(?=//)|www(?=\.)", re.IGNORECASE)
_ZERO_WIDTH_SPACE = "\u200b"


def as_text(text: str) -> str:
    """One line for a code block. Mask it first, since this may cut a secret in two."""
    if len(text) > 20 * MOST_CHARACTERS:
        text = f"{text[:MOST_CHARACTERS]} ... {text[-MOST_CHARACTERS:]}"
    text = " ".join("".join(char if char.isprintable() else " " for char in _COLOUR.sub("", text)).split())
    text = re.sub("``+", lambda run: "'" * len(run[0]), text)
    pieces = [_ENTITIES.get(char, char) for char in _ACTIVE.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text)]
    if length("".join(pieces)) > _LONGEST_START + _LONGEST_END:
        start, end = _fitting(pieces, _LONGEST_START), _fitting(pieces[::-1], _LONGEST_END - len(" ... "))
        pieces = [*pieces[:start], " ... ", *pieces[-end:]]
    return "".join(pieces)


def length(text: str) -> int:
    """As JavaScript counts."""
    return len(text.encode("utf-16-le")) // 2


def body(server: str, heading: str, lines: Sequence[str]) -> dict[str, object]:
    """`heading` is Stoker's own, and `lines` are from `as_text`."""
    name = re.sub(r"[^A-Za-z0-9.:\[\]-]", "-", server)[:100]
    text = "\n".join([f"Stoker on `{name}`: {heading}", "```", "\n\n".join(lines), "```"])
    return {"text": text, "parse": "none", "unfurl_links": False, "unfurl_media": False}


def _fitting(pieces: Sequence[str], room: int) -> int:
    return sum(total <= room for total in accumulate(map(length, pieces)))
