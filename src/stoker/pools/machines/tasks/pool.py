"""Starts tasks on machines elsewhere, and finds those of earlier servers."""

import asyncio
import secrets
from collections.abc import Callable
from weakref import WeakValueDictionary

from stoker.core.gpus.cards import Card
from stoker.pools.clouds.owner import folder_of
from stoker.pools.interface import Blueprint, Observer, StartFailed
from stoker.pools.machines.calling.outposts import Outposts
from stoker.pools.machines.interface import Machine
from stoker.pools.machines.tasks.bench import MachineBench, Needs
from stoker.pools.machines.tasks.clearing import Clearing, Remains
from stoker.pools.machines.tasks.launching import Launch
from stoker.pools.machines.tasks.loan import Loan
from stoker.pools.machines.tasks.post import Post
from stoker.pools.machines.tasks.record import CHECKPOINT, Lent, Papers, Record, earlier_papers
from stoker.pools.machines.tasks.task import MachineTask
from stoker.pools.tasks import Folder, Order, Task, Workbench
from stoker.spec.task import TaskSpec

_CLEARING_SECONDS = 30  # after which it goes on in the background
_NAMES = {
    "STOKER_OUTPUT": "its output",
    CHECKPOINT: "its checkpoint",
    "STOKER_NOTEBOOK": "its files",
    "JUPYTER_CONFIG_DIR": "its settings",
}


class MachineTasks:
    def __init__(self, outposts: Outposts, machine_named: Callable[[str], Machine | None]) -> None:
        self._outposts, self._machine_named = outposts, machine_named
        self._root = folder_of(outposts.grounds.storage, "machines") / "tasks"
        self._posts: dict[str, Post] = {}  # until they are removed
        self._tasks: dict[str, MachineTask] = {}
        self._loans: WeakValueDictionary[str, Loan] = WeakValueDictionary()
        self._clearing = Clearing(outposts, machine_named, self._keys_in_use)

    async def prepare(
        self, machine: Machine, spec: TaskSpec, blueprint: Blueprint, cards: list[Card], observer: Observer
    ) -> Workbench:
        """It starts nothing: the machine is first wanted when a task has been given its cards."""
        return MachineBench(self._outposts, machine, Needs(spec, blueprint, cards), observer, self._start)

    async def found(self, on_problem: Callable[[str], None]) -> dict[str, Task]:
        """It waits for no machine."""
        problems: list[str] = []
        earlier = await asyncio.to_thread(lambda: list(earlier_papers(self._root, problems.append)))
        for papers in earlier:
            record, loans = papers.record, self._loans_of(papers.record)
            if record.is_removed or not (machine := self._machine_named(record.pool)):
                self._clearing.add(Remains(papers, list(loans.values())))
            else:
                self._posts[record.id] = post = Post(self._outposts, machine, papers, loans)
                self._tasks[record.id] = MachineTask(post, None, self._clear)
        for problem in problems:
            on_problem(problem)
        return dict(self._tasks)

    def unfetched(self, pool: str) -> list[str]:
        """The tasks that have files only on that machine's disk. A pre-empted notebook lacks a minute's at most."""
        records = [post.record for post in self._posts.values()]
        records += [remains.papers.record for remains in self._clearing.remains]
        return [each.id for each in records if each.pool == pool and each.has_files_to_fetch and not each.is_preempted]

    async def close(self) -> None:
        await asyncio.gather(self._clearing.close(), *(task.leave() for task in self._tasks.values()))

    async def _start(self, bench: MachineBench, order: Order) -> Task:
        if order.id in self._posts:
            raise StartFailed(f"There is a task called {order.id} already.")
        machine = bench.machine
        record = Record(
            *(order.id, machine.name, bench.name),
            logs=[(str(log.folder.absolute()), log.prefix) for log in order.logs],
            folders={variable: self._lent(machine, folder) for variable, folder in order.folders.items()},
            ports=order.ports,
            watched=order.watched,
            is_interactive=order.is_interactive,
            is_spot=getattr(machine.pool, "spot", False),
        )
        how = Launch(bench, order, self._clearing.over, self._rank_before(record) if order.has_peers else None)
        self._posts[order.id] = post = Post(self._outposts, machine, Papers(self._root, record), self._loans_of(record))
        try:
            await post.papers.save()
        except BaseException as error:
            del self._posts[order.id]
            if isinstance(error, OSError):
                raise StartFailed(f"It can't be recorded: {error}. Check the server's disk.") from None
            raise
        self._tasks[order.id] = task = MachineTask(post, how, self._clear)
        return task

    def _unended(self, pool: str) -> list[Post]:
        return [post for post in self._posts.values() if post.record.pool == pool and not post.record.ending]

    def _lent(self, machine: Machine, folder: Folder) -> Lent:
        """Tasks that have one folder at the same time share its copy, as they would share the folder."""
        path = str(folder.path.absolute())
        for post in self._unended(machine.name):
            for lent in post.record.folders.values():
                if (lent.path, lent.is_read_only) == (path, folder.is_read_only):
                    return lent
        return Lent(path, secrets.token_hex(8), folder.is_read_only)

    def _rank_before(self, record: Record) -> Post | None:
        own = {lent for lent in record.folders.values() if not lent.is_read_only}
        return next((each for each in self._unended(record.pool)[::-1] if own & {*each.record.folders.values()}), None)

    def _loans_of(self, record: Record) -> dict[str, Loan]:
        listings = self._root / ".listings"
        return {
            variable: self._loans.setdefault(lent.key, Loan(lent, _NAMES.get(variable, f"${variable}"), listings))
            for variable, lent in record.folders.items()
        }

    def _keys_in_use(self) -> set[str]:
        return {loan.key for post in self._posts.values() for loan in post.loans.values()}

    async def _clear(self, post: Post) -> None:
        if post.record.is_removed:
            return
        post.record.is_removed = True
        await post.save_if_possible()
        del self._posts[post.record.id], self._tasks[post.record.id]
        clearing = self._clearing.add(remains := Remains(post.papers, list(post.loans.values())))
        if not post.record.disk:
            await asyncio.wait([clearing])
        elif post.link and not post.is_cut_off:
            await asyncio.wait([self._clearing.attempt(remains, post.link)], timeout=_CLEARING_SECONDS)
