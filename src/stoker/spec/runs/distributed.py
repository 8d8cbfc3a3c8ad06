"""`distributed`: a job of several processes that start together."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated, Any

from pydantic import Field

from stoker.spec.errors import Collector
from stoker.spec.gpu import GpuRequest
from stoker.spec.reading import fields, shapes
from stoker.spec.reading.keys import Key, Keys
from stoker.spec.reading.section import Section
from stoker.spec.reading.values import read_integer
from stoker.spec.task import TASK_KEYS, TASK_SLIPS, refuse_auto
from stoker.spec.variables import refuse_variables_in_both

MOST_RANKS = 64


class Framework(StrEnum):
    TORCH = "torch"
    TENSORFLOW = "tensorflow"


class RoleSpec(Section):
    """What it leaves out is the job's."""

    count: Annotated[int, fields.integer(1, MOST_RANKS, "How many processes have this role. By default, 1.")] = 1
    gpu: Annotated[GpuRequest | None, TASK_KEYS["gpu"]] = None
    cpu: Annotated[float | None, TASK_KEYS["cpu"]] = None
    memory: Annotated[int | None, TASK_KEYS["memory"]] = None
    env: Annotated[dict[str, str], fields.variables("Added to the job's.")] = Field(default_factory=dict)
    run: Annotated[str | None, TASK_KEYS["run"]] = None


ROLE_KEYS = Keys(
    "a role",
    "count: 2",
    RoleSpec.file_keys(),
    {"count": "replicas ranks"} | {key: TASK_SLIPS[key] for key in ("gpu", "cpu", "memory", "env", "run")},
)


def _read_role(data: object) -> RoleSpec:
    found = Collector()
    values = ROLE_KEYS.read(ROLE_KEYS.entries({"count": data} if isinstance(data, int | str) else data), found)
    if "gpu" in values:
        refuse_auto(values["gpu"], found)
    found.raise_any()
    return RoleSpec(**values)


_ROLES = Keys(
    "`roles`",
    "worker: {count: 2}",
    {
        name: Key(_read_role, shapes.either(shapes.integer(1, MOST_RANKS), ROLE_KEYS.schema()), description)
        for name, description in {
            "chief": "Leads the training, and saves the model.",
            "worker": "Computes gradients.",
            "ps": "A parameter server.",
            "evaluator": "Evaluates checkpoints beside the training.",
        }.items()
    },
    slips={"chief": "master coordinator", "ps": "parameter_server"},
)


def _read_roles(data: object) -> dict[str, RoleSpec]:
    if isinstance(data, dict):  # a role with nothing under it is one process
        data = {name: {} if role is None else role for name, role in data.items()}
    found, entries = Collector(), _ROLES.entries(data)
    roles = _ROLES.read(entries, found)
    if _ROLES.lacks(entries, "chief") and _ROLES.lacks(entries, "worker"):
        found.add("Nothing here would train. Add a `chief` or a `worker`.")
    for name in ("chief", "evaluator"):
        if name in roles and roles[name].count > 1:
            found.add(f"TensorFlow allows one {name}. Leave `count` out.", name)
    if (total := sum(role.count for role in roles.values())) > MOST_RANKS:
        found.add(f"These are {total} processes, and the limit is {MOST_RANKS}.")
    found.raise_any()
    return {name: roles[name] for name in _ROLES.known if name in roles}


class DistributedSpec(Section):
    framework: Annotated[
        Framework, fields.choice(Framework, "Whose variables the ranks get. By default torch, unless it has `roles`.")
    ] = Framework.TORCH
    ranks: Annotated[int, fields.integer(1, MOST_RANKS, "How many processes. Each gets the job's `gpu`.")] = 1
    roles: Annotated[
        dict[str, RoleSpec], Key(_read_roles, _ROLES.schema(), "TensorFlow's roles, in place of `ranks`.")
    ] = Field(default_factory=dict)


DISTRIBUTED_KEYS = Keys(
    "`distributed`",
    "ranks: 2",
    DistributedSpec.file_keys(),
    slips={"ranks": "count replicas workers world_size nproc nproc_per_node processes", "framework": "type kind"},
    unsupported=dict.fromkeys(("nodes", "nnodes"), "All ranks run on one machine. Give their number in `ranks`."),
)
_ALIASES = {"pytorch": "torch", "tf": "tensorflow"}


def _read_distributed(data: object) -> DistributedSpec:
    """TensorFlow's `ranks` are its workers."""
    if isinstance(data, int | str):
        return DistributedSpec(ranks=read_integer(data, 1, MOST_RANKS))
    found, entries = Collector(), DISTRIBUTED_KEYS.entries(data)
    if alias := _ALIASES.get(str(entries.get("framework")).lower()):
        entries["framework"] = alias
    values = DISTRIBUTED_KEYS.read(entries, found)
    framework = values.get("framework", Framework.TENSORFLOW if "roles" in entries else Framework.TORCH)
    if "roles" in entries and framework == Framework.TORCH:
        found.add("Only TensorFlow has roles. For PyTorch, give the number of `ranks`.", "roles")
    elif "roles" in entries and "ranks" in entries:
        found.add("Each role has its own `count`. Leave `ranks` out.", "ranks")
    elif DISTRIBUTED_KEYS.lacks(entries, "roles") and DISTRIBUTED_KEYS.lacks(entries, "ranks"):
        found.add("Give the number of `ranks`, or TensorFlow's `roles`.")
    found.raise_any()
    if framework == Framework.TORCH:
        return DistributedSpec(**values)
    roles = values.get("roles") or {"worker": RoleSpec(count=values["ranks"])}
    return DistributedSpec(framework=framework, ranks=sum(role.count for role in roles.values()), roles=roles)


def check_distributed(entries: Mapping[str, Any], values: Mapping[str, Any], found: Collector) -> None:
    for name, role in values["distributed"].roles.items() if "distributed" in values else ():
        with found.at("distributed", "roles", name):
            clashes = Collector()
            refuse_variables_in_both({"env": role.env, "secrets": entries.get("secrets")}, clashes)
            clashes.raise_any()


_SHAPE = DISTRIBUTED_KEYS.schema()
_SHAPE["properties"]["framework"]["anyOf"] += shapes.choice(_ALIASES)["anyOf"]
DISTRIBUTED = Key(
    _read_distributed,
    shapes.either(shapes.integer(1, MOST_RANKS), _SHAPE),
    "Several processes that start together: a number of PyTorch ranks, or TensorFlow's roles.",
)
