"""The keys that endpoints, jobs, steps and notebooks all take."""

from typing import Annotated

from stoker.spec import packages
from stoker.spec.choices import Ipc
from stoker.spec.container import CONTAINER_SLIPS, ContainerKeys
from stoker.spec.errors import SpecError, shown
from stoker.spec.gpu import GPU_KEYS, MOST_CARDS, GpuRequest, parse_gpu
from stoker.spec.names import parse_name, parse_variable_name
from stoker.spec.reading import fields, shapes
from stoker.spec.reading.keys import Key
from stoker.spec.reading.values import read_decimal
from stoker.spec.units import parse_size

MOST_CORES = 1024
_GPU = shapes.either(shapes.integer(0, MOST_CARDS), shapes.TEXT, shapes.list_of(shapes.SCALAR), GPU_KEYS.schema())


def _parse_cores(text: str) -> float:
    cores = (read_decimal(text.removesuffix("m")) or 0) / (1000 if text.endswith("m") else 1)
    if not 0 < cores <= MOST_CORES:
        raise SpecError(f"{shown(text)} is not a number of cores up to {MOST_CORES:,}. Write it as in 2, 0.5 or 500m.")
    return cores


class WorkloadSpec(ContainerKeys):
    pool: Annotated[str, fields.text(parse_name, "Where it runs. By default, local.")] = "local"
    gpu: Annotated[
        GpuRequest, Key(parse_gpu, _GPU, "auto, whole cards (0 for the CPU), a share such as 2GiB, or a type.")
    ] = GpuRequest()
    cpu: Annotated[
        float | None,
        fields.text(
            _parse_cores,
            "Cores, as in 2, 0.5 or 500m. A container's limit, and the default of `threads`.",
            shapes.NUMBER,
        ),
    ] = None
    memory: Annotated[
        int | None, fields.text(parse_size, "Host memory. Enforced for containers, not for processes.", shapes.SIZE)
    ] = None
    shm: Annotated[int | None, fields.text(parse_size, "The size of a container's /dev/shm.", shapes.SIZE)] = None
    ipc: Annotated[Ipc, fields.choice(Ipc, "host shares the machine's shared memory with a container.")] = Ipc.PRIVATE
    pull_secret: Annotated[
        str | None,
        fields.text(
            parse_variable_name,
            "A secret that holds USER:PASSWORD for the images' registry. By default, the engine's own login is used.",
        ),
    ] = None

    python: Annotated[str | None, Key(packages.read_python, shapes.NUMBER, "Python's version, such as 3.12.")] = None
    requirements: Annotated[
        str | tuple[str, ...] | None,
        Key(
            packages.read_requirements,
            shapes.ONE_OR_MORE,
            "A requirements file in the project, or a list of its lines.",
        ),
    ] = None
    conda: Annotated[
        str | tuple[str, ...] | None,
        Key(packages.read_conda, shapes.ONE_OR_MORE, "An environment.yml in the project, or a list of conda packages."),
    ] = None
    setup: Annotated[
        tuple[str, ...],
        Key(
            packages.read_setup,
            shapes.ONE_OR_MORE,
            "A shell line, or a list of them, run when the environment is built.",
        ),
    ] = ()


WORKLOAD_SLIPS = {
    **CONTAINER_SLIPS,
    "pull_secret": "image_pull_secrets registry_auth",
    "gpu": "num_gpus accelerator accelerators device vram gpu_memory gpu_type resources",
    "cpu": "num_cpus cores",
    "memory": "mem ram",
    "shm": "shm_size",
    "python": "python_version",
    "requirements": "pip packages dependencies",
}
