"""The SSH side of a rented machine: its keys, the way in, and the command that renews its lease."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from stoker.core.holdup import Holdup
from stoker.home import Storage
from stoker.pools.interface import StartFailed
from stoker.pools.machines import arrival
from stoker.pools.machines.boot.seed import LOGIN, renewal, seed
from stoker.pools.machines.interface import Login, Shell, Unreachable
from stoker.pools.machines.rented.means import Renew
from stoker.pools.machines.rented.records import Records
from stoker.pools.machines.ssh.errors import last_words
from stoker.pools.machines.ssh.keys import make_key_pair, replace_host_key, write_key
from stoker.pools.machines.ssh.shell import SshShell
from stoker.pools.machines.stay import Stay
from stoker.spec.places.machine import RentedPoolSpec

_BOOT_SECONDS = 720  # within the time for which a new machine needs no lease


class Contact:
    def __init__(self, name: str, records: Records, storage: Storage) -> None:
        self._name, self._records, self._storage = name, records, storage
        self._key = records.folder / "login_key"  # for ssh. The record has the original

    async def outfit(self, pool: RentedPoolSpec) -> tuple[str, str, str]:
        """A new machine's seed, the private key to log in with, and its public host key."""
        login, host = await asyncio.gather(make_key_pair(), make_key_pair())
        script = seed(login_key=login.public, host_key=host.private, spot_on=pool.kind if pool.spot else None)
        return script, login.private, host.public

    async def arrive(
        self,
        pool: RentedPoolSpec,
        on_holdup: Callable[[Holdup], None],
        on_connected: Callable[[Renew], Awaitable[None]],
    ) -> Stay:
        """Raises StartFailed or OSError."""

        async def connected(shell: SshShell) -> None:
            await on_connected(renewer(shell))
            if not self._records.tenancy.has_own_host_key:
                await replace_host_key(shell, self._remember)
                self._records.amend(has_own_host_key=True)
                await self._records.keep()

        return await arrival.arrive(
            self._name, pool, self._login(), self._storage, on_holdup, patience=_BOOT_SECONDS, on_connected=connected
        )

    async def rejoin(self, pool: RentedPoolSpec) -> tuple[Stay, Renew] | None:
        with suppress(OSError):
            if stay := await arrival.rejoin(self._name, pool, self._login(), self._storage):
                return stay, renewer(stay.shell)
        return None

    async def end_lease(self) -> None:
        """Over a connection of its own. The machine then powers itself off. Raises StartFailed or OSError."""
        shell = SshShell(self._login())
        try:
            await renewer(shell)(0)
        finally:
            await shell.close()

    def forget(self) -> None:
        with suppress(OSError):
            self._key.unlink()

    def _login(self) -> Login:
        tenancy = self._records.tenancy
        if tenancy.address is None:
            raise Unreachable("It has no address.")
        write_key(self._key, tenancy.login_key)
        return Login(tenancy.address, user=LOGIN, key=self._key, host_keys=tenancy.host_keys)

    def _remember(self, host_keys: tuple[str, ...]) -> None:
        self._records.amend(host_keys=host_keys)
        self._records.write()


def renewer(shell: Shell) -> Renew:
    async def renew(seconds: int) -> None:
        if (result := await shell.run(*renewal(seconds), as_root=True)).code:
            raise StartFailed(f"Its lease could not be renewed: {last_words(result.complaint or result.output)}")

    return renew
