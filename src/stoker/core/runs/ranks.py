"""A job's processes, and what each is told so that it finds the others."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from stoker.spec.runs.distributed import Framework, RoleSpec
from stoker.spec.runs.job import JobSpec
from stoker.spec.task import TaskSpec

# A kubelet puts in a pod's number among those of its role, and the name of its gang's Service.
INDEX, PEERS = "$(STOKER_INDEX)", "$(STOKER_PEERS)"
_HOST = "127.0.0.1"
_TORCH_PORT, _TENSORFLOW_PORT = 29500, 2222  # in a pod, which has all ports to itself
_TORCHRUN = re.compile(r"\b(torchrun|torch\.distributed\.(run|launch))\b")
_NAMES_PEERS = re.compile(r"--(master[-_]addr|rdzv[-_]endpoint)")  # which may be on other machines
# Left to themselves, these listen on the address of the machine's name.
_ON_LOOPBACK = dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME", "TP_SOCKET_IFNAME"), "lo")


@dataclass(frozen=True)
class Rank:
    name: str  # "" for a job that is not distributed
    spec: TaskSpec
    is_awaited: bool = True  # otherwise it is stopped when those are done

    @property
    def role(self) -> str:
        return self.name.partition(" ")[0]


@dataclass(frozen=True)
class Briefing:
    cards: tuple[str, ...]  # those that it sees
    variables: dict[str, str]
    ports: tuple[int, ...] = ()  # on which it listens


def ranks_of(spec: JobSpec) -> list[Rank]:
    if spec.distributed is None:
        return [Rank("", spec)]
    if spec.distributed.framework == Framework.TORCH:
        return [Rank(f"rank {at}", spec) for at in range(spec.distributed.ranks)]
    roles = spec.distributed.roles
    # Under a chief with parameter servers, the workers are servers too, and never end.
    awaited = ("chief",) if "chief" in roles and "ps" in roles else ("chief", "worker")
    specs = {name: _in_role(spec, role) for name, role in roles.items()}
    return [Rank(f"{role} {index}", specs[role], role in awaited) for role, index in _members(spec)]


def specs_of(task: TaskSpec) -> list[TaskSpec]:
    """One for each of its ranks. A notebook is its own."""
    return [rank.spec for rank in ranks_of(task)] if isinstance(task, JobSpec) else [task]


def ports_needed(spec: JobSpec) -> int:
    if spec.distributed is None:
        is_process = spec.image is None and spec.build is None  # a container has its ports to itself
        return int(is_process and calls_torchrun(spec) and not _NAMES_PEERS.search(spec.run or ""))
    if spec.distributed.framework == Framework.TORCH:
        return 1
    return sum(role != "evaluator" for role, _ in _members(spec))


def briefings(
    spec: JobSpec, cards: Sequence[tuple[str, ...]], ports: Sequence[int], run: int, restarts: int
) -> list[Briefing]:
    """`cards` are those that each of `ranks_of(spec)` was granted."""
    if spec.distributed is None:
        variables = _unless_set(spec, _ON_LOOPBACK | _rendezvous(ports[0], run)) if ports else {}
        return [Briefing(cards[0], variables, tuple(ports))]
    if spec.distributed.framework == Framework.TORCH:
        return [_torch_briefing(spec, at, cards, ports[0], run, restarts) for at in range(len(cards))]
    return list(_tensorflow_briefings(spec, cards, ports))


def host_of(role: str, index: int | str, peers: str = PEERS) -> str:
    return f"{peers}-{role}-{index}.{peers}"


def told_in_a_cluster(spec: JobSpec, rank: Rank, run: int, restarts: int) -> dict[str, str]:
    """For all of its role in a distributed job, since they are the pods of one Job. Each is a node."""
    assert spec.distributed is not None
    if spec.distributed.framework == Framework.TORCH:
        first, own = host_of(rank.role, 0), host_of(rank.role, INDEX)
        variables = _torch_variables(spec, INDEX, False, (first, _TORCH_PORT), run, restarts)
        return variables | _rendezvous(_TORCH_PORT, run, first, own)
    cluster: dict[str, list[str]] = {}
    for role, index in (member for member in _members(spec) if member[0] != "evaluator"):
        cluster.setdefault(role, []).append(f"{host_of(role, index)}:{_TENSORFLOW_PORT}")
    config = json.dumps({"cluster": cluster, "task": {"type": rank.role, "index": INDEX}})
    return {"TF_CONFIG": config.replace(f'"{INDEX}"', INDEX)}


def _torch_briefing(
    spec: JobSpec, rank: int, cards: Sequence[tuple[str, ...]], port: int, run: int, restarts: int
) -> Briefing:
    """Card number LOCAL_RANK has to be the rank's own. Where one list can't do that for all, each is a node."""
    is_one_node = spec.gpu.count in (0, 1) and not calls_torchrun(spec)
    variables = _torch_variables(spec, rank, is_one_node, (_HOST, port), run, restarts)
    variables |= _unless_set(spec, _ON_LOOPBACK) | _rendezvous(port, run)
    seen = tuple(card for own in cards for card in own) if is_one_node else cards[rank]
    return Briefing(seen, variables, (port,) if rank == 0 else ())


def _torch_variables(
    spec: JobSpec, rank: int | str, is_one_node: bool, master: tuple[str, int], run: int, restarts: int
) -> dict[str, str]:
    world = spec.distributed.ranks if spec.distributed else 1
    layout = {
        "RANK": rank,
        "WORLD_SIZE": world,
        "LOCAL_RANK": rank if is_one_node else 0,
        "LOCAL_WORLD_SIZE": world if is_one_node else 1,
        "GROUP_RANK": 0 if is_one_node else rank,
        "GROUP_WORLD_SIZE": 1 if is_one_node else world,
        "ROLE_NAME": "default",
        "ROLE_RANK": rank,
        "ROLE_WORLD_SIZE": world,
        "MASTER_ADDR": master[0],
        "MASTER_PORT": master[1],
        "TORCHELASTIC_RESTART_COUNT": restarts,
        "TORCHELASTIC_MAX_RESTARTS": spec.retries,
        "TORCHELASTIC_RUN_ID": f"stoker-{run}",
        "TORCHELASTIC_USE_AGENT_STORE": False,  # rank 0 holds the store
        "PET_NNODES": world,
        "PET_NODE_RANK": rank,
    }
    defaults = {"TORCH_NCCL_ASYNC_ERROR_HANDLING": "1", "PET_NPROC_PER_NODE": str(spec.gpu.count or 1)}
    if world > 1 and not calls_torchrun(spec):  # or each rank would start a thread for every core
        defaults["OMP_NUM_THREADS"] = str(max(1, int(spec.cpu or 1)))
    return _unless_set(spec, defaults) | {key: str(each) for key, each in layout.items()}


def _rendezvous(port: int, run: int, first: str = _HOST, own: str = _HOST) -> dict[str, str]:
    """torchrun takes its flags' defaults from these. Without them, two jobs could meet on 29400 or 29500."""
    return {
        "PET_MASTER_ADDR": first,
        "PET_MASTER_PORT": str(port),
        "PET_RDZV_ENDPOINT": f"{first}:{port}",
        "PET_RDZV_ID": f"stoker-{run}",
        "PET_LOCAL_ADDR": own,
    }


