"""The YAML parser's errors in plain words. Its own quote the file, and any line may hold a password."""

import re
from typing import Any

from stoker.spec.errors import Mistake

_INDENTATION = "Line it up with the keys beside it"
# By a phrase of the parser's message. True if the mistake is where the construct began, not where the parser gave up.
_EXPLANATIONS = [
    ("nesting depth", False, "This is nested too deeply. Check the brackets."),
    ("escape", False, "In double quotes a backslash starts an escape. Use single quotes, or write it twice."),
    ("quoted scalar", True, "A quote that opens here is never closed. Close it."),
    ("flow mapping", True, "A `{` here is not closed, or lacks a comma. Quote any value in it that has brackets."),
    ("flow sequence", True, "A `[` here is not closed, or lacks a comma. Quote any value in it that has brackets."),
    ("flow node", False, "A value is missing, or a bracket above is not closed. Complete it."),
    ("simple key", True, "This is not `key: value`. Put a colon and a space after the key."),
    (
        "mapping values are not allowed",
        False,
        (
            f"A key can't start here. {_INDENTATION}, check that the line above has its colon and a space, "
            "and quote any value that has `: ` in it."
        ),
    ),
    ("cannot start any token", False, "A value can't start with @, % or a backtick. Put it in quotes."),
    ("alias", False, "A value that starts with `*` is an alias. Put it in quotes."),
    ("anchor", False, "A value that starts with `&` is an anchor. Put it in quotes."),
    ("block scalar", False, "A value that starts with `>` or `|` is a block. Put it in quotes."),
    ("block", False, f"This doesn't fit the lines above. {_INDENTATION}, and let quotes enclose a whole value."),
]


def in_plain_words(error: Any, text: str) -> Mistake:
    """ruamel.yaml's errors and libyaml's have the same fields, and nearly the same phrases."""
    if not hasattr(error, "problem_mark"):
        position = max(text.find(chr(error.character)), 0) if hasattr(error, "character") else 0
        line = text.count("\n", 0, position) + 1
        return Mistake((), "This has a control character, which YAML doesn't allow. Take it out.", line)
    lines = text.split("\n")
    mark = error.problem_mark or error.context_mark
    number = min(mark.line + 1, len(lines))
    if text[mark.index : mark.index + 1] == "\t" or re.match(r" *\t", lines[number - 1]):
        return Mistake((), "This has a tab, and YAML is laid out with spaces. Replace the file's tabs.", number)
    if conflict := re.search(r"^<{7} ", text, re.MULTILINE):
        line = text.count("\n", 0, conflict.start()) + 1
        return Mistake((), "A merge conflict starts here. Resolve it.", line)
    if fence := re.search(r"^```", text, re.MULTILINE):
        return Mistake((), "This is a Markdown fence. Take out the ``` lines.", text.count("\n", 0, fence.start()) + 1)
    for phrase, at_start, message in _EXPLANATIONS:
        if phrase in f"{error.context} {error.problem}":
            return Mistake((), message, error.context_mark.line + 1 if at_start and error.context_mark else number)
    return Mistake((), "This is not valid YAML. Check its indentation, and quote any value with symbols.", number)
