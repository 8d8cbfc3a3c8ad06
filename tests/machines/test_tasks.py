"""Tasks through a real outpost that is a process of this machine, driven as control drives them."""

import asyncio
import os
import socket
import sys
import time
from dataclasses import replace

import pytest
import uvloop

from stoker.core.holdup import Holdup
from stoker.files import remove_folder
from stoker.home import Storage
from stoker.host import ports
from stoker.host.tasks import detached
from stoker.pools.interface import Blueprint
from stoker.pools.machines.calling.outposts import Outposts
from stoker.pools.machines.tasks import meanwhile, task
from stoker.pools.machines.tasks.pool import MachineTasks
from stoker.pools.outpost.tasks import transfer
from stoker.pools.place import Grounds
from stoker.pools.tasks import Folder, Log, Order
from stoker.spec.errors import SpecError
from stoker.spec.pins import Pin, Pins
from stoker.spec.places.machine import RentedPoolSpec
from stoker.spec.project import parse_job
from stoker.store import logs
from tests.harness import PATIENCE, recording_in
from tests.machines import nearby
from tests.remote.conftest import bucket, s3_server  # noqa: F401

CODE = Pin("tree", "c" * 64, 0)
GATE = 'gate() { echo "at $1"; until [ -e "$GATES/$1" ]; do sleep 0.02; done; }; '


class Server:
    """What a server has for one machine. It is its tasks' Observer."""

    def __init__(self, folder, machine):
        self.folder, self.machine, self.events = folder, machine, []
        self.event = self.output = recording_in(self.events)
        self.outposts = Outposts(Grounds(Storage(folder / "home"), self.event, lambda *_: None))
        self.tasks = MachineTasks(self.outposts, {"far": machine}.get)
        self.out, self.checkpoint = folder / "run" / "output", folder / "run" / "checkpoint"
        for each in (self.out, self.checkpoint, folder / "home" / "trees" / CODE.key):
            each.mkdir(parents=True, exist_ok=True)

    async def prepare(self, run, secrets=None, **keys):
        secrets = secrets or {}
        spec = parse_job({"pool": "far", "run": GATE + run, "env": {"GATES": str(self.folder)}, **keys})
        blueprint = Blueprint(spec.as_command(), Pins(CODE), secrets, secrets, name="train", pool=self.machine.pool)
        return await self.tasks.prepare(self.machine, spec, replace(blueprint, folder=self.folder), [], self)

    def order(self, name="run-1", prefix="", **keys):
        folders = {"STOKER_OUTPUT": Folder(self.out), "STOKER_CHECKPOINT": Folder(self.checkpoint)}
        return Order(name, (Log(self.folder / "log", prefix),), **{"folders": folders, **keys})

    @property
    def lines(self):
        return logs.read(self.folder / "log", None, 10_000)[0]

    async def at(self, gate):
        await until(lambda: any(line.endswith(f"at {gate}") for line in self.lines))

    def open(self, gate):
        (self.folder / gate).touch()

    def left(self):
        """On the machine, and in the server's records."""
        roots = [self.machine.state / name for name in ("borrowed", "errands", "tasks")]
        roots += [self.machine.scratch, self.folder / "home" / "places"]
        return [path for root in roots for path in files_in(root)] + list(self.folder.glob("run/.*"))

    async def close(self):
        await self.tasks.close()
        self.outposts.close()
        self.machine.holds.clear()


def files_in(root):
    return sorted(
        os.path.relpath(os.path.join(parent, name), root) for parent, _, names in os.walk(root) for name in names
    )


async def until(condition):
    while not condition():  # noqa: ASYNC110
        await asyncio.sleep(0.01)


@pytest.fixture
def play(tmp_path):
    async def run(scenario, options):
        async with asyncio.timeout(PATIENCE), nearby.Machine(tmp_path / "far", **options) as machine:
            try:
                await scenario(server := Server(tmp_path, machine), machine)
            finally:
                await server.close()
                for pipe in machine.state.glob("tasks/*/stop"):
                    detached.ask_to_stop(pipe.parent)

    return lambda scenario, **options: uvloop.run(run(scenario, options))


