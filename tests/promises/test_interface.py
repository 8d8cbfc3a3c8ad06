"""The public interface only grows."""

import pytest

from tests.promises.comparing import breaks, differences, from_text
from tests.promises.interface import SNAPSHOT, describe

PROMISED = """\
stoker > apply
stoker > apply > --canary | default=0 | value
file > gpu | !max=64 | !min=0 | integer | string
file > run | !required | string
"""


def test_nothing_that_was_promised_has_gone_or_changed_and_all_that_is_new_is_promised():
    promised, present = from_text(SNAPSHOT.read_text()), describe()
    broken = breaks(promised, present)
    assert not broken, "\n".join(["This breaks what users rely on. Keep the old form working:", *broken])
    added = differences(promised, present)
    assert not added, "\n".join(["To promise these too, run `python -m tests.promises.interface`:", *added])


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ("--canary", "--share", "stoker > apply > --canary is gone"),
        ("default=0", "default=5", "stoker > apply > --canary has lost `default=0`"),
        ("integer | string", "integer", "file > gpu has lost `string`"),
        ("!max=64", "!max=8", "file > gpu now has `!max=8`"),
        ("!min=0", "!min=1", "file > gpu now has `!min=1`"),
        ("!min=0", "!min=0 | !required", "file > gpu now has `!required`"),
        ("apply\n", "apply\nstoker > apply > --as | !required\n", "stoker > apply > --as is new, and required"),
        ("apply\n", "apply\nstoker > apply > --as | value\n", None),
        ("apply\n", "apply\nstoker > undo\nstoker > undo > argument 1 | !required\n", None),
        ("!max=64 | !min=0", "!max=128 | !min=-1", None),
        ("!required | string", "array | string", None),
    ],
)
def test_which_changes_are_breaks(old, new, verdict):
    promised, present = from_text(PROMISED), from_text(PROMISED.replace(old, new))
    assert breaks(promised, present) == ([verdict] if verdict else [])
    assert differences(promised, present)
