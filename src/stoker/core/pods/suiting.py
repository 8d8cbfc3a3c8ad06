"""A workload's builds and weights against the cards and drivers that its pod may meet, as far as labels tell."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from stoker.core.cluster.hardware import BY_SELECTOR, Hardware, hardware_for
from stoker.core.cluster.nodes import Cluster
from stoker.core.cluster.pods import Pod
from stoker.core.cluster.refusals import softened
from stoker.core.cluster.survey import Survey
from stoker.core.cluster.waiting import growth_doubt
from stoker.core.compat.model import Target
from stoker.core.findings import Finding, Rule, error, warning
from stoker.core.gpus.suitability import Unsuitable, sift
from stoker.core.gpus.supposed_cards import cards_like
from stoker.core.models.payload import Payload
from stoker.core.pods.outline import PlaceOf, Set
from stoker.core.pods.resources import unheard_of
from stoker.spec.gpu import GpuRequest


def against_hardware(
    kind: Set, pod: Pod, payload: Payload, cluster: Cluster | None, place_of: PlaceOf, given: Sequence[Target] = ()
) -> Iterator[Finding]:
    """`given` are assumed where no node is known. With none, the types that it names are."""
    if cluster and (words := unheard_of(pod, cluster)):
        yield softened(error(Rule.NO_DEVICE_PLUGIN, place_of("gpu"), *words), growth_doubt(Survey(pod, cluster)))
        return
    gpu = GpuRequest(kind.gpus, None, kind.spec.gpu.types)
    met = hardware_for(pod, cluster) if cluster or not gpu.types else []
    supposed = given or ([Target()] if gpu.types else [])
    options = met or [Hardware(BY_SELECTOR, target, None, None, False) for target in supposed]
    failed = [(each, misfit) for each in options if (misfit := _misfit(each, gpu, payload))]
    if failed:
        first, misfit = failed[0]
        place, there = place_of(*misfit.setting), "such a card" if first.where == BY_SELECTOR else first.where
        if len(failed) < len(options):
            fix = f"Keep it off those with `gpu.type` or the pool's `node_selector`. Or: {misfit.fix}"
            yield warning(misfit.rule, place, f"It can't run on {there}, where it may be placed. {misfit.cause}", fix)
        else:
            doubt = growth_doubt(Survey(pod, cluster)) if cluster and not gpu.types else ""
            yield softened(error(misfit.rule, place, f"It can't run on {there}. {misfit.cause}", misfit.fix), doubt)
    if kind.gpus > 1 and met and all(each.is_shared for each in met):
        message = f"It asks for {kind.gpus} GPUs, and {met[0].where} has only slices of cards, of which it can use one."
        finding = error(Rule.GPU_COUNT_MISMATCH, place_of("gpu"), message, "Ask for 1, or use a pool of whole cards.")
        yield softened(finding, growth_doubt(Survey(pod, cluster)) if cluster else "")


def _misfit(hardware: Hardware, gpu: GpuRequest, payload: Payload) -> Unsuitable | None:
    try:
        sift(cards_like([hardware.target], gpu), gpu, replace(payload, is_binding=True))
    except Unsuitable as misfit:
        return misfit
    return None
