"""The TFJob and the PyTorchJob of Kubeflow's Training Operator. Their roles become one distributed job."""

from dataclasses import replace
from typing import Any

from stoker.importing.entry import Data, Entry, Refusal, Value, lose_all, values_in
from stoker.importing.fields import Field
from stoker.importing.pods import new_entry, one_container
from stoker.importing.pools import FOR_CARDS
from stoker.importing.surroundings import Surroundings
from stoker.importing.tasks import drop_torchs_defaults, read_policy, read_task, told_to_torch
from stoker.importing.variables import is_exported, names_in
from stoker.spec.runs.distributed import MOST_RANKS

_TENSORFLOW_ROLES = {"chief": "chief", "master": "chief", "worker": "worker", "ps": "ps", "evaluator": "evaluator"}
_OF_A_ROLE = ("gpu", "cpu", "memory", "run")

Roles = dict[str, tuple[int, Entry]]  # how many there are of each, and what each would be as a job of its own


def read_pytorchjob(document: Field, around: Surroundings) -> Entry:
    spec = document["spec"]
    source = spec["pytorchReplicaSpecs"]
    roles = _read_roles(document, source, {"master": "master", "worker": "worker"}, "pytorch", told_to_torch(), around)
    ranks = sum(count for count, _ in roles.values())
    for _, role in roles.values():
        if (processes := spec["nprocPerNode"].text()) not in ("", "auto", "gpu"):
            role.keys["env"]["PET_NPROC_PER_NODE"] = Value(processes, spec["nprocPerNode"])
        drop_torchs_defaults(role.keys, ranks)
    entry, first = _joined(roles), _first_container(source, "pytorch")
    if ranks > 1 or not is_exported(first) or "LOCAL_RANK" in names_in(first):
        entry.keys["distributed"] = Value(ranks, source)
    elif entry.keys["env"].get("PET_NPROC_PER_NODE") == Value("1", source):
        del entry.keys["env"]["PET_NPROC_PER_NODE"]
    if spec["elasticPolicy"]:
        spec["elasticPolicy"].lose(
            f"A job has a fixed number of ranks, here {ranks}, and Stoker has them meet at the first."
        )
    _read_policy(document, source, ranks, entry)
    return entry


def read_tfjob(document: Field, around: Surroundings) -> Entry:
    source = document["spec"]["tfReplicaSpecs"]
    roles = _read_roles(document, source, _TENSORFLOW_ROLES, "tensorflow", {"TF_CONFIG"}, around)
    ranks, own = sum(count for count, _ in roles.values()), _parted(roles)
    entry = _joined(roles)
    if list(roles) != ["worker"]:
        counts = {name: Value(count, source) for name, (count, _) in roles.items()}
        keys = {name: ({"count": counts[name]} if counts[name].value > 1 else {}) | own[name] for name in roles}
        entry.keys["distributed"] = {"roles": {name: keys[name] if own[name] else counts[name] for name in roles}}
    elif ranks > 1 or "TF_CONFIG" in names_in(_first_container(source, "tensorflow")):  # a lone worker is told nothing
        entry.keys["distributed"] = Value({"framework": "tensorflow", "ranks": ranks}, source)
    document["spec"]["successPolicy"].take_if("AllWorkers")
    _read_policy(document, source, ranks, entry)
    return entry


def _read_roles(
    document: Field, source: Field, names: dict[str, str], container: str, told: set[str], around: Surroundings
) -> Roles:
    roles: Roles = {}
    for key, role in source.entries().items():
        name = names.get(key.lower())
        if name is None or name in roles:
            raise Refusal(role, f"Its roles can be {', '.join(dict.fromkeys(names.values()))}, each once.")
        if (count := 1 if (given := role["replicas"].number()) is None else given) == 0:
            role.lose("It has no replicas.")
            continue
        read_task(role["template"], entry := new_entry("jobs", document), around, told, container)
        roles[name] = count, entry
        for port in one_container(role["template"]["spec"], container)["ports"].items():
            if port.part["name"].text in ("tfjob-port", "pytorchjob-port"):
                port.take()  # Stoker tells the ranks of a port of its own
    if not 0 < sum(count for count, _ in roles.values()) <= MOST_RANKS or not roles.keys() - {"ps", "evaluator"}:
        raise Refusal(source, f"A job has from 1 to {MOST_RANKS} ranks, and some of them have to train.")
    if any(roles[name][0] > 1 for name in roles.keys() & {"chief", "evaluator"}):
        raise Refusal(source, "A job has at most one chief, and one evaluator.")
    return roles


