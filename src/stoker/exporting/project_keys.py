"""What no format carries: the keys that hold for a whole server, and the budgets of pools."""

from typing import Any

from stoker.exporting.remarks import Remarks
from stoker.exporting.subject import Subject
from stoker.spec.pool import PoolSpec
from stoker.spec.project import SERVER_KEYS

_WHY = "Only Stoker's server acts on it."


def account_for_project(subject: Subject[Any], remarks: Remarks) -> None:
    project, name = subject.project, subject.name
    if isinstance(subject.spec, PoolSpec):
        used = {name}
    elif name in project.endpoints:
        used = {project.endpoints[name].pool}
    else:
        used = {task.pool for path, task in project.tasks() if path[1] == name}
    for pool in sorted(used & project.pool_budgets.keys()):
        remarks.lose(f"pools.{pool}.budget", _WHY)
    for key in (key for key in SERVER_KEYS if getattr(project, key) is not None):
        remarks.lose(key, _WHY)
