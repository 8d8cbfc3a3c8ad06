"""All that one stoker.yaml asks for, read from plain JSON data."""

from collections.abc import Collection, Iterator
from typing import Annotated, Any, Protocol, cast

from pydantic import Field

from stoker.spec.budget import BudgetSpec, budget_key
from stoker.spec.endpoint import ENDPOINT_KEYS, ONLY_ON_DATABRICKS, EndpointSpec, read_endpoint
from stoker.spec.errors import Collector
from stoker.spec.kinds import DEFINED_KINDS, KIND_IN, DefinedSpec, with_article
from stoker.spec.names import parse_name
from stoker.spec.notebook import NOTEBOOK_KEYS, NotebookSpec, read_notebook
from stoker.spec.notify import NOTIFY, NotifySpec
from stoker.spec.pool import POOL_KEYS, PoolSpec
from stoker.spec.pools import POOL_SHAPE, budget_of, read_pool
from stoker.spec.reading import shapes
from stoker.spec.reading.keys import Key, Keys
from stoker.spec.reading.named import named
from stoker.spec.reading.plain import read_plain
from stoker.spec.reading.section import Section
from stoker.spec.reading.values import read_text
from stoker.spec.runs.job import JOB_KEYS, JobSpec, read_job
from stoker.spec.runs.pipeline import PIPELINE_KEYS, PipelineSpec, read_pipeline
from stoker.spec.task import TaskSpec

MOST_ENDPOINTS = 5000
MOST_POOLS = 100
MOST_JOBS = 1000
MOST_PIPELINES = 200
MOST_NOTEBOOKS = 200
SERVER_KEYS = ("budget", "notify")  # those for the whole server. Each is a field that is a ServerSpec or None
_ONE_OF = ("model", "run", "image", "build", "containers", "serving_endpoint")

_NAME = Key(
    lambda value: parse_name(read_text(value)),
    shapes.SCALAR,
    "Owns what this file applies. By default, the folder's name.",
)
_POOLS = named(
    read_pool,
    POOL_KEYS,
    MOST_POOLS,
    POOL_SHAPE,
    "Places to run, by name. `local` always exists.",
)
_ENDPOINTS = named(
    lambda data, _: read_endpoint(data),
    ENDPOINT_KEYS,
    MOST_ENDPOINTS,
    {**ENDPOINT_KEYS.schema(), "anyOf": [{"required": [key]} for key in _ONE_OF]},
    "What to serve, by name.",
)
_JOBS = named(
    lambda data, _: read_job(data), JOB_KEYS, MOST_JOBS, JOB_KEYS.schema(), "What to run to its end, by name."
)
_PIPELINES = named(
    lambda data, _: read_pipeline(data),
    PIPELINE_KEYS,
    MOST_PIPELINES,
    {**PIPELINE_KEYS.schema(), "required": ["steps"]},
    "Steps that run in order and pass their outputs on, by name.",
)
_NOTEBOOKS = named(
    lambda data, _: read_notebook(data),
    NOTEBOOK_KEYS,
    MOST_NOTEBOOKS,
    {**NOTEBOOK_KEYS.schema(), "type": ["object", "null"]},
    "JupyterLab servers, by name.",
)


class ServerSpec(Protocol):
    @property
    def secret_names(self) -> Collection[str]: ...

    def described(self) -> list[str]:
        """Lines for a plan, with no credential in them."""


