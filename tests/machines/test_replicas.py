"""Replicas through a real outpost that is a process of this machine, driven as control drives them."""

import asyncio
import json
import os
import socket
import time
from dataclasses import replace

import pytest
import uvloop

from stoker.core.gpus.cards import Card
from stoker.gateway.link import Link
from stoker.home import Storage
from stoker.host import health
from stoker.host.remote.fetcher import Fetcher, Wanted
from stoker.pools.interface import Blueprint, PodLost, StartFailed
from stoker.pools.machines.calling.outposts import Outposts
from stoker.pools.machines.replicas.pool import Replicas
from stoker.pools.place import Grounds
from stoker.spec.errors import SpecError
from stoker.spec.model import RemoteModel
from stoker.spec.pins import Pin, Pins
from stoker.spec.places.machine import MachinePoolSpec
from stoker.spec.project import parse_endpoint
from tests.harness import PATIENCE, is_running, recording_in
from tests.hosted_model import MODEL
from tests.machines import nearby

APP = """
import http.server, os

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(204)
        self.end_headers()

    do_POST = do_GET

http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
CODE = Pin("tree", "c" * 64, 0)


class Server:
    """What a server has for one machine. It is its workloads' Observer."""

    def __init__(self, storage, machine):
        self.machine, self.sightings, self.lines, self.steps, self.holdups = machine, [], [], [], []
        self.event = self.output = recording_in(self.lines)
        self.outposts = Outposts(Grounds(storage, self.event, lambda _, seen: self.sightings.append(seen)))
        self.replicas = Replicas(self.outposts, {"far": machine}.get)

    def progress(self, what, done, total):
        self.steps.append(what)

    async def prepare(self, cards=(), secrets=None, code=CODE, files_pin=None, **keys):
        spec = parse_endpoint({"pool": "far", **({} if "run" in keys else {"model": "model.py:Model"}), **keys})
        blueprint = Blueprint(spec, Pins(code, files=files_pin), secrets or {}, {}, name="shop", pool=self.machine.pool)
        return await self.replicas.prepare(blueprint, list(cards), self)

    async def start(self, build, cards=(), share=None):
        berth, pids = await build.berth(cards, self.holdups.append), []
        try:
            replica = await berth.start(share, pids.append)
        except BaseException:
            await berth.give_up()
            raise
        return berth, replica, pids[0] if pids else replica.pid


class Caller:
    def __init__(self):
        self.link = Link(None, lambda: None)

    @classmethod
    async def of(cls, worker):
        await (caller := cls()).link.connect(worker.requests)
        return caller

    def ask(self, *instances):
        self.answered = asyncio.Future()
        assert self.link.forward(1, json.dumps({"instances": instances}).encode(), self)
        return self.answered

    def answer(self, status, body):
        self.answered.set_result(json.loads(body)["predictions"])


async def until(condition):
    while not condition():  # noqa: ASYNC110
        await asyncio.sleep(0.01)


@pytest.fixture
def storage(tmp_path):
    storage = Storage(tmp_path / "home")
    (code := storage.trees / CODE.key).mkdir(parents=True)
    (code / "model.py").write_text(MODEL)
    (code / "app.py").write_text(APP)
    return storage


@pytest.fixture
def play(tmp_path, storage):
    async def run(scenario, options):
        async with asyncio.timeout(PATIENCE), nearby.Machine(tmp_path, **options) as machine:
            await scenario(Server(storage, machine), machine)

    return lambda scenario, **options: uvloop.run(run(scenario, options))


