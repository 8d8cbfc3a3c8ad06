"""An endpoint: a model, a command, a container or a group of containers."""

from typing import Annotated, Any

from pydantic import Field

from stoker.spec.choices import Dtype, Engine, KernelChoice, Platform, Task, Wake
from stoker.spec.container import (
    CONTAINERS_SHAPE,
    ContainerSpec,
    check_container,
    read_containers,
)
from stoker.spec.errors import Collector
from stoker.spec.gpu import GpuRequest
from stoker.spec.hours import HOURS_SLIPS, HoursKeys, check_hours
from stoker.spec.model import (
    FORMS,
    CodeModel,
    FilesReference,
    ModelReference,
    is_weights_file,
    parse_files,
    parse_model,
)
from stoker.spec.reading import fields, shapes
from stoker.spec.reading.keys import Key, Keys
from stoker.spec.reading.values import matching
from stoker.spec.replicas import MOST_REPLICAS, REPLICAS_KEYS, Replicas, read_replicas
from stoker.spec.serving import parse_route, read_aliases
from stoker.spec.sorts import Sort, refuse_strangers, sort_of
from stoker.spec.variables import refuse_variables_in_both
from stoker.spec.workload import MOST_CORES, WORKLOAD_SLIPS, WorkloadSpec

__all__ = ["ENDPOINT_KEYS", "EndpointSpec", "Replicas", "read_endpoint"]

_REPLICAS = shapes.either(shapes.integer(1, MOST_REPLICAS), REPLICAS_KEYS.schema())

PORT_OF_ONE_REPLICA = "Replicas of a command can't share a fixed port. Leave it out, and listen on $PORT."
ONLY_ON_DATABRICKS = "`serving_endpoint` names one in a Databricks workspace. Give it a `pool` of kind databricks."
_parse_serving_endpoint = matching(
    r"\w[\w-]{0,62}", "a serving endpoint's name. Give the name alone, as in churn-model"
)


class EndpointSpec(HoursKeys, WorkloadSpec):
    model: Annotated[ModelReference | None, fields.text(parse_model, f"What to serve: {FORMS}.")] = None
    files: Annotated[
        FilesReference | None,
        fields.text(
            parse_files,
            "A folder, file, hf: id or address, which your own model's load() is given, or a server finds at "
            "$STOKER_FILES.",
        ),
    ] = None
    containers: Annotated[
        dict[str, ContainerSpec],
        Key(read_containers, CONTAINERS_SHAPE, "A group that starts and stops together and shares localhost, by name."),
    ] = Field(default_factory=dict)
    engine: Annotated[
        Engine | None, fields.choice(Engine, "Serves a Hugging Face `model` from this engine's image, or from `image`.")
    ] = None
    platform: Annotated[Platform | None, fields.choice(Platform, "The platform that the image was built for.")] = None
    serving_endpoint: Annotated[
        str | None,
        fields.text(_parse_serving_endpoint, "An existing Model Serving endpoint, on a Databricks pool."),
    ] = None
    aliases: Annotated[
        tuple[str, ...],
        Key(
            read_aliases,
            shapes.ONE_OR_MORE,
            "Up to 32 more names for other platforms' routes, such as gpt-4o or acme/ranker.",
        ),
    ] = ()
    sleep_route: Annotated[
        str | None, fields.text(parse_route, "A POST to this frees the server's GPU memory, in place of ending it.")
    ] = None
    wake_route: Annotated[str | None, fields.text(parse_route, "A POST to this undoes `sleep_route`.")] = None

    threads: Annotated[int | None, fields.integer(1, MOST_CORES, "CPU threads for each replica.")] = None

    replicas: Annotated[
        Replicas, Key(read_replicas, _REPLICAS, "A fixed number, or a range to scale in. By default, from 0 to 1.")
    ] = Replicas()
    priority: Annotated[int, fields.integer(-1_000_000, 1_000_000, "Lower ones sleep first when room is needed.")] = 0
    public: Annotated[bool, fields.boolean("Lets callers off loopback in without a token.")] = False

    hold_timeout: Annotated[float, fields.duration("How long a request may wait for its turn. By default, 60s.")] = 60.0
    predict_timeout: Annotated[
        float,
        fields.duration(
            "A replica that is silent for this long is replaced. A server is judged by its health route. By "
            "default, 60s."
        ),
    ] = 60.0
    start_timeout: Annotated[
        float, fields.duration("How long the model may take to load, or a server to be ready. By default, 10m.")
    ] = 600.0
    drain_timeout: Annotated[
        float, fields.duration("How long a server that has to go may keep its open requests. By default, 5m.")
    ] = 300.0
    wake: Annotated[Wake, fields.choice(Wake, "spawn is slow, but holds no host memory while asleep.")] = Wake.FORK
    task: Annotated[Task | None, fields.choice(Task, "For a Hugging Face model that does not tell its own.")] = None
    dtype: Annotated[Dtype | None, fields.choice(Dtype, "For a Hugging Face model. By default, as it was saved.")] = (
        None
    )
    kernel: Annotated[
        KernelChoice, fields.choice(KernelChoice, "auto tries a faster CPU kernel, and keeps it if it proves itself.")
    ] = KernelChoice.AUTO
    trust_remote_code: Annotated[bool, fields.boolean("Lets a Hugging Face model run Python code of its own.")] = False

    @property
    def least_replicas(self) -> int:
        return self.replicas.min

    @property
    def may_stop_what_it_finds(self) -> bool:
        """Others may call a serving endpoint directly, so only hours in the file are a licence, not the defaults."""
        return bool(self.serving_endpoint) and (self.schedule is not None or self.sleep_after is not None)

    @property
    def is_server(self) -> bool:
        """Whether requests are passed through to a command or a container, rather than given to Stoker's worker."""
        return self.model is None or self.engine is not None

    @property
    def is_in_containers(self) -> bool:
        return bool(self.engine or self.image or self.build or self.containers)

    @property
    def host_port(self) -> int | None:
        """A fixed port of the machine itself, which only one process can have."""
        return None if self.is_in_containers else self.port

    @property
    def secret_names(self) -> list[str]:
        names = [name for each in (self, *self.containers.values()) for name in each.secrets.values()]
        return list(dict.fromkeys(filter(None, [*names, self.pull_secret])))


