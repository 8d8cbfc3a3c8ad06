"""The client's side of a preview."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from stoker import views
from stoker.client.applying import Submission
from stoker.client.client import Client
from stoker.client.errors import StokerError
from stoker.core.endpoints.previews import name_for_id, with_secrets
from stoker.snapshots.inputs import gather
from stoker.snapshots.tree import Progress
from stoker.spec.errors import Mistake, SpecError, did_you_mean, shown
from stoker.spec.kinds import KIND_IN, with_article
from stoker.spec.project import Project


@dataclass(frozen=True)
class Wanted:
    endpoint: str
    id: str
    expires: str
    secrets: Mapping[str, str]  # for a secret that the file names, the one to use in its place
    skip_checks: bool


class PreviewSubmission(Submission):
    """The server is sent one endpoint of the file. It has a route of its own, so it can't be taken for an apply."""

    def __init__(self, path: Path, wanted: Wanted, progress: Progress) -> None:
        self._wanted = wanted
        super().__init__(path, False, wanted.skip_checks, Client, progress)

    def _gather(self, data: dict[str, Any], project: Project) -> None:
        wanted, name = self._wanted, self._wanted.endpoint
        if (spec := project.endpoints.get(name)) is None:
            raise SpecError(_why_not(project, name))
        document = with_secrets(data["endpoints"][name], spec, wanted.secrets)
        neighbours = project.endpoints.values()
        pins, self._trees = gather({name: spec}, self._path.parent, self._left_out, self._progress, neighbours)
        self._content = {
            "project": project.project,
            "endpoint": name,
            "id": wanted.id,
            "document": document,
            "expires": wanted.expires,
            "snapshots": asdict(pins[name]),
            "skip_checks": wanted.skip_checks,
        }

    def _post(self, client: Client, dry_run: bool, canary: int | None) -> views.Plan:
        return client._ask(views.Plan, "POST", "/previews", self._content)

    def _further_mistakes(self, data: Any, known: list[Mistake], connect: Callable[[], Client]) -> list[Mistake]:
        return []  # finding them takes a dry run, which previews don't have


def remove_preview(client: Client, endpoint: str, given_id: str) -> bool:
    """False if there is none, as when it has expired."""
    name = name_for_id(endpoint, given_id)
    try:
        if client.workload(name).preview_of != endpoint:
            raise StokerError(f"{name} is no preview of {endpoint}. `stoker rm {name}` would remove it.", "conflict")
        client.remove(name)
    except StokerError as error:
        if error.code != "not_found":
            raise
        return False
    return True


def _why_not(project: Project, name: str) -> str:
    if section := project.sections.get(name):
        return f"{name} is {with_article(KIND_IN[section])}. Only an endpoint can have a preview."
    hint = did_you_mean(name, project.endpoints) or f" It has {', '.join(list(project.endpoints)[:10]) or 'none'}."
    return f"The file has no endpoint {shown(name)}.{hint}"
