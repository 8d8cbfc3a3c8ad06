"""Takes an earlier step's output through the checks of an apply, to a stored revision."""

import time
from dataclasses import replace
from functools import partial

from stoker.control.apply.endpoint_planning import next_version
from stoker.control.apply.preflight import inspect
from stoker.control.apply.revision_checks import check_names_and_ports, check_room, check_secrets
from stoker.control.apply.shipping import carrying_weights, target_of
from stoker.control.endpoints.endpoint import Endpoint
from stoker.control.endpoints.version import Version
from stoker.control.registry import Update
from stoker.control.runs.chores import Chores
from stoker.control.runs.deploy_files import read_weights
from stoker.control.runs.run import Run, label_of
from stoker.core.endpoints.previews import as_preview, name_for_run
from stoker.core.runs.shipping import as_shipped, weights_key
from stoker.snapshots.archive import copy_in
from stoker.spec.errors import Collector, SpecError
from stoker.spec.pins import Pin
from stoker.spec.project import parse_endpoint
from stoker.spec.runs.pipeline_step import read_deploy
from stoker.store.records import Learnt, WorkloadRecord


class Deployment:
    """Its methods raise SpecError."""

    def __init__(self, run: Run) -> None:
        self.spec = read_deploy(run.record.document)
        self.name = name_for_run(self.spec.deploy, run.record.id) if self.spec.preview else self.spec.deploy
        self.chores = Chores()
        self._run = run
        self._control = run.runs.control

    def target(self) -> Endpoint:
        return target_of(self._control.registry, self.spec, self._control.tokens.of(self._run.record.owner))

    async def version_after(self, like: Version) -> Version | None:
        """With its files in place. None if `like` serves those already."""
        control, source = self._control, await self._run.runs.record(self._run.record.inputs[self.spec.source])
        output, label = self._run.runs.folders_of(source.id).output, label_of(source)
        what, reading = f"the output of {label}", partial(read_weights, output, label, self.spec, like)
        pin, tree = await self.chores.do(f"{what} to be hashed", reading)
        present = getattr(like.record.pins, weights_key(like.spec))
        is_serving = like.record.status == "serving" and not self.spec.preview
        if is_serving and present and (present.key, present.entry) == (pin.key, pin.entry):
            return None
        version, copying = self._with(like, pin), partial(copy_in, tree, control.storage.trees)
        await control.disk.add_tree(pin, partial(self.chores.do, f"{what} to be copied", copying), what)
        await control.room.look_again_if_broken()
        payloads = await inspect(control.registry.services, [version], control.room.layout)
        return version.carrying(payloads.get(self.name, version.record.payload))

    async def commit(self, version: Version, like: Version) -> bool:
        """False if the endpoint has changed meanwhile, or the files have been pruned."""
        control, registry, found = self._control, self._control.registry, Collector()
        async with registry.lock:
            endpoint, who = self.target(), control.tokens.of(self._run.record.owner)
            weights, newest = getattr(version.record.pins, weights_key(version.spec)), endpoint.rollout.newest.version
            if (
                not who
                or newest.record.created_at != like.record.created_at
                or control.disk.missing_trees([weights.key])
            ):
                return False
            version = next_version(endpoint, version.expiring_from(time.time()), who, f"deployed by {self._run.label}")
            update = Update(versions=[version])
            if self.spec.preview:
                if registry.record_of(self.name):
                    raise SpecError(f"Another workload is named {self.name}.")
                record = WorkloadRecord(self.name, "endpoint", endpoint.record.project, who.holder)
                update = Update([record], [version := version.changed(number=1)])
            check_secrets(registry, endpoint.name, version.spec, who, found)
            check_names_and_ports(registry, {self.name: version.spec}, (), found)
            check_room(registry, control.tokens, update, control.room.layout, found)
            if found.mistakes:
                raise SpecError(" ".join([f"{self.name} can't take it.", *(each.message for each in found.mistakes)]))
            await registry.commit(update)
        control.journal.event(self.name, f"revision {version.number} {version.record.note}")
        control.disk.tidy_soon()
        return True

    def _with(self, like: Version, pin: Pin) -> Version:
        record, preview_of = like.record, self.spec.deploy if self.spec.preview else None
        pin = as_shipped(pin, self._run.record.id, like.spec, record.pins, preview_of)
        if preview_of:
            document = as_preview(record.document, like.spec, self._run.record.document["preview"])
            like = Version(replace(record, workload=self.name, document=document), parse_endpoint(document))
        try:
            version = carrying_weights(like, pin)
        except SpecError as error:
            raise SpecError(f"{pin.version} does not go with the keys of {self.spec.deploy}. {error}") from None
        return version.changed(canary_percent=None, learnt=Learnt(record.learnt.environment))
