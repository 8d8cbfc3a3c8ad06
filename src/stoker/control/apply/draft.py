"""A plan while it is being made: what it starts from, and what each part of the file adds to it."""

from typing import Any, NamedTuple

from stoker import views
from stoker.control.registry import Registry, Update
from stoker.spec.errors import Collector
from stoker.spec.project import Project
from stoker.store.records import TokenRecord


class Wishes(NamedTuple):
    prune: bool
    canary_percent: int | None
    skip_checks: bool
    preview_of: str | None  # then the file holds only that preview, and says nothing of the project's rest


class Draft:
    def __init__(
        self, registry: Registry, project: Project, file: dict[str, Any], who: TokenRecord, found: Collector
    ) -> None:
        self.registry, self.project, self.file, self.who, self.found = registry, project, file, who, found
        self.update = Update()
        self.layout = registry.services.room.layout  # as the update will leave it
        self.changes: list[views.Change] = []
        self.notes: list[str] = []
        self.known: set[str] = set()  # the endpoints whose payloads need not be read again
        self.unusable: set[str] = set()  # the pools that have no machine
