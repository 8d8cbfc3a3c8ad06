"""How a browser signs in. These routes are the dashboard's own, so they are left out of the OpenAPI document."""

from dataclasses import dataclass

from fastapi import APIRouter, Request

from stoker import views
from stoker.api.context import AnyControl, ServerContext
from stoker.api.guard import Who, bearer_of
from stoker.control.access.sessions import CODE_SECONDS
from stoker.control.errors import Forbidden

router = APIRouter(include_in_schema=False)


@dataclass(frozen=True)
class Session:
    token: str
    role: views.Role


@router.post("/session/code")
async def create_code(
    request: Request, context: ServerContext, control: AnyControl, who: Who, read_only: bool = False
) -> views.SignInCode:
    _refuse_a_session(request, control)
    return views.SignInCode(control.sessions.new_code(who, read_only), CODE_SECONDS, context.certified_url)


@router.post("/session")
async def sign_in(request: Request, control: AnyControl, who: Who) -> Session:
    """The bearer is a token or a code."""
    _refuse_a_session(request, control)
    return Session(await control.sessions.begin(who), who.role)


@router.delete("/session", status_code=204)
async def sign_out(request: Request, control: AnyControl, who: Who) -> None:
    """A session ends itself. A token ends all that were made from it."""
    if control.tokens.holder_of(bearer := bearer_of(request.headers)):
        await control.sessions.end_all_of(who)
    else:
        await control.sessions.end(bearer)


def _refuse_a_session(request: Request, control: AnyControl) -> None:
    """Or it could outlast its end, and a read-only one could regain its token's role."""
    if control.sessions.holder_of(bearer_of(request.headers)):
        raise Forbidden("A session can't begin another. Run `stoker ui`, or use a token.")
