"""All notebooks. They follow the registry's definitions."""

import asyncio
import secrets
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import cast

from stoker.background import Background
from stoker.control.definition import Definition
from stoker.control.endpoints import refusals
from stoker.control.errors import Conflict
from stoker.control.notebooks.address import Address
from stoker.control.notebooks.folders import NotebookFolders
from stoker.control.notebooks.notebook import Notebook
from stoker.control.registry import Registry, Update
from stoker.gateway.answers import error
from stoker.gateway.notebooks.site import Site
from stoker.gateway.route import Refusal
from stoker.home import Storage
from stoker.pools.tasks import Log, Task
from stoker.spec.kinds import with_article
from stoker.spec.notebook import NotebookSpec
from stoker.store import notebooks as stored
from stoker.store.notebooks import NotebookRecord
from stoker.store.records import RevisionRecord
from stoker.store.schema import StoreError

_FAREWELL_SECONDS = 86_400  # for which the address of one that has expired says so


class Notebooks:
    def __init__(self, registry: Registry, storage: Storage) -> None:
        self.site = Site()  # set before `load`
        self.by_name: dict[str, Notebook] = {}
        self.addresses: dict[Notebook, Address] = {}  # also of those that are leaving
        self._registry = registry
        self._storage = storage
        self._expiring: set[Notebook] = set()
        self._background = Background()
        registry.on_defined.append(self._follow)

    def find(self, name: str) -> Notebook:
        if (kind := self._registry.require(name).kind) != "notebook":
            raise Conflict(f"{name} is {with_article(kind)}, not a notebook. Choose another name.")
        return self.by_name[name]

    def folders_called(self, name: str) -> dict[str, Path]:
        """By owner. It blocks."""
        found = (folder / name for folder in self._storage.notebooks.glob("*"))
        return {folder.parent.name: folder for folder in found if folder.is_dir()}

    def own_ports(self) -> dict[int, str]:
        """Those that the server listens on, each with what it is for."""
        ports = {address.port: f"The address of {notebook.name}" for notebook, address in self.addresses.items()}
        return ports | {self.site.gateway_port: "Stoker's gateway", self.site.api_port: "Stoker's control API"}

    def revisions_in_use(self) -> Iterator[RevisionRecord]:
        """A running one may be on an earlier revision."""
        for notebook in self.addresses:
            revision = notebook.definition.revision
            if seat := notebook.session and notebook.session.seat:
                yield replace(revision, pins=seat.pins, learnt=replace(revision.learnt, environment=seat.environment))

    async def load(self, found: dict[str, Task]) -> None:
        """Takes its tasks out of `found`, and reserves their cards. Call `carry_on` next."""
        records = await self._registry.services.store.run(stored.by_name)
        for name in sorted(self._registry.definitions, key=lambda name: name not in records):  # stored ports first
            if definition := self._definition(name):
                self._add(definition, records.get(name)).adopt(found)

    def carry_on(self) -> None:
        for notebook in self.by_name.values():
            notebook.reconcile()

    async def close(self) -> None:
        self._background.cancel()
        await asyncio.gather(*(notebook.leave() for notebook in self.addresses))
        for address in self.addresses.values():
            address.close()

    async def move(self, notebook: Notebook) -> None:
        """To a new port, and with a new token, since whatever has the old port may have been sent that."""
        address, token = self.addresses[notebook], _new_token()
        address.open(0, token, self._ports())
        await notebook.save(port=address.port, token=token)
        if address.problem:
            raise Conflict(address.problem)

    async def lock_out(self, holder: str) -> None:
        """Their notebooks get new tokens, and their open connections are cut."""
        for notebook in [each for each in self.by_name.values() if each.definition.record.owner == holder]:
            self.addresses[notebook].change_token(token := _new_token())
            notebook.door.cut_all()
            await notebook.save(token=token)
            notebook.event(f"has a new token, since that of {holder} was revoked")

    def _definition(self, name: str) -> Definition[NotebookSpec] | None:
        found = self._registry.definitions.get(name)
        return cast(Definition[NotebookSpec], found) if found and isinstance(found.spec, NotebookSpec) else None

    def _follow(self, name: str) -> None:
        definition, notebook = self._definition(name), self.by_name.get(name)
        if definition:
            notebook = notebook or self._add(definition, None)
            notebook.revise(definition)
        elif notebook:
            self._background.start(self._see_off(self.by_name.pop(name)))
            notebook.remove(_when_expired(notebook) if notebook in self._expiring else refusals.when_removed(name))

    def _add(self, definition: Definition[NotebookSpec], known: NotebookRecord | None) -> Notebook:
        name, storage = definition.name, self._storage
        record = known or NotebookRecord(name, 0, _new_token(), _new_token())
        places = NotebookFolders(storage.notebooks / definition.record.owner / name), Log(storage.logs / name)
        self.by_name[name] = notebook = Notebook(definition, record, self._registry, places, self._on_expired)
        address = Address(name, self.site, notebook.door)
        address.open(record.port, record.token, self._ports())
        self.addresses[notebook], notebook.record = address, replace(record, port=address.port)
        if notebook.record != known:
            self._registry.services.store.note(stored.put, notebook.record)
        if address.problem:
            notebook.event(address.problem, is_warning=True)
        return notebook

    def _ports(self) -> set[int]:
        """Their addresses', and those that their own servers are to listen on."""
        others = {port for notebook in self.by_name.values() for port in notebook.definition.spec.ports}
        return others | {address.port for address in self.addresses.values()}

    async def _see_off(self, notebook: Notebook) -> None:
        await notebook.ended.wait()
        self._registry.on_removed()
        if not self._registry.record_of(notebook.name):
            self._registry.services.journal.remove_lines(notebook.name)
        if notebook in self._expiring:
            await asyncio.sleep(_FAREWELL_SECONDS)
        self._expiring.discard(notebook)
        self.addresses.pop(notebook).close()

    def _on_expired(self, notebook: Notebook) -> None:
        async def expire() -> None:
            try:
                async with self._registry.lock:  # an apply may have renewed it meanwhile
                    if self.by_name.get(notebook.name) is notebook and notebook.has_expired:
                        await self._registry.commit(Update(removed_workloads=[notebook.name]))
                        kept = "cluster is" if notebook.loses_files else "files are"
                        notebook.event(f"expired, and was removed. Its {kept} kept")
            except StoreError:
                pass  # it asks again at its next look
            finally:
                if self.by_name.get(notebook.name) is notebook:
                    self._expiring.discard(notebook)

        if notebook not in self._expiring:
            self._expiring.add(notebook)
            self._background.start(expire())


def _new_token() -> str:
    return f"stk_nb_{secrets.token_hex(24)}"  # the proxy passes on no header that holds one which starts like this


def _when_expired(notebook: Notebook) -> Refusal:
    kept, them = ("cluster is", "it") if notebook.loses_files else ("files are", "them")
    name = notebook.name
    message = f"{name} has expired. Its {kept} kept: `stoker notebook {name}` opens {them} at a new address."
    return lambda: error(404, "expired", message)
