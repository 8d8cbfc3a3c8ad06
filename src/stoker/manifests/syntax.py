"""Why a document doesn't parse, in plain words. No message quotes a value, since any line may hold a password."""

import re

import yaml

from stoker.core.findings import Finding, Place, Rule, error
from stoker.spec.reading.syntax import in_plain_words

_HELM = re.compile(r"\{\{[^{}\n]{0,200}(?:\.(?:Values|Release|Chart)|\b(?:include|template|define|toYaml) )")
_JSON_COMMENT = re.compile(r"(?:^[ \t]*|(?<=[,{\[]) +)/[/*]", re.MULTILINE)
_TEMPLATE = re.compile(r"\{\{|\{%|(?<=: )\{\w+\}|(?<=- )\{\w+\}")


def explain(problem: yaml.YAMLError, text: str, start: Place) -> Finding:
    if text.lstrip().startswith(("{", "[", "//", "/*")) and (comment := _JSON_COMMENT.search(text)):
        place = Place(start.file, start.line + text.count("\n", 0, comment.start()))
        return error(Rule.UNREADABLE, place, "This is a comment, and JSON has none.", "Take it out.")
    is_json = text.lstrip().startswith(("{", "["))  # where tabs are never to blame
    mistake = in_plain_words(problem, text.replace("\t", " ") if is_json else text)
    line = start.line + (mistake.line or 1) - 1
    nearby = "\n".join(text.split("\n")[max(line - start.line - 1, 0) : line - start.line + 1])
    if _TEMPLATE.search(re.sub(r""""[^"\n]*"|'[^'\n]*'|#.*""", "", nearby)):
        return unfilled(text, start, line)
    cause, _, fix = mistake.message.partition(". ")
    return error(Rule.UNREADABLE, Place(start.file, line), f"{cause}.", fix)


def unfilled(text: str, start: Place, line: int) -> Finding:
    place = Place(start.file, line)
    if _HELM.search(text):
        fix = "Check what it renders: helm template CHART | stoker check -"
        return error(Rule.UNFILLED_TEMPLATE, place, "This is a Helm template, not yet a manifest.", fix)
    message = "This is not valid YAML as it stands: the braces here look like a placeholder that was not filled in."
    return error(Rule.UNFILLED_TEMPLATE, place, message, "Fill it in, or put the whole value in quotes.")
