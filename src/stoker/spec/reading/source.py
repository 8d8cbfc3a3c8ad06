"""From a file's bytes to its text, however an editor saved it."""

import codecs
import re
import stat
from pathlib import Path

from stoker.spec.errors import Mistake, Mistakes, SpecError

MOST_BYTES = 2**20

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_ODD_SPACES = "\u00a0\u2000-\u200a\u202f\u3000"
_BEFORE_QUOTES = re.compile(r"""^[^"'\n]+""", re.MULTILINE)
_LAYOUT_SPACES = re.compile(
    rf"(?:^|(?<=[:,\[{{-]))[ {_ODD_SPACES}]+|(?<![ {_ODD_SPACES}])[ {_ODD_SPACES}]+(?=[#\]}}]|$)"
)


def read_source(path: Path) -> str:
    try:
        if stat.S_ISDIR(path.stat().st_mode):
            raise SpecError(f"{path} is a folder. Give the path of a file, such as {path / 'stoker.yaml'}.")
        with open(path, "rb") as file:
            content = file.read(MOST_BYTES + 1)
    except FileNotFoundError:
        other = path.parent / f"{path.stem}{'.yml' if path.suffix == '.yaml' else '.yaml'}"
        fix = f"Did you mean `{other}`?" if other.is_file() else "`stoker init` writes one."
        raise SpecError(f"{path} does not exist. {fix}") from None
    except OSError as error:
        raise SpecError(f"{path} can't be read: {error.strerror}.") from None
    require_small(path, len(content))
    return as_text(content)


def require_small(path: Path, size: int) -> None:
    if size > MOST_BYTES:
        raise SpecError(f"{path} is larger than the limit of 1 MiB. Share settings with anchors, or split the project.")


def as_text(content: bytes) -> str:
    return _with_plain_spaces(re.sub(r"\r\r?\n|\r", "\n", _decoded(content).lstrip("\ufeff").rstrip("\x1a")))


def _decoded(content: bytes) -> str:
    unmarked = "utf-16-le" if content[1:2] == b"\0" else "utf-16-be" if content[:1] == b"\0" else "utf-8"
    encoding = next((name for mark, name in _MARKS.items() if content.startswith(mark)), unmarked)
    try:
        return content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(encoding, errors="replace").count("\n") + 1
        raise Mistakes([Mistake((), "This is not UTF-8 text. Save the file as UTF-8.", line)]) from None


def _with_plain_spaces(text: str) -> str:
    """Text copied from a web page is laid out with no-break spaces. Those inside a value are left as they are."""
    if not re.search(f"[{_ODD_SPACES}]", text):
        return text
    return _BEFORE_QUOTES.sub(lambda head: _LAYOUT_SPACES.sub(lambda run: " " * len(run[0]), head[0]), text)
