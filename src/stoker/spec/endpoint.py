"""An endpoint that serves one model."""

import math
from collections.abc import Callable
from enum import StrEnum
from functools import partial
from typing import Annotated, Any

from pydantic import Field, InstanceOf

from stoker.spec import packages, shapes
from stoker.spec.choices import Dtype, KernelChoice, OffHours, Task, Wake
from stoker.spec.errors import Collector, SpecError, shown
from stoker.spec.gpu import GPU_KEYS, MOST_CARDS, GpuRequest, parse_gpu
from stoker.spec.keys import Key, Keys
from stoker.spec.model import (
    FORMS,
    CodeModel,
    FilesReference,
    ModelReference,
    is_weights_file,
    parse_files,
    parse_model,
)
from stoker.spec.names import VARIABLE_PATTERN, parse_name
from stoker.spec.replicas import MOST_REPLICAS, REPLICAS_KEYS, Replicas, read_replicas
from stoker.spec.schedule import SCHEDULE_JSON_SCHEMA, Schedule, parse_schedule
from stoker.spec.section import Section
from stoker.spec.units import parse_duration, parse_size
from stoker.spec.values import read_boolean, read_choice, read_decimal, read_integer, read_text
from stoker.spec.variables import read_env, read_secrets, variables_in_both

__all__ = ["ENDPOINT_KEYS", "EndpointSpec", "Replicas", "read_endpoint"]

_MOST_CORES = 1024
_GPU = shapes.either(shapes.integer(0, MOST_CARDS), shapes.TEXT, shapes.list_of(shapes.SCALAR), GPU_KEYS.schema())
_REPLICAS = shapes.either(shapes.integer(1, MOST_REPLICAS), REPLICAS_KEYS.schema())
_VARIABLES = {"type": "object", "propertyNames": {"pattern": f"^{VARIABLE_PATTERN}$"}}
_ENV = {**_VARIABLES, "additionalProperties": shapes.SCALAR}
_SECRETS = shapes.either(shapes.ONE_OR_MORE, {**_VARIABLES, "additionalProperties": {"type": ["string", "null"]}})


def _text(parse: Callable[[str], object], description: str, schema: shapes.Shape = shapes.SCALAR) -> Key:
    return Key(lambda value: parse(read_text(value)), schema, description)


def _duration(description: str) -> Key:
    return _text(parse_duration, description, shapes.DURATION)


def _integer(least: int, most: int, description: str) -> Key:
    return Key(partial(read_integer, least=least, most=most), shapes.integer(least, most), description)


def _choice(words: type[StrEnum], description: str) -> Key:
    return Key(partial(read_choice, words=words), shapes.choice(words), description)


def _boolean(description: str) -> Key:
    return Key(read_boolean, shapes.BOOLEAN, description)


def _parse_cores(text: str) -> float:
    cores = (read_decimal(text.removesuffix("m")) or 0) / (1000 if text.endswith("m") else 1)
    if not 0 < cores <= _MOST_CORES:
        raise SpecError(f"{shown(text)} is not a number of cores up to {_MOST_CORES:,}. Write it as in 2, 0.5 or 500m.")
    return cores


def _parse_expiry(text: str) -> float | None:
    seconds = parse_duration(text)
    return seconds if math.isfinite(seconds) else None


