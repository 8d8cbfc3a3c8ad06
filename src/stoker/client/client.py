"""The typed client."""

import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote

import msgspec

from stoker import views
from stoker.client import transport
from stoker.client.errors import StokerError

if TYPE_CHECKING:
    from stoker.views.cost import Cost, Grouping
    from stoker.views.notices import WebhookAnswer

_T = TypeVar("_T")
_IN_ADDRESSES = "/?&=%:@+,;"


class Client:
    """With no arguments, it finds the server as the command line does. Every method may raise StokerError."""

    def __init__(
        self, url: str | None = None, token: str | None = None, *, ca: str | os.PathLike[str] | None = None
    ) -> None:
        self._transport = transport.find(url, token, transport.read_certificates(Path(ca)) if ca else None)
        self._server: views.Server | None = None

    def apply(
        self,
        file: str | os.PathLike[str] = "stoker.yaml",
        *,
        dry_run: bool = False,
        prune: bool = False,
        canary: int | None = None,
        wait: bool = True,
        skip_checks: bool = False,
    ) -> views.Plan:
        """With `wait`, returns once the changes hold, and raises if any fails."""
        from stoker.client import applying, following

        submission = applying.Submission(Path(file), prune, skip_checks, lambda: self, lambda *_: None)
        plan = submission.send(self, dry_run, canary)
        if wait and not dry_run:
            outcomes = following.outcomes(self, plan, lambda _: None)
            if failures := [f"{outcome.name}: {outcome.text}" for outcome in outcomes if outcome.has_failed]:
                raise StokerError("\n".join(failures), "failed")
        return plan

    def predict(self, name: str, instances: Sequence[Any], /, **parameters: Any) -> list[Any]:
        if isinstance(instances, str | bytes | Mapping):
            raise StokerError(
                "`instances` is a list, with one item for each prediction. Write [instance].", "bad_request"
            )
        body = transport.encode({"instances": instances, "parameters": parameters})
        answer = self._call(name, body)
        if not isinstance(answer, dict) or not isinstance(answer.get("predictions"), list):
            raise StokerError(f"{name}'s /predict answered without a list of `predictions`.", "bad_answer")
        return list(answer["predictions"])

    def server(self) -> views.Server:
        self._server = self._server or self._ask(views.Server, "GET", "/server")
        return self._server

    def workloads(self, project: str | None = None) -> list[views.Workload]:
        return self._ask(list[views.Workload], "GET", "/workloads", project=project)

    def workload(self, name: str) -> views.Workload:
        return self._ask(views.Workload, "GET", _of(name))

    def revisions(self, name: str) -> list[views.Revision]:
        return self._ask(list[views.Revision], "GET", f"{_of(name)}/revisions")

    def logs(self, name: str, *, lines: int = 100, after: int | None = None) -> views.Logs:
        return self._ask(views.Logs, "GET", f"{_of(name)}/logs", lines=lines, after=after)

    def events(self, name: str | None = None, *, limit: int = 50, after: int | None = None) -> list[views.Event]:
        return self._ask(list[views.Event], "GET", "/events", workload=name, limit=limit, after=after)

    def gpus(self) -> list[views.Gpu]:
        return self._ask(list[views.Gpu], "GET", "/gpus")

    def cost(
        self,
        period: str | None = None,
        *,
        since: str | None = None,
        until: str | None = None,
        by: "Grouping" = "workload",
        pool: str | None = None,
        workload: str | None = None,
        advice: bool = True,
    ) -> "Cost":
        """List-price estimates, by default for this month. Periods and times are text, as `stoker cost` takes them."""
        from stoker.views.cost import Cost

        when = {"period": period, "since": since, "until": until}
        return self._ask(Cost, "GET", "/cost", None, **when, by=by, pool=pool, workload=workload, advice=advice)

    def machines(self) -> list[views.Machine]:
        return self._ask(list[views.Machine], "GET", "/machines")

    def stop_machine(self, pool: str) -> None:
        self._send("POST", f"{_of(pool, 'machines')}/stop")

    def reset_machine(self, pool: str) -> None:
        """Deletes it with its disk. The pool makes another when it needs one."""
        self._send("POST", f"{_of(pool, 'machines')}/reset")

    def orphans(self, *, home: str | None = None) -> views.Orphans:
        """`home` is the id of a server that has been lost, all of whose things then count as orphans."""
        return self._ask(views.Orphans, "GET", "/orphans", home=home)

    def remove_orphans(self, found: views.Orphans) -> views.Orphans:
        """Those of them that are still orphans. Returns once they are gone."""
        body = {"home": found.home, "orphans": msgspec.to_builtins(found.orphans)}
        return self._ask(views.Orphans, "POST", "/orphans/remove", body)

    def start(self, name: str, duration: str | None = None) -> views.Workload:
        """`duration` is text such as "2h", here and in stop()."""
        return self._ask(views.Workload, "POST", f"{_of(name)}/start", {"duration": duration})

    def stop(self, name: str, duration: str | None = None) -> views.Workload:
        return self._ask(views.Workload, "POST", f"{_of(name)}/stop", {"duration": duration})

    def restart(self, name: str) -> views.Workload:
        return self._ask(views.Workload, "POST", f"{_of(name)}/restart")

    def promote(self, name: str, percent: int = 100) -> views.Workload:
        return self._ask(views.Workload, "POST", f"{_of(name)}/promote", {"percent": percent})

    def rollback(self, name: str, revision: int | None = None, *, skip_checks: bool = False) -> views.Workload:
        return self._ask(
            views.Workload, "POST", f"{_of(name)}/rollback", {"revision": revision, "skip_checks": skip_checks}
        )

    def wait(self, name: str, on_progress: Callable[[views.Workload], None] | None = None) -> views.Workload:
        """Until what was last asked of it has been carried out, has failed, or has had to be put off."""
        pause = 0.05
        while not (workload := self.workload(name)).is_settled:
            if on_progress:
                on_progress(workload)
            time.sleep(pause := min(1.05 * pause, 0.5))
        return workload

    def remove(self, name: str, *, purge: bool = False) -> None:
        """Cancels its unfinished runs. `purge` also removes its runs' outputs, or a notebook's files."""
        self._send("DELETE", _of(name), purge=purge or None)

    def submit(
        self,
        name_or_command: str | Sequence[str],
        /,
        *,
        parameters: Mapping[str, object] | None = None,
        file: str | os.PathLike[str] | None = None,
        resume: int | None = None,
        skip_checks: bool = False,
        **keys: Any,
    ) -> views.Run:
        """Queues a job or a pipeline by its name, or a list of words as a command. `keys` are those of stoker.yaml."""
        from stoker.client import submitting

        if isinstance(name_or_command, str):
            order = submitting.of_a_name(name_or_command, Path(file) if file else None)
        else:
            order = submitting.of_a_command(name_or_command, keys.pop("name", None))
        values = {name: str(value) for name, value in (parameters or {}).items()}
        wishes = {"overrides": keys, "parameters": values, "resumes": resume, "skip_checks": skip_checks}
        return as_view(submitting.submit(self._transport, order, wishes, lambda *_: None), views.Run)

    def runs(self, name: str | None = None, *, limit: int = 50, unfinished: bool = False) -> list[views.Run]:
        return self._ask(list[views.Run], "GET", "/runs", name=name, limit=limit, unfinished=unfinished)

    def run(self, run: int | str) -> views.Run:
        """Here and below, `run` is an id, a label, or a name for its latest run."""
        return self._ask(views.Run, "GET", _of(str(run), "runs"))

    def run_logs(self, run: int | str, *, lines: int = 100, after: int | None = None) -> views.Logs:
        return self._ask(views.Logs, "GET", f"{_of(str(run), 'runs')}/logs", lines=lines, after=after)

    def wait_for_run(self, run: int | str) -> views.Run:
        """Until it has ended, in whatever way."""
        found, pause = self.run(run), 0.01
        while found.exit_code is None:
            time.sleep(pause := min(1.5 * pause, 0.5))
            found = self.run(found.id)
        return found

    def cancel(self, run: int | str) -> views.Run:
        return self._ask(views.Run, "POST", f"{_of(str(run), 'runs')}/cancel")

    def fetch(self, run: int | str, folder: str | os.PathLike[str], *, checkpoint: bool = False) -> int:
        """Into a folder that is new or empty. Returns the number of files."""
        from stoker.client import fetching

        return fetching.fetch(self, str(run), Path(folder), checkpoint, lambda *_: None)

    def remove_run(self, run: int | str) -> None:
        self._send("DELETE", _of(str(run), "runs"))

    def open_notebook(self, name: str) -> views.Notebook:
        """Begins to start one that has been applied, and gives its address with its token."""
        return self._ask(views.Notebook, "POST", f"{_of(name, 'notebooks')}/open")

    def secrets(self) -> list[views.Secret]:
        return self._ask(list[views.Secret], "GET", "/secrets")

    def set_secret(self, name: str, value: str) -> views.Secret:
        return self._ask(views.Secret, "PUT", _of(name, "secrets"), {"value": value})

    def remove_secret(self, name: str) -> None:
        self._send("DELETE", _of(name, "secrets"))

    def test_webhooks(self) -> list["WebhookAnswer"]:
        from stoker.views.notices import WebhookAnswer

        return self._ask(list[WebhookAnswer], "POST", "/notify/test")

    def tokens(self) -> list[views.Token]:
        return self._ask(list[views.Token], "GET", "/tokens")

    def create_token(
        self, holder: str, role: views.Role, *, endpoints: Iterable[str] = (), gpu_limit: float | None = None
    ) -> str:
        wanted = {"holder": holder, "role": role, "endpoints": list(endpoints), "gpu_limit": gpu_limit}
        return str(self._send("POST", "/tokens", wanted)["token"])

    def revoke_token(self, holder: str) -> None:
        self._send("DELETE", _of(holder, "tokens"))

    def disk(self, *, prune: bool = False) -> views.Disk:
        return self._ask(views.Disk, "POST", "/disk/prune") if prune else self._ask(views.Disk, "GET", "/disk")

    @classmethod
    def _over(cls, found: transport.Transport) -> "Client":
        client = cls.__new__(cls)
        client._transport, client._server = found, None
        return client

    def _call(self, name: str, body: bytes, route: str = "/predict") -> Any:
        server = self.server()
        url = f"{server.gateway_url}{_of(name, 'endpoints')}/{quote(route.lstrip('/'), safe=_IN_ADDRESSES)}"
        return self._transport.send("POST", url, body, None, with_token=server.needs_token)

    def _ask(self, kind: type[_T], method: str, path: str, body: object = None, **query: object) -> _T:
        return as_view(self._send(method, path, body, **query), kind)

    def _send(self, method: str, path: str, body: object = None, **query: object) -> Any:
        return self._transport.ask(method, path, body, **query)


def as_view(answer: object, kind: type[_T]) -> _T:
    try:
        return msgspec.convert(answer, kind)
    except msgspec.ValidationError as error:
        message = f"The server's answer is not what this version of Stoker expects ({error}). Upgrade the older."
        raise StokerError(message, "bad_answer") from None


def _of(name: str, collection: str = "workloads") -> str:
    if not name.strip(".") or "/" in name:
        raise StokerError(f"{name!r} is not a name.", "bad_request")
    return f"/{collection}/{quote(name, safe='', errors='replace')}"
