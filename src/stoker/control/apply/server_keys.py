"""Plans the top-level keys of stoker.yaml that hold for the whole server. Each belongs to one project."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from stoker import views
from stoker.control.errors import NotFound
from stoker.control.registry import Registry
from stoker.spec.errors import Collector, SpecError
from stoker.spec.project import SERVER_KEYS, Project, ServerSpec
from stoker.store.records import ServerKeyRecord, TokenRecord

if TYPE_CHECKING:
    from stoker.control.apply.planning import Planner

KIND = "server"  # of their changes in a plan


def plan_server_keys(
    planner: "Planner",
    registry: Registry,
    project: Project,
    file: Mapping[str, Any],
    who: TokenRecord,
    found: Collector,
) -> None:
    """Call this only for a whole file, since a key that it lacks is removed."""
    for key in SERVER_KEYS:
        written: ServerSpec | None = getattr(project, key)
        applied, record = registry.server_specs.get(key), registry.server_keys.get(key)
        is_own = record is None or record.project == project.project
        if written == applied or (written is None and not is_own):
            continue
        if written is None and who.role != "admin":
            planner.notes.append(f"The server keeps its `{key}`, which the file lacks. Only an admin may remove it.")
        elif written is None:
            planner.update.server_keys[key] = None
            planner.changes.append(views.Change(key, KIND, "remove", differences(applied, None)))
        else:
            with found.at(key):
                if who.role != "admin":
                    raise SpecError(f"`{key}` holds for the whole server, so only an admin may set or change it.")
                if record and not is_own:
                    raise SpecError(
                        f"Project {record.project} has set the server's `{key}` otherwise. "
                        "Leave it out here, or change it there."
                    )
                _require_secrets(registry, written)
                planner.update.server_keys[key] = ServerKeyRecord(project.project, file[key])
                details = differences(applied, written)
                planner.changes.append(views.Change(key, KIND, "update" if applied else "create", details))


def differences(old: ServerSpec | None, new: ServerSpec | None) -> list[str]:
    """Never from the documents, which may hold credentials."""
    before, after = (spec.described() if spec else [] for spec in (old, new))
    lines = [f"was: {line}" for line in before if line not in after]
    lines += [f"{'now: ' * bool(old)}{line}" for line in after if line not in before]
    return lines or ["a value that is not shown changes"]


def _require_secrets(registry: Registry, spec: ServerSpec) -> None:
    try:
        for name in spec.secret_names:
            registry.services.secrets.find(name)
    except NotFound as error:
        raise SpecError(str(error)) from None