class EndpointSpec(Section):
    model: Annotated[ModelReference, _text(parse_model, f"What to serve: {FORMS}.")]
    files: Annotated[FilesReference | None, _text(parse_files, "What your own model's load() is given.")] = None

    pool: Annotated[str, _text(parse_name, "Where it runs. By default, local.")] = "local"
    gpu: Annotated[
        GpuRequest, Key(parse_gpu, _GPU, "auto, whole cards (0 for the CPU), a share such as 2GiB, or a type.")
    ] = GpuRequest()
    cpu: Annotated[float | None, _text(_parse_cores, "Cores. Sets the default of `threads`.", shapes.NUMBER)] = None
    memory: Annotated[int | None, _text(parse_size, "Host memory. Not enforced on a local pool.", shapes.SIZE)] = None
    shm: Annotated[int | None, _text(parse_size, "Shared memory. Not enforced on a local pool.", shapes.SIZE)] = None
    threads: Annotated[int | None, _integer(1, _MOST_CORES, "CPU threads for each replica.")] = None

    env: Annotated[dict[str, str], Key(read_env, _ENV, "Environment variables.")] = Field(default_factory=dict)
    secrets: Annotated[
        dict[str, str], Key(read_secrets, _SECRETS, "Secrets to set as variables: a list of names, or VARIABLE: NAME.")
    ] = Field(default_factory=dict)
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
        tuple[str, ...], Key(packages.read_setup, shapes.ONE_OR_MORE, "Shell lines that finish the environment.")
    ] = ()

    schedule: Annotated[
        InstanceOf[Schedule] | None,
        Key(parse_schedule, SCHEDULE_JSON_SCHEMA, "Working hours, such as Mon-Fri 08:00-18:00 Europe/Berlin."),
    ] = None
    off_hours: Annotated[OffHours, _choice(OffHours, "What it does outside its schedule.")] = OffHours.CLOSED
    sleep_after: Annotated[
        float | None, _duration("Idle time before it sleeps. By default 10m, but never inside a schedule's windows.")
    ] = None
    expires: Annotated[
        float | None,
        _text(_parse_expiry, "Removes it this long after the last apply that changed it.", shapes.DURATION),
    ] = None
    replicas: Annotated[Replicas, Key(read_replicas, _REPLICAS, "A fixed number, or a range to scale in.")] = Replicas()
    priority: Annotated[int, _integer(-1_000_000, 1_000_000, "Lower ones sleep first when room is needed.")] = 0
    public: Annotated[bool, _boolean("Lets callers off loopback in without a token.")] = False

    hold_timeout: Annotated[float, _duration("How long a request may wait for its turn. By default, 60s.")] = 60.0
    predict_timeout: Annotated[float, _duration("A model silent for this long is replaced. By default, 60s.")] = 60.0
    start_timeout: Annotated[float, _duration("How long the model may take to load. By default, 10m.")] = 600.0
    wake: Annotated[Wake, _choice(Wake, "spawn is slow, but holds no host memory while asleep.")] = Wake.FORK
    task: Annotated[Task | None, _choice(Task, "For a Hugging Face model that does not tell its own.")] = None
    dtype: Annotated[Dtype | None, _choice(Dtype, "For a Hugging Face model. By default, as it was saved.")] = None
    kernel: Annotated[
        KernelChoice, _choice(KernelChoice, "auto tries a faster CPU kernel, and keeps it if it proves itself.")
    ] = KernelChoice.AUTO
    trust_remote_code: Annotated[bool, _boolean("Lets a Hugging Face model run Python code of its own.")] = False


_IN_PLACE_OF_A_MODEL = ("run", "image", "containers", "build")
ENDPOINT_KEYS = Keys(
    "an endpoint",
    "model: hf:OWNER/NAME",
    EndpointSpec.file_keys(),
    slips={
        "model": "model_id model_name model_uri model_path storage_uri",
        "files": "weights artifacts",
        "gpu": "num_gpus accelerator accelerators device vram gpu_memory gpu_type resources",
        "cpu": "num_cpus cores",
        "memory": "mem ram",
        "shm": "shm_size",
        "env": "environment env_vars variables",
        "python": "python_version",
        "requirements": "pip packages dependencies",
        "schedule": "hours cron timezone",
        "sleep_after": "sleep idle_timeout scale_to_zero scaledown_window",
        "expires": "ttl expires_after",
        "replicas": "min_replicas max_replicas num_replicas instances workers scale autoscaling min max target",
        "predict_timeout": "timeout",
        "dtype": "torch_dtype precision",
    },
    unsupported={
        **dict.fromkeys(_IN_PLACE_OF_A_MODEL, "Give the endpoint a `model` instead."),
        **dict.fromkeys(["engine", "args", "port", "health"], "Leave it out: Stoker runs a `model` in its own worker."),
        **dict.fromkeys(["volumes", "data"], "Give your model its files with `files`."),
    },
)


def read_endpoint(data: object) -> EndpointSpec:
    found, entries = Collector(), ENDPOINT_KEYS.entries(data)
    values = ENDPOINT_KEYS.read(entries, found)
    if _lacks(entries, "model") and not entries.keys() & _IN_PLACE_OF_A_MODEL:
        found.add("An endpoint needs a `model`, as in `model: hf:OWNER/NAME` or `model: model.py:Model`.")
    if "off_hours" in entries and _lacks(entries, "schedule"):
        found.add("With no `schedule` there are no off hours. Add a schedule, or leave this out.", "off_hours")
    for name in variables_in_both(entries.get("env"), entries.get("secrets")):
        found.add(f"{name} is in both `env` and `secrets`. Keep one of the two.", "env", name)
    if model := values.get("model"):
        if "files" in entries and not isinstance(model, CodeModel):
            found.add("`files` is what your own model's load() is given. Leave it out for this model.", "files")
        if isinstance(model, CodeModel) or is_weights_file(model):
            for name in ("task", "dtype", "trust_remote_code"):
                if values.get(name, name in entries):
                    found.add(f"`{name}` is only for Hugging Face models. Leave it out.", name)
    found.raise_any()
    return EndpointSpec(**values)


def _lacks(entries: dict[str, Any], key: str) -> bool:
    """A key that is only misspelt has been reported already."""
    unknown = entries.keys() - ENDPOINT_KEYS.known.keys()
    return key not in entries and not any(ENDPOINT_KEYS.meant(name.partition(":")[0]) == key for name in unknown)
