"""The rule on GPUs that are held round the clock."""

from collections.abc import Iterator, Mapping, Sequence

from stoker.core.cluster.hardware import Hardware
from stoker.core.cluster.resources import GPU
from stoker.core.cluster.workloads import Life, PodSet, Workload
from stoker.core.findings import Finding, Rule, note
from stoker.core.wording import counted, format_figure
from stoker.facts.machines import HOURS_A_MONTH, Machine

_FIXES = {
    "InferenceService": "Set `minReplicas: 0`, if its callers can wait for a start.",
    "Notebook": "Stop it when it is not in use, or turn on the notebook controller's culling (ENABLE_CULLING).",
    "RayCluster": "Set `enableInTreeAutoscaling: true`, and `minReplicas: 0` on the GPU group.",
    "RayJob": "Set `shutdownAfterJobFinishes: true`, or its cluster outlives the job.",
    "Pod": "If its work ends, set `restartPolicy: Never` or make it a Job.",
}
_FIX = "If it is idle at night and on weekends, stop it then: 50 working hours are 30% of a week."


def check_cost(workload: Workload, options: Mapping[int, Sequence[Hardware]]) -> Iterator[Finding]:
    """`options` are by the index of the pod set."""
    holders = {at: each for at, each in enumerate(workload.pod_sets) if each.pod.gpus and each.count}
    if workload.life is not Life.STAYS or not holders:
        return
    first = next(iter(holders.values()))
    held = counted(workload.gpus_total, "GPU")
    if first.is_on_every_node:
        held += " of each node"
    message = f"It holds {'at least ' * first.pod.is_count_open}{held} round the clock."
    priced = [found for at, each in holders.items() if (found := _cheapest(each, options[at]))]
    if len(priced) == len(holders) and not first.is_on_every_node:
        message += f" {_price(priced)}"
    place = next(each.gpu_place for each in first.pod.containers if each.gpus)
    yield note(Rule.ALWAYS_ON, place, message, _FIXES.get(workload.kind, _FIX))


def _cheapest(pod_set: PodSet, options: Sequence[Hardware]) -> tuple[float, Machine, bool] | None:
    """An hour of its cards' part of the machine, and whether it might land on a dearer one. A slice has no price."""
    machines = {each.machine for each in options if each.machine and each.machine.price and not each.is_shared}
    machines = {each for each in machines if each.cards >= pod_set.pod.gpus}
    if not machines or GPU not in pod_set.pod.needs:
        return None
    machine = min(machines, key=lambda each: ((each.price or 0) / each.cards, each.name))
    hourly = (machine.price or 0) / machine.cards * pod_set.pod.gpus * pod_set.count
    return hourly, machine, any(each.machine != machine for each in options)


def _price(priced: Sequence[tuple[float, Machine, bool]]) -> str:
    monthly = sum(hourly for hourly, _, _ in priced) * HOURS_A_MONTH
    bound = "at least" if any(may_be_more for _, _, may_be_more in priced) else "about"
    bases = dict.fromkeys(_basis(machine) for _, machine, _ in priced)
    return f"That is {bound} ${monthly:,.0f} a month at the list price of {' and '.join(bases)}."


def _basis(machine: Machine) -> str:
    when = f"{machine.priced_on}" if machine.priced_on else "unverified"
    hourly = f"${format_figure(machine.price or 0)} an hour{f' for {machine.cards} cards' if machine.cards > 1 else ''}"
    return f"{machine.name} ({', '.join(filter(None, [hourly, machine.region, when]))})"
