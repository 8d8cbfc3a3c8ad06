"""A stored revision, with its spec read."""

from dataclasses import dataclass, replace
from typing import Any

from stoker.core.gpus.footprint import Need
from stoker.core.gpus.layout import LOCAL, Layout
from stoker.core.models.payload import Payload
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.pins import Pin
from stoker.store.records import RevisionRecord

# Control and the gateway act on these. A change to them alone needs no new process.
_POLICY = {
    *("schedule", "off_hours", "sleep_after", "expires", "replicas", "priority", "public"),
    *("hold_timeout", "predict_timeout", "start_timeout", "drain_timeout", "aliases", "memory", "shm"),
}
_GIVEN_TO_CONTAINERS = {"memory", "shm"}
_NAMING_IMAGES = {"image", "build", "containers", "engine", "pool", "code"}


@dataclass(frozen=True)
class Version:
    record: RevisionRecord
    spec: EndpointSpec

    @property
    def number(self) -> int:
        return self.record.number

    def changed(self, **fields: Any) -> "Version":
        return Version(replace(self.record, **fields), self.spec)

    def carrying(self, payload: Payload) -> "Version":
        """For a payload that has just been read."""
        return self.changed(payload=replace(payload, is_binding=not self.record.skips_checks))

    def to_run_again(self, skip_checks: bool) -> "Version":
        """To be checked against the cards as they are now, unless that was or is waived."""
        version = self.changed(skips_checks=skip_checks or self.record.skips_checks)
        return version.carrying(self.record.payload.declared())

    def need(self, layout: Layout, peak: int | None = None) -> Need | None:
        """None on the CPU. Raises SpecError if it can't run."""
        record = self.record
        return layout.need(self.spec, record.pins, peak or record.learnt.peak_bytes, record.payload)

    def stake(self, layout: Layout) -> Need | None:
        """Its need, or else the GPUs of its pod, which count only towards its owner's limit. Raises SpecError."""
        in_its_pod = layout.gpus_in_its_pod(self.spec)
        return self.need(layout) or (Need(frozenset(), in_its_pod) if in_its_pod else None)

    def expiring_from(self, now: float) -> "Version":
        return self.changed(expires_at=now + self.spec.expires if self.spec.expires else None)

    def differences(self, other: "Version") -> list[str]:
        """The spec's keys that differ, and `code` if the snapshot does."""
        keys = [key for key in EndpointSpec.model_fields if getattr(self.spec, key) != getattr(other.spec, key)]
        pins, others = vars(self.record.pins), vars(other.record.pins)
        is_known = {"image": pins["image"] and others["image"]}  # images are pinned only once they have been pulled
        return keys + [key for key in pins if pins[key] != others[key] and key not in keys and is_known.get(key, True)]

    def runs_as(self, other: "Version") -> bool:
        if self.spec.may_stop_what_it_finds != other.spec.may_stop_what_it_finds:
            return False  # its replica has to be told
        may_be_contained = self.spec.is_in_containers or self.spec.pool != LOCAL  # as all is in a cluster
        policy = _POLICY - _GIVEN_TO_CONTAINERS if may_be_contained else _POLICY
        return (policy - {"aliases"} if self.spec.engine else policy).issuperset(self.differences(other))

    def with_images(self, pin: Pin | None) -> "Version":
        return self.changed(pins=replace(self.record.pins, image=pin))

    def with_images_of(self, other: "Version") -> "Version":
        """Unless it has its own, or names others."""
        is_same = self.record.pins.image is None and _NAMING_IMAGES.isdisjoint(self.differences(other))
        return self.with_images(other.record.pins.image) if is_same else self


def label_of(record: RevisionRecord) -> str:
    """Numbers alone would repeat if a workload were removed and applied again."""
    return f"{record.number}-{record.created_at * 1000:.0f}"
