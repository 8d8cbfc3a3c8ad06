"""What the control API says about workloads and cards."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from stoker import views
from stoker.control.apply.shipping import original_of
from stoker.control.endpoints.endpoint import Endpoint
from stoker.control.endpoints.fleet import Fleet
from stoker.control.endpoints.refusals import iso_time, waiting_for
from stoker.control.endpoints.slot import Slot
from stoker.control.room import Room
from stoker.core.endpoints.lifecycle import Stage
from stoker.core.gpus.cards import cards_in_pod, cards_on_platform
from stoker.core.masking import Mask
from stoker.core.schedules.duty import Mode
from stoker.pools.interface import StartFailed
from stoker.spec.errors import SpecError, without_credentials
from stoker.spec.places.platform import PlatformPoolSpec
from stoker.store.records import RevisionRecord


def workload(endpoint: Endpoint, gateway_url: str) -> views.Workload:
    record, duty, main = endpoint.record, endpoint.duty, endpoint.rollout.main
    slots = [slot for fleet in endpoint.rollout.fleets() for slot in fleet.slots]
    rollout, ready = rollout_of(endpoint), main.ready()
    manual = record.override if record.override and (record.override.until or math.inf) > time.time() else None
    shares = [slot.claim.need.memory for slot in ready if slot.claim]
    dozers = [dozer for fleet in endpoint.rollout.fleets() for dozer in fleet.dozers]
    asleep_on = dict.fromkeys(card for dozer in dozers if dozer.claim for card in dozer.claim.cards)
    opens_at = max(duty.opens_at or 0, main.shut_out_by.window.until if main.shut_out_by and duty.is_open else 0)
    return views.Workload(
        name=record.name,
        kind=record.kind,
        state=endpoint.state,
        url=f"{gateway_url}/endpoints/{record.name}",
        gpus=list(dict.fromkeys(card for slot in slots for card in _cards_of(slot)) | asleep_on),
        project=record.project,
        owner=record.owner,
        pool=endpoint.spec.pool,
        detail=_detail(main) or (main.facts.note if main.facts else None),
        revision=main.version.number if endpoint.rollout.serving else None,
        rollout=rollout,
        replicas=len(ready),
        is_settled=all(slot.is_at_rest for slot in slots)
        and all(each.stage is Stage.DOZING for each in dozers)
        and not (rollout and rollout.state == "starting"),
        is_blocked=(len(ready) < duty.floor and any(slot.is_blocked for slot in slots))
        or _is_kept_from_starting(endpoint),
        device=main.facts.device if main.facts else None,
        gpu_memory_bytes=shares[0] if shares else None,
        schedule=str(endpoint.spec.schedule) if endpoint.spec.schedule else None,
        opens_at=iso_time(opens_at, endpoint.spec.schedule) if opens_at else None,
        manual=("start" if manual.is_start else "stop") if manual else None,
        manual_until=iso_time(manual.until, endpoint.spec.schedule) if manual and manual.until else None,
        expires_at=iso_time(endpoint.expires_at) if endpoint.expires_at else None,
        kernel=main.facts.kernel if main.facts else None,
        starts=endpoint.route.starts,
        last_wake=main.last_wake,
        pids={"base": None, "template": None, "replica": ready[0].pid if ready else None}
        | (main.build.pids() if main.build else {}),
        output=list(main.reporter.last_lines) if main.failure else [],
        unusable_gpus=_unusable(main),
        pods=list(dict.fromkeys(slot.berth.pod for slot in slots if slot.berth and slot.fleet.is_in_a_cluster)),
        preview_of=original_of(endpoint),
    )


def revision(record: RevisionRecord, mask: Mask) -> views.Revision:
    def shown(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: shown(item) for key, item in value.items()}
        if isinstance(value, str):
            return mask.apply(without_credentials(value) if "://" in value else value)
        return list(map(shown, value)) if isinstance(value, list) else value

    spec, note = shown(record.document), mask.apply(record.note)
    versions = {key: pin.version or pin.key[:12] for key, pin in vars(record.pins).items() if pin}
    created_at = iso_time(record.created_at)
    return views.Revision(
        record.number,
        record.status,
        created_at,
        record.author,
        note,
        spec,
        versions,
        record.skips_checks,
        record.folder,
    )


def gpus(room: Room) -> list[views.Gpu]:
    layout, found = room.layout, []
    if layout.driver_problem and not layout.cards():
        raise SpecError(layout.driver_problem)
    holders = [claim.tenant.as_holder(claim) for claim in room.claims.values() if claim.cards]
    for card in layout.cards():
        reservations = [
            views.Reservation(holder.name, holder.need.memory or card.memory_bytes or 0)
            for holder in holders
            if card.id in holder.cards
        ]
        reserved = sum(reservation.memory_bytes for reservation in reservations)
        pools = [pool for pool in layout.pools if card in layout.cards_of(pool)]
        foreign = room.foreign.get(card.id, 0)
        found.append(
            views.Gpu(card.id, card.name, card.memory_bytes, reserved, card.is_simulated, foreign, pools, reservations)
        )
    return found


def _is_kept_from_starting(endpoint: Endpoint) -> bool:
    """By a budget."""
    newest = endpoint.rollout.newest
    return bool(newest.shut_out_by and endpoint.duty.is_open and (endpoint.duty.floor or not newest.is_proven))


def _cards_of(slot: Slot) -> Sequence[str]:
    if slot.cards or not slot.berth:
        return slot.cards
    spec, layout = slot.fleet.version.spec, slot.fleet.services.room.layout
    if isinstance(pool := slot.fleet.pool, PlatformPoolSpec):
        return cards_on_platform(pool.kind, layout.gpus_in_its_pod(spec))
    is_simulated = spec.pool in layout.pools and bool(layout.pools[spec.pool].simulate_gpus)
    return cards_in_pod(slot.berth.pod, layout.gpus_in_its_pod(spec), is_simulated)


def _unusable(fleet: Fleet) -> dict[str, str]:
    payload = fleet.version.record.payload
    with suppress(StartFailed):  # then its failure says why
        if (payload.programs or payload.weights) and (need := fleet.need()):
            return dict(need.left_out)
    return {}


def rollout_of(endpoint: Endpoint) -> views.Rollout | None:
    candidate, failed = endpoint.rollout.candidate, endpoint.rollout.last_failed
    if candidate is None:
        return _failed(failed) if failed else None
    number, percent, detail = candidate.version.number, candidate.version.record.canary_percent, _detail(candidate)
    if candidate.is_proven:
        has_begun = candidate.version.record.status == "canary" and percent is not None
        return views.Rollout(number, "canary" if has_begun else "starting", detail, percent)
    if candidate.shut_out_by:
        return views.Rollout(number, "deferred", detail, percent)
    if any(slot.is_blocked for slot in candidate.slots):
        if percent and _is_kept_out_by(candidate, endpoint.rollout.serving):
            detail = f"{detail} A canary needs room of its own: `stoker promote {endpoint.name}` swaps the two instead."
        return views.Rollout(number, "deferred", detail, percent)
    if candidate.failure and not any(slot.stage.is_live for slot in candidate.slots):
        return _failed(candidate)
    if endpoint.duty.mode is Mode.STOPPED and candidate.build:
        return views.Rollout(number, "deferred", "it is stopped, so the revision is tried when it starts", percent)
    return views.Rollout(number, "starting", detail, percent)


def _is_kept_out_by(canary: Fleet, serving: Fleet | None) -> bool:
    pods = {slot.berth.pod for slot in (serving.slots if serving else ()) if slot.berth and not slot.claim}
    shortfalls = (each for slot in canary.slots if slot.holdup for each in slot.holdup.shortfalls)
    return any(sum(gpus for pod, gpus in each.pods if pod in pods) >= each.gpus for each in shortfalls)


def _failed(fleet: Fleet) -> views.Rollout:
    why = fleet.services.secrets.mask.apply(str(fleet.failure))
    return views.Rollout(fleet.version.number, "failed", why, None, list(fleet.reporter.last_lines))


def _detail(fleet: Fleet) -> str | None:
    if bar := fleet.shut_out_by:
        return f"{bar.cause}. {bar.fix}"
    if any(slot.stage in (Stage.WAITING, Stage.LOADING) for slot in fleet.slots) or fleet.is_preparing:
        progress = None if any(slot.is_blocked for slot in fleet.slots) else fleet.progress
        return fleet.services.secrets.mask.apply(progress or f"waiting for {waiting_for(fleet)}")
    return fleet.services.secrets.mask.apply(str(fleet.failure)) if fleet.failure else None