def test_a_model_wakes_by_fork_outlives_a_broken_connection_and_is_prepared_again_after_a_stop(play, storage):
    (storage.trees / CODE.key / "weights").write_bytes(weights := os.urandom(6 << 20))

    async def scenario(server, machine):
        def cut_while_sending(what, done, total):
            server.steps.append(what)
            machine.uptime.cut()

        server.progress = cut_while_sending
        build = await server.prepare(gpu=0, secrets={"TOKEN": "hush"}, env={"BOTH": "its own"})
        assert (machine.boots, machine.holds) == (0, [])

        berth, worker, pid = await server.start(build)
        caller = await Caller.of(worker)
        assert await caller.ask("TOKEN", "MIRROR", "BOTH") == ["hush", "near", "its own"]
        assert set(server.steps) == {"Sending its code to the machine"}
        assert (machine.state / "trees" / CODE.key / "weights").read_bytes() == weights
        assert [hold.for_whom for hold in machine.holds] == ["shop"]

        machine.uptime.is_reachable = False
        machine.uptime.cut()
        answer = caller.ask("late")
        machine.uptime.is_reachable = True
        assert await answer == ["late"]

        caller.ask("die")
        await until(lambda: caller.link.is_lost)
        assert await worker.stop() == "exited with code 3"
        await berth.give_up()
        assert not machine.holds

        berth, worker, pid = await server.start(build)
        assert (worker.facts.origin, server.lines.count("loading")) == ("template", 1)
        caller = await Caller.of(worker)
        machine.depart("preempted", "was taken back by the cloud")
        await until(lambda: caller.link.is_lost and not is_running(pid))
        assert await worker.stop() == "was lost because its machine was taken back by the cloud"
        assert (server.sightings[-1].is_up, build.pids()) == (False, {})
        with pytest.raises(PodLost, match=r"^Its machine was taken back by the cloud\.$"):
            await berth.start(None, print)
        await berth.give_up()

        server.steps.clear()
        _, worker, _ = await server.start(build)
        assert await (await Caller.of(worker)).ask("again") == ["again"]
        assert (machine.boots, server.steps, server.lines.count("loading")) == (2, [], 2)

        with pytest.raises(StartFailed, match="no weights") as failure:
            await server.start(await server.prepare(gpu=0, env={"BROKEN": "no weights"}))
        assert 'File "model.py"' in failure.value.traceback
        assert not isinstance(failure.value, PodLost)
        with pytest.raises(StartFailed, match="snapshot of its code is no longer on the server's disk"):
            await server.prepare(gpu=0, code=replace(CODE, key="d" * 64))
        assert len(machine.holds) == 1

    play(scenario, pool=MachinePoolSpec(env={"MIRROR": "near", "BOTH": "the pool's"}))


def test_files_that_the_machine_cannot_download_come_by_way_of_the_server(play, storage):
    async def answer(reader, writer):
        method = (await reader.readuntil(b"\r\n\r\n")).split()[0]
        writer.write(b'HTTP/1.0 200 OK\r\ncontent-length: 7\r\netag: "1"\r\n\r\n' + b"weights" * (method == b"GET"))
        writer.close()

    async def scenario(server, machine):
        web = await asyncio.start_server(answer, "127.0.0.1", 0)
        address = f"http://127.0.0.1:{web.sockets[0].getsockname()[1]}/weights.bin"
        pin = await Fetcher(storage.downloads).pin(Wanted(RemoteModel(address), False), {}, server.progress)
        await server.start(await server.prepare(gpu=0, files=address, files_pin=pin))
        assert (machine.state / "downloads" / pin.key / "weights.bin").read_text() == "weights"
        assert server.lines[0].startswith("the server sends its files, which the machine could not download: ")

    with socket.socket() as dead_end:
        dead_end.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{dead_end.getsockname()[1]}"
        play(scenario, pool=MachinePoolSpec(env={"http_proxy": proxy, "no_proxy": "", "NO_PROXY": ""}))


def test_cards_are_known_by_index_and_read_ahead_of_each_start_and_end(play, tmp_path, libraries):
    (usage := tmp_path / "usage").mkdir()
    (tmp_path / "cards").write_text("0\nGPU-aaa L4 23034 23034\nGPU-bbb L4 23034 23034\n")
    seen = {"LD_LIBRARY_PATH": str(libraries), "STANDIN_CARDS": str(tmp_path / "cards"), "STANDIN_USAGE": str(usage)}

    async def scenario(server, machine):
        cards = [Card(f"VM-far-{index}", "L4", 23034 << 20, index) for index in range(3)]
        build = await server.prepare(cards, gpu="2GiB", env={"STANDIN_USAGE": str(usage)})
        _, first, first_pid = await server.start(build, ("VM-far-1",), 2 << 30)
        _, second, second_pid = await server.start(build, ("VM-far-1",), 2 << 30)
        assert [card.processes for card in server.sightings[-1].cards] == [
            {},
            {first_pid: 1000 << 20, second_pid: 1000 << 20},
        ]
        assert await (await Caller.of(second)).ask("CUDA_VISIBLE_DEVICES") == ["GPU-bbb"]
        await first.stop()
        assert server.sightings[-1].cards[1].processes == {second_pid: 1000 << 20}

        with pytest.raises(StartFailed, match=r"pool far has no card 2\. Its driver shows 2"):
            await server.start(build, ("VM-far-2",))
        assert len(machine.holds) == 2

        (tmp_path / "next").write_text("0\nGPU-aaa L4 23034 23034\nGPU-bbb L4 23034 23034 8.9 lost\n")
        (tmp_path / "next").rename(tmp_path / "cards")
        await until(lambda: server.sightings[-1].problem)
        with pytest.raises(StartFailed, match="The NVIDIA driver does not work"):
            await server.start(build, ("VM-far-0",))

    play(scenario, env=seen)