class Project(Section):
    project: Annotated[str, _NAME]
    pools: Annotated[dict[str, PoolSpec], _POOLS] = Field(default_factory=dict)
    endpoints: Annotated[dict[str, EndpointSpec], _ENDPOINTS] = Field(default_factory=dict)
    jobs: Annotated[dict[str, JobSpec], _JOBS] = Field(default_factory=dict)
    pipelines: Annotated[dict[str, PipelineSpec], _PIPELINES] = Field(default_factory=dict)
    notebooks: Annotated[dict[str, NotebookSpec], _NOTEBOOKS] = Field(default_factory=dict)
    budget: Annotated[BudgetSpec | None, budget_key("the whole server")] = None
    notify: Annotated[NotifySpec | None, NOTIFY] = None
    pool_budgets: dict[str, BudgetSpec] = Field(default_factory=dict)

    @property
    def sections(self) -> dict[str, str]:
        """By each workload's name, the section that has it."""
        return {name: section for section in KIND_IN for name in getattr(self, section)}

    def defined(self) -> Iterator[tuple[str, str, DefinedSpec]]:
        """Each job, pipeline and notebook, with its section and its name."""
        for section, _ in DEFINED_KINDS.values():
            yield from ((section, name, spec) for name, spec in getattr(self, section).items())

    def tasks(self) -> Iterator[tuple[tuple[str, ...], TaskSpec]]:
        """Those of its jobs, pipelines and notebooks, each with its path in the file."""
        for section, name, spec in self.defined():
            yield from (((section, name, *path), task) for path, task in spec.tasks().items())


PROJECT_KEYS = Keys(
    "stoker.yaml",
    "endpoints:",
    Project.file_keys(),
    slips={
        "project": "name",
        "endpoints": "models services deployments",
        "budget": "budgets spend",
        "notify": "webhook webhooks notifications alerts slack",
    },
)


def parse_project(data: object) -> Project:
    return read_plain(without_extensions(data), _read_project)


def parse_endpoint(data: object) -> EndpointSpec:
    return read_plain(data, read_endpoint)


def parse_job(data: object) -> JobSpec:
    return read_plain(data, read_job)


def parse_pipeline(data: object) -> PipelineSpec:
    return read_plain(data, read_pipeline)


def parse_definition(kind: str, data: object) -> DefinedSpec:
    return read_plain(data, DEFINED_KINDS[kind].read)


def parse_pool(data: object) -> PoolSpec:
    return read_plain(data, read_pool)


def parse_server_key(key: str, data: object) -> ServerSpec:
    return cast(ServerSpec, read_plain(data, PROJECT_KEYS.known[key].read))


def without_extensions(data: object) -> object:
    """Top-level `x-` keys are only a place for anchors."""
    if not isinstance(data, dict):
        return data
    return {key: value for key, value in data.items() if not str(key).startswith("x-")}


def json_schema() -> dict[str, Any]:
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "stoker.yaml",
        **PROJECT_KEYS.schema(),
        "patternProperties": {"^x-": {"description": "Ignored: a place for anchors."}},
    }


def _read_project(data: object) -> Project:
    found, entries = Collector(), PROJECT_KEYS.entries(data)
    values = PROJECT_KEYS.read(entries, found)
    if "project" not in entries:
        found.add("The project needs a name. Add one, as in `project: search`.")
    _refuse_shared_names(entries, found)
    _refuse_stray_serving_endpoints(values, found)
    found.raise_any()
    budgets = {name: budget for name, pool in entries.get("pools", {}).items() if (budget := budget_of(pool))}
    return Project(**values, pool_budgets=budgets)


def _refuse_stray_serving_endpoints(values: dict[str, Any], found: Collector) -> None:
    pools = {"local": PoolSpec(), **values.get("pools", {})}
    for name, spec in values.get("endpoints", {}).items():
        if spec.serving_endpoint and spec.pool in pools and pools[spec.pool].kind != "databricks":
            found.add(ONLY_ON_DATABRICKS, "endpoints", name, "pool")


def _refuse_shared_names(entries: dict[str, Any], found: Collector) -> None:
    kinds: dict[str, str] = {}
    for section, names in entries.items():
        for name in names if section in KIND_IN and isinstance(names, dict) else ():
            if (other := kinds.setdefault(name, KIND_IN[section])) != KIND_IN[section]:
                found.add(f"This is the name of {with_article(other)} too. Rename one of the two.", section, name)
