"""A pipeline's step: a job, or the deployment of an earlier step's output."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

from stoker.spec.errors import Collector, SpecError, shown
from stoker.spec.names import NAME_PATTERN, parse_name
from stoker.spec.packages import inside_project
from stoker.spec.reading import fields, shapes
from stoker.spec.reading.keys import Key, Keys
from stoker.spec.reading.section import Section
from stoker.spec.reading.values import BOOLEANS, read_boolean, read_list, read_text
from stoker.spec.runs.job import JOB_KEYS, JobSpec, read_job_values
from stoker.spec.units import parse_duration, unless_never

WHOLE_PROJECT = (".",)
_NAMING_AN_IMAGE = {"image", "build"}
_FOR_CONTAINERS = {*_NAMING_AN_IMAGE, "volumes", "ipc", "cap_add", "pull_secret"}
_FOR_PROCESSES = {"python", "requirements", "conda", "setup"}


def _parse_output(text: str) -> str:
    step, _, path = text.strip().partition("/")
    if not re.fullmatch(NAME_PATTERN, step) or ".." in path.split("/") or re.search(r"[\x00-\x1f]", path):
        raise SpecError(f"{shown(text)} is not a step, or a path in its output. Write it as in train or train/best.")
    return posixpath.normpath(f"{step}/{path}")


def parse_lifetime(text: str) -> float:
    try:
        seconds = None if text.strip().lower() in BOOLEANS else unless_never(parse_duration(text))
    except SpecError as error:  # its advice would lead to the refusal below
        raise SpecError(re.sub(r", or write never| Did you mean `never`\?", "", str(error))) from None
    if not seconds:
        raise SpecError("A preview expires. Say after how long, as in 2d.")
    return seconds


class DeploySpec(Section):
    deploy: Annotated[str, fields.text(parse_name, "The endpoint that is given an earlier step's output.")]
    output: Annotated[
        str, fields.text(_parse_output, "What to deploy, as STEP or STEP/PATH. By default, the one step in `after`.")
    ] = ""
    preview: Annotated[
        float | None,
        fields.text(parse_lifetime, "Deploys to a copy of the endpoint, which lasts this long.", shapes.DURATION),
    ] = None

    @property
    def source(self) -> str:
        return self.output.partition("/")[0]

    @property
    def path(self) -> str:
        return self.output.partition("/")[2]


@dataclass(frozen=True)
class Step:
    work: JobSpec | DeploySpec
    after: tuple[str, ...]
    cache: tuple[str, ...] | None  # the project's paths that it reads, if its output may be reused
    document: dict[str, Any] = field(compare=False, repr=False)  # of its work alone, with the pipeline's defaults


def _read_after(value: object) -> tuple[str, ...]:
    return read_list(value, lambda name: read_text(name).strip())


def _read_path(value: object) -> str:
    text = read_text(value).strip()
    if not text or re.search(r"[\x00-\x1f*]|://", text):
        raise SpecError(f"{shown(value)} is not a file or a folder in the project. Give its path, with no pattern.")
    return posixpath.normpath(inside_project(text))


def _read_cache(value: object) -> tuple[str, ...] | None:
    if not isinstance(value, list) and read_text(value).strip().lower() in BOOLEANS:
        return WHOLE_PROJECT if read_boolean(value) else None
    return tuple(sorted(set(read_list(value, _read_path))))


_ORDER_KEYS = {
    "after": Key(_read_after, shapes.ONE_OR_MORE, "The steps that must have succeeded before it starts."),
    "cache": Key(_read_cache, shapes.ONE_OR_MORE, "Reuses its output: true, or the project's paths that it reads."),
}
_FOR_THE_WHOLE = ("cron", "parameters")
_WORK_KEYS = {name: key for name, key in JOB_KEYS.known.items() if name not in _FOR_THE_WHOLE}
_DEPLOY_SLIPS = {"deploy": "endpoint", "output": "from source", "preview": "expires ttl"}
DEPLOY_KEYS = Keys("a `deploy` step", "deploy: ranker", DeploySpec.file_keys(), _DEPLOY_SLIPS)
STEP_KEYS = Keys(
    "a step",
    "run: python train.py",
    {**_WORK_KEYS, **_ORDER_KEYS, **DEPLOY_KEYS.known},
    {
        **JOB_KEYS.slips,
        **_DEPLOY_SLIPS,
        "after": "needs depends_on dependencies depends run_after requires inputs",
        "cache": "caching enable_caching memoize",
    },
)


def read_step(data: object, defaults: Mapping[str, Any]) -> Step:
    found, entries = Collector(), STEP_KEYS.entries(data)
    for key in (key for key in _FOR_THE_WHOLE if key in entries):
        found.add(f"`{key}` is for the whole pipeline. Move it up, beside `steps`.", key)
    order = STEP_KEYS.read({key: value for key, value in entries.items() if key in _ORDER_KEYS}, found)
    after = order.get("after", ())
    own = {key: value for key, value in entries.items() if key not in (*_ORDER_KEYS, *_FOR_THE_WHOLE)}
    if "deploy" in own or not (own.keys() & {"run", *_NAMING_AN_IMAGE} or STEP_KEYS.lacks(own, "deploy")):
        _check_deploy(entries, after, found)
        document = {key: value for key, value in own.items() if key not in _WORK_KEYS}
        document.setdefault("output", after[0] if after and re.fullmatch(NAME_PATTERN, after[0]) else "unknown")
        values = replace(STEP_KEYS, owner=DEPLOY_KEYS.owner).read(document, found)
        found.raise_any()
        return Step(DeploySpec(**values), after, None, document)
    for key in (key for key in DEPLOY_KEYS.known if key in own):
        found.add(f"`{key}` goes with `deploy`. A command writes its output to $STOKER_OUTPUT.", key)
    taken_away = data.keys() - entries.keys() if isinstance(data, dict) else ()
    document = _with_defaults(own, {key: value for key, value in defaults.items() if key not in taken_away})
    values = read_job_values(STEP_KEYS, document, found)
    found.raise_any()
    return Step(JobSpec(**values), after, order.get("cache"), document)


def read_deploy(document: dict[str, Any]) -> DeploySpec:
    """From a `Step`'s document."""
    found = Collector()
    values = DEPLOY_KEYS.read(document, found)
    found.raise_any()
    return DeploySpec(**values)


