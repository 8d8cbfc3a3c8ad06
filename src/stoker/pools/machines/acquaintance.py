"""What the server remembers of the machines that an SSH pool has named."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from stoker.core.machines.sighting import MachineSighting
from stoker.home import Storage, write_private
from stoker.pools.clouds.owner import folder_of
from stoker.pools.machines.interface import Login
from stoker.spec.errors import SpecError
from stoker.spec.places.ssh import SshPoolSpec, address_of


@dataclass
class Acquaintance:
    """By `host`, since a dry run may name another."""

    host_keys: dict[str, tuple[str, ...]] = field(default_factory=dict)
    sightings: dict[str, MachineSighting] = field(default_factory=dict)
    # Where its outpost is, once it has one.
    host: str = ""
    key: str | None = None
    disk: str | None = None
    format: int = 1

    def login(self, pool: SshPoolSpec) -> Login:
        """With no host key if none is known yet."""
        host, port, user = address_of(pool.host)
        keys = (pool.host_key,) if pool.host_key else self.host_keys.get(machine_of(pool.host), ())
        return Login(
            host, port, user, Path(os.path.expanduser(pool.key)) if pool.key else None, keys, reads_config=True
        )

    def pin(self, pool: SshPoolSpec, login: Login) -> None:
        self.host_keys[machine_of(pool.host)] = tuple(login.host_keys)


def machine_of(host: str) -> str:
    """Another user is no reason to trust another key."""
    return host.rpartition("@")[2].lower().removesuffix(":22")


class Acquaintances:
    def __init__(self, storage: Storage) -> None:
        self._folder = folder_of(storage, "machines") / "ssh"

    def names(self) -> list[str]:
        return sorted(file.stem for file in self._folder.glob("*.json"))

    def read(self, name: str) -> Acquaintance:
        """Raises SpecError."""
        try:
            return msgspec.json.decode(self._file(name).read_bytes(), type=Acquaintance)
        except FileNotFoundError:
            return Acquaintance()
        except (OSError, msgspec.DecodeError) as error:
            raise SpecError(
                f"{self._file(name)}, which has the pinned host key, can't be read: {error}. Restore it from a backup, "
                "or remove it and apply again."
            ) from None

    def write(self, name: str, known: Acquaintance) -> None:
        write_private(self._file(name), msgspec.to_builtins(known))

    def _file(self, name: str) -> Path:
        return self._folder / f"{name}.json"
