"""The pod of a job, or of one of its roles."""

import re
from collections.abc import Collection

from stoker.core.gpus.shares import share_variables
from stoker.core.runs.ranks import Rank, told_in_a_cluster
from stoker.importing import amounts
from stoker.importing.entry import Data, Entry, Value
from stoker.importing.fields import Field
from stoker.importing.pods import add_command, one_container, read_container, read_pod
from stoker.importing.surroundings import Surroundings
from stoker.importing.variables import env_keys, is_exported
from stoker.manifests.conventions import QUEUE, USUAL_GRACE
from stoker.spec.gpu import GpuRequest
from stoker.spec.runs.distributed import DistributedSpec
from stoker.spec.runs.job import JobSpec

_PARAMETER = "STOKER_PARAM_"
_TOLD_TO_ALL = ("STOKER_OUTPUT", "STOKER_CHECKPOINT", "STOKER_RUN", "STOKER_ATTEMPT")


def read_task(template: Field, entry: Entry, around: Surroundings, told: Collection[str], container: str = "") -> None:
    """`told` are the variables that Stoker sets for its ranks. `container` is the name that its operator looks for."""
    pod = template["spec"]
    source = one_container(pod, container)
    index = ["JOB_COMPLETION_INDEX"] * (bool(told) and is_exported(source))
    main = read_container(source, pod, entry, around, {*_TOLD_TO_ALL, *told, *index})
    add_command(main)
    read_pod(pod, template["metadata"]["labels"], [main], entry)
    env = main.variables.env
    if env.get("PYTHONUNBUFFERED") == Value("1", source):
        del env["PYTHONUNBUFFERED"]  # Stoker's default
    parameters = {
        name.removeprefix(_PARAMETER).lower(): env.pop(name) for name in list(env) if name.startswith(_PARAMETER)
    }
    entry.keys |= main.keys | env_keys(main.variables) | {"parameters": parameters}
    _read_share(entry.keys)
    if "run" in main.keys and not source["workingDir"]:
        entry.notes.append(
            "A job's `run` starts in the project's folder. If it needs the image's own, start it with `cd`."
        )
    for key, name in (("timeout", "activeDeadlineSeconds"), ("grace", "terminationGracePeriodSeconds")):
        if (seconds := pod[name].number()) is not None and (key, seconds) != ("grace", USUAL_GRACE):
            entry.keys[key] = Value(amounts.duration(seconds), pod[name])
    pod["restartPolicy"].take_if("Never", "OnFailure")


def _read_share(keys: Data) -> None:
    """An export gives a share a whole card, with the variables that Stoker would set for it."""
    env, gpu = keys["env"], keys.get("gpu")
    size = env["STOKER_GPU_MEMORY"].value if "STOKER_GPU_MEMORY" in env else ""
    if gpu and amounts.count_of_cards(keys) == 1 and re.fullmatch("[1-9][0-9]{0,14}", size):
        share, usual = amounts.size(int(size)), share_variables(int(size))
        keys["gpu"] = Value(share if gpu.value == 1 else {"memory": share, "type": gpu.value}, gpu.source)
        keys["env"] = {name: each for name, each in env.items() if usual.get(name) != each.value}


def read_policy(policy: Field, labels: list[Field], retries: int, entry: Entry) -> None:
    """The keys that a Job's `spec` and an operator's `runPolicy` share."""
    policy["suspend"].flag()  # applying a job does not start it
    if retries:
        entry.keys["retries"] = Value(min(retries, 100), policy["backoffLimit"])
    if retries > 100:
        policy["backoffLimit"].lose("A job has up to 100 `retries`.")
    deadline = policy["activeDeadlineSeconds"]
    if "timeout" not in entry.keys and (seconds := deadline.number()):
        entry.keys["timeout"] = Value(amounts.duration(seconds), deadline)
        if retries:
            deadline.lose("It was for all attempts together. `timeout` is for each.")
    for queue in (each[QUEUE] for each in labels if each[QUEUE].text()):
        entry.pool = (entry.pool or {}) | {"queue": Value(queue.text(), queue)}


def told_to_torch() -> set[str]:
    """Those that `env` can't overrule."""
    names = _torch_variables(JobSpec(distributed=DistributedSpec(ranks=2)))
    return set(_torch_variables(JobSpec(distributed=DistributedSpec(ranks=2), env=dict.fromkeys(names, ""))))


def drop_torchs_defaults(keys: Data, ranks: int) -> None:
    given = {key: keys[key].value for key in ("run", "cpu") if key in keys}
    args = keys["args"].value if "args" in keys else ()
    spec = JobSpec.model_construct(
        distributed=DistributedSpec(ranks=ranks),
        gpu=GpuRequest(count=amounts.count_of_cards(keys)),
        args=(args,) if isinstance(args, str) else args,
        **given,
    )
    usual = _torch_variables(spec)
    keys["env"] = {name: each for name, each in keys["env"].items() if usual.get(name) != each.value}


def _torch_variables(spec: JobSpec) -> dict[str, str]:
    return told_in_a_cluster(spec, Rank("rank 0", spec), run=1, restarts=0)