def _check_deploy(entries: Mapping[str, Any], after: tuple[str, ...], found: Collector) -> None:
    for key in (key for key in entries if key in _WORK_KEYS or key == "cache"):
        found.add(f"`{key}` does not go with `deploy`, which runs no command and keeps the endpoint's settings.", key)
    if STEP_KEYS.lacks(entries, "after") or entries.get("after") == []:
        found.add("This deploys an earlier step's output. Name that step, as in `after: [train]`.")
    elif len(set(after)) > 1 and STEP_KEYS.lacks(entries, "output"):
        found.add(f"It comes after several steps. Say whose output to deploy, as in `output: {after[0]}`.")


def _with_defaults(own: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """A step that chooses an image or an environment for itself gets none of the defaults for the other."""
    if own.keys() & _NAMING_AN_IMAGE:
        left_out = _NAMING_AN_IMAGE | _FOR_PROCESSES
    elif own.keys() & _FOR_PROCESSES or not defaults.keys() & _NAMING_AN_IMAGE:
        left_out = _FOR_CONTAINERS
    else:
        left_out = set()
    document = {key: value for key, value in defaults.items() if key not in left_out} | dict(own)
    return document | _merged_variables(own, defaults)


def _merged_variables(own: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    keys, found = [key for key in ("env", "secrets") if key in own or key in defaults], Collector()
    mine = STEP_KEYS.read({key: own[key] for key in keys if key in own}, found)
    if found.mistakes:  # they are reported when the step is read
        return {}
    taken = {variable for variables in mine.values() for variable in variables}
    shared = STEP_KEYS.read({key: defaults[key] for key in keys if key in defaults}, found)
    return {
        key: {name: value for name, value in shared.get(key, {}).items() if name not in taken} | mine.get(key, {})
        for key in keys
    }