def test_a_command_is_tended_there_holds_no_machine_in_its_sleep_and_ends_with_its_server(play, storage):
    async def scenario(server, machine):
        _, failing, _ = await server.start(await server.prepare(run="no-such-program"))
        with pytest.raises(StartFailed, match="exited with code 127 while it was starting"):
            await failing.become_ready(server, is_trial=True)
        assert await failing.stop() == "exited with code 127"
        assert any("no-such-program" in line for line in server.lines)

        build = await server.prepare(run="exec python app.py", sleep_route="/sleep", wake_route="/wake", env={"A": "b"})
        _, command, pid = await server.start(build)
        await command.become_ready(server, is_trial=True)
        assert await health.ask("GET", command.port, "/", PATIENCE) == 204
        assert (await command.is_healthy(), await command.is_exposed()) == (True, False)

        launch = command.entering(("sh", "-c", "echo $A; ls"), None, False)
        entered = await asyncio.create_subprocess_exec(*launch.arguments, env=launch.env, cwd=launch.folder, stdout=-1)
        assert (await entered.communicate())[0].split() == [b"b", b"app.py", b"model.py"]
        with pytest.raises(SpecError, match="Leave --container out"):
            command.entering(("ls",), "side", False)

        assert (await command.post("/sleep", PATIENCE), machine.holds) == (None, [])
        assert (await command.post("/wake", PATIENCE), len(machine.holds)) == (None, 1)

        successor = Server(storage, machine)
        assert await successor.replicas.survivors([machine], pytest.fail) == []
        assert not is_running(pid)
        assert (await command.ending()).startswith("was lost because its machine was taken over by another server")
        server.outposts.close()

        _, _, pid = await successor.start(await successor.prepare(run="exec python app.py"))
        await successor.replicas.close()
        assert not is_running(pid)

    play(scenario)


def test_an_outpost_ends_what_a_vanished_server_left_and_clears_away_old_files(play, storage):
    async def scenario(server, machine):
        _, command, pid = await server.start(await server.prepare(run="exec python app.py"))
        await command.become_ready(server, is_trial=False)

        names = ("trees/old", "trees/pinned", "trees/new", "downloads/old", "envs/ancient", "envs/old", "envs/running")
        for name in (*names, f"trees/{CODE.key}"):
            (machine.state / name).mkdir(parents=True, exist_ok=True)
            days = {"new": 0, "ancient": 30, "running": 30}.get(name.partition("/")[2], 0.5)
            os.utime(machine.state / name, (0, time.time() - days * 86400 - (name == "envs/running")))
        user = await asyncio.create_subprocess_exec("cat", stdin=-1, env={"PATH": f"{machine.state}/envs/running:/bin"})
        await server.replicas.keep_only([Pins(files=Pin("tree", "pinned", 0))])
        gone = ["trees/old", "downloads/old", "envs/ancient"]
        await until(lambda: not any((machine.state / name).exists() for name in gone))
        await user.communicate(b"")
        left = {name for name in (*names, f"trees/{CODE.key}") if (machine.state / name).exists()}
        assert left - {"envs/old"} == {"trees/pinned", "trees/new", "envs/running", f"trees/{CODE.key}"}

        server.outposts.close()
        await until(lambda: not is_running(pid))

    play(scenario, arguments=("--patience", "0"))
