"""The difference between a file's endpoints and those that have been applied."""

import time
from collections.abc import Mapping

from stoker import views
from stoker.control.apply.differences import endpoint_difference, shown_setting
from stoker.control.apply.draft import Draft, Wishes
from stoker.control.apply.shipping import with_deployed_weights
from stoker.control.endpoints.endpoint import Endpoint
from stoker.control.endpoints.version import Version
from stoker.core.endpoints.changes import against_a_canary, is_displaced
from stoker.core.gpus.suitability import Unsuitable
from stoker.core.models.payload import Payload, payload_of_files
from stoker.spec.errors import SpecError
from stoker.spec.pins import Pins
from stoker.store.records import Learnt, RevisionRecord, TokenRecord, WorkloadRecord


def plan_endpoints(draft: Draft, pins: Mapping[str, Pins], payloads: Mapping[str, Payload], wishes: Wishes) -> None:
    """Call this once the pools are planned. Other projects' endpoints are revised too, if their pool changes."""
    now = time.time()
    for name, spec in draft.project.endpoints.items():
        document = draft.file["endpoints"][name]
        record = RevisionRecord(name, 1, document, pins[name], now, draft.who.holder)
        version = Version(record, spec).expiring_from(now).changed(skips_checks=wishes.skip_checks)
        with draft.found.at("endpoints", name):
            version, note = with_deployed_weights(version, draft.registry.endpoints.get(name))
            draft.notes += filter(None, [note])
        payload = payloads.get(name) or payload_of_files(version.spec, version.record.pins)
        _plan_endpoint(draft, version.carrying(payload), wishes)
    for name, endpoint in draft.registry.endpoints.items():
        is_elsewhere = name not in draft.project.endpoints and name not in draft.update.removed_workloads
        if is_elsewhere and _loses_cards(draft, endpoint):
            version = endpoint.rollout.newest.version.to_run_again(wishes.skip_checks)
            _revise(draft, endpoint, version, ["its pool changes"], is_forced=True)


def _plan_endpoint(draft: Draft, version: Version, wishes: Wishes) -> None:
    name, canary_percent = version.record.workload, wishes.canary_percent
    if (endpoint := draft.registry.endpoints.get(name)) is None:
        record = WorkloadRecord(name, "endpoint", draft.project.project, draft.who.holder, preview_of=wishes.preview_of)
        draft.update.workloads.append(record)
        draft.update.versions.append(version)
        pins = {key: pin for key, pin in vars(version.record.pins).items() if pin and pin.version}
        details = [f"{key}: {shown_setting(version.record.document[key])} ({pin.version})" for key, pin in pins.items()]
        draft.changes.append(views.Change(name, "endpoint", "create", details, 1))
        return
    newest = endpoint.rollout.newest
    version = version.with_images_of(newest.version)
    details = [endpoint_difference(key, newest.version, version) for key in version.differences(newest.version)]
    if loses_cards := _loses_cards(draft, endpoint):
        details.append("its pool changes")
    if has_failed := bool(newest.failure and not newest.is_proven):
        details = details or [f"revision {newest.version.number} failed, so it is tried again"]
    elif version.record.skips_checks and _is_refused(draft, newest.version):
        details, has_failed = details or ["it is tried without the checks"], True
    if version.runs_as(newest.version) and not (loses_cards or has_failed):  # so what is known of that holds
        draft.known.add(name)
        known = newest.version.record
        version = version.changed(payload=known.payload, skips_checks=known.skips_checks)
    share = newest.version.record.canary_percent
    if share and canary_percent not in (None, share):
        details.append(f"canary: {share}% -> {canary_percent}%")
    if wishes.preview_of:
        details = details or ["its expiry is renewed"]
    if not details:
        draft.changes.append(views.Change(name, "endpoint", "unchanged"))
        return
    is_same_canary = endpoint.rollout.candidate is not None and version.runs_as(newest.version)
    percent = canary_percent or (share if is_same_canary else None)
    serving = endpoint.rollout.serving
    if serving is None or (version.runs_as(serving.version) and not loses_cards):
        percent = None  # there would be nothing to compare it with
    elif percent and (obstacle := against_a_canary(serving.version.spec, version.spec, draft.layout.pools)):
        draft.found.add(f"{obstacle}, so they can't serve together. Apply it without --canary.", "endpoints", name)
    _revise(draft, endpoint, version.changed(canary_percent=percent), details, loses_cards or has_failed)


def _revise(draft: Draft, endpoint: Endpoint, version: Version, details: list[str], is_forced: bool) -> None:
    version = next_version(endpoint, version, draft.who, "; ".join(details))
    draft.update.versions.append(version)
    draft.update.forced |= {endpoint.name} if is_forced else set()
    draft.changes.append(views.Change(endpoint.name, "endpoint", "update", details, version.number))


def _is_refused(draft: Draft, version: Version) -> bool:
    """As after a change of driver."""
    try:
        version.to_run_again(False).need(draft.layout)
        version.need(draft.layout)
    except SpecError as error:
        return isinstance(error, Unsuitable)
    return False


def _loses_cards(draft: Draft, endpoint: Endpoint) -> bool:
    version = endpoint.rollout.newest.version
    return is_displaced(version.spec, version.record.pins, draft.registry.services.room.layout, draft.layout)


def next_version(endpoint: Endpoint, like: Version, who: TokenRecord, note: str) -> Version:
    """What was learnt of the same weights still holds; the start time is the best guess for any."""
    newest = endpoint.rollout.newest.version
    has_same_weights = {"model", "files", "dtype", "code", "run", "image", "args", "containers"}.isdisjoint(
        like.differences(newest)
    )
    peak = like.record.learnt.peak_bytes or (newest.record.learnt.peak_bytes if has_same_weights else None)
    return like.changed(
        number=endpoint.rollout.last_number + 1,
        created_at=time.time(),
        author=who.holder,
        note=note,
        status="pending",
        learnt=Learnt(like.record.learnt.environment, peak, newest.record.learnt.cold_start_seconds),
    )
