"""Reads the manual's pages: their code, their links, and the `stoker` lines in them."""

import re
import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
MARKDOWN = MarkdownIt().enable("table")


@dataclass(frozen=True)
class Block:
    language: str
    text: str

    @property
    def file_name(self):
        """A guide's file has its name in a comment on the first line."""
        return found[1] if (found := re.match(r"# (\w+\.\w+|Dockerfile)\n", self.text)) else None

    @property
    def lines(self):
        """Each shell line, with the output that is shown for it."""
        if re.search(r"(?m)^\$ ", self.text):
            return re.findall(r"(?ms)^\$ (.*?)\n(.*?)(?=^\$ |\Z)", self.text)
        return [(line, "") for line in self.text.replace("\\\n", "").splitlines() if self.language == "sh"]


@dataclass
class Page:
    path: Path
    text: str

    @cached_property
    def tokens(self):
        return MARKDOWN.parse(self.text)

    @property
    def inline(self):
        return [child for token in self.tokens for child in token.children or ()]

    @property
    def blocks(self):
        return [Block(token.info, token.content) for token in self.tokens if token.type == "fence"]

    @property
    def spans(self):
        return [token.content for token in self.inline if token.type == "code_inline"]

    @property
    def links(self):
        """Those within the project, each as a path and an anchor."""
        targets = (token.attrs.get("href") or token.attrs.get("src") for token in self.inline)
        parts = (target.partition("#") for target in targets if target and "://" not in target)
        return [((self.path.parent / name).resolve() if name else self.path, anchor) for name, _, anchor in parts]

    @property
    def anchors(self):
        """As GitHub makes them."""
        titles = (self.tokens[at + 1].content for at, token in enumerate(self.tokens) if token.type == "heading_open")
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def read_pages():
    patterns = ("README.md", "docs/**/*.md", "examples/**/README.md", "bench/README.md", "testbed/README.md")
    return {path: Page(path, path.read_text()) for pattern in patterns for path in sorted(ROOT.glob(pattern))}


def invocations(line):
    """The words after each `stoker` that a shell line runs, also by way of `kubectl exec`."""
    lexer = shlex.shlex(re.sub(r"(^|\s)#.*", "", line), posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    commands = [[]]
    for word in lexer:
        if word in ("|", "||", "&", "&&", ";", "<", ">", ">>") or (word == "--" and commands[-1][:1] == ["kubectl"]):
            commands.append([])
        elif commands[-1] or not re.match(r"[A-Z_]+=", word):
            commands[-1].append(word)
    return [words[1:] for words in commands if words and words[0] in ("stoker", "./stoker", ".venv/bin/stoker")]
