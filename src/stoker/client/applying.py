"""The client's side of an apply: read the file, and upload what the server lacks."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from stoker import views
from stoker.client.client import Client
from stoker.client.errors import StokerError
from stoker.client.refusals import snapshots_wanted
from stoker.client.salvage import salvage
from stoker.home import Home
from stoker.snapshots.code import needs_snapshot
from stoker.snapshots.inputs import gather, gather_code_at, lacking_in_place
from stoker.snapshots.place import Place
from stoker.snapshots.tree import Progress
from stoker.spec.errors import Collector, Mistake, Mistakes, SpecError
from stoker.spec.file import FileMistakes, read_project
from stoker.spec.places.machine import RentedPoolSpec
from stoker.spec.places.platform import PlatformPoolSpec
from stoker.spec.project import Project, parse_project

_UPLOAD_ROUNDS = 5  # the server asks in steps, and a prune may take an upload before the apply that it is for


class Submission:
    """A file that has passed the checks that need no server."""

    def __init__(
        self, path: Path, prune: bool, skip_checks: bool, connect: Callable[[], Client], progress: Progress
    ) -> None:
        """A file that has not is also shown to the server, if there is one, so that one report has all mistakes."""
        self._path = path / "stoker.yaml" if path.is_dir() else path
        self._wishes = {"prune": prune, "skip_checks": skip_checks}
        self._progress = progress
        self._left_out = [self._path.absolute(), Home().path]
        self._content: dict[str, Any] = {}
        self._line_of: Callable[[Sequence[str | int]], int] = lambda _: 1
        data: Any = None
        try:
            file = read_project(self._path)
            data, self._line_of = file.data, file.line_of
            self._gather(file.data, file.project)
        except Mistakes as error:
            if isinstance(error, FileMistakes):
                data, self._line_of = error.data, error.line_of
            raise self._report([*error.mistakes, *self._further_mistakes(data, error.mistakes, connect)]) from None
        except SpecError as error:
            raise StokerError(str(error), "mistakes") from None

    @property
    def may_bill(self) -> bool:
        """Whether it has a pool in a cloud, or uses one that only the server knows."""
        project = self._project
        used = {spec.pool for spec in project.endpoints.values()} | {task.pool for _, task in project.tasks()}
        is_billed = any(isinstance(pool, RentedPoolSpec | PlatformPoolSpec) for pool in project.pools.values())
        return is_billed or bool(used - {"local", *project.pools})

    def send(self, client: Client, dry_run: bool, canary: int | None) -> views.Plan:
        try:
            return self._send(client, dry_run, canary)
        except Mistakes as error:
            raise self._report(error.mistakes) from None
        except SpecError as error:
            raise StokerError(str(error), "mistakes") from None

    def _gather(self, data: dict[str, Any], project: Project) -> None:
        found, folder = Collector(), self._path.parent
        with found.at():
            pins, self._trees = gather(project.endpoints, folder, self._left_out, self._progress)
        found.mistakes += lacking_in_place(project.tasks(), folder)
        found.raise_any()
        snapshots = {name: asdict(each) for name, each in pins.items()}
        self._project, self._content = (
            project,
            {"file": data, "snapshots": snapshots, "place": asdict(Place.of(folder))},
        )

    def _gather_for_tasks(self) -> None:
        """Only when the server asks, since the folder may hold any amount of data."""
        names = {name for _, name, spec in self._project.defined() if needs_snapshot(spec, is_in_place=False)}
        tasks = [(path, task) for path, task in self._project.tasks() if path[1] in names]
        tasks.sort(key=lambda each: not each[1].build)  # what is wrong with the whole folder is said of the first
        pins, tree = gather_code_at(tasks, self._path.parent, self._left_out, self._progress)
        self._trees[tree.key], self._content["code"] = tree, asdict(pins)["code"]

    def _send(self, client: Client, dry_run: bool, canary: int | None) -> views.Plan:
        for _ in range(_UPLOAD_ROUNDS):
            try:
                return self._post(client, dry_run, canary)
            except StokerError as error:
                wanted = snapshots_wanted(error)
                if not wanted:
                    self._gather_for_tasks()
                for tree in (tree for key, tree in self._trees.items() if key in wanted):
                    client._transport.upload(tree, self._progress)
        raise StokerError("The server keeps losing what is uploaded. Check its disk.", "missing_snapshots")

    def _post(self, client: Client, dry_run: bool, canary: int | None) -> views.Plan:
        body = {**self._content, **self._wishes, "dry_run": dry_run, "canary_percent": canary}
        return client._ask(views.Plan, "POST", "/apply", body)

    def _further_mistakes(self, data: Any, known: list[Mistake], connect: Callable[[], Client]) -> list[Mistake]:
        if (sound := salvage(data, known)) is None:
            return []
        try:
            self._gather(*sound)
        except Mistakes as error:
            is_progress = sound[0] != data or error.mistakes != known
            return [*error.mistakes, *self._further_mistakes(sound[0], error.mistakes, connect)] if is_progress else []
        try:
            with suppress(StokerError):
                self._send(connect(), dry_run=True, canary=None)
        except Mistakes as error:
            return error.mistakes
        return []

    def _report(self, mistakes: list[Mistake]) -> StokerError:
        located = {(m.line or self._line_of(m.path), Mistake(m.path, m.message)): None for m in mistakes}
        lines = [f"{self._path}:{line}: {mistake}" for line, mistake in sorted(located, key=lambda each: each[0])]
        heading = f"{self._path} has {len(lines)} mistake{'s' * (len(lines) > 1)}, and nothing was applied."
        return StokerError("\n".join([heading, *lines]), "mistakes")


class Excerpt(Submission):
    """Some workloads, from a file or from options. Nothing else of their project is touched."""

    def __init__(self, data: dict[str, Any], folder: Path, progress: Progress) -> None:
        self._path, self._wishes, self._progress = folder / "stoker.yaml", {"is_excerpt": True}, progress
        self._left_out = [self._path.absolute(), Home().path]
        try:
            self._gather(data, parse_project(data))
        except Mistakes as error:
            raise self._report(error.mistakes) from None

    def _report(self, mistakes: list[Mistake]) -> StokerError:
        return StokerError("\n".join(str(Mistake(each.path[2:], each.message)) for each in mistakes), "mistakes")
