"""The client's side of `stoker notebook`: which notebook is meant, and applying that one alone."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stoker import views
from stoker.client.client import Client
from stoker.client.errors import StokerError
from stoker.snapshots.tree import Progress
from stoker.spec.errors import SpecError
from stoker.spec.names import as_name

_FILE = Path("stoker.yaml")
_PROJECT = "stoker-notebooks"  # of those that no file has


def own_name(holder: str) -> str:
    """Two holders never get the same."""
    plain = as_name(holder)[:40].rstrip("-")
    digest = "" if plain == holder else hashlib.sha256(holder.encode(errors="replace")).hexdigest()[:6]
    return "-".join(filter(None, ["notebook", plain, digest]))


def define(client: Client, name: str, keys: Mapping[str, Any], progress: Progress) -> list[str]:
    """With no keys, one that is there is left as it is. Keys describe all of it. Returns what the user is to know."""
    applied = _applied(client, name)
    if applied and applied.kind != "notebook":
        return []  # opening it says so
    if applied and keys and applied.project != _PROJECT:
        message = f"{name} is in the file of project {applied.project}. Change it there, or leave the options out."
        raise StokerError(message, "conflict")
    if applied and not keys:
        return []
    from stoker.client.applying import Excerpt

    if file := None if applied else _file_with(name):
        if keys:
            raise StokerError(f"{name} is in {_FILE}. Change it there, or leave the options out.", "conflict")
        document, folder = file["notebooks"][name], Path()
    else:
        document, folder = _from_their_folder(keys)
    data = {"project": file["project"] if file else _PROJECT, "notebooks": {name: document}}
    plan = Excerpt(data, folder, progress).send(client, dry_run=False, canary=None)
    change = next(change for change in plan.changes if change.kind == "notebook")
    return [*plan.prices, *(f"{name}: {detail}" for detail in change.details)]


def _applied(client: Client, name: str) -> views.Workload | None:
    try:
        found = client.workload(name)
    except StokerError as error:
        if error.code != "not_found":
            raise
        return None
    return found if found.revision or found.kind == "endpoint" else None  # else it only names someone's runs


def _file_with(name: str) -> dict[str, Any] | None:
    from stoker.spec.file import FileMistakes, read_project

    try:
        file = read_project(_FILE) if _FILE.is_file() else None
    except FileMistakes as error:
        section = error.data.get("notebooks") if isinstance(error.data, dict) else None
        if isinstance(section, dict) and name in section:
            raise StokerError(f"{_FILE} has mistakes.\n{error}", "mistakes") from None
        return None
    except SpecError:
        return None
    return file.data if file and name in file.project.notebooks else None


def _from_their_folder(keys: Mapping[str, Any]) -> tuple[dict[str, Any], Path]:
    """A file of requirements may be anywhere. What it names is looked for beside it."""
    if not isinstance(given := keys.get("requirements"), str):
        return dict(keys), Path()
    file = Path(os.path.abspath(os.path.expanduser(given)))
    if not file.is_file():
        raise StokerError(
            f"There is no file {given}. Give one that lists packages, such as requirements.txt.", "mistakes"
        )
    return {**keys, "requirements": f"./{file.name}"}, file.parent
