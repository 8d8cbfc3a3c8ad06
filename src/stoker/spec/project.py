"""All that one stoker.yaml asks for, read from plain JSON data."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, TypeVar

from pydantic import Field

from stoker.spec import shapes
from stoker.spec.endpoint import ENDPOINT_KEYS, EndpointSpec, read_endpoint
from stoker.spec.errors import Collector, SpecError
from stoker.spec.keys import Key, Keys
from stoker.spec.names import NAME_PATTERN, parse_name
from stoker.spec.plain import read_plain
from stoker.spec.pool import POOL_KEYS, PoolSpec, read_pool
from stoker.spec.section import Section
from stoker.spec.values import read_text, refuse_too_many

MOST_ENDPOINTS = 5000
MOST_POOLS = 100
_MOST_MISTAKES = 10_000
_ONE_OF = ("model", "run", "image", "build", "containers")

_T = TypeVar("_T")


def _read_named(data: object, read: Callable[[object, str], _T], keys: Keys, most: int) -> dict[str, _T]:
    layout = f"Give {keys.owner}'s name as a key, with no dash, and indent `{keys.example}` under it."
    if not isinstance(data, dict):
        raise SpecError(layout)
    refuse_too_many(len(data), most)
    found, named = Collector(), {}
    for name, item in data.items():
        if name in keys.known and not isinstance(item, dict | None):
            found.add(f"`{name}` is a key of {keys.owner}, but stands where a name should. {layout}", name)
            continue
        with found.at(name):
            parse_name(name)
        with found.at(name):
            named[name] = read(item, name)
        if len(found.mistakes) > _MOST_MISTAKES:
            found.add(f"There are over {_MOST_MISTAKES:,} mistakes, so the rest was not read.", name)
            break
    found.raise_any()
    return named


def _named(read: Callable[[object, str], object], keys: Keys, most: int, each: shapes.Shape, description: str) -> Key:
    schema = {"type": "object", "propertyNames": {"pattern": f"^{NAME_PATTERN}$"}, "additionalProperties": each}
    return Key(partial(_read_named, read=read, keys=keys, most=most), schema, description)


_NAME = Key(
    lambda value: parse_name(read_text(value)),
    shapes.SCALAR,
    "Owns what this file applies. By default, the folder's name.",
)
_POOLS = _named(
    read_pool,
    POOL_KEYS,
    MOST_POOLS,
    {**POOL_KEYS.schema(), "type": ["object", "null"]},
    "Places to run, by name. `local` always exists.",
)
_ENDPOINTS = _named(
    lambda data, _: read_endpoint(data),
    ENDPOINT_KEYS,
    MOST_ENDPOINTS,
    {**ENDPOINT_KEYS.schema(), "anyOf": [{"required": [key]} for key in _ONE_OF]},
    "What to serve, by name.",
)


class Project(Section):
    project: Annotated[str, _NAME]
    pools: Annotated[dict[str, PoolSpec], _POOLS] = Field(default_factory=dict)
    endpoints: Annotated[dict[str, EndpointSpec], _ENDPOINTS] = Field(default_factory=dict)


PROJECT_KEYS = Keys(
    "stoker.yaml",
    "endpoints:",
    Project.file_keys(),
    slips={"project": "name", "endpoints": "models services deployments"},
    unsupported=dict.fromkeys(["jobs", "pipelines", "notebooks"], "It runs only `endpoints`."),
)


def parse_project(data: object) -> Project:
    return read_plain(without_extensions(data), _read_project)


def parse_endpoint(data: object) -> EndpointSpec:
    return read_plain(data, read_endpoint)


def parse_pool(data: object) -> PoolSpec:
    return read_plain(data, read_pool)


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
    found.raise_any()
    return Project(**values)
