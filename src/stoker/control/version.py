"""A stored revision, with its spec read."""

from dataclasses import dataclass, replace
from typing import Any

from stoker.spec.endpoint import EndpointSpec
from stoker.store.records import RevisionRecord

# Control and the gateway act on these. A change to them alone needs no new process.
_POLICY = {
    *("schedule", "off_hours", "sleep_after", "expires", "replicas", "priority", "public"),
    *("hold_timeout", "predict_timeout", "start_timeout", "memory", "shm"),
}


@dataclass(frozen=True)
class Version:
    record: RevisionRecord
    spec: EndpointSpec

    @property
    def number(self) -> int:
        return self.record.number

    def changed(self, **fields: Any) -> "Version":
        return Version(replace(self.record, **fields), self.spec)

    def expiring_from(self, now: float) -> "Version":
        return self.changed(expires_at=now + self.spec.expires if self.spec.expires else None)

    def differences(self, other: "Version") -> list[str]:
        """The spec's keys that differ, and `code` if the snapshot does."""
        keys = [key for key in EndpointSpec.model_fields if getattr(self.spec, key) != getattr(other.spec, key)]
        pins, others = vars(self.record.pins), vars(other.record.pins)
        return keys + [key for key in pins if pins[key] != others[key] and key not in keys]

    def runs_as(self, other: "Version") -> bool:
        return _POLICY.issuperset(self.differences(other))
