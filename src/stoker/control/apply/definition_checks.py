"""The checks that a file's jobs, pipelines and notebooks pass before they are stored."""

import asyncio
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING

from stoker.control.apply.shipping import require_previewable, target_of
from stoker.control.definition import Definition
from stoker.control.registry import Registry
from stoker.control.runs.checking import check_tasks
from stoker.core.gpus.layout import Layout
from stoker.spec.errors import Collector, SpecError
from stoker.spec.kinds import DEFINED_KINDS, DefinedSpec
from stoker.spec.project import Project
from stoker.store.records import TokenRecord

if TYPE_CHECKING:
    from stoker.control.control import Control

_AT_ONCE = 8


async def vet(
    control: "Control", definitions: Sequence[Definition[DefinedSpec]], who: TokenRecord, layout: Layout
) -> Collector:
    """Their secrets, their verdicts, and whether they could ever fit. It may ask registries, so hold no lock."""
    found, free = Collector(), asyncio.Semaphore(_AT_ONCE)

    async def vet_one(definition: Definition[DefinedSpec]) -> None:
        name, revision, applied = (
            definition.name,
            definition.revision,
            control.registry.definitions.get(definition.name),
        )
        section = DEFINED_KINDS[definition.record.kind].section
        tasks = {(section, name, *path): task for path, task in definition.spec.tasks().items()}
        async with free:
            await check_tasks(
                *(control, tasks, revision.pins, revision.folder, who, revision.skips_checks, layout, found),
                granted=applied.secret_names if applied else (),
                owner=definition.record.owner,
            )

    await asyncio.gather(*map(vet_one, definitions))
    return found


async def refused_as_applied(
    control: "Control", definitions: Iterable[Definition[DefinedSpec]], who: TokenRecord
) -> set[str]:
    """The names of those that no longer pass, as after a change of driver."""
    applied = filter(None, (control.registry.definitions.get(each.name) for each in definitions))
    found = await vet(control, [each for each in applied if not each.revision.skips_checks], who, control.room.layout)
    return {str(mistake.path[1]) for mistake in found.mistakes}


def require_secrets(registry: Registry, definitions: Iterable[Definition[DefinedSpec]]) -> None:
    """One may have been removed since they were vetted. Raises NotFound."""
    for name in sorted({name for definition in definitions for name in definition.secret_names}):
        registry.services.secrets.find(name)


def check_deploys(
    registry: Registry, project: Project, removed: Collection[str], who: TokenRecord, found: Collector
) -> None:
    for name, pipeline in project.pipelines.items():
        for step, deploy in pipeline.deployments().items():
            with found.at("pipelines", name, "steps", step, "deploy"):
                if deploy.deploy in project.endpoints:
                    require_previewable(deploy, project.endpoints[deploy.deploy])
                elif target_of(registry, deploy, who, project.endpoints).name in removed:
                    raise SpecError(f"--prune would remove {deploy.deploy}, which this needs. Keep it in the file.")
