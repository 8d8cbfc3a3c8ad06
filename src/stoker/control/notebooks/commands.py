"""What a person can do to a notebook."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from stoker import views
from stoker.control.access.tokens import may_manage, require_owner
from stoker.control.cost.budget_bars import refuse_if
from stoker.control.errors import Conflict, Forbidden
from stoker.control.notebooks.folders import NotebookFolders
from stoker.control.notebooks.notebook import Notebook
from stoker.control.registry import Update
from stoker.core.schedules.duty import Mode, Override, override_for
from stoker.core.wording import listed
from stoker.files import remove_folder
from stoker.pools.interface import StartFailed
from stoker.spec.names import as_name
from stoker.store.records import TokenRecord

if TYPE_CHECKING:
    from stoker.control.control import Control


async def open_for(control: "Control", name: str, gateway_url: str, who: TokenRecord) -> views.Notebook:
    """It is started unless its hours are closed, even if it was stopped."""
    async with control.registry.lock:
        notebook = control.notebooks.find(name)
        if not may_manage(who, owner := notebook.definition.record.owner):
            raise Forbidden(f"{name} belongs to {owner}. Only they or an admin may open it.")
        refuse_if(notebook.shut_out_by, name)
        if control.notebooks.addresses[notebook].problem:
            await control.notebooks.move(notebook)
            notebook.event(f"was moved to port {notebook.record.port} by {who.holder}")
        if notebook.duty.mode is Mode.STOPPED:
            await _set_override(control, notebook, None)
        await notebook.save()  # an address is given out only once it will outlast the server
        if who.holder != owner:
            notebook.event(f"was opened by {who.holder}")
        notebook.summon()
    origin, token = control.notebooks.site.url_of(notebook.record.port, gateway_url), notebook.record.token
    return views.Notebook(name, f"{origin}/?token={token}", token)


async def start_or_stop(control: "Control", name: str, is_start: bool, seconds: float | None, who: TokenRecord) -> None:
    async with _acting(control, name, who, "started" if is_start else "stopped") as notebook:
        refuse_if(notebook.shut_out_by if is_start else None, name)
        await _set_override(control, notebook, override_for(notebook.definition.spec, is_start, seconds, time.time()))
        if is_start:
            notebook.summon()


async def restart(control: "Control", name: str, who: TokenRecord) -> None:
    async with _acting(control, name, who, "restarted") as notebook:
        refuse_if(notebook.bar, name)
        if notebook.duty.mode is Mode.STOPPED:
            await _set_override(control, notebook, None)
        notebook.summon(is_afresh=True)


async def purge(control: "Control", name: str, owner: str | None, who: TokenRecord) -> bool:
    """Whether it had files. `owner` is known if it has just been removed. An admin's own come before anyone else's."""
    if name != as_name(name):
        return False
    async with control.registry.lock:
        found = await asyncio.to_thread(control.notebooks.folders_called, name)
        if owner is None and who.holder not in found and who.role == "admin" and len(found) > 1:
            raise Conflict(f"{listed(sorted(found))} each have files of a notebook {name}. Each can purge their own.")
        owner = owner or (next(iter(found)) if who.role == "admin" and len(found) == 1 else who.holder)
        if (folder := found.get(owner)) is None:
            return False
        if any(each.folders.root == folder and not each.ended.is_set() for each in control.notebooks.addresses):
            raise Conflict(f"{name} is using its files. Try again once it has been removed and has ended.")
        await _remove_volumes(control, NotebookFolders(folder))
        await asyncio.to_thread(remove_folder, folder)
    if await asyncio.to_thread(folder.exists):
        raise Conflict(f"Some files in {folder} belong to a container's user, and are left. Remove them as root.")
    control.journal.event(name, f"its files were removed by {who.holder}")
    return True


async def _remove_volumes(control: "Control", folders: NotebookFolders) -> None:
    for pool in await asyncio.to_thread(folders.pools_with_a_volume):
        try:
            await control.registry.services.pool.remove_volume(pool, folders.volume)
        except StartFailed as failure:
            raise Conflict(f"The volume of {folders.root.name} is left; purge it again later. {failure}") from None


@asynccontextmanager
async def _acting(control: "Control", name: str, who: TokenRecord, what: str) -> AsyncIterator[Notebook]:
    async with control.registry.lock:
        notebook = control.notebooks.find(name)
        require_owner(who, notebook.definition.record.owner, name)
        yield notebook
        notebook.event(f"{what} by {who.holder}")


async def _set_override(control: "Control", notebook: Notebook, override: Override | None) -> None:
    definition = control.registry.definitions[notebook.name]
    changed = replace(definition, record=replace(definition.record, override=override))
    await control.registry.commit(Update(definitions=[changed]))
