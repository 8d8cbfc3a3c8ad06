"""What a revision's worker processes are told, and what is made of their reports, wherever they run."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from stoker.core.gpus.footprint import allocator_cap
from stoker.host.family import Heritage, Origin
from stoker.host.launcher import CannotStart
from stoker.pools.interface import ReplicaFacts, StartFailed
from stoker.spec.choices import KernelChoice
from stoker.spec.endpoint import EndpointSpec
from stoker.worker.messages import BeReplica, Kernel, Ready, Share, SklearnModel


class Orders:
    def __init__(self, spec: EndpointSpec, why_no_card: str = "no NVIDIA card was found") -> None:
        self._spec = spec
        self._why_no_card = why_no_card
        self._kernel: Kernel | None = "stock" if spec.kernel is KernelChoice.STOCK else None
        self._has_started = False

    def for_a_replica(self, heritage: Heritage, cards: tuple[str, ...], share: int | None, cores: int) -> BeReplica:
        spec, is_simulated = self._spec, bool(cards) and not heritage.uses_cards
        is_capped = spec.gpu.memory is not None and not is_simulated
        return BeReplica(
            source=heritage.source,
            setting=heritage.setting,
            cards=cards,
            are_simulated=is_simulated,
            share=Share(share, allocator_cap(share) if is_capped else None) if share else None,
            threads=spec.threads or math.ceil(spec.cpu or cores),
            card_required=not spec.gpu.is_auto,
            kernel=self._kernel,
            is_first=not self._has_started,
        )

    def note_ready(self, order: BeReplica, ready: Ready, origin: Origin, phases: dict[str, float]) -> ReplicaFacts:
        self._kernel, self._has_started = ready.kernel, True  # the kernel trial is run once, not on every wake
        return ReplicaFacts(
            device="simulated" if order.are_simulated else ready.device,
            note=ready.note if order.cards else self._why_on_the_cpu(order),
            kernel=ready.kernel,
            batch=ready.batch,
            sample=ready.sample,
            origin=origin,
            phases=phases,
        )

    def _why_on_the_cpu(self, order: BeReplica) -> str | None:
        if isinstance(order.source, SklearnModel):
            return "scikit-learn can't use a GPU"
        return self._why_no_card if self._spec.gpu.is_auto else None


@contextmanager
def reporting(copy: str | None) -> Iterator[None]:
    """Raises StartFailed. The user knows their files by their place in the project, not by that in this `copy`."""
    try:
        yield
    except CannotStart as error:
        failure = error.failure
        summary, traceback = (
            text.replace(copy.rstrip("/") + "/", "") if copy else text for text in (failure.summary, failure.traceback)
        )
        raise StartFailed(summary, traceback, failure.is_out_of_gpu_memory) from None
    except OSError as error:
        raise StartFailed(f"A worker process could not be started: {error}") from None
