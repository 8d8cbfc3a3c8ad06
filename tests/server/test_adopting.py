"""The order in which a server that starts takes over what the last one left."""

import asyncio
from contextlib import closing
from unittest.mock import AsyncMock, Mock

from stoker.control.control import Control, Limits
from stoker.control.endpoints.slot import Slot
from stoker.home import Home
from stoker.pools.everywhere import Everywhere
from stoker.pools.interface import Berth, Server
from stoker.pools.local.pool import LocalPool
from stoker.store.store import Store


class SlowToLook(Everywhere):
    async def survivors(self, on_problem):
        for _ in range(100):
            await asyncio.sleep(0)
        self.had_prepared = self.prepare.called
        return []


def test_no_replica_is_started_beside_a_survivor_and_one_that_is_retired_at_once_is_let_go(stack):
    stack.start().write("endpoints: {web: {run: sleep 999, health: /}}")
    stack.run("apply", "--no-wait")
    stack.kill()

    async def restart(store, storage):
        pool = SlowToLook(storage, LocalPool(storage, 0))
        pool.prepare = Mock(side_effect=lambda *_: asyncio.Future())
        control = Control(store, storage, pool, Mock(), Limits(1 << 40, (), False))
        await control.load()
        fleet = control.registry.endpoints["web"].rollout.candidate
        assert not pool.had_prepared
        assert fleet.is_preparing

        server, berth = AsyncMock(Server), AsyncMock(Berth)
        fleet.slots.append(slot := Slot(fleet, server, berth))
        slot.retire()
        await asyncio.wait([slot.task])
        server.stop.assert_awaited_once()
        berth.give_up.assert_awaited_once()
        await control.registry.close(asyncio.sleep(0))

    with closing(Store(Home().database)) as store:
        asyncio.run(restart(store, Home().storage))