def _tensorflow_briefings(spec: JobSpec, cards: Sequence[tuple[str, ...]], ports: Sequence[int]) -> Iterator[Briefing]:
    members = _members(spec)
    port_of = dict(zip((member for member in members if member[0] != "evaluator"), ports, strict=True))
    cluster: dict[str, list[str]] = {}
    for (role, _), port in port_of.items():
        cluster.setdefault(role, []).append(f"{_HOST}:{port}")
    for (role, index), rank, own in zip(members, ranks_of(spec), cards, strict=True):
        defaults = {"NCCL_SOCKET_IFNAME": "lo"}
        config = json.dumps({"cluster": cluster, "task": {"type": role, "index": index}})
        listens = (port_of[role, index],) if (role, index) in port_of else ()
        yield Briefing(own, _unless_set(rank.spec, defaults) | {"TF_CONFIG": config}, listens)


def _members(spec: JobSpec) -> list[tuple[str, int]]:
    roles = spec.distributed.roles if spec.distributed else {}
    return [(name, index) for name, role in roles.items() for index in range(role.count)]


def _in_role(spec: JobSpec, role: RoleSpec) -> JobSpec:
    own = {key: value for key in ("gpu", "cpu", "memory", "run") if (value := getattr(role, key)) is not None}
    return spec.model_copy(update=own | {"env": spec.env | role.env, "args": None if role.run else spec.args})


def calls_torchrun(spec: TaskSpec) -> bool:
    return bool(_TORCHRUN.search(spec.run or " ".join(spec.args or ())))


def _unless_set(spec: TaskSpec, variables: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if name not in spec.env and name not in spec.secrets}
