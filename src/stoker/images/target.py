"""Finds what a name such as `ranker`, `release.train` or `app.proxy` asks to be built."""

from collections.abc import Mapping
from dataclasses import dataclass

from stoker.core.platforms import USUAL_PORT
from stoker.core.wording import listed
from stoker.spec.container import ContainerSpec
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.errors import SpecError, did_you_mean, shown
from stoker.spec.project import Project
from stoker.spec.runs.job import JobSpec
from stoker.spec.runs.pipeline import PipelineSpec
from stoker.spec.runs.pipeline_step import DeploySpec
from stoker.spec.task import TaskSpec

_JUPYTERS_PORT = 8888


@dataclass(frozen=True)
class Target:
    name: str
    path: tuple[str, ...]  # in the file
    spec: EndpointSpec  # a job, a step, a notebook or a group's container is put as the endpoint that is like it
    lines: tuple[str, ...] = ()  # all that may be run in the image

    @property
    def is_notebook(self) -> bool:
        return self.path[0] == "notebooks"

    @property
    def is_endpoint(self) -> bool:
        return self.path[0] == "endpoints"

    @property
    def line(self) -> str:
        """A command's image runs it by default. JupyterLab makes up a token, and prints it."""
        return self.spec.run or f"exec jupyter lab --ip=0.0.0.0 --port={_JUPYTERS_PORT} --no-browser"

    @property
    def port(self) -> int | None:
        """Where the image listens by default, if it does and that is Stoker's to say."""
        if self.spec.build or not (self.is_endpoint or self.is_notebook):
            return None
        if self.is_notebook:
            return _JUPYTERS_PORT
        told = self.spec.env.get("PORT", "") if self.spec.is_server else ""
        return self.spec.port or (int(told) if told.isdecimal() else USUAL_PORT)


def find_target(project: Project, name: str) -> Target:
    workload, is_of_a_part, part = name.partition(".")
    if not (section := project.sections.get(workload)):
        hint = did_you_mean(workload, project.sections) or f" It has {', '.join([*project.sections][:10]) or 'none'}."
        raise SpecError(f"The file has no workload {shown(workload)}.{hint}")
    spec, path = getattr(project, section)[workload], (section, workload)
    if isinstance(spec, PipelineSpec):
        _require_part(workload, part, "step", spec.steps, [p[1] for p, job in spec.tasks().items() if not job.image])
        return _of_task(name, (*path, "steps", part), spec.steps[part].work)
    if isinstance(spec, EndpointSpec) and (members := spec.containers):
        _require_part(workload, part, "container", members, [each for each in members if members[each].build])
        return _checked(Target(name, (*path, "containers", part), _alone(spec, members[part])))
    if is_of_a_part:
        raise SpecError(f"{workload} has no steps or containers. Name it alone: stoker build {workload}")
    if isinstance(spec, EndpointSpec):
        return _checked(Target(name, path, spec, (spec.run or "",)))
    return _of_task(name, path, spec)


def _require_part(workload: str, part: str, noun: str, parts: Mapping[str, object], unbuilt: list[str]) -> None:
    if part not in parts:
        problem = (
            f"{workload} has no {noun} {shown(part)}." if part else f"Each {noun} of {workload} has its own image."
        )
        names = listed([f"{workload}.{each}" for each in unbuilt], most=20) if unbuilt else ""
        raise SpecError(f"{problem} {f'Name one to build: {names}.' if names else 'None of them needs a build.'}")


def _of_task(name: str, path: tuple[str, ...], task: TaskSpec | DeploySpec) -> Target:
    if isinstance(task, DeploySpec):
        raise SpecError(f"{name} runs no command, so it has no image. For the endpoint's: stoker build {task.deploy}")
    roles = list(task.distributed.roles.values()) if isinstance(task, JobSpec) and task.distributed else []
    gpu = next((role.gpu for role in roles if role.gpu and role.gpu.count != 0), task.gpu)  # all share the image
    lines = tuple(filter(None, [task.run, *(role.run for role in roles)]))
    return _checked(Target(name, path, task.as_command().model_copy(update={"gpu": gpu}), lines))


def _alone(group: EndpointSpec, member: ContainerSpec) -> EndpointSpec:
    secrets = group.secrets | member.secrets
    return EndpointSpec.model_construct(pool=group.pool, image=member.image, build=member.build, secrets=secrets)


def _checked(target: Target) -> Target:
    if target.spec.serving_endpoint:
        raise SpecError(f"{target.name} is served by Databricks, so there is nothing to build.")
    if image := target.spec.image or (target.spec.engine and "of its `engine`"):
        raise SpecError(
            f"{target.name} runs the image {image} already, so there is nothing to build. An export names that one."
        )
    return target
