"""`stoker`, whose SSH pools are each a nearby machine in the folder that MACHINE names, with the stand-in's cards."""

import json
import os

from stoker.cli.main import app
from stoker.core.gpus.cards import Card
from stoker.core.machines.sighting import MachineSighting
from stoker.pools.machines import place
from tests.machines import nearby


class Machine(nearby.Machine):
    def __init__(self, name, pool, grounds):
        super().__init__(os.environ["MACHINE"], name, pool, json.loads(os.environ["MACHINE_ENV"]))

    def set_pool(self, pool):
        self.pool = pool

    async def close(self):
        await self.__aexit__()


async def survey(name, pool, grounds):
    grounds.on_sighting(name, MachineSighting(pool.host, (Card("GPU-aaa", "NVIDIA L4", 23034 << 20),)))
    return []


place.OwnedMachine, place.owned.survey = Machine, survey
app()
