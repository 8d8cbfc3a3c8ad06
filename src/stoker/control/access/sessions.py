"""Browsers that are signed in. A session stands for the token that it was made from, and ends with it."""

import secrets
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

from stoker.control.access.tokens import Tokens, digest_of
from stoker.store import memos
from stoker.store.records import TokenRecord
from stoker.store.store import Store

CODE_SECONDS = 300
_SESSION_SECONDS = 12 * 3600
_READ_ONLY_SESSION_SECONDS = 365 * 86400
_MOST_OF_A_KIND = 50  # for each token
_LOCAL = "local"  # the home's own token is new at each start, and its sessions outlast that
_MEMO = "sessions"


@dataclass(frozen=True)
class _Grant:
    parent: str  # the token's digest
    is_read_only: bool
    until: float


class Sessions:
    def __init__(self, store: Store, tokens: Tokens, clock: Callable[[], float] = time.time) -> None:
        self._store = store
        self._tokens = tokens
        self._clock = clock
        self._codes: dict[str, _Grant] = {}
        self._sessions: dict[str, _Grant] = {}

    async def load(self) -> None:
        stored = await self._store.run(memos.read, _MEMO) or {}
        self._sessions = {digest: _Grant(**grant) for digest, grant in stored.items()}

    def holder_of(self, session: str) -> TokenRecord | None:
        return self._holder(self._sessions.get(digest_of(session)))

    def new_code(self, who: TokenRecord, is_read_only: bool) -> str:
        """Good for one session, and only for a short while, so it may be put in an address."""
        code = secrets.token_urlsafe(24)
        grant = _Grant(self._parent(who), is_read_only, self._clock() + CODE_SECONDS)
        self._codes = self._with_room_for(grant, self._codes) | {digest_of(code): grant}
        return code

    def redeem(self, code: str) -> TokenRecord | None:
        return self._holder(self._codes.pop(digest_of(code), None))

    async def begin(self, who: TokenRecord) -> str:
        session, is_read_only = f"sts_{secrets.token_urlsafe(32)}", who.role == "read-only"
        seconds = _READ_ONLY_SESSION_SECONDS if is_read_only else _SESSION_SECONDS
        grant = _Grant(self._parent(who), is_read_only, self._clock() + seconds)
        await self._keep(self._with_room_for(grant, self._sessions) | {digest_of(session): grant})
        return session

    async def end(self, session: str) -> None:
        ended = digest_of(session)
        await self._keep({digest: grant for digest, grant in self._sessions.items() if digest != ended})

    async def end_all_of(self, who: TokenRecord) -> None:
        parent = self._parent(who)
        self._codes = {digest: grant for digest, grant in self._codes.items() if grant.parent != parent}
        await self._keep({digest: grant for digest, grant in self._sessions.items() if grant.parent != parent})

    async def _keep(self, sessions: dict[str, _Grant]) -> None:
        self._sessions = sessions
        await self._store.run(memos.write, _MEMO, {digest: asdict(grant) for digest, grant in sessions.items()})

    def _parent(self, who: TokenRecord) -> str:
        return _LOCAL if who.digest == self._tokens.local_admin.digest else who.digest

    def _holder(self, grant: _Grant | None) -> TokenRecord | None:
        if grant is None or grant.until <= self._clock():
            return None
        who = self._tokens.local_admin if grant.parent == _LOCAL else self._tokens.with_digest(grant.parent)
        return replace(who, role="read-only") if who and grant.is_read_only else who

    def _with_room_for(self, new: _Grant, grants: dict[str, _Grant]) -> dict[str, _Grant]:
        """Without those that have ended, nor the oldest of its kind if there are too many."""
        live = {digest: grant for digest, grant in grants.items() if self._holder(grant)}
        alike = [digest for digest, grant in live.items() if replace(grant, until=new.until) == new]
        for digest in alike[: 1 - _MOST_OF_A_KIND]:
            del live[digest]
        return live