ENDPOINT_KEYS = Keys(
    "an endpoint",
    "model: hf:OWNER/NAME",
    EndpointSpec.file_keys(),
    slips={
        **WORKLOAD_SLIPS,
        "aliases": "served_model_name",
        "model": "model_id model_name model_uri model_path storage_uri",
        "files": "weights artifacts",
        **HOURS_SLIPS,
        "replicas": "min_replicas max_replicas num_replicas instances workers scale autoscaling min max target",
        "predict_timeout": "timeout",
        "dtype": "torch_dtype precision",
    },
    unsupported={"data": "Give the endpoint its files with `files`."},
)


def read_endpoint(data: object) -> EndpointSpec:
    found, entries = Collector(), ENDPOINT_KEYS.entries(data)
    values = ENDPOINT_KEYS.read(entries, found)
    meant = {ENDPOINT_KEYS.meant(key.partition(":")[0]) or "" for key in entries.keys() - ENDPOINT_KEYS.known.keys()}
    sort = sort_of(entries.keys() | meant & {"engine", "image", "build", "serving_endpoint"}) or sort_of(meant)
    if sort is None or (sort is Sort.ENGINE and ENDPOINT_KEYS.lacks(entries, "model")):
        others = "" if sort else " Or give it a command to `run`, an `image`, a folder to `build`, or `containers`."
        found.add(f"An endpoint needs a `model`, as in `model: hf:OWNER/NAME` or `model: model.py:Model`.{others}")
    if sort:
        refuse_strangers(sort, entries, found)
    check_hours(ENDPOINT_KEYS, entries, found)
    if sort in (Sort.MODEL, None):
        refuse_variables_in_both(entries, found)
    else:
        _check_server(sort, entries, values, found)
    if model := values.get("model"):
        _check_model(model, entries, values, found)
    found.raise_any()
    if sort is Sort.ENGINE and values.get("gpu", GpuRequest()).is_auto:
        values["gpu"] = GpuRequest(count=1)  # an engine fills whatever it is given with its cache
    elif sort is not Sort.MODEL:
        values.setdefault("gpu", GpuRequest(count=0))
    return EndpointSpec(**values)


def _check_model(model: ModelReference, entries: dict[str, Any], values: dict[str, Any], found: Collector) -> None:
    if "files" in entries and not isinstance(model, CodeModel):
        found.add("`files` is what your own model's load() is given. Leave it out for this model.", "files")
    if isinstance(model, CodeModel) or is_weights_file(model):
        for name in ("task", "dtype", "trust_remote_code", "engine"):
            if values.get(name, name in entries):
                found.add(f"`{name}` is only for Hugging Face models. Leave it out.", name)


def _check_server(sort: Sort, entries: dict[str, Any], values: dict[str, Any], found: Collector) -> None:
    if sort is Sort.CONTAINER:
        check_container(entries, found)
    else:
        refuse_variables_in_both(entries, found)
    for key, other in (("sleep_route", "wake_route"), ("wake_route", "sleep_route")):
        if key in entries and ENDPOINT_KEYS.lacks(entries, other):
            found.add("Sleeping in place takes both `sleep_route` and `wake_route`, as in /sleep and /wake_up.", key)
    is_local_command = sort is Sort.COMMAND and values.get("pool", "local") == "local"
    if is_local_command and "port" in values and values.get("replicas", Replicas()).max > 1:
        found.add(PORT_OF_ONE_REPLICA, "port")
    if sort is Sort.ENGINE and "gpu" in values and values["gpu"].count == 0 and ENDPOINT_KEYS.lacks(entries, "image"):
        found.add("vLLM's usual image needs a card. Ask for one, or give an `image` that is built for the CPU.", "gpu")
    if sort is Sort.SERVING_ENDPOINT and ENDPOINT_KEYS.lacks(entries, "pool"):
        found.add(ONLY_ON_DATABRICKS, "serving_endpoint")
    containers = values.get("containers", {})
    if containers and "port" not in entries and not any(container.port for container in containers.values()):
        found.add("Give the `port` of the container that takes the requests.", "containers")
