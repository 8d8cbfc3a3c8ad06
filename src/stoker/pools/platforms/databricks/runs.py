"""A job's attempt, as a one-off run. launcher.py is its other end."""

import asyncio
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from stoker.background import in_thread
from stoker.core.diagnosis import Exit, likely_cause
from stoker.core.masking import Mask
from stoker.host.tasks.transcript import Transcript
from stoker.pools.clouds.errors import CloudError, Fault
from stoker.pools.kubernetes.tasks.merging import replace_file
from stoker.pools.platforms.databricks import parcels
from stoker.pools.platforms.databricks.api import Run, Workspace
from stoker.pools.platforms.databricks.reasons import KILLED, end_of_a_run
from stoker.pools.platforms.databricks.records import TaskRecord
from stoker.pools.platforms.databricks.sites import Sites, is_passing
from stoker.pools.platforms.databricks.task import Supply, WorkspaceTask
from stoker.pools.tasks import Ending

LAUNCHER = "launcher.py"
_SAVING_SECONDS = 600  # that a job which is told to stop has for its output, before its run is cancelled
_LAST_CHARACTERS = 8000


class _Saved(msgspec.Struct):
    parts: list[str]


class _Ended(_Saved):
    code: int
    cause: Literal["exited", "timed_out", "stopped"]
    at: float


class RunTask(WorkspaceTask):
    def __init__(self, sites: Sites, record: TaskRecord, supply: Supply | None = None) -> None:
        assert record.job is not None
        self._job, self._transcript = record.job, Transcript(Mask(record.job.masked))
        self._last_output, self._watched = "", b""
        super().__init__(sites, record, supply)

    async def remove(self) -> None:
        self._record.is_removed = True
        with suppress(OSError):
            self._save()
        await clear_up(self._sites, self._record)

    async def _step(self) -> None:
        job, record = self._job, self._record
        if job.run_id is None:
            await self._submit()
            return
        run = await self._envoy.call(Workspace.run, job.run_id)
        is_over = run is None or run.is_over
        if record.stopped_at and not is_over and time.time() > record.stopped_at + job.grace + _SAVING_SECONDS:
            await self._envoy.call(Workspace.cancel, job.run_id)
        try:
            names = set(await self._envoy.call(Workspace.names_in, job.folder))  # after the run, so none is missed
            await self._catch_up(names)
            if record.stopped_at and not is_over and "stop" not in names:
                await self._envoy.call(Workspace.put, f"{job.folder}/stop", b"")
        except CloudError as error:
            if is_passing(error) or not (is_over and record.stopped_at):
                raise
            names = set()  # nothing bills any more, and whoever has stopped it should not wait for a broken volume
        finally:
            if record.stopped_at and not (is_over or record.began_at):
                await self._envoy.call(Workspace.cancel, job.run_id)
        if is_over:
            await self._finish(run, names)
        elif run and not record.began_at:
            self._wait_for_a_node(run.message)

    async def _submit(self) -> None:
        """Its token makes asking again the way to find it, also in order to cancel it."""
        job, record, is_first = self._job, self._record, not self._record.is_asked
        if record.stopped_at and is_first:
            self._end_as_stopped()
            return
        record.is_asked = True
        self._save()
        what = (f"stoker: {record.workload} ({record.key})", record.settings, f"{job.folder}/{LAUNCHER}", job.folder)
        try:
            job.run_id = await self._envoy.call(Workspace.submit, job.token, *what, job.seconds)
        except CloudError as error:
            if error.fault is Fault.REFUSED or (is_first and error.fault is not Fault.UNSURE):
                record.is_asked = False
            raise
        self._save()

    async def _catch_up(self, names: set[str]) -> None:
        job = self._job
        if "began" in names and not self._record.began_at:
            with suppress(ValueError):
                self._begin(min(float(await self._read("began")), time.time()))
        numbers = sorted(int(name[4:]) for name in names if re.fullmatch(r"log\.[0-9]+", name))
        for number in (each for each in numbers if each >= job.next_log):
            if data := await self._read(f"log.{number}"):
                await asyncio.to_thread(self._print, data)
            job.next_log = number + 1
            self._save()
        for number in numbers:
            await self._envoy.call(Workspace.delete, f"{job.folder}/log.{number}")
        if job.watched and "watched" in names and (data := await self._read("watched")) != self._watched:
            await asyncio.to_thread(replace_file, Path(job.kept[job.watched[0]]), job.watched[1], data)
            self._watched = data

    def _print(self, data: bytes) -> None:
        lines = self._transcript.feed(data) + self._transcript.glimpse()
        self._last_output = (self._last_output + lines)[-_LAST_CHARACTERS:]
        self._log(lines)

    async def _finish(self, run: Run | None, names: set[str]) -> None:
        record, now = self._record, time.time()
        self._print(b"")
        try:
            if "ended" in names:
                ended = msgspec.json.decode(await self._read("ended"), type=_Ended)
                await self._bring_back(ended.parts, names)
                lines = self._last_output.splitlines()
                cause = likely_cause(Exit(ended.code), lines, is_server=False) if ended.cause == "exited" else ""
                self._end(Ending(ended.code, ended.cause, min(ended.at, now), cause if ended.code else ""))
                return
            if "saved" in names:
                await self._bring_back(msgspec.json.decode(await self._read("saved"), type=_Saved).parts, names)
        except (ValueError, msgspec.DecodeError) as error:
            self._end(Ending(KILLED, "lost", now, f"What it left in {self._job.folder} can't be read: {error}."))
            return
        if record.stopped_at:
            self._end_as_stopped()
        elif "failed" in names:
            said = (await self._read("failed")).decode(errors="replace")[:600].rstrip(".")
            self._end(Ending(1, "lost" if record.began_at else "unstarted", now, f"On its node: {said}."))
        else:
            at = self._end_of(run.cluster if run else None)
            self._end(end_of_a_run(run, record.settings.node, bool(record.began_at), at))

    async def _bring_back(self, parts: list[str], names: set[str]) -> None:
        """Raises ValueError if trying again would not help."""
        if not parts or not names.issuperset(parts):
            raise ValueError("a part of its archive is missing")
        file = self._sites.scratch / f"{self._record.name}.out"
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        file.unlink(missing_ok=True)
        try:
            for part in parts:
                await self._envoy.call(Workspace.fetch_part, f"{self._job.folder}/{part}", str(file))
            for name in (await in_thread(parcels.unpack, file, self._job.kept))[:20]:
                self._log(f"stoker: {name!r} was not brought back: it is no plain file, or leads out of its folder.\n")
        finally:
            file.unlink(missing_ok=True)

    async def _read(self, name: str) -> bytes:
        return await self._envoy.call(Workspace.get, f"{self._job.folder}/{name}") or b""


async def clear_up(sites: Sites, record: TaskRecord) -> None:
    """If it fails the record stays, and it is tried again later."""
    assert record.job is not None
    with suppress(CloudError, OSError):
        if record.settings.login or record.settings.variables:
            await sites.envoy(record.access).call(Workspace.put_secrets, record.name, {})
        await sites.envoy(record.access).call(Workspace.delete_folder, record.job.folder)
        sites.tasks.drop(record)
