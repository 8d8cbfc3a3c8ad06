"""`stoker`, with accounting, metrics and request ids cut out of its source as that is imported."""

import importlib.util
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType

_IDLE = "\n        await asyncio.Event().wait()"

# All that they add to a request that succeeds, and their work in the background. Each text must occur exactly once.
CUTS: dict[str, dict[str, str]] = {
    "stoker.gateway.reading": {
        "in _NOTED:": "in access.HEADERS:",
        "if key in tracing.HEADERS:": "if False:",
        "self._head_is_whole, self._began = True, monotonic()": "self._head_is_whole = True\n        return",
        ", self._trace, self._began)": ")",
    },
    "stoker.gateway.writing": {
        "if status == 200 and self._route:": "if False:",
        "self._note_unusual(request, status, body)": "pass",
        "(start, self._date.header, request.trace, ": "(start, self._date.header, ",
    },
    "stoker.gateway.connection": {"if self._route and not request.is_websocket:": "if False:"},
    "stoker.gateway.route": {"expiry, monotonic())": "expiry, 0)"},
    "stoker.gateway.lane": {"self._holds.add(monotonic() - held.since)": ""},
    "stoker.gateway.link": {
        "self._busy_since = self.last_progress =": "self.last_progress =",
        "if answers and not self.owed:": "if False:",
    },
    "stoker.control.cost.meter": {"async def run(self) -> None:": f"async def run(self) -> None:{_IDLE}"},
    "stoker.control.cost.budgeting": {"async def run(self) -> None:": f"async def run(self) -> None:{_IDLE}"},
}


def cut_source(module: str) -> str:
    source = Path(importlib.util.find_spec(module).origin).read_text()
    for text, instead in CUTS[module].items():
        if source.count(text) != 1:
            raise LookupError(f"{module} no longer has {text!r} once. Bring {Path(__file__).name} up to date.")
        source = source.replace(text, instead)
    return source


def main() -> None:
    usual = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, module: str) -> CodeType | None:
        return compile(cut_source(module), loader.path, "exec") if module in CUTS else usual(loader, module)

    SourceFileLoader.get_code = get_code
    from stoker.cli.main import app

    app(sys.argv[1:], prog_name="stoker")


if __name__ == "__main__":
    main()