def test_two_ranks_get_their_code_data_and_inputs_and_bring_back_one_output_through_a_broken_connection(play, tmp_path):
    (tmp_path / "home" / "trees" / CODE.key / "small").mkdir(parents=True)
    (tmp_path / "home" / "trees" / CODE.key / "small" / "a").write_text("snapshot ")
    for name, text in (("large", "server "), ("earlier", "input")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "a").write_text(text)
    run = """
        cat "$STOKER_DATA/small/a" "$STOKER_DATA/sets/large/a" "$STOKER_INPUT_PREP/a" > "$STOKER_OUTPUT/read-$RANK"
        echo "$STOKER_SCRATCH $STOKER_DATA $STOKER_OUTPUT" > "$STOKER_OUTPUT/places"; touch "$STOKER_SCRATCH/x"
        echo "$TOKEN"; echo 0.5 > "$STOKER_OUTPUT/metric"; gate cut; seq 2000; rm -f "$STOKER_OUTPUT/stale"
        exit $((RANK * 3))"""

    async def scenario(server, machine):
        (server.out / "stale").write_text("from the last attempt")
        data = {"small": "small", "/sets/large": str(tmp_path / "large")}
        bench = await server.prepare(run, {"TOKEN": "hunter2-hunter2"}, data=data)
        assert not machine.holds
        first = server.order("run-1-0", "0 | ", timeout=600, grace=5, has_peers=True, variables={"RANK": "0"})
        first.folders["STOKER_INPUT_PREP"] = Folder(tmp_path / "earlier", is_read_only=True)
        second = replace(first, id="run-1-1", logs=(Log(tmp_path / "log", "1 | "),), variables={"RANK": "1"})
        ranks = [await bench.start(replace(first, watched=("STOKER_OUTPUT", "metric"))), await bench.start(second)]
        holdups = []
        began = [await rank.begun(holdups.append) for rank in ranks]
        assert "its environment or image" in {holdup.reason for holdup in holdups}
        assert [hold.until > began[0] + 605 for hold in machine.holds] == [True, True]
        await until(lambda: sum("at cut" in line for line in server.lines) == 2)
        await until(lambda: (server.out / "metric").exists() and (server.out / "metric").read_text() == "0.5\n")
        assert ranks[0].pid in {process.parent for process in await ranks[0].processes()}
        (server.out / "note").write_text("put there on the server")

        machine.uptime.is_reachable = False
        machine.uptime.cut()
        server.open("cut")
        await until(lambda: not any(map(detached.is_there, machine.state.glob("tasks/run-*"))))
        assert server.tasks.unfetched("far") == ["run-1-0", "run-1-1"]
        machine.uptime.is_reachable = True

        endings = [await rank.ending() for rank in ranks]
        assert [(ending.code, ending.cause) for ending in endings] == [(0, "exited"), (3, "exited")]
        assert files_in(server.out) == ["metric", "note", "places", "read-0", "read-1"]
        assert (server.out / "read-1").read_text() == "snapshot server input"
        places = (server.out / "places").read_text().split()
        assert [place.startswith(str(machine.scratch)) for place in places] == [True, True, False]
        for prefix in ("0 | ", "1 | "):
            secret, *rest = (line.removeprefix(prefix) for line in server.lines if line.startswith(prefix))
            assert "hunter2" not in secret
            assert rest == ["at cut", *map(str, range(1, 2001))]
        bench.release()
        await asyncio.gather(*(rank.remove() for rank in ranks))
        await until(lambda: not server.left() and not machine.holds)

    play(scenario)


