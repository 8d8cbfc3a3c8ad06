"""Has Katib's collector find a sweep's metric where Stoker would.

It reads only lines that hold the metric's name, with a Go expression that has one group around that name and a second
around the number.
"""

import re
from dataclasses import dataclass
from itertools import pairwise

from stoker.core.pods.draft import Object
from stoker.exporting.remarks import Remarks
from stoker.manifests.conventions import OUTPUT
from stoker.spec.runs.sweep import SweepSpec

_NUMBER = r"[+-]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][+-]?\d+)?"
_BETWEEN = r"""["']?\s*[=:]\s*["']?(?:(?:tf\.)?tensor\(|np\.float\d\d\()?"""
_TOKEN = re.compile(r"\\x..|\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\(\?P<\w+>|\(\?.|\{[\d,]*\}|.", re.DOTALL)
_NOT_IN_GO = re.compile(r"\(\?[^:P]|\(\?P$|\\[1-9ZNuU]|\\[^\x00-\x7f]|\{,\d*\}|\{(\d*,)?\d{4,},?\d*\}", re.DOTALL)
_REPEATS = re.compile(r"[*+?]|\{[\d,]+\}")
_ANYTHING = ([r"\S", "+"], [r"\S", "*"], [".", "+"], [".", "*"])


@dataclass(frozen=True)
class Reading:
    name: str
    expression: str
    file: str | None  # its whole path. Otherwise the log

    @property
    def collector(self) -> Object:
        """Katib's format `JSON` takes only numbers in quotes, so a JSON file is read as text too."""
        place = {"fileSystemPath": {"path": self.file, "kind": "File", "format": "TEXT"}} if self.file else {}
        return {
            "collector": {"kind": "File" if self.file else "StdOut"},
            "source": {**place, "filter": {"metricsFormat": [self.expression]}},
        }


def reading_of(sweep: SweepSpec, remarks: Remarks) -> Reading:
    name, file = sweep.metric, sweep.file and f"{OUTPUT}/{sweep.file}"
    if sweep.pattern and (found := _translated(sweep.pattern, name)):
        if found[0] != name:
            remarks.note(f"Katib calls the metric `{found[0]}`, since its name has to be in the line.")
        return Reading(*found, file)
    if file and file.endswith(".csv"):
        remarks.lose("sweep.file", f"Katib reads no CSV. Have the program print {name}=VALUE.")
        file = None
    if sweep.pattern:
        remarks.lose(
            "sweep.pattern",
            f"Katib needs one that Go can read, with a word before the number. Have the program write {name}=VALUE.",
        )
    remarks.note(f"Katib finds the metric only after `{name}` in that very case of letters, and passes over NaN.")
    escaped = re.sub(r"[.()]", r"\\\g<0>", name)
    return Reading(name, rf"(?:^|[^\w./-])({escaped}){_BETWEEN}({_NUMBER})", file)


def _translated(pattern: str, metric: str) -> tuple[str, str] | None:
    """The name that Katib is to use, and `pattern` with a group around it."""
    tokens = _TOKEN.findall(pattern)
    is_possessive = any(_REPEATS.fullmatch(one) and two == "+" for one, two in pairwise(tokens))
    if is_possessive or any(map(_NOT_IN_GO.match, tokens)):
        return None
    group = next(at for at, each in enumerate(tokens) if each == "(" or each.startswith("(?P<"))
    if (certain := _certain_text(tokens)) is None or not (word := _word_in(certain[:group], metric)):
        return None
    if tokens[group + 1 : -1] in _ANYTHING:  # Stoker takes the number at the start of it, and Katib all
        tokens[group + 1 : -1] = [r"\s*" * (tokens[group + 1] == ".") + _NUMBER]
    tokens[word.start() : word.end()] = ["(", *tokens[word.start() : word.end()], ")"]
    # The collector's expressions are joined with semicolons.
    return word[0], re.sub(r"\\?;|(\\.)", lambda found: found[1] or r"\x3b", "".join(tokens), flags=re.DOTALL)


def _certain_text(tokens: list[str]) -> str | None:
    """For each token, the character that every matching line has there, or else NUL. None if there is a choice."""
    depth, text = 0, ""
    for token, following in pairwise([*tokens, ""]):
        depth += token.startswith("(") - (token == ")")
        if token == "|" and not depth:
            return None
        is_certain = not depth and re.fullmatch(r"[\w /@-]", token) and not _REPEATS.fullmatch(following)
        text += token if is_certain else "\0"
    return text


def _word_in(text: str, metric: str) -> re.Match[str] | None:
    words = re.finditer(r"\w+", text)
    return re.search(re.escape(metric), text) or max(words, key=lambda word: len(word[0]), default=None)
