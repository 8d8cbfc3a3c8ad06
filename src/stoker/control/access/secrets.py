"""The secrets' values. They go to workloads, and nowhere else."""

import time
from collections.abc import Callable

from stoker.control.access.tokens import require_owner
from stoker.control.errors import NotFound
from stoker.core.masking import Mask
from stoker.pools.interface import Blueprint
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.errors import SpecError, did_you_mean
from stoker.spec.names import parse_variable_name
from stoker.spec.pins import Pins
from stoker.store import tables
from stoker.store.records import SecretRecord, TokenRecord
from stoker.store.store import Store

_MOST_BYTES = 64 << 10
_HUB_TOKEN = "HF_TOKEN"


class Secrets:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.by_name: dict[str, SecretRecord] = {}
        self.mask = Mask()  # it keeps old values too, since replicas may still hold them
        self.on_set: list[Callable[[str], None]] = []

    async def load(self) -> None:
        self.by_name = {record.name: record for record in await self._store.run(tables.secrets)}
        self.mask = Mask(record.value for record in self.by_name.values())

    async def put(self, name: str, value: str, who: TokenRecord) -> None:
        parse_variable_name(name)
        if not value.strip() or "\0" in value or len(value.encode(errors="replace")) > _MOST_BYTES:
            raise SpecError(f"A secret must be text of up to {_MOST_BYTES >> 10} KiB, not empty and with no NUL.")
        owner = self.by_name[name].owner if name in self.by_name else who.holder
        require_owner(who, owner, f"The secret {name}")
        record = SecretRecord(name, value.encode(errors="replace").decode(), owner, time.time())
        await self._store.run(tables.put_secret, record)
        self.by_name[name] = record
        self.hide(record.value)
        for tell in self.on_set:
            tell(name)

    def hide(self, value: str) -> None:
        """Also for a credential that is kept elsewhere."""
        self.mask = self.mask.including(value)

    async def remove(self, name: str) -> None:
        await self._store.run(tables.remove_secret, name)
        self.by_name.pop(name, None)

    def find(self, name: str) -> SecretRecord:
        if name not in self.by_name:
            hint = did_you_mean(name, self.by_name)
            raise NotFound(f"There is no secret {name[:100]}.{hint} Add it with `stoker secret set {name[:100]}`.")
        return self.by_name[name]

    def blueprint(self, spec: EndpointSpec, pins: Pins) -> Blueprint:
        """Raises NotFound."""
        by_name = {name: self.find(name).value for name in spec.secret_names}
        values = {variable: by_name[name] for variable, name in spec.secrets.items()}
        for_the_hub = {_HUB_TOKEN: self.by_name[_HUB_TOKEN].value} if _HUB_TOKEN in self.by_name else {}
        return Blueprint(spec, pins, values, for_the_hub | spec.env | values, by_name)
