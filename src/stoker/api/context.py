"""What the routes work with."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from stoker.control.control import Control
from stoker.control.errors import Conflict


@dataclass(frozen=True)
class Context:
    control: Control
    gateway_url: Callable[[str | None], str]  # from the name by which the caller knows this machine
    stop: Callable[[bool], None]  # given whether containers are to be left running
    keeps_state: bool
    certified_url: str | None


async def _context(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


ServerContext = Annotated[Context, Depends(_context)]


async def _control(context: ServerContext) -> Control:
    return context.control


async def _lasting_control(context: ServerContext) -> Control:
    if not context.keeps_state:
        raise Conflict("This server is a `stoker serve`, which keeps nothing. Stop it, or use another STOKER_HOME.")
    return context.control


async def _gateway_url(request: Request, context: ServerContext) -> str:
    return context.gateway_url(request.url.hostname)


AnyControl = Annotated[Control, Depends(_control)]
LastingControl = Annotated[Control, Depends(_lasting_control)]
GatewayUrl = Annotated[str, Depends(_gateway_url)]
