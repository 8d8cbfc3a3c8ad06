"""Downloads and builds what an order names, just as a server does for its own machine."""

import asyncio
import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from weakref import WeakValueDictionary

from stoker.background import in_thread
from stoker.host.envs.build import Environment
from stoker.host.envs.imported import not_installed
from stoker.host.envs.recipe import Recipe, recipe_key
from stoker.host.installing import asks_for_nothing, recipe_for, source_for, wanted_for
from stoker.host.remote.fetcher import Fetcher, Wanted
from stoker.host.sources import Source, missing_modules
from stoker.pod.depot.errands import Tell
from stoker.pod.depot.orders import Download, Order, Stock, parcel_of
from stoker.pod.depot.shelves import PACKAGES, Shelves
from stoker.pod.kit import Kit, code_path
from stoker.pod.wire import News
from stoker.probes.payload import declared_programs, installed_programs
from stoker.spec.errors import SpecError
from stoker.spec.model import RemoteModel
from stoker.spec.pins import Pin

_ROOM_FOR_A_BUILD = 8 << 30  # as for torch with CUDA
_WHAT_IT_HAS = (
    "The depot downloads it inside the cluster, with the workload's `env` and `secrets`, the pool's `env` and "
    "`service_account`, and nothing of the server's own."
)
_IN_A_DEPOTS_WORDS = {
    r"Check that the server can reach it, or set PIP_INDEX_URL": "Check that pods can reach it, or set PIP_INDEX_URL",
    r"in `env` or for the server": "in `env` or the pool's `env`",
    r"(Make room, as with `stoker disk --prune`|Free some disk space: [^.]*)": "Raise the pool's `storage`",
    r"Install that Python where the server's PATH or pyenv has it": "Build the runtime image on a base that has it",
    r"the server's PATH has none of them. Install micromamba there": (
        "the runtime image has none of them. Build that on a base with micromamba"
    ),
    r"which is not on the server": "which is not in the runtime image",
    r" \(or set HF_TOKEN where Stoker runs\)": "",
}


