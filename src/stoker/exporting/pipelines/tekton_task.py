"""One entry of a Tekton pipeline's `tasks`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from stoker.core.pods.draft import Object
from stoker.exporting.pipelines.tasks import Task, filled
from stoker.manifests.kinds.tekton_keys import Version
from stoker.spec.errors import SpecError
from stoker.spec.runs.parameters import variable_for

WORKSPACE = "output"  # the pipeline's only one, by the name that Jenkins X's git-clone gives it
NO_TIMEOUT = "0s"  # a run, and each of its tasks, otherwise has 60 minutes

_INSIDE = "/mnt/stoker"
_DOLLAR = "STOKER_DOLLAR"
_VARIABLE = r"\((?:params|inputs|outputs|resources|results|workspaces|context|credentials|tasks|finally|artifacts)[.\[]"
_FILLED_IN_THE_POD = re.compile(r"\$\(steps?\.")


@dataclass(frozen=True)
class Folder:
    """A part of the workspace, which a kubelet makes when it first mounts it."""

    name: str
    within: str
    at: str
    is_read_only: bool = False


def entry_of(task: Task, defaults: Mapping[str, str | None], version: Version, code: Folder | None = None) -> Object:
    """`defaults` are the parameters', as `as_text` wrote them. `code` is where a `run` line starts."""
    folders = [
        Folder("output", f"outputs/{task.name}", f"{_INSIDE}/output"),
        Folder("checkpoint", f"checkpoints/{task.name}", f"{_INSIDE}/checkpoint"),
        *([Folder("inputs", "outputs", f"{_INSIDE}/inputs", is_read_only=True)] if task.inputs else []),
        *([code] if code else []),
    ]
    _refuse_mounts(task, folders)
    definition = {
        "params": [{"name": name, "type": "string"} for name in defaults],
        "workspaces": [filled({"name": it.name, "mountPath": it.at, "readOnly": it.is_read_only}) for it in folders],
        "steps": [_step(task, defaults, version, code)],
        "volumes": task.pod.get("volumes"),
    }
    return filled(
        {
            "name": task.name,
            "runAfter": list(task.after),
            "retries": task.spec.retries,
            "timeout": NO_TIMEOUT,
            "params": [{"name": name, "value": f"$(params.{name})"} for name in defaults],
            "workspaces": [{"name": each.name, "workspace": WORKSPACE, "subPath": each.within} for each in folders],
            "taskSpec": filled(definition),
        }
    )


def as_text(for_a_kubelet: str, key: str) -> str:
    """Tekton has no escape. So its variables' $ is put in by the kubelet, after Tekton has looked for them."""
    if found := _FILLED_IN_THE_POD.search(for_a_kubelet):
        raise SpecError(
            f"{key}: Tekton would take `{found[0]}` for a variable of its own, and has no escape for that one. "
            "Put the text in a file of the project."
        )
    return re.sub(rf"\$\$(?={_VARIABLE})", f"$({_DOLLAR})", for_a_kubelet)


def _step(task: Task, defaults: Mapping[str, str | None], version: Version, code: Folder | None) -> Object:
    container = task.container
    told = {
        "STOKER_OUTPUT": f"{_INSIDE}/output",
        "STOKER_CHECKPOINT": f"{_INSIDE}/checkpoint",
        **{variable_for("INPUT", name): f"{_INSIDE}/inputs/{name}" for name in task.inputs},
        **{variable_for("PARAM", name): f"$(params.{name})" for name in defaults},
    }
    args = [as_text(word, task.path + ("run" if task.spec.run else "args")) for word in container.get("args", ())]
    env = [
        each | {"value": as_text(each["value"], f"{task.path}env.{each['name']}")} if "value" in each else each
        for each in container.get("env", ())
        if each["name"] not in told
    ]
    if any(f"$({_DOLLAR})" in (text or "") for text in (*args, *defaults.values(), *(it.get("value") for it in env))):
        told = {_DOLLAR: "$", **told}
    return filled(
        {
            "name": task.name,
            "image": container["image"],
            "workingDir": code and code.at,
            "command": container.get("command"),
            "args": args,
            "env": [*({"name": name, "value": value} for name, value in told.items()), *env],
            version.resources: container.get("resources"),
            "volumeMounts": container.get("volumeMounts"),
            "securityContext": container.get("securityContext"),
            # A task's own timeout would count the wait for a card too.
            "timeout": task.spec.timeout and _duration(task.spec.timeout),
        }
    )


def _duration(seconds: float) -> str:
    rest, words = round(seconds * 1000), []
    for unit, size in (("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)):
        count, rest = divmod(rest, size)
        words += [f"{count}{unit}"] if count else []
    return "".join(words)


def _refuse_mounts(task: Task, folders: list[Folder]) -> None:
    for volume in task.spec.volumes:
        if volume.target in (each.at for each in folders) or volume.target.startswith("/tekton/"):
            raise SpecError(f"{task.path}volumes: In a Tekton task, {volume.target} is taken. Mount it elsewhere.")
        if re.search(rf"\${_VARIABLE}", f"{volume.source} {volume.target}"):
            raise SpecError(f"{task.path}volumes: Tekton would fill in the `$(...)` of a path. Choose another.")
