import pytest
from playwright.sync_api import expect

pytestmark = [pytest.mark.browser, pytest.mark.slow]


def test_it_opens(tab):
    expect(tab.page.get_by_role("heading", level=1)).to_have_text("Overview")
