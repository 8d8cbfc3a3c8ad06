"""What each endpoint and notebook would hold if it never slept."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from stoker.core import hosted
from stoker.core.cost.freeing import Sleeper
from stoker.core.gpus.layout import Layout
from stoker.pools.interface import StartFailed
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.notebook import NotebookSpec
from stoker.spec.places.platform import PlatformPoolSpec
from stoker.store.records import WorkloadRecord

if TYPE_CHECKING:
    from stoker.control.control import Control


class Sleepers:
    def __init__(self, control: "Control") -> None:
        self._control = control
        self._known: dict[str, tuple[object, Sleeper | None]] = {}  # each with what it was worked out from

    def by_pool(self) -> Mapping[str, list[Sleeper]]:
        layout, known, self._known = self._control.room.layout, self._known, {}
        found = defaultdict[str, list[Sleeper]](list)
        sizes = {name: [(card.id, card.capacity) for card in layout.cards_of(name)] for name in layout.pools}

        def add(record: WorkloadRecord, spec: EndpointSpec | NotebookSpec, revision: object) -> None:
            basis = (record, revision, layout.declared, sizes.get(spec.pool))
            if (kept := known.get(record.name)) is None or kept[0] != basis:
                kept = basis, self._sleeper(record, spec, layout) if spec.pool in sizes else None
            self._known[record.name] = kept
            if kept[1]:
                found[spec.pool].append(kept[1])

        for endpoint in self._control.registry.endpoints.values():
            if (fleet := endpoint.rollout.main).is_proven:
                add(endpoint.record, fleet.version.spec, fleet.version.record)
        for notebook in self._control.notebooks.by_name.values():
            add(notebook.definition.record, notebook.definition.spec, notebook.definition.revision)
        return found

    def _sleeper(self, record: WorkloadRecord, spec: EndpointSpec | NotebookSpec, layout: Layout) -> Sleeper | None:
        pool, cards = layout.pools[spec.pool], layout.cards_of(spec.pool)
        count, memory = spec.gpu.count or 0, spec.gpu.memory
        if isinstance(spec, EndpointSpec):
            count, memory = layout.gpus_in_its_pod(spec), None
            with suppress(StartFailed):
                if need := self._control.registry.endpoints[record.name].rollout.main.need():
                    count, memory = need.count, need.memory
        largest = max((card.memory_bytes or 0 for card in cards), default=0)
        if not (held := (min(1, memory / largest) if largest else 1) if memory else count):
            return None
        price = hosted.hourly_price(spec, pool)[1] if isinstance(pool, PlatformPoolSpec) else None
        is_simulated = bool(pool.simulate_gpus) or any(card.is_simulated for card in cards)
        return Sleeper(record.payer, held, price, is_simulated)