class Stocker:
    def __init__(self, shelves: Shelves) -> None:
        self._shelves = shelves
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def stock(self, order: Order, tell: Tell) -> Stock:
        """Its trees are here. Raises SpecError."""
        with _in_a_depots_words(), ExitStack() as held:
            held.enter_context(self._shelves.holding(*order.trees()))
            return await self._stock(order, tell, held)

    async def download(self, order: Download, tell: Tell) -> Pin:
        wanted, pin = Wanted(RemoteModel(order.address), is_model=False), order.pin
        with _in_a_depots_words():
            if pin is None:
                async with self._shelves.scratch(0, "a download") as scratch:
                    with _downloading():
                        pin = await Fetcher(scratch).pin(wanted, order.credentials, _progress(tell))
                    if (scratch / pin.key).is_dir():  # it took that to tell what the files are
                        await self._shelves.publish(scratch / pin.key, parcel_of(pin))
            with self._shelves.holding(parcel_of(pin)):
                await self._fetch(wanted, pin, order.credentials, tell)
        return pin

    async def _stock(self, order: Order, tell: Tell, held: ExitStack) -> Stock:
        spec, root, code = order.wishes.as_spec(), self._shelves.root, order.code
        parcels, weights = {}, None
        tree = self._shelves.path(parcel_of(code)) if code else None
        folder = root / code_path(code.key if code else None)
        if code:
            parcels[code_path(code.key)] = parcel_of(code)
        if pin := order.weights:
            parcels[parcel_of(pin)] = parcel_of(pin)
            held.enter_context(self._shelves.holding(parcel_of(pin)))
            if pin.kind != "tree":
                await self._fetch(wanted_for(spec, "files" if spec.files else "model"), pin, order.credentials, tell)
            weights = self._shelves.path(parcel_of(pin)) / pin.entry
        if order.is_in_containers:
            return Stock(Kit(parcels, str(folder) if code else None, str(weights) if weights else None), None, ())

        _show_as_in_a_pod(tree, folder)
        source = None if spec.is_server else await in_thread(source_for, spec, folder, weights)
        recipe = await in_thread(recipe_for, spec, tree, source)
        recipe = replace(recipe, driver=order.driver, must_suit=order.must_suit)
        own, is_makeshift = await self._environment(order, recipe, source, tell, held)
        python = own.python if own else None
        if own:
            parcels[f"envs/{own.key}"] = f"envs/{own.key}"
        kit = Kit(
            parcels,
            str(folder),
            str(weights) if weights else None,
            str(python) if python else None,
            own.variables if own else {},
        )
        programs = (
            await in_thread(lambda: declared_programs(spec, tree, {}) + installed_programs(spec, tree, weights, python))
            if order.uses_cards
            else ()
        )
        return Stock(kit, own.key if own else None, programs, source, is_makeshift)

    async def _fetch(self, wanted: Wanted, pin: Pin, credentials: dict[str, str], tell: Tell) -> None:
        if (turn := self._turns.setdefault(parcel := parcel_of(pin), asyncio.Lock())).locked():
            tell(News("progress", "Waiting for the same files to be downloaded for another workload"))
        async with turn:
            if self._shelves.has(parcel):
                return
            async with self._shelves.scratch(pin.size, "its download") as scratch:
                caches = {"HF_HOME": str(scratch / "hf"), "HF_HUB_CACHE": str(scratch / "hub")}
                with _downloading():
                    folder = await Fetcher(scratch).fetch(wanted, pin, credentials | caches, _progress(tell))
                if pin.kind == "hub":
                    await in_thread(_without_links, folder)
                await self._shelves.publish(folder, parcel)

    async def _environment(
        self, order: Order, recipe: Recipe, source: Source | None, tell: Tell, held: ExitStack
    ) -> tuple[Environment | None, bool]:
        """Also whether it has to do without packages that it imports."""
        if not asks_for_nothing(recipe) or (source and missing_modules(source.extra)):
            return await self._build(order, recipe, tell, held), False
        if not (lacking := not_installed(order.imported)):
            return None, False
        try:
            return await self._build(order, replace(recipe, requirements=order.imported), tell, held), False
        except SpecError as error:  # it may import them only now and then
            text = f"runs without {', '.join(lacking)}, which its code imports and the runtime image lacks. {error}"
            tell(News("event", _reworded(text)))
            return None, True

    async def _build(self, order: Order, recipe: Recipe, tell: Tell, held: ExitStack) -> Environment:
        parcel = f"envs/{await in_thread(recipe_key, recipe)}"
        held.enter_context(self._shelves.holding(parcel))
        # A Python that uv downloads has to travel with the environment.
        variables = recipe.env | order.secrets | {"UV_PYTHON_INSTALL_DIR": str(self._shelves.path(parcel) / "python")}

        def on_output(line: str) -> None:
            tell(News("output", line))
            tell(News("progress", f"Building its environment: {line.strip()[:100]}"))

        if self._shelves.has(parcel):
            return await self._shelves.environments.ensure(recipe, variables, on_output)
        await self._shelves.make_room(_ROOM_FOR_A_BUILD, "a build", is_a_wish=True)
        with self._shelves.holding(PACKAGES):
            try:
                environment = await self._shelves.environments.ensure(recipe, variables, on_output)
            finally:
                await self._shelves.note(PACKAGES)
        await self._shelves.note(parcel)
        await self._shelves.make_room(0, "a build", is_a_wish=True)
        return environment


def _progress(tell: Tell) -> Callable[[str, int, int], None]:
    return lambda what, done, total: tell(News("progress", what, done, total))


def _show_as_in_a_pod(tree: Path | None, folder: Path) -> None:
    """So that the paths that are worked out here hold there."""
    if not os.path.lexists(folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
        folder.symlink_to(tree) if tree else folder.mkdir()


def _without_links(snapshot: Path) -> None:
    """In the Hub's cache, a snapshot's files are links to blobs elsewhere."""
    for link in [path for path in snapshot.rglob("*") if path.is_symlink()]:
        blob = link.resolve()
        link.unlink()
        link.hardlink_to(blob)
        link.chmod(0o444)


@contextmanager
def _downloading() -> Iterator[None]:
    try:
        yield
    except SpecError as error:
        raise SpecError(f"{error} {_WHAT_IT_HAS}") from None


@contextmanager
def _in_a_depots_words() -> Iterator[None]:
    try:
        yield
    except SpecError as error:
        raise SpecError(_reworded(str(error))) from None


def _reworded(message: str) -> str:
    for pattern, words in _IN_A_DEPOTS_WORDS.items():
        message = re.sub(pattern, words, message)
    return message
