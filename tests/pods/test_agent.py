"""A real agent on loopback, driven as a server drives one in a pod."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import time

import pytest

from stoker.gateway.link import Link
from stoker.host.family import Heritage, Origin
from stoker.host.launcher import CannotStart
from stoker.pod.agent import line, messages
from stoker.pod.kit import Kit
from stoker.pools.agents.agent import Agent, Refused
from stoker.pools.orders import Orders
from stoker.spec.project import parse_endpoint
from stoker.worker.messages import PythonModel, Setting
from tests.harness import PATIENCE, is_running
from tests.hosted_model import MODEL


class World:
    """`port` leads to the agent through a proxy that can be cut or silenced."""

    def __init__(self, folder):
        self.folder, self.lines, self.is_silent, self.writers = folder, [], False, []
        (folder / "model.py").write_text(MODEL)

    async def start(self, *options, patience=PATIENCE, env=None):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.own_port = free.getsockname()[1]
        words = [str(self.own_port), messages.digest_of("token"), str(patience), *options]
        self.process = subprocess.Popen(  # noqa: ASYNC220
            [sys.executable, "-m", "stoker.pod.agent", *words], env={**os.environ, **(env or {})}
        )
        self.proxy = await asyncio.start_server(self._carry, "127.0.0.1", 0)
        self.port = self.proxy.sockets[0].getsockname()[1]
        return await self.connected()

    async def connected(self, token="token"):
        agent = Agent(token, lambda: None, lambda: self.lines.append("leaving"))
        while True:
            try:
                await agent.connect(self.port)
                return agent
            except OSError:
                await asyncio.sleep(0.02)

    def cut(self):
        for writer in self.writers:
            writer.transport.abort()

    def output(self, text):
        self.lines.append(text)

    async def replica(self, agent, key="a", cards=(), **env):
        source = PythonModel((str(self.folder),), "model", "Model", str(self.folder), None)
        heritage = Heritage(source, Setting(str(self.folder), env, {}), "", (), bool(cards), Origin.TEMPLATE)
        agent.observers[key] = self
        await agent.lodge(key, "tag", heritage, Kit(), "")
        order = Orders(parse_endpoint({"model": "model.py:Model"})).for_a_replica(heritage, cards, None, 1)
        pids = []
        call, started, requests = await agent.start(key, order, pids.append)
        link = Link(None, lambda: None)
        await link.connect(requests)
        return Replica(call, started, link, pids[0])

    async def _carry(self, reader, writer):
        async def copy(source, target):
            try:
                while data := await source.read(1 << 16):
                    if not self.is_silent:
                        target.write(data)
                        await target.drain()
            finally:
                target.close()

        try:
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.own_port)
        except OSError:
            return writer.close()
        self.writers += [writer, far_writer]
        return await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer), return_exceptions=True)


class Replica:
    def __init__(self, call, started, link, pid):
        self.call, self.origin, self.link, self.pid = call, started.origin, link, pid

    def ask(self, instance):
        self.answered = asyncio.Future()
        assert self.link.forward(1, json.dumps({"instances": [instance]}).encode(), self)
        return self.answered

    def answer(self, status, body):
        self.answered.set_result(json.loads(body)["predictions"][0])


@pytest.fixture
def play(tmp_path):
    world = World(tmp_path)

    async def within_limits(scenario):
        try:
            await asyncio.wait_for(scenario(world), PATIENCE)
        finally:
            world.proxy.close()
            world.cut()
            await asyncio.sleep(0.01)

    yield lambda scenario: asyncio.run(within_limits(scenario))
    world.process.kill()
    world.process.wait()


async def until(condition):
    while not condition():  # noqa: ASYNC110
        await asyncio.sleep(0.005)


def test_replicas_are_forked_relayed_and_reported_on(play):
    async def scenario(world):
        agent = await world.start()
        first = await world.replica(agent)
        assert first.link.description
        assert world.lines == ["loading"]
        assert await first.ask("x" * 12_000_000) == "x" * 12_000_000  # more than the window, both ways
        assert "killed" in await agent.stop(first.call)
        assert not is_running(first.pid)

        second = await world.replica(agent)
        assert (second.origin, world.lines) == ("template", ["loading"])
        second.ask("die")
        await until(lambda: second.link.is_lost)
        assert await agent.stop(second.call) == "exited with code 3"

        with pytest.raises(CannotStart) as caught:
            await world.replica(agent, "b", BROKEN="CUDA out of memory")
        assert caught.value.failure.is_out_of_gpu_memory
        assert "in load" in caught.value.failure.traceback

        template = agent.pids["a"]["template"]
        agent.dismiss("a")
        await until(lambda: not is_running(template))
        world.process.terminate()
        await until(lambda: "leaving" in world.lines)

    play(scenario)


def test_a_broken_or_silent_connection_loses_and_repeats_nothing(play, monkeypatch):
    async def scenario(world):
        agent = await world.start()
        replica, cuts = await world.replica(agent), 0
        text = "".join(map(str, range(1_500_000)))
        answered = replica.ask(text)
        while not answered.done():
            await asyncio.sleep(0.002 * (cuts := cuts + 1))
            world.cut()
            await agent.disconnected()
            await agent.connect(world.port)
        assert answered.result() == text
        assert cuts > 1

        monkeypatch.setattr(line, "BEAT_SECONDS", 0.02)
        world.cut()
        await agent.disconnected()
        await agent.connect(world.port)
        world.is_silent, answered = True, replica.ask(2)
        await agent.disconnected()
        monkeypatch.undo()
        world.is_silent = False
        await agent.connect(world.port)
        assert await answered == 2
        assert is_running(replica.pid)

    play(scenario)


def test_only_its_server_gets_in_and_the_next_one_keeps_the_templates(play, monkeypatch):
    async def scenario(world):
        replica = await world.replica(await world.start())
        with pytest.raises(Refused, match="does not know this server's token"):
            await world.connected("wrong")
        reader, writer = await asyncio.open_connection("127.0.0.1", world.own_port)
        writer.write(b"GET / HTTP/1.1\r\n" + b"x" * 5000)
        await asyncio.gather(reader.read(), return_exceptions=True)  # it hangs up
        assert await replica.ask(1) == 1
        writer.close()
        with monkeypatch.context() as patch:
            patch.setattr("stoker.pools.agents.agent.PROTOCOL", 0)
            with pytest.raises(Refused, match="another version"):
                await world.connected()

        heir = await world.connected()
        assert heir.guests == {"a": "tag"}
        assert not is_running(replica.pid)
        assert (await world.replica(heir)).origin == "template"

    play(scenario)


def test_it_ends_with_its_workers_when_no_server_comes_back(play):
    async def scenario(world):
        replica = await world.replica(await world.start(patience=1))
        world.cut()
        began = time.monotonic()
        assert await asyncio.to_thread(world.process.wait) == 0
        assert time.monotonic() - began >= 1
        assert not is_running(replica.pid)

    play(scenario)


def test_a_reading_of_the_card_comes_ahead_of_each_start_and_end(play, tmp_path, libraries, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    (tmp_path / "cards").write_text("0\nGPU-a L4 24000 24000\n")
    (tmp_path / "usage").mkdir()
    paths = {"STANDIN_CARDS": tmp_path / "cards", "STANDIN_USAGE": tmp_path / "usage", "LD_LIBRARY_PATH": libraries}

    async def scenario(world):
        agent = await world.start("cards", env=paths)
        assert [(card.id, card.memory_bytes) for card in agent.readings.cards] == [("GPU-a", 24000 << 20)]
        replica = await world.replica(agent, cards=("GPU-a",))
        assert agent.readings.cards[0].processes == {replica.pid: 1000 << 20}
        await agent.stop(replica.call)
        assert agent.readings.cards[0].used_bytes == 0

    play(scenario)
