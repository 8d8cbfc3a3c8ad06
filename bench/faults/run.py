"""Traffic and changes on the same cards at once, while faults strike, and then the audit."""

import itertools
import random
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from bench.faults import answers, audit
from bench.faults.engine import Engine
from bench.faults.owner import Owner
from bench.faults.rig import Rig
from bench.faults.strikes import Strikes
from bench.processes import MIB
from stoker import StokerError


def run(rig: Rig, engine: Engine | None, seed: int, rounds: int, pause: float) -> dict[str, Counter[str]]:
    """What happened, and how often. Raises Failure."""
    sockets_at_first = audit.count_sockets(rig)
    owner = Owner(rig, engine, random.Random(f"{seed} owner"))
    strikes = Strikes(rig, engine, random.Random(f"{seed} faults"), pause)
    owner.set_up()
    is_over, outcomes, acts = threading.Event(), [], itertools.cycle(owner.acts)

    def call(name: str, chance: random.Random) -> None:
        route = "stream" if name == "streamed" else "predict"
        tokens = [f"{chance.getrandbits(64):x}" for _ in range(1 if route == "stream" else chance.randint(1, 5))]
        outcomes.append(answers.ask(rig, name, route, tokens)[0])

    def watch_cards(_: random.Random) -> None:
        life = rig.life
        try:
            audit.check_reservations(rig)
        except StokerError:
            if rig.was_up_since(life):
                raise

    def repeat(number: int, step: Callable[[random.Random], None], gap: float) -> None:
        chance = random.Random(f"{seed} {number}")
        while not is_over.wait(chance.expovariate(1 / gap)):
            if rig.was_up_since(rig.life):
                step(chance)

    loops = [(partial(call, name), pause) for name in (*owner.endpoints, "batched", "batched", "streamed")]
    loops += [(lambda _: owner.attempt(next(acts)), pause), (watch_cards, pause / 2)]
    with ThreadPoolExecutor(len(loops)) as threads:
        running = [threads.submit(repeat, number, *loop) for number, loop in enumerate(loops)]
        try:
            for _ in range(rounds):
                if not any(each.done() for each in running):
                    strikes.play_round()
        finally:
            is_over.set()
    for each in running:
        each.result()

    audit.check_runs(rig, owner, strikes.full_disks)
    audit.check_endpoints(rig, owner)
    audit.check_secrets(rig, owner)
    owner.read_ledger()
    audit.check_book((rig.book / "totals").read_text(), (rig.client.gpus()[0].memory_bytes or 0) / MIB, strikes.cuts)
    runs = Counter(each.state for each in rig.client.runs(limit=1000))
    audit.check_leftovers(rig, owner, engine, sockets_at_first)
    audit.check_log(rig)
    return {"faults": strikes.tally, "requests": Counter(outcomes), "changes": owner.tally, "runs": runs}
