"""A TrainJob has no pod's spec, so what is to go there is a patch to its runtime."""

from functools import reduce
from operator import getitem

from stoker.manifests.editing.changes import Entry, Step
from stoker.manifests.part import Part

_MANAGER = "stoker.dev/check"


def path_to_pod(spec: Part, job: str) -> tuple[Step, ...]:
    """Each release of Trainer has had its own key. The patch that counts last is added to, if there is one."""
    target = Entry("targetJobs", [{"name": job}])
    for key, inner in (("podTemplateOverrides", ("spec",)), ("podSpecOverrides", ())):
        if key in spec and "runtimePatches" not in spec:
            return key, target, *inner
    jobs = ("trainingRuntimeSpec", "template", "spec", "replicatedJobs")
    patches = spec["runtimePatches"].items()
    own = [at for at, each in enumerate(patches) if _names(reduce(getitem, jobs, each), job)]
    patch = own[-1] if own else Entry("manager", _MANAGER)
    return "runtimePatches", patch, *jobs, Entry("name", job), "template", "spec", "template", "spec"


def _names(jobs: Part, job: str) -> bool:
    return any(each["name"].text == job for each in jobs.items())
