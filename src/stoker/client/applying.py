"""The client's side of an apply: read the file, upload what the server lacks, and follow the rollouts."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from stoker import views
from stoker.client.client import Client
from stoker.client.errors import StokerError
from stoker.home import Home
from stoker.snapshots.archive import stream
from stoker.snapshots.inputs import gather
from stoker.snapshots.tree import Progress
from stoker.spec.errors import Mistake, Mistakes, SpecError
from stoker.spec.file import ProjectFile, read_project

_UPLOAD_ROUNDS = 3  # a prune may take an upload before the apply that it is for


class Submission:
    """A file that has passed the checks that need no server."""

    def __init__(self, path: Path, progress: Progress = lambda *_: None) -> None:
        self._path = path / "stoker.yaml" if path.is_dir() else path
        self._progress = progress
        self._file: ProjectFile | None = None
        with self._locating_mistakes():
            self._file = file = read_project(self._path)
            left_out = [self._path.absolute(), Home().path]
            pins, self._trees = gather(file.project.endpoints, self._path.parent, left_out, progress)
        self._content = {"file": file.data, "snapshots": {name: asdict(each) for name, each in pins.items()}}

    def send(self, client: Client, dry_run: bool, prune: bool, canary: int | None) -> views.Plan:
        body = {**self._content, "dry_run": dry_run, "prune": prune, "canary_percent": canary}
        with self._locating_mistakes():
            for _ in range(_UPLOAD_ROUNDS):
                try:
                    return client._ask(views.Plan, "POST", "/apply", body)
                except StokerError as error:
                    if error.code == "mistakes":
                        raise Mistakes(
                            Mistake(tuple(m["path"]), m["message"]) for m in error._body["mistakes"]
                        ) from None
                    if error.code != "missing_snapshots":
                        raise
                    self._upload(client, error._body["snapshots"])
        raise StokerError("The server keeps losing what is uploaded. Check its disk.", "missing_snapshots")

    def _upload(self, client: Client, keys: list[str]) -> None:
        for tree in (tree for key, tree in self._trees.items() if key in keys):
            url = client._url(f"/snapshots/{tree.key}", size=tree.size)
            client._transport.send("PUT", url, stream(tree, self._progress), None)

    @contextmanager
    def _locating_mistakes(self) -> Iterator[None]:
        try:
            yield
        except Mistakes as error:
            file, count = self._file, len(error.mistakes)
            located = [
                (m.line or (file.line_of(m.path) if file else 1), Mistake(m.path, m.message)) for m in error.mistakes
            ]
            lines = [f"{self._path}:{line}: {mistake}" for line, mistake in sorted(located, key=lambda each: each[0])]
            heading = f"{self._path} has {count} mistake{'s' * (count > 1)}, and nothing was applied."
            raise StokerError("\n".join([heading, *lines]), "mistakes") from None
        except SpecError as error:
            raise StokerError(str(error), "mistakes") from None


@dataclass(frozen=True)
class Outcome:
    name: str
    text: str
    has_failed: bool = False


def outcomes(
    client: Client, plan: views.Plan, on_progress: Callable[[Sequence[views.Workload]], None]
) -> Iterator[Outcome]:
    """Each change's, as it comes. An unchanged endpoint counts only while an earlier apply's change is unfinished."""
    open_ = {
        change.name: change.revision for change in plan.changes if change.kind != "pool" and change.action != "remove"
    }
    is_first_look = True
    while open_:
        began = time.monotonic()
        workloads = {workload.name: workload for workload in client.workloads()}
        took = time.monotonic() - began
        for name, revision in list(open_.items()):
            workload = workloads.get(name)
            if is_first_look and workload and revision is None and not is_unfinished(workload):
                del open_[name]
            elif workload is None or workload.is_settled:
                del open_[name]
                yield outcome_of(workload, revision) if workload else Outcome(name, "was removed meanwhile", True)
        is_first_look = False
        if open_:
            on_progress([workloads[name] for name in open_])
            time.sleep(min(max(0.05, 5 * took), 1))  # asking must not slow a large rollout down


def is_unfinished(workload: views.Workload) -> bool:
    is_rolling_out = workload.rollout is not None and workload.rollout.state != "failed"
    return is_rolling_out or workload.is_blocked or workload.state == "failed"


def outcome_of(workload: views.Workload, revision: int | None) -> Outcome:
    """Of a workload that has settled. With no revision, of whichever is to serve."""
    name, rollout = workload.name, workload.rollout
    if rollout and revision is None and rollout.state == "failed" and workload.revision:
        rollout = None
    if revision not in (None, rollout.revision if rollout else workload.revision):
        return Outcome(name, f"revision {revision} was overtaken by a later change", True)
    if rollout is None:
        if workload.state == "failed" or workload.is_blocked:
            return Outcome(
                name, f"{'failed' if workload.state == 'failed' else 'is not running'}: {workload.detail}", True
            )
        until = f" until {workload.opens_at}" if workload.opens_at else ""
        return Outcome(name, f"revision {workload.revision} is {workload.state}{until} at {workload.url}")
    subject = f"revision {rollout.revision}"
    old = f" Revision {workload.revision} keeps serving." if workload.revision else ""
    if rollout.state == "canary":
        then = f"`stoker promote {name}` gives it all; `stoker rollback {name}` ends it."
        return Outcome(name, f"{subject} takes {rollout.canary_percent}% of requests. {then}")
    detail = (rollout.detail or "").rstrip(".")
    if rollout.state == "deferred":
        return Outcome(name, f"{subject} is stored, but has not started: {detail}.{old}", workload.is_blocked)
    return Outcome(name, f"{subject} failed: {detail}.{old}", True)
