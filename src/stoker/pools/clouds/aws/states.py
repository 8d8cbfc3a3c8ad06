"""What EC2 says of an instance, as a Vm."""

import re
from datetime import UTC, datetime

from stoker.pools.clouds.aws.account import Json
from stoker.pools.clouds.provider import Power, Vm

_POWER = {
    "pending": Power.STARTING,
    "running": Power.RUNNING,
    "stopping": Power.STOPPING,
    "stopped": Power.STOPPED,
    "shutting-down": Power.DELETING,
    "terminated": Power.GONE,
}
_PREEMPTED = ("Server.SpotInstanceTermination", "Server.SpotInstanceShutdown")
_NO_CAPACITY = "Server.InsufficientInstanceCapacity"
_KEY = "If the account encrypts disks with a KMS key of its own, allow the server's credentials to use that key."
_FAILURES = {
    _NO_CAPACITY: "AWS accepted the start, and then had no {machine} free in {zone}.",
    "Server.InternalError": "AWS failed to start the machine, through a fault of its own.",
    "Client.InternalError": f"AWS could not attach the machine's disk. {_KEY}",
    "Client.InvalidKMSKey.InvalidState": f"AWS could not encrypt the machine's disk. {_KEY}",
    "Client.InvalidSnapshot.NotFound": "The image's snapshot is gone. Change `image`, or leave it out.",
    "Client.VolumeLimitExceeded": (
        "The account's quota for gp3 storage is used up. Delete volumes, or ask for more under Service Quotas for EBS."
    ),
}


def is_spot(instance: Json) -> bool:
    return instance.get("InstanceLifecycle") == "spot"


def vm_of(instance: Json, address: str | None) -> Vm:
    power, machine = _POWER[instance["State"]["Name"]], instance["InstanceType"]
    zone = instance["Placement"]["AvailabilityZone"]
    is_on = power in (Power.STARTING, Power.RUNNING)
    reason = "" if is_on else (instance.get("StateReason") or {}).get("Code", "")
    return Vm(
        *(instance["InstanceId"], zone, machine, power),
        address=(address or None) if is_on else None,
        is_preempted=reason in _PREEMPTED,
        failure=_FAILURES.get(reason, "").format(machine=machine, zone=zone) or None,
        lacks_capacity=reason == _NO_CAPACITY,
        started_at=launched.timestamp() if (launched := instance.get("LaunchTime")) else None,
        stopped_at=None if is_on else _time_in(instance.get("StateTransitionReason", "")),
    )


def _time_in(reason: str) -> float | None:
    """As in `User initiated (2026-07-20 18:02:11 GMT)`. Not every reason has one."""
    found = re.search(r"\((\d{4}-\d\d-\d\d \d\d:\d\d:\d\d) (?:GMT|UTC)\)", reason)
    return datetime.fromisoformat(found[1]).replace(tzinfo=UTC).timestamp() if found else None
