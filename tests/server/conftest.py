import shlex
import shutil
import sys
from pathlib import Path

import pytest

CARD, MIB = "GPU-aaaaaaaa-0000", 2**20


@pytest.fixture
def carded(stack, libraries, monkeypatch):
    """A stack whose server can be started with a stand-in for a card of 24,000 MiB."""
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    stack.usage = stack.folder / "usage"
    stack.usage.mkdir()

    def set_free(mib):
        (stack.folder / "next").write_text(f"0\n{CARD} L4 24000 {mib}\n")
        (stack.folder / "next").rename(stack.folder / "cards")

    def start_with_card(path=libraries):
        paths = {"STANDIN_CARDS": str(stack.folder / "cards"), "STANDIN_USAGE": str(stack.usage)}
        return stack.start(env={"LD_LIBRARY_PATH": f"{path}:{libraries}", **paths})

    set_free(24_000)
    stack.set_free, stack.start_with_card = set_free, start_with_card
    stack.keys = {"env": {"USAGE": str(stack.usage)}}
    return stack


@pytest.fixture
def app(stack):
    """Gives the keys of an endpoint that runs app.py."""
    shutil.copy(Path(__file__).with_name("app.py"), stack.project)
    stack.get = lambda name, route, **options: stack.http.get(f"{stack.gateway}/endpoints/{name}{route}", **options)

    def keys(env=None, before="", **more):
        line = f"{before}{shlex.quote(sys.executable)} app.py"
        return {
            "model": None,
            "run": line,
            "health": "/ready",
            "env": {"FOLDER": str(stack.folder), **(env or {})},
            **more,
        }

    return keys
