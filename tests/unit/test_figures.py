import pytest

from stoker.core.wording import format_figure


@pytest.mark.parametrize(
    ("amount", "text"),
    [(0, "0.00"), (0.004, "0.004"), (0.0526, "0.053"), (0.07, "0.07"), (0.0999, "0.10"), (1234.5, "1,234.50")],
)
def test_only_nothing_looks_like_nothing(amount, text):
    assert format_figure(amount) == text
