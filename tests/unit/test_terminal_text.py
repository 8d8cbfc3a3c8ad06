import sys

from stoker.cli.progress import Progress
from stoker.cli.runs import on_cards


def test_only_a_uuid_is_cut_short():
    cards = ["GPU-0123456789abcdef", "VM-training-pool-0", "VM-training-pool-1"]
    assert on_cards(cards) == " on GPU-01234567,VM-training-pool-0,VM-training-pool-1"


def test_a_cleared_line_is_drawn_again(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with Progress() as progress:
        progress.hint("waiting")
        progress.clear()
        progress.hint("waiting")

    assert capsys.readouterr().err == "\rwaiting\x1b[K\r\x1b[K" * 2