def _first_container(source: Field, name: str) -> Field:
    role = next(each for each in source.entries().values() if each.part["replicas"].count(1))
    return one_container(role["template"]["spec"], name)


def _parted(roles: Roles) -> dict[str, Data]:
    """Takes out of each role what the job can't say for all of them."""
    own: dict[str, Data] = {name: {} for name in roles}
    every = [entry.keys for _, entry in roles.values()]
    for key in _OF_A_ROLE:
        values = [keys[key] for keys in every if key in keys]
        can_be_shared = values and (key == "gpu" or len(values) == len(every))  # only a card can be taken away
        usual = max(values, key=values.count) if can_be_shared else None
        for name, keys in zip(roles, every, strict=True):
            if usual:
                keys.setdefault(key, Value(0, usual.source))
            if key in keys and keys[key] != usual:
                own[name][key] = keys.pop(key)
            keys |= {key: usual} if usual else {}
    shared = {
        name: each for name, each in every[0]["env"].items() if all(keys["env"].get(name) == each for keys in every)
    }
    for name, keys in zip(roles, every, strict=True):
        own[name] |= (
            {"env": env} if (env := {key: each for key, each in keys["env"].items() if key not in shared}) else {}
        )
        keys["env"] = shared
    if args := next((keys["args"] for keys in every if "args" in keys), None):
        for name, keys in zip(roles, every, strict=True):
            keys |= {"args": args} if "run" in own[name] else {}  # its `run` takes their place
    return own


def _joined(roles: Roles) -> Entry:
    """All get the pod of the role that has cards, and the most replicas."""
    name, (_, chosen) = max(roles.items(), key=lambda role: (role[1][1].has_cards, role[1][0], role[0] == "worker"))
    for other, (_, role) in roles.items():
        why = f"All ranks are alike in this, so the {other} gets what the {name} has."
        skipped = () if role.has_cards else FOR_CARDS
        shm = {"shm": chosen.keys["shm"]} if "shm" in chosen.keys and "shm" not in role.keys else {}
        _lose_differences(role.keys | shm, chosen.keys, role.source, why)
        theirs = {key: each for key, each in (chosen.pool or {}).items() if key not in skipped}
        _lose_differences(role.pool or {}, theirs, role.source, why)
    return replace(chosen, notes=list(dict.fromkeys(note for _, role in roles.values() for note in role.notes)))


def _lose_differences(own: Any, chosen: Any, source: Field, why: str) -> None:
    if isinstance(own, dict) and isinstance(chosen, dict):
        for key in dict.fromkeys([*own, *chosen]):
            _lose_differences(own.get(key), chosen.get(key), source, why)
    elif (own or None) != (chosen or None):
        extra = [each for each in values_in(own) if each not in values_in(chosen)]
        lose_all(extra or [each for each in values_in(chosen) if each not in values_in(own)], why)


def _read_policy(document: Field, source: Field, ranks: int, entry: Entry) -> None:
    """The operator gives up once the restarts of all containers add up to `backoffLimit`."""
    policy, restarts = document["spec"]["runPolicy"], [each["restartPolicy"] for each in source.entries().values()]
    restarting = [each for each in restarts if each.text() not in ("", "Never")]
    limit = policy["backoffLimit"].number()
    if restarting and limit is None:
        restarting[0].lose("It starts again without a limit. Give the job a number of `retries`.")
    retries = -(-max((limit or 0) - 1, 0) // ranks) if restarting else 0
    read_policy(policy, [document["metadata"]["labels"]], retries, entry)
    policy["cleanPodPolicy"].take_if("Running", "All")
