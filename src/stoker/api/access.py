"""Routes for secrets and tokens. None of them gives a secret's value back."""

from dataclasses import dataclass, field
from typing import Annotated

from fastapi import APIRouter, Body

from stoker import views
from stoker.api.context import AnyControl, LastingControl
from stoker.api.guard import Admin, Who
from stoker.control.control import Control
from stoker.control.endpoints.refusals import iso_time
from stoker.store.records import TokenRecord

router = APIRouter()


@dataclass(frozen=True)
class TokenRequest:
    holder: str
    role: views.Role
    endpoints: list[str] = field(default_factory=list)
    gpu_limit: float | None = None


@dataclass(frozen=True)
class NewToken:
    token: str


@router.get("/secrets")
async def list_secrets(control: AnyControl) -> list[views.Secret]:
    return [_secret(control, name) for name in sorted(control.secrets.by_name)]


@router.put("/secrets/{name}")
async def set_secret(
    name: str, value: Annotated[str, Body(embed=True)], control: LastingControl, who: Who
) -> views.Secret:
    await control.secrets.put(name, value, who)
    control.journal.event(None, f"secret {name} set by {who.holder}")
    return _secret(control, name)


@router.delete("/secrets/{name}", status_code=204)
async def remove_secret(name: str, control: LastingControl, who: Who) -> None:
    await control.commands.remove_secret(name, who)
    control.journal.event(None, f"secret {name} removed by {who.holder}")


@router.get("/tokens")
async def list_tokens(control: AnyControl, _: Admin) -> list[views.Token]:
    return [
        views.Token(record.holder, record.role, list(record.endpoints), record.gpu_limit, iso_time(record.created_at))
        for record in control.tokens.all()
    ]


@router.post("/tokens", status_code=201)
async def create_token(wanted: TokenRequest, control: LastingControl, who: Admin) -> NewToken:
    """This is the only time that the token is shown."""
    record = TokenRecord(wanted.holder, "", wanted.role, tuple(wanted.endpoints), wanted.gpu_limit)
    async with control.registry.lock:
        token = await control.tokens.create(record)
    control.journal.event(None, f"{wanted.role} token for {wanted.holder} created by {who.holder}")
    return NewToken(token)


@router.delete("/tokens/{holder}", status_code=204)
async def revoke_token(holder: str, control: LastingControl, who: Admin) -> None:
    await control.tokens.revoke(holder)
    await control.notebooks.lock_out(holder)
    control.journal.event(None, f"token of {holder} revoked by {who.holder}")


def _secret(control: Control, name: str) -> views.Secret:
    record = control.secrets.find(name)
    users = control.commands.users_of_secret(name) or control.commands.runs_with_secret(name)
    return views.Secret(name, record.owner, iso_time(record.updated_at), users)