def test_the_next_server_starts_a_stopped_machine_for_the_rest_of_the_log_the_exit_code_and_the_output(play, tmp_path):
    async def scenario(server, machine):
        bench = await server.prepare('gate away; echo last; echo weights > "$STOKER_OUTPUT/model"; exit 7')
        await bench.start(server.order(timeout=600))
        await server.at("away")
        await bench.start(server.order("run-2"))
        await server.close()
        server.open("away")
        await until(lambda: not detached.is_there(machine.state / "tasks" / "run-1"))
        machine.depart(explanation="powered itself off")

        after = Server(tmp_path, machine)
        found, unbegun = (await after.tasks.found(after.event)).values()
        assert [hold.until > time.time() for hold in machine.holds] == [True]
        assert (await unbegun.ending()).cause == "displaced"
        await unbegun.remove()
        ending = await found.ending()
        assert (ending.code, ending.cause, machine.boots) == (7, "exited", 2)
        assert after.lines == [
            "at away",
            "Its machine is off or out of reach. Stoker asks for it, to see what is there.",
            "last",
        ]
        assert (after.out / "model").read_text() == "weights\n"
        await after.close()
        machine.depart()

        last = Server(tmp_path, machine)
        found = (await last.tasks.found(last.event))["run-1"]
        assert await found.ending() == ending
        await found.remove()
        assert (machine.holds, machine.boots) == ([], 2)  # nothing is started only to be cleared
        machine.disk = "second"
        await last.close()
        last = Server(tmp_path, machine)
        assert await last.tasks.found(last.event) == {}
        await until(lambda: not files_in(tmp_path / "home" / "places"))
        await last.close()

    play(scenario)


def test_a_spot_job_keeps_a_whole_checkpoint_and_resumes_from_it_on_another_disk(play, monkeypatch):
    monkeypatch.setattr(meanwhile, "COPY_SECONDS", 0.02)
    monkeypatch.setattr(meanwhile, "AGAIN_SECONDS", 0.02)
    run = """
        cd "$STOKER_CHECKPOINT"; echo "from $(cat latest 2>/dev/null)"
        if [ ! -e latest ]; then
            echo 1 > model; echo 1 > optimizer; ln -s "$PWD/model" latest; gate saved
            exec 3> model; printf half >&3; echo 2 > optimizer; gate never
        elif [ "$(cat latest)" = 1 ]; then
            trap 'echo 3 > model; exit 0' TERM; gate again
        else gate silence; fi"""

    async def scenario(server, machine):
        async def attempt(name, gate):
            started = await bench.start(server.order(name, timeout=600))
            await server.at(gate)
            return started

        def saved():
            return {path.name: path.read_text() for path in server.checkpoint.iterdir() if path.exists()}

        def replace_the_machine():
            machine.depart("preempted", "was taken back")
            remove_folder(machine.state)
            machine.disk += "+"

        bench = await server.prepare(run)
        first = await attempt("run-1", "saved")
        await until(lambda: saved() == dict.fromkeys(["model", "optimizer", "latest"], "1\n"))
        server.open("saved")
        await server.at("never")
        machine.uptime.notice.set_result(None)
        assert (await first.ending()).cause == "displaced"
        assert set(saved().values()) == {"1\n"}  # neither the torn file, nor the one that goes with it
        await first.remove()

        second, holdups = await bench.start(server.order("run-2", timeout=600)), []
        beginning = asyncio.create_task(second.begun(holdups.append))
        await until(lambda: holdups and "taking this one back" in holdups[-1].reason)
        replace_the_machine()
        await beginning
        await server.at("again")
        machine.uptime.notice.set_result(None)
        assert (await second.ending()).cause == "displaced"
        await second.remove()
        replace_the_machine()

        third = await attempt("run-3", "silence")
        machine.depart("preempted", "was taken back with no notice")
        assert ((await third.ending()).cause, machine.uptime) == ("displaced", None)
        assert [line for line in server.lines if line.startswith("from")] == ["from ", "from 1", "from 3"]

    play(scenario, pool=RentedPoolSpec(spot=True))


