"""Which of this server's pods stand between a pending one and a node."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from stoker.core.cluster.nodes import Node, Room, Tenant
from stoker.core.cluster.obstacles import Verdict
from stoker.core.cluster.pods import Pod
from stoker.core.cluster.survey import Survey
from stoker.core.holdup import Shortfall


@dataclass(frozen=True)
class Own:
    """One of this server's pods that has a node."""

    tenant: Tenant
    pod: Pod
    is_going: bool

    @property
    def name(self) -> str:
        return self.tenant.owners[0][1]


@dataclass(frozen=True)
class Prospect:
    shortfalls: tuple[Shortfall, ...] = ()
    is_being_cleared: bool = False  # those that are going will leave enough


def prospect_on_nodes(survey: Survey, own: Sequence[Own], resource: str, said: str) -> Prospect:
    """`said` is the scheduler's message. It may find a node full on which the pods that we know leave room."""
    cluster, needs, found = survey.cluster, survey.ask.needs, []
    nodes = [node for fit in survey.usable if fit.verdict is not Verdict.BUSY for node in fit.nodes]
    full = {node for node in nodes if not _is_enough(cluster.free[node], needs)}
    has_strangers = nodes_lacking(resource, said) > len(full)
    for node in (node for node in nodes if node in full or has_strangers):
        there = [each for each in own if each.tenant.node == node.name]
        if (going := [each for each in there if each.is_going]) and _is_enough(_without(going, node, survey), needs):
            return Prospect(is_being_cleared=True)
        holders = [each for each in there if each.tenant.needs.get(resource)]
        if holders and resource in needs and _is_enough(_without([*holders, *going], node, survey), needs):
            found.append(
                Shortfall(max(needs[resource] - cluster.free[node].get(resource, 0), 1), _gpus(holders, resource))
            )
    return Prospect(tuple(found))


def prospect_without_nodes(pod: Pod, own: Sequence[Own], resource: str, said: str) -> Prospect:
    """A node counts if one of ours got there on no easier terms. Nothing is taken to be free on it."""
    if not (needed := int(pod.needs.get(resource, 0))) or not nodes_lacking(resource, said):
        return Prospect()
    holders = [each for each in own if each.tenant.needs.get(resource)]
    nodes = dict.fromkeys(each.tenant.node for each in holders if _shows_the_way(each.pod, pod))
    return prospect_among([[each for each in holders if each.tenant.node == node] for node in nodes], resource, needed)


def prospect_among(groups: Sequence[Sequence[Own]], resource: str, lacking: int) -> Prospect:
    """Where so many GPUs have to be given up within any one of the groups."""

    def held(pods: Iterable[Own]) -> int:
        return sum(each.tenant.needs.get(resource, 0) for each in pods)

    if any(held(each for each in group if each.is_going) >= lacking for group in groups):
        return Prospect(is_being_cleared=True)
    return Prospect(tuple(Shortfall(lacking, _gpus(group, resource)) for group in groups if held(group) >= lacking))


def nodes_lacking(resource: str, said: str) -> int:
    found = re.search(rf"([0-9]+) Insufficient {re.escape(resource)}(?![\w-]|\.\w)", said.partition("preemption:")[0])
    return int(found[1]) if found else 0


def _gpus(pods: Sequence[Own], resource: str) -> tuple[tuple[str, int], ...]:
    return tuple(sorted((each.name, held) for each in pods if (held := each.tenant.needs.get(resource, 0))))


def _without(pods: Collection[Own], node: Node, survey: Survey) -> Room:
    return survey.cluster.free_on(node, frozenset(each.tenant for each in pods))


def _is_enough(room: Room, needs: Room) -> bool:
    return all(room.get(name, need) >= need for name, need in needs.items())


def _shows_the_way(placed: Pod, pod: Pod) -> bool:
    is_selected = set(pod.selector) <= set(placed.selector) and pod.affinity in (None, placed.affinity)
    return is_selected and set(placed.tolerations) <= set(pod.tolerations)
