"""What a person can do to one endpoint."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from stoker.control.access.tokens import Tokens, require_owner
from stoker.control.apply.endpoint_planning import next_version
from stoker.control.apply.revision_checks import check_names_and_ports, check_room, check_secrets
from stoker.control.cost.budget_bars import refuse_if
from stoker.control.disk import Disk
from stoker.control.endpoints.endpoint import Endpoint
from stoker.control.endpoints.version import Version
from stoker.control.errors import Conflict, NotFound
from stoker.control.registry import Registry, Update
from stoker.core.schedules.duty import override_for
from stoker.core.wording import listed
from stoker.spec.errors import Collector, SpecError
from stoker.spec.project import parse_endpoint
from stoker.store import tables
from stoker.store.records import RevisionRecord, TokenRecord


class Commands:
    def __init__(self, registry: Registry, tokens: Tokens, disk: Disk) -> None:
        self._registry = registry
        self._store = registry.services.store
        self._tokens = tokens
        self._disk = disk

    async def start(self, name: str, seconds: float | None, who: TokenRecord) -> None:
        async with self._acting(name, who, "started") as endpoint:
            refuse_if(endpoint.rollout.main.shut_out_by, name)
            await self._override(endpoint, True, seconds)
            main = endpoint.rollout.main
            main.woke_at, main.retry_at, main.is_summoned = time.monotonic(), 0, not main.ready()

    async def stop(self, name: str, seconds: float | None, who: TokenRecord) -> None:
        async with self._acting(name, who, "stopped") as endpoint:
            await self._override(endpoint, False, seconds)

    async def restart(self, name: str, who: TokenRecord) -> None:
        async with self._acting(name, who, "restarted") as endpoint:
            refuse_if(endpoint.rollout.main.shut_out_by, name)
            if endpoint.rollout.newest.version.record.canary_percent:
                raise Conflict(f"{name} has a canary. `stoker promote {name}` or `stoker rollback {name}` first.")
            version = next_version(endpoint, endpoint.rollout.newest.version.with_images(None), who, "restart")
            override = endpoint.record.override
            record = replace(endpoint.record, override=override if override and override.is_start else None)
            await self._registry.commit(Update([record], [version], forced={name}))

    async def promote(self, name: str, percent: int, who: TokenRecord) -> None:
        if not 0 < percent <= 100:
            raise SpecError("Give from 1 to 100 percent. `stoker rollback` ends a canary.")
        async with self._acting(name, who, f"canary set to {percent}%") as endpoint:
            canary = endpoint.rollout.candidate
            if canary is None or not canary.version.record.canary_percent:
                raise Conflict(f"{name} has no canary. Start one with `stoker apply --canary 10`.")
            share = percent if percent < 100 else None
            await self._store.run(tables.update_revisions, [replace(canary.version.record, canary_percent=share)])
            canary.record(canary_percent=share)
        self._registry.services.crowding.reconsider()

    async def rollback(self, name: str, number: int | None, skip_checks: bool, who: TokenRecord) -> None:
        async with self._acting(name, who, "rolled back") as endpoint:
            rollout = endpoint.rollout
            if rollout.serving and (rollout.candidate or rollout.last_failed) and number is None:
                earlier = rollout.serving.version  # it runs already, so there is nothing to check
            else:
                earlier = _earlier(endpoint, await self._store.run(tables.revisions, name), number)
                earlier = earlier.changed(canary_percent=None).expiring_from(time.time()).to_run_again(skip_checks)
                self._check_again(earlier, who)
            version = next_version(endpoint, earlier, who, f"back to revision {earlier.number}")
            await self._registry.commit(Update(versions=[version]))

    async def remove(self, name: str, who: TokenRecord) -> None:
        """Returns once its requests are answered and its cards are free."""
        async with self._acting(name, who, "removed") as endpoint:
            await self._registry.commit(Update(removed_workloads=[name]))
        await asyncio.shield(endpoint.ended.wait())

    def users_of_secret(self, secret: str) -> list[str]:
        endpoints = (
            name
            for name, endpoint in self._registry.endpoints.items()
            if any(secret in fleet.version.spec.secret_names for fleet in endpoint.rollout.fleets())
        )
        defined = (name for name, each in self._registry.definitions.items() if secret in each.secret_names)
        keys = (f"the server's `{k}`" for k, spec in self._registry.server_specs.items() if secret in spec.secret_names)
        return sorted([*endpoints, *defined, *keys])

    def runs_with_secret(self, secret: str) -> list[str]:
        return [run.label for run in self._registry.unfinished_runs() if secret in run.secret_names]

    async def remove_secret(self, name: str, who: TokenRecord) -> None:
        async with self._registry.lock:
            require_owner(who, self._registry.services.secrets.find(name).owner, f"The secret {name}")
            if users := self.users_of_secret(name):
                where = "their `secrets`" if self._registry.record_of(users[-1]) else "stoker.yaml"
                raise Conflict(f"{name} is used by {', '.join(users)}. Take it out of {where} and apply first.")
            if runs := self.runs_with_secret(name):
                raise Conflict(f"{name} is used by unfinished runs: {listed(runs)}. Wait, or `stoker cancel` those.")
            await self._registry.services.secrets.remove(name)

    @asynccontextmanager
    async def _acting(self, name: str, who: TokenRecord, what: str) -> AsyncIterator[Endpoint]:
        async with self._registry.lock:
            endpoint = self._registry.find(name)
            require_owner(who, endpoint.record.owner, name)
            yield endpoint
            self._registry.services.journal.event(name, f"{what} by {who.holder}")
            endpoint.reconcile()

    def _check_again(self, version: Version, who: TokenRecord) -> None:
        if self._disk.missing_trees(pin.key for pin in version.record.pins.all() if pin.kind == "tree"):
            raise Conflict(f"Revision {version.number}'s files were removed to keep to the disk budget. Apply them.")
        found, registry = Collector(), self._registry
        check_secrets(registry, version.record.workload, version.spec, who, found)
        check_names_and_ports(registry, {version.record.workload: version.spec}, (), found)
        check_room(registry, self._tokens, Update(versions=[version]), registry.services.room.layout, found)
        found.raise_any()

    async def _override(self, endpoint: Endpoint, is_start: bool, seconds: float | None) -> None:
        override = override_for(endpoint.spec, is_start, seconds, time.time())
        await self._registry.commit(Update([replace(endpoint.record, override=override)]))


def _earlier(endpoint: Endpoint, records: list[RevisionRecord], number: int | None) -> Version:
    """By default, the last one that served and differs from the present one."""
    for record in reversed(records):
        version = Version(record, parse_endpoint(record.document))
        if record.number == number or (
            number is None and record.status == "replaced" and version.differences(endpoint.rollout.newest.version)
        ):
            return version
    if number is None:
        raise Conflict(f"{endpoint.name} has no earlier revision to go back to.")
    raise NotFound(f"{endpoint.name} has no revision {number}. It has {', '.join(str(r.number) for r in records)}.")
