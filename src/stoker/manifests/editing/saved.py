"""Edits to a file's text, made in its bytes, whose encoding, line endings and odd spaces the text has lost."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from contextlib import suppress
from itertools import accumulate

from stoker.manifests.editing.changes import Unsafe
from stoker.manifests.editing.edits import Edit, edited
from stoker.spec.errors import SpecError
from stoker.spec.reading.source import as_text

_ENCODINGS = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8")  # none of them drops or adds a BOM
_LINE_ENDING = re.compile(r"\r\r?\n|\r|\n")


def edited_content(content: bytes, text: str, edits: Iterable[Edit]) -> bytes:
    """`text` is what `content` was read as. A new line ends as the one before it does."""
    encoding, saved = _decoded(content, text)
    marks = len(saved) - len(saved.lstrip("\ufeff"))
    endings = _LINE_ENDING.findall(saved) or ["\n"]
    starts = [each.end() for each in re.finditer("\n", text)]
    shifts = list(accumulate((len(each) - 1 for each in endings), initial=marks))

    def moved(edit: Edit) -> Edit:
        first, last = bisect_right(starts, edit.start), bisect_right(starts, edit.end)
        ending = endings[min(first, len(endings) - 1)]
        return Edit(edit.start + shifts[first], edit.end + shifts[last], edit.text.replace("\n", ending))

    return edited(saved, map(moved, edits)).encode(encoding)


def _decoded(content: bytes, text: str) -> tuple[str, str]:
    for encoding in _ENCODINGS:
        with suppress(UnicodeError, SpecError):
            if as_text((saved := content.decode(encoding)).encode()) == text:
                return encoding, saved
    raise Unsafe("The file's encoding could not be kept. Save it as UTF-8.")
