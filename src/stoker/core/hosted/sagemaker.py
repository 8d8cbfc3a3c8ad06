"""What SageMaker's notebook instances can't do, and which type a notebook gets."""

import re
from collections.abc import Iterator

from stoker.core.machines.offers import fits, offers
from stoker.core.pods.objections import Objection, Weight
from stoker.core.wording import listed
from stoker.facts.machines import machine_named
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.model import RemoteModel
from stoker.spec.notebook import NotebookSpec
from stoker.spec.places.sagemaker import SageMakerPoolSpec
from stoker.spec.runs.data import Data
from stoker.spec.task import TaskSpec

# With their cores and GiB of memory, cheapest first.
WITHOUT_CARDS = {
    "ml.t3.medium": (2, 4),
    "ml.t3.xlarge": (4, 16),
    "ml.t3.2xlarge": (8, 32),
    "ml.m5.4xlarge": (16, 64),
    "ml.m5.12xlarge": (48, 192),
    "ml.m5.24xlarge": (96, 384),
}
# In the catalogue, but not among the API's types for notebooks.
_ONLY_ON_EC2 = ("g4dn.metal",)
_ON_EC2 = "a pool of kind aws"

_Found = Iterator[tuple[str, str]]  # the key, and the cause with the alternative


def refusals_of(spec: EndpointSpec | TaskSpec, pool: SageMakerPoolSpec) -> list[Objection]:
    """With notes on what has no effect there."""
    if not isinstance(spec, NotebookSpec):
        other = ", or give an image from `stoker build` to a SageMaker endpoint" * isinstance(spec, EndpointSpec)
        text = f"A pool of kind sagemaker runs only notebooks. Use {_ON_EC2}{other}."
        return [Objection(Weight.REFUSAL, ("pool",), text)]
    weighed = ((Weight.REFUSAL, _refused(spec, pool)), (Weight.NOTE, _noted(spec)))
    return [Objection(weight, (key,), text) for weight, found in weighed for key, text in found]


def hourly_price(spec: EndpointSpec | TaskSpec, pool: SageMakerPoolSpec) -> tuple[str, float | None]:
    """EC2's price for the same machine. SageMaker's own is higher, and is not in the catalogue."""
    name = machine_for(spec, pool) or ""
    return name, known.price if (known := machine_named(name)) else None


def machine_for(spec: EndpointSpec | TaskSpec, pool: SageMakerPoolSpec) -> str | None:
    if pool.machine:
        return pool.machine
    if spec.gpu.count == 0:
        return next((name for name in WITHOUT_CARDS if _is_enough(name, spec)), None)
    fitting = offers(spec.gpu, "aws", spec.cpu, spec.memory)
    return next((f"ml.{each.name}" for each in fitting if each.name not in _ONLY_ON_EC2), None)


def s3_address(entry: Data) -> str | None:
    """If the instance can fetch it with its own role."""
    source = entry.source
    return source.address if isinstance(source, RemoteModel) and re.match(r"s3://[^/@]+(/|$)", source.address) else None


def _is_enough(name: str, spec: EndpointSpec | TaskSpec) -> bool:
    if known := machine_named(name):
        return fits(known, spec.gpu, spec.cpu, spec.memory)
    if spec.gpu.count != 0 and not name.startswith(("ml.g", "ml.p")):
        return False
    if name not in WITHOUT_CARDS:
        return True  # nothing more is known of it
    cores, gib = WITHOUT_CARDS[name]
    return cores >= (spec.cpu or 0) and gib << 30 >= (spec.memory or 0)


def _refused(spec: NotebookSpec, pool: SageMakerPoolSpec) -> _Found:
    if not (machine := machine_for(spec, pool)):
        cause = "No notebook instance that Stoker knows has the cards, cores and memory that it asks for"
        yield "gpu", f"{cause}. Ask for less, or give the pool a `machine`."
    elif not _is_enough(machine, spec):
        has = f", with {known.cards} x {known.card.name}" if (known := machine_named(machine)) else ""
        cause = f"It asks for more than the pool's `machine` has, which is {machine}{has}"
        yield "gpu", f"{cause}. Ask for less, or leave `machine` out."
    readable = "A secret would have to go into a lifecycle configuration, which others in the account can read"
    if spec.secrets:
        yield "secrets", f"{readable}. Have the notebook read it from Secrets Manager with its role, or use {_ON_EC2}."
    if spec.pull_secret:
        yield "pull_secret", f"{readable}. Copy the image to ECR, from which the role can pull, or use {_ON_EC2}."
    if spec.build:
        yield "build", "A notebook instance only pulls images. Build it, push it to ECR, and name it in `image`."
    if spec.volumes:
        yield "volumes", f"A notebook instance has only its own disk. Keep files there or in S3, or use {_ON_EC2}."


def _noted(spec: NotebookSpec) -> _Found:
    if spec.gpu.memory:
        yield "gpu", f"A notebook instance shares no card, so it is billed for a whole one. To share, use {_ON_EC2}."
    if spec.ports:
        yield (
            "ports",
            "`ports` has no effect on SageMaker. Reach those servers under /proxy/PORT/ at Jupyter's address.",
        )
    if paths := [entry.path for entry in spec.data if not s3_address(entry)]:
        cause = f"The `data` for {listed(paths)} is not copied, since a notebook instance fetches only from S3"
        yield "data", f"{cause}. Put it into a bucket that the pool's `role` can read, and give its s3:// address."
    if spec.shm and not spec.image:
        yield "shm", "`shm` has no effect without an `image`. Kernels have the instance's own shared memory."
