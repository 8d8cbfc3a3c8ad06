"""Workloads to the text of a stoker.yaml, which is read back before anyone sees it."""

import pathlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from stoker.core.wording import listed
from stoker.importing.entry import OWN_NAME, Entry, plain
from stoker.importing.pools import gather
from stoker.importing.secrets import written_out
from stoker.manifests.writing import as_yaml
from stoker.spec.errors import Mistakes, SpecError
from stoker.spec.file import read_project
from stoker.spec.names import as_name
from stoker.spec.places.kubernetes import KubernetesPoolSpec
from stoker.spec.project import Project

_ORDER = (
    *("pool", "model", "engine", "image", "build", "platform", "run", "args", "files", "aliases", "port", "health"),
    *("cron", "distributed", "gpu", "cpu", "memory", "shm", "ipc", "replicas"),
    *("parameters", "env", "secrets", "volumes"),
)


@dataclass(frozen=True)
class Written:
    text: str
    secrets: set[str]  # the names of those that it uses
    notes: list[str]


def write_project(entries: Sequence[Entry]) -> Written:
    """Raises SpecError if they are too many for one file."""
    pools, pool_names = gather(entries)
    names = _names(entries)
    sections: dict[str, Any] = {
        "pools": {name: _ordered(keys, list(KubernetesPoolSpec.model_fields)) for name, keys in pools.items()}
    }
    for section in ("endpoints", "jobs", "notebooks"):
        sections[section] = {
            names[at]: _ordered(({"pool": pool_names[at]} if at in pool_names else {}) | plain(entry.keys), _ORDER)
            for at, entry in enumerate(entries)
            if entry.section == section
        }
    projects = {as_name(each.project) for each in entries}
    blocks = {"project": projects.pop() if len(projects) == 1 else "", **sections}
    text = "\n".join(as_yaml({key: each}) for key, each in blocks.items() if each)
    try:
        project = read_project(pathlib.Path("/imported/stoker.yaml"), text).project
    except SpecError as error:
        first = error.mistakes[0].message if isinstance(error, Mistakes) else "It is larger than the limit of 1 MiB."
        raise SpecError(f"These don't make one stoker.yaml. {first} Import fewer at a time.") from None
    secrets = {name for spec in project.endpoints.values() for name in spec.secret_names}
    secrets |= {name for _, task in project.tasks() for name in task.secrets.values()}
    return Written(text, secrets, _notes(entries, names, project))


def _names(entries: Sequence[Entry]) -> list[str]:
    """One name is for one workload, whatever its kind or namespace."""
    names: dict[str, None] = {}
    for entry in entries:
        own = as_name(entry.name) or entry.section.removesuffix("s")
        namespace = plain(entry.pool or {}).get("namespace", "")
        others = (as_name(f"{own[:56]}-{each}") for each in (namespace, *range(2, len(entries) + 2)))
        names[own if own not in names else next(each for each in others if each not in names)] = None
    return list(names)


def _ordered(keys: dict[str, Any], order: Sequence[str]) -> dict[str, Any]:
    if "containers" in keys:
        keys["containers"] = {name: _ordered(each, order) for name, each in keys["containers"].items()}
    return dict(sorted(keys.items(), key=lambda item: order.index(item[0]) if item[0] in order else len(order)))


def _notes(entries: Sequence[Entry], names: list[str], project: Project) -> list[str]:
    notes = [
        f"{entry.name} of {entry.source.part.file}:{entry.source.part.line} is named {name}."
        for entry, name in zip(entries, names, strict=True)
        if name != entry.name.rstrip("-")
    ]
    if awake := [name for name, spec in project.endpoints.items() if spec.replicas.min]:
        notes.append(f"`replicas` keeps {listed(awake)} running, as before. Without it, an endpoint sleeps when idle.")
    if any("run" in keys for each in entries for keys in (each.keys, *each.keys.get("containers", {}).values())):
        notes.append("A `run` line needs /bin/sh in its image.")
    if any(each.pool and (each.section != "endpoints" or each.keys.keys() & {"model", "files"}) for each in entries):
        notes.append(
            "Jobs, notebooks and models need their pool's `runtime_image`, unless Stoker's Helm chart sets it."
        )
    for entry, name in zip(entries, names, strict=True):
        notes += [note.replace(OWN_NAME, name) for note in entry.notes]
        if exposed := written_out(plain(entry.keys)):
            notes.append(f"{name} has {listed(exposed)} in plain text. Use `secrets` before you commit the file.")
    return list(dict.fromkeys(notes))
