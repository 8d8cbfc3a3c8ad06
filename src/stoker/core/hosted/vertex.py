"""What Vertex AI can't do, and the machine and the container that an endpoint gets there."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from stoker.core import platforms
from stoker.core.machines.offers import fits, offers
from stoker.core.pods.objections import Objection, Weight
from stoker.core.pods.writing import literal
from stoker.core.wording import format_figure
from stoker.facts.machines import machine_named
from stoker.spec.choices import Ipc, Platform
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.errors import SpecError
from stoker.spec.places.vertex import VertexPoolSpec
from stoker.spec.task import TaskSpec

_ACCELERATORS = {"T4": "TESLA_T4", "L4": "L4", "A100-40GB": "TESLA_A100", "A100-80GB": "A100_80GB"}
_N1_SIZES = (2, 4, 8, 16, 32)  # cores, each with 3.75 GiB
_ROUTE_VARIABLES = ("AIP_PREDICT_ROUTE", "AIP_HEALTH_ROUTE")
_ELSEWHERE = "use a pool of kind gcp"
_LACKING = {
    "containers": f"Vertex AI runs one container. Make one image of them, or {_ELSEWHERE}.",
    "engine": f"Vertex AI passes on only one route of an engine. Name an `image` with the model, or {_ELSEWHERE}.",
    "secrets": (
        "All who may view the project's models could read a secret in a container's spec. Give the pool a "
        "`service_account`, and have the container read Secret Manager as that."
    ),
    "volumes": f"Vertex AI mounts nothing. Put the files into the image, or {_ELSEWHERE}.",
    "cap_add": f"Vertex AI grants no capabilities. Leave it out, or {_ELSEWHERE}.",
    "pull_secret": "Vertex AI pulls as its service agent. Let that read the repository, and leave this out.",
    "sleep_route": "A deployed model bills until it is undeployed. Leave out `sleep_route` and `wake_route`.",
}


@dataclass(frozen=True)
class Hardware:
    name: str  # as `stoker offers` has it
    cards: int = 0
    accelerator: str = ""


def hardware_for(spec: EndpointSpec, pool: VertexPoolSpec) -> Hardware:
    """Raises SpecError."""
    wishes = (spec.cpu, spec.memory)
    if pool.machine:
        if not (machine := machine_named(pool.machine)) and not spec.gpu.count:
            return Hardware(pool.machine)
        if not machine or not fits(machine, spec.gpu, *wishes):
            cause = f"A {pool.machine} lacks the cards, cores or memory that it asks for"
            raise SpecError(f"{cause}. Leave out the pool's `machine`, or name another from `stoker offers`.")
    elif spec.gpu.count == 0:
        least = max(spec.cpu or 0, (spec.memory or 0) / (3.75 * 2**30))
        if not (cores := next((size for size in _N1_SIZES if size >= least), None)):
            raise SpecError("It asks for more than an n1-standard-32 has. Give the pool a `machine`.")
        return Hardware(f"n1-standard-{cores}")
    elif found := offers(spec.gpu, "gcp", *wishes) or offers(spec.gpu, "gcp", *wishes, with_retired=True):
        machine = found[0]
    else:
        raise SpecError("No machine of Google's has such cards, cores and memory. `stoker offers` lists them.")
    hopper = "H100_MEGA_80GB" if "megagpu" in machine.name else "H100_80GB"
    card = hopper if machine.card.name == "H100-80GB" else _ACCELERATORS[machine.card.name]
    return Hardware(machine.name, machine.cards, f"NVIDIA_{card}")


def hourly_price(spec: EndpointSpec | TaskSpec, pool: VertexPoolSpec) -> tuple[str, float | None]:
    """The catalogue has Compute Engine's prices, and Vertex AI's are others."""
    try:
        return hardware_for(spec, pool).name if isinstance(spec, EndpointSpec) else "", None
    except SpecError:
        return "", None


def container_of(spec: EndpointSpec, image: str) -> dict[str, Any]:
    """A ModelContainerSpec. A model's or a command's `env` and `run` are in the image that is built for it."""
    port = spec.port or platforms.USUAL_PORT
    is_sagemakers, is_its_own = spec.platform is Platform.SAGEMAKER, spec.is_in_containers
    env = {"PORT": str(port), **({"SAGEMAKER_BIND_TO_PORT": str(port)} if is_sagemakers else {})}
    env |= {name: value for name, value in spec.env.items() if is_its_own and name not in _ROUTE_VARIABLES}
    command = ("/bin/sh", "-c", spec.run) if spec.run and is_its_own else ()
    args = platforms.SAGEMAKER_ARGUMENTS if is_sagemakers and spec.args is None and not command else spec.args or ()
    container = {
        "imageUri": image,
        "command": list(map(literal, command)),
        "args": list(map(literal, args)),
        "env": [{"name": name, "value": literal(value)} for name, value in env.items() if value],
        "ports": [{"containerPort": port}],
        "healthRoute": platforms.health_route(spec) or spec.env.get("AIP_HEALTH_ROUTE") or "/health",
        "predictRoute": predict_route(spec),
        "sharedMemorySizeMb": spec.shm and str(-(-spec.shm // 2**20)),
    }
    return {key: value for key, value in container.items() if value}


def predict_route(spec: EndpointSpec) -> str:
    usual = "/invocations" if spec.platform is Platform.SAGEMAKER else "/predict"
    return spec.env.get("AIP_PREDICT_ROUTE", usual) if spec.is_server else usual


def refusals_of(spec: EndpointSpec | TaskSpec, pool: VertexPoolSpec) -> list[Objection]:
    if not isinstance(spec, EndpointSpec):
        text = "A Vertex AI pool runs only endpoints. For jobs and notebooks on Google Cloud, use a pool of kind gcp."
        return [Objection(Weight.REFUSAL, ("pool",), text)]
    refusals = [Objection(Weight.REFUSAL, (key,), text) for key, text in _lacks(spec, pool)]
    return refusals or [Objection(Weight.NOTE, (key,), text) for key, text in _notes(spec, pool)]


def _lacks(spec: EndpointSpec, pool: VertexPoolSpec) -> Iterator[tuple[str, str]]:
    yield from ((key, text) for key, text in _LACKING.items() if getattr(spec, key))
    if spec.ipc is Ipc.HOST:
        yield "ipc", "Vertex AI shares no host's memory. Give it a size in `shm`."
    if spec.files and (spec.image or spec.build):
        yield "files", "Vertex AI mounts nothing. Put the files into the image, or have it download them."
    if taken := [name for name in spec.env if name.startswith("AIP_") and name not in _ROUTE_VARIABLES]:
        yield "env", f"Vertex AI sets {', '.join(taken)} itself. Leave that out."
    if not predict_route(spec).startswith("/"):
        yield "env", "AIP_PREDICT_ROUTE is not a route. Write it as in /predict."
    if spec.image and not (spec.image.startswith(f"{pool.registry_host}/") and spec.image.count("/") >= 3):
        copy = f"{pool.registry or f'{pool.registry_host}/{pool.project}/REPOSITORY'}/{spec.image.rpartition('/')[2]}"
        cause = f"Vertex AI takes images only from Artifact Registry in {pool.region}"
        yield "image", f"{cause}. Copy it there with `docker tag` and `docker push`, and name {copy.partition('@')[0]}."
    if not (spec.image or spec.containers or spec.engine or pool.registry):
        example = f"{pool.registry_host}/{pool.project}/models"
        yield "pool", f"Stoker has to build an image for it. Give the pool a `registry` to push to, as in {example}."
    if spec.gpu.memory:
        yield "gpu", f"Vertex AI gives each model whole cards. Write `gpu: 1`, or to share a card {_ELSEWHERE}."
        return
    try:
        hardware_for(spec, pool)
    except SpecError as error:
        yield "gpu", str(error)


def _notes(spec: EndpointSpec, pool: VertexPoolSpec) -> Iterator[tuple[str, str]]:
    hardware = hardware_for(spec, pool)
    machine = machine_named(hardware.name)
    known = "its price"
    if machine and machine.priced_on and machine.price is not None:
        known = f"${format_figure(machine.price)} an hour ({machine.priced_on})"
    bill = f"Each replica bills for a {hardware.name} until it is undeployed, also while the server is off"
    yield "pool", f"{bill}: {known} on Compute Engine, and Vertex AI adds a fee."
    if spec.sleep_after is None and not (spec.schedule or spec.replicas.min):
        cause = "It is undeployed after 10 idle minutes, and Vertex AI takes longer than that to deploy it again"
        yield "sleep_after", f"{cause}. Give it a `schedule`, or a longer `sleep_after`."
    if spec.is_server:
        route = f"Vertex AI passes on only POST {predict_route(spec)}"
        yield "pool", f"{route}. For another route in its place, set AIP_PREDICT_ROUTE in `env`."
