"""`stoker server`: the one that keeps its state."""

from collections.abc import Callable
from dataclasses import replace

from stoker.control.control import Control
from stoker.control.journal import Display
from stoker.core.gpus.cards import describe
from stoker.home import Home
from stoker.server.listening import Listening, listen
from stoker.server.running import Setup, run
from stoker.server.settings import Settings, remember, remembered
from stoker.spec.places.machine import RentedPoolSpec


def serve(home: Home, settings: Settings, display: Display, say: Callable[[str], None]) -> None:
    with home.claim(), listen(settings, remembered(home) if home.settings.exists() else None) as listening:
        ports = {"port": listening.gateway.getsockname()[1], "api_port": listening.api.getsockname()[1]}
        remember(home, replace(settings, **ports))

        async def greet(control: Control) -> None:
            control.journal.event(None, "server started")
            say(_greeting(home, listening, control))

        run(Setup(home, settings, listening, display), greet)


def _greeting(home: Home, listening: Listening, control: Control) -> str:
    layout = control.room.layout
    owned = [name for name, pool in layout.pools.items() if not isinstance(pool, RentedPoolSpec)]
    cards = list({card.id: card for name in owned for card in layout.cards_of(name)}.values())
    access = "" if listening.is_private else " (callers need a token)"
    lines = [
        f"Gateway      {listening.gateway_url(None)}{access}",
        f"Control API  {listening.api_url()}",
        f"Cards        {describe(cards) or layout.driver_problem or 'none; models run on the CPU'}",
        f"Home         {home.path}",
    ]
    if not listening.is_private and not listening.tls and not listening.public_url:
        lines.append("Tokens and secrets cross the network unencrypted. Give --tls-cert and --tls-key.")
    return "\n".join(lines)
