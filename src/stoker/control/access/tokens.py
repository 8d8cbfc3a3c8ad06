"""Who a token belongs to, and what they may do."""

import getpass
import hashlib
import re
import secrets
import time
from collections.abc import Callable
from dataclasses import replace

from stoker.control.errors import Conflict, Forbidden, NotFound
from stoker.spec.errors import SpecError, did_you_mean
from stoker.spec.names import parse_name
from stoker.store import tables
from stoker.store.records import TokenRecord
from stoker.store.store import Store


class Tokens:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._by_digest: dict[str, TokenRecord] = {}
        self.on_change: Callable[[], None] = lambda: None
        self.local_token = _new_token()  # for whoever can read the server's home; it lasts for this run
        self.local_admin = TokenRecord(_user_name(), digest_of(self.local_token), "admin")

    async def load(self) -> None:
        self._by_digest = {record.digest: record for record in await self._store.run(tables.tokens)}

    def all(self) -> list[TokenRecord]:
        return sorted(self._by_digest.values(), key=lambda record: record.holder)

    def holder_of(self, token: str) -> TokenRecord | None:
        digest = digest_of(token)  # tokens are long and random, so a plain hash is enough, and timing tells nothing
        return self.local_admin if digest == self.local_admin.digest else self._by_digest.get(digest)

    def with_digest(self, digest: str) -> TokenRecord | None:
        return self._by_digest.get(digest)

    def of(self, holder: str) -> TokenRecord | None:
        return next((each for each in (self.local_admin, *self._by_digest.values()) if each.holder == holder), None)

    def gpu_limit(self, holder: str) -> float | None:
        return next((record.gpu_limit for record in self._by_digest.values() if record.holder == holder), None)

    def may_call(self, token: str, endpoint: str | None) -> bool | None:
        if (holder := self.holder_of(token)) is None:
            return None
        if holder.role == "call-only":
            return endpoint in holder.endpoints
        return endpoint is None or holder.role != "read-only"

    async def create(self, wanted: TokenRecord) -> str:
        _check(wanted)
        if wanted.holder == self.local_admin.holder and wanted.role != "admin":
            raise Conflict(f"{wanted.holder} is the server's own user, who is an admin. Choose another name.")
        if any(record.holder == wanted.holder for record in self._by_digest.values()):
            raise Conflict(f"{wanted.holder} has a token already. Revoke it first, or choose another name.")
        token = _new_token()
        record = replace(wanted, digest=digest_of(token), created_at=time.time())
        await self._store.run(tables.put_token, record)
        self._by_digest[record.digest] = record
        self.on_change()
        return token

    async def revoke(self, holder: str) -> None:
        holders = {record.holder: digest for digest, record in self._by_digest.items()}
        if holder not in holders:
            raise NotFound(f"{holder[:100]!r} has no token.{did_you_mean(holder, holders)}")
        await self._store.run(tables.remove_token, holder)
        self._by_digest.pop(holders[holder], None)
        self.on_change()


def require_owner(who: TokenRecord, owner: str, what: str) -> None:
    if not may_manage(who, owner):
        raise Forbidden(f"{what} belongs to {owner}. Only they or an admin may change it.")


def may_manage(who: TokenRecord, owner: str) -> bool:
    return who.role == "admin" or (who.role == "member" and who.holder == owner)


def _check(wanted: TokenRecord) -> None:
    if not re.fullmatch(r"\w[\w.@+-]{0,63}", wanted.holder, re.ASCII):
        raise SpecError("Name the token for its holder, in up to 64 letters, digits and . @ + - _")
    if (wanted.role == "call-only") != bool(wanted.endpoints):
        raise SpecError("A call-only token, and no other kind, names its endpoints. Give each with --endpoint NAME.")
    if wanted.gpu_limit is not None and (wanted.role != "member" or not 0 <= wanted.gpu_limit < 1e6):
        raise SpecError("A GPU limit is for a member, and is a number of cards such as 2 or 0.5.")
    for name in wanted.endpoints:
        parse_name(name)


def _new_token() -> str:
    return f"stk_{secrets.token_urlsafe(32)}"


def digest_of(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def _user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "admin"