def test_a_stop_does_not_wait_for_a_machine_and_a_notebooks_files_are_rescued_when_that_is_back(play, monkeypatch):
    monkeypatch.setattr(task, "PATIENCE_SECONDS", 0)

    async def scenario(server, machine):
        async def never(on_holdup):
            on_holdup(Holdup("its machine to start"))
            await asyncio.Future()

        bench, holdups = await server.prepare("exit 9"), []
        with monkeypatch.context() as patch:
            patch.setattr(machine, "up", never)
            waiting = await bench.start(server.order())
            beginning = asyncio.create_task(waiting.begun(holdups.append))
            await until(lambda: holdups)
            waiting.stop()
            assert (await beginning, (await waiting.ending()).cause) == (None, "stopped")
            await waiting.remove()
        assert (server.left(), machine.holds) == ([], [])

        (server.out / "kept").write_text("old")
        order = server.order("notebook-1", folders={"STOKER_NOTEBOOK": Folder(server.out)}, is_interactive=True)
        run = 'cd "$STOKER_NOTEBOOK"; rm kept; echo there | tee both > new; command -v python; gate never'
        notebook = await bench.start(replace(order, run=GATE + run))
        await server.at("never")
        assert server.lines[0] == os.path.join(os.path.dirname(sys.executable), "python")
        machine.uptime.is_reachable = False
        machine.uptime.cut()
        await until(lambda: notebook.post.is_cut_off)
        with pytest.raises(ConnectionError):
            await notebook.processes()
        notebook.stop()
        assert "out of reach" in (await notebook.ending()).explanation
        await notebook.remove()
        assert server.tasks.unfetched("far") == ["notebook-1"]
        (server.out / "both").write_text("later\n")
        os.utime(server.out / "both", (time.time() + 5,) * 2)

        machine.uptime.is_reachable = True
        again = await bench.start(replace(order, id="notebook-2", run='cd "$STOKER_NOTEBOOK"; cat new both kept'))
        assert (await again.ending()).code == 0
        assert server.lines[-3:] == ["there", "later", "old"]
        await again.remove()

        with ports.claim_any(()) as claim, socket.create_server(("127.0.0.1", port := ports.number(claim))):
            claim.close()
            crowded = await bench.start(server.order("run-2", ports=(port,)))
            ending = await crowded.ending()
        assert (ending.cause, ending.explanation) == ("displaced", f"found port {port} taken on its machine")
        assert await crowded.begun(print) is None

        lacking = await server.prepare("true", data={"sets": "/no/such/folder"})
        failed = await lacking.start(server.order("run-3"))
        ending = await failed.ending()
        assert ending.cause == "unstarted"
        assert ending.explanation.startswith("/no/such/folder, in its `data`, is not on the server.")
        bench.release()
        await asyncio.gather(crowded.remove(), failed.remove())
        await until(lambda: not server.left() and not machine.holds)

    play(scenario)


def test_the_machine_reads_a_bucket_and_keeps_an_output_for_which_the_server_has_no_room(play, bucket, monkeypatch):  # noqa: F811
    def refuse(*_):
        raise SpecError("The disk is full.")

    async def scenario(server, machine):
        bucket.put({"train/rows": b"rows"})
        run, data = 'cp "$STOKER_DATA/train/rows" "$STOKER_OUTPUT"', {"train": f"{bucket.url}/train/"}
        bench = await server.prepare(run, bucket.credentials, data=data)
        with monkeypatch.context() as patch:
            patch.setattr(transfer, "require_room", refuse)
            job = await bench.start(server.order())
            ending = await job.ending()
            assert (ending.code, ending.cause, ending.explanation.endswith("The disk is full.")) == (1, "lost", True)
            bench.release()
            await job.remove()
        assert "leaves the files of train on far for now. The disk is full." in server.events
        assert (machine.holds, server.tasks.unfetched("far"), files_in(server.out)) == ([], ["run-1"], [])

        machine.kill_outpost()  # so that there is a new link
        await until(lambda: not server.left())
        assert (server.out / "rows").read_text() == "rows"

    play(scenario)
