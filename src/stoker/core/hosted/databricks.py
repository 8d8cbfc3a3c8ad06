"""What Databricks can't do, and which node a workload gets there."""

import re
from collections.abc import Iterator

from stoker.core.machines.offers import fits, offers
from stoker.core.pods.objections import Objection, Weight
from stoker.facts.machines import Cloud, machine_named
from stoker.spec.choices import Ipc
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.notebook import NotebookSpec
from stoker.spec.places.databricks import DatabricksPoolSpec
from stoker.spec.runs.job import JobSpec
from stoker.spec.task import TaskSpec

SHORTEST_IDLE_MINUTES, LONGEST_IDLE_MINUTES = 10, 43_200
IMAGE_NEEDS = (
    "Databricks puts its own runtime into the image, which needs Ubuntu with a JDK, bash, iproute2, coreutils, procps "
    "and sudo, and a Python with virtualenv and the packages of that runtime. The images named databricksruntime/* "
    "have these."
)
_CLOUDS: dict[str, Cloud] = {".azuredatabricks.net": "azure", ".gcp.databricks.com": "gcp", ".databricks.com": "aws"}
_A_MACHINE = "a pool of kind aws, gcp, ssh or kubernetes"

_Found = Iterator[tuple[str, str]]  # the key, and the cause with the alternative


def refusals_of(spec: EndpointSpec | TaskSpec, pool: DatabricksPoolSpec) -> list[Objection]:
    """With notes on what has no effect there."""
    if isinstance(spec, EndpointSpec):
        refused, noted = _of_an_endpoint(spec), _notes_on_an_endpoint(spec)
    else:
        refused, noted = _of_a_task(spec, pool), _notes_on_a_task(spec)
    weighed = ((Weight.REFUSAL, refused), (Weight.NOTE, noted))
    return [Objection(weight, (key,), text) for weight, found in weighed for key, text in found]


def hourly_price(spec: EndpointSpec | TaskSpec, pool: DatabricksPoolSpec) -> tuple[str, float | None]:
    """The cloud's price for the node. Databricks bills its own units on top, at the contract's rate."""
    if isinstance(spec, EndpointSpec):
        return "Model Serving", None
    if pool.machine:
        known = machine_named(pool.machine)
        return pool.machine, known.price if known else None
    cloud = next((cloud for ending, cloud in _CLOUDS.items() if (pool.host or "").endswith(ending)), None)
    if cloud and spec.gpu.count and (fitting := offers(spec.gpu, cloud, spec.cpu, spec.memory)):
        return fitting[0].name, fitting[0].price
    return "the cheapest node type that fits", None


def is_for_machine_learning(runtime: str) -> bool:
    return "-ml-" in runtime


def _of_an_endpoint(spec: EndpointSpec) -> _Found:
    if not spec.serving_endpoint:
        key = next(key for key in ("model", "containers", "image", "build", "run") if getattr(spec, key))
        cause = "A container on Databricks can't take requests, and Model Serving runs only models registered there"
        yield key, f"{cause}. Serve it there and name that in `serving_endpoint`, or use {_A_MACHINE}."
    elif spec.replicas.max > 1:
        yield "replicas", "Model Serving scales by itself. Leave `replicas` out, or write 1 to keep it running."


def _notes_on_an_endpoint(spec: EndpointSpec) -> _Found:
    if not (name := spec.serving_endpoint):
        return
    if spec.may_stop_what_it_finds:
        cause = f"Stoker will stop {name} whenever this sleeps, closes or is removed, whoever started it"
        yield "serving_endpoint", f"{cause}. Have all callers use the gateway, since others do not keep it awake."
    else:
        cause = f"Stoker stops {name} only when Stoker has started it"
        yield "serving_endpoint", f"{cause}. To have it stopped in any case, give a `schedule` or a `sleep_after`."


def _of_a_task(spec: TaskSpec, pool: DatabricksPoolSpec) -> _Found:
    known = machine_named(pool.machine or "")
    if spec.gpu.memory:
        yield "gpu", f"A Databricks node has whole cards and one workload. Write `gpu: 1`, or use {_A_MACHINE}."
    elif known and not fits(known, spec.gpu, spec.cpu, spec.memory):
        has = f"{known.cards} x {known.card.full_name}, {known.vcpus} cores and {known.memory_bytes >> 30} GiB"
        yield "gpu", f"The pool's `machine`, {pool.machine}, has only {has}. Ask for less, or leave `machine` out."
    if spec.image and is_for_machine_learning(pool.runtime or ""):
        cause = f"The pool's `runtime`, {pool.runtime}, is for Machine Learning, which can't run a custom image"
        yield "image", f"{cause}. Name a standard one, as in {(pool.runtime or '').partition('.x')[0]}, or none."
    if spec.build:
        yield "build", "Databricks only pulls images. Run `stoker build`, push the result, and name it in `image`."
    for key in ("python", "requirements", "conda", "setup"):
        if getattr(spec, key):
            yield key, "Stoker builds no environment on Databricks. Put what it needs into an `image`."
    if spec.volumes:
        yield "volumes", "Databricks mounts nothing of Stoker's. Use a Unity Catalog volume, which is under /Volumes."
    if spec.cap_add:
        yield "cap_add", f"Databricks sets its containers' capabilities. Leave this out, or use {_A_MACHINE}."
    if isinstance(spec, JobSpec):
        yield from _of_a_job(spec, pool)
    elif odd := next((name for name, value in spec.env.items() if re.search(r"['\n]", value)), None):
        cause = f"Databricks puts a cluster's variables into a shell script as they are, and {odd} would break that"
        yield "env", f"{cause}. Leave out its single quotes and line breaks."


def _of_a_job(spec: JobSpec, pool: DatabricksPoolSpec) -> _Found:
    if spec.timeout is None:
        yield "timeout", "A run that hangs would bill for ever. Give it a limit, as in `timeout: 2h`."
    if not pool.volume:
        cause = "A job's code, log and output travel through a Unity Catalog volume"
        yield "pool", f"{cause}. Give the pool one, as in `volume: /Volumes/main/default/stoker`."
    if spec.distributed:
        cause = "Stoker runs one process on one Databricks node"
        yield "distributed", f"{cause}. Ask for all cards in `gpu` and start `torchrun` in `run`, or use {_A_MACHINE}."
    elif not spec.run:
        key = "args" if spec.args else "build" if spec.build else "image"
        yield key, "Databricks ignores an image's entry point and command. Write the whole command in `run`."


def _notes_on_a_task(spec: TaskSpec) -> _Found:
    if spec.image and not spec.image.removeprefix("docker.io/").startswith("databricksruntime/"):
        yield "image", f"{IMAGE_NEEDS} If this one lacks any, build one from it that adds them."
    for key in ["shm"] * bool(spec.shm) + ["ipc"] * (spec.ipc is not Ipc.PRIVATE):
        yield key, f"`{key}` has no effect on Databricks, which sets its containers' shared memory."
    if not isinstance(spec, NotebookSpec):
        return
    if spec.ports:
        yield "ports", "`ports` has no effect on Databricks. Reach those servers through the cluster's driver proxy."
    if spec.data:
        cause = "`data` is not copied to a Databricks notebook"
        yield "data", f"{cause}. Read it from its bucket or a volume, and use /local_disk0 as scratch space."
    if spec.sleep_after is not None and spec.sleep_after < 60 * SHORTEST_IDLE_MINUTES:
        yield "sleep_after", f"Databricks stops an idle cluster after {SHORTEST_IDLE_MINUTES} minutes at the soonest."
