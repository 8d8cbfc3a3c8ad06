"""Plans the top-level keys of stoker.yaml that hold for the whole server. Each belongs to one project."""

from stoker import views
from stoker.control.apply.differences import setting_differences
from stoker.control.apply.draft import Draft
from stoker.control.errors import NotFound
from stoker.control.registry import Registry
from stoker.spec.errors import SpecError
from stoker.spec.project import SERVER_KEYS, ServerSpec
from stoker.store.records import ServerKeyRecord

KIND = "server"  # of their changes in a plan


def plan_server_keys(draft: Draft) -> None:
    """Call this only for a whole file, since a key that it lacks is removed."""
    registry, project, who = draft.registry, draft.project, draft.who
    for key in SERVER_KEYS:
        written: ServerSpec | None = getattr(project, key)
        applied, record = registry.server_specs.get(key), registry.server_keys.get(key)
        is_own = record is None or record.project == project.project
        if written == applied or (written is None and not is_own):
            continue
        if written is None and who.role != "admin":
            draft.notes.append(f"The server keeps its `{key}`, which the file lacks. Only an admin may remove it.")
        elif written is None:
            draft.update.server_keys[key] = None
            draft.changes.append(views.Change(key, KIND, "remove", setting_differences(applied, None)))
        else:
            with draft.found.at(key):
                if who.role != "admin":
                    raise SpecError(f"`{key}` holds for the whole server, so only an admin may set or change it.")
                if record and not is_own:
                    raise SpecError(
                        f"Project {record.project} has set the server's `{key}` otherwise. "
                        "Leave it out here, or change it there."
                    )
                _require_secrets(registry, written)
                draft.update.server_keys[key] = ServerKeyRecord(project.project, draft.file[key])
                details = setting_differences(applied, written)
                draft.changes.append(views.Change(key, KIND, "update" if applied else "create", details))


def _require_secrets(registry: Registry, spec: ServerSpec) -> None:
    try:
        for name in spec.secret_names:
            registry.services.secrets.find(name)
    except NotFound as error:
        raise SpecError(str(error)) from None
