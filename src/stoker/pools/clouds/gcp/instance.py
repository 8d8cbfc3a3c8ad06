"""What a VM is made from, and what Google's account of one means."""

from datetime import datetime

from stoker.facts.machines import machine_named
from stoker.pools.clouds.gcp.api import Json
from stoker.pools.clouds.gcp.project import last
from stoker.pools.clouds.provider import Intent, Power, Vm
from stoker.spec.places.gcp import GcpPoolSpec, local_ssds_to_attach

T4 = "nvidia-tesla-t4"

_POWERS = {
    "RUNNING": Power.RUNNING,
    **dict.fromkeys(("PENDING_STOP", "STOPPING", "SUSPENDING", "DEPROVISIONING"), Power.STOPPING),
    **dict.fromkeys(("TERMINATED", "STOPPED", "SUSPENDED"), Power.STOPPED),  # a deleted one has no status
}
_TAKINGS = ("compute.instances.preempted", "compute.instances.terminateOnHostMaintenance")
_WITHOUT_PERSISTENT_DISKS = ("a3-ultra", "a4", "g4")


def instance_body(intent: Intent, pool: GcpPoolSpec, labels: dict[str, str], tag: str, address: str | None) -> Json:
    """Raises SpecError."""
    zone, (api_name, _, attached) = f"zones/{intent.zone}", intent.machine.partition("+")
    disk_type = "hyperdisk-balanced" if api_name.startswith(_WITHOUT_PERSISTENT_DISKS) else "pd-balanced"
    boot = {
        "sourceImage": intent.image,
        "diskSizeGb": str(-(-pool.disk // 2**30)),
        "diskType": f"{zone}/diskTypes/{disk_type}",
        "labels": labels,
    }
    scratch = {"type": "SCRATCH", "interface": "NVME", "initializeParams": {"diskType": f"{zone}/diskTypes/local-ssd"}}
    disks: list[Json] = [{"boot": True, "initializeParams": boot}]
    disks += [scratch] * local_ssds_to_attach(intent.machine, pool.local_ssds)
    access = {"type": "ONE_TO_ONE_NAT", "name": "External NAT", **({"natIP": address} if address else {})}
    interface = {
        "subnetwork": f"regions/{pool.region}/subnetworks/{pool.subnet}",
        "stackType": "IPV4_ONLY",  # which is all that the firewall rules cover
        "accessConfigs": [] if pool.private else [access],
        **({"nicType": "GVNIC"} if api_name.startswith(("a3", "a4", "g4")) else {}),
    }
    metadata = {"startup-script": intent.seed, "block-project-ssh-keys": "TRUE", "enable-oslogin": "FALSE"}
    spot = {"provisioningModel": "SPOT", "instanceTerminationAction": "STOP"} if pool.spot else {}
    account = {"email": pool.service_account, "scopes": ["https://www.googleapis.com/auth/cloud-platform"]}
    card = {"acceleratorType": f"{zone}/acceleratorTypes/{T4}", "acceleratorCount": 1}
    return {
        "name": intent.name,
        "machineType": f"{zone}/machineTypes/{api_name}",
        "labels": labels,
        "tags": {"items": [tag]},
        "disks": [disk | {"autoDelete": True} for disk in disks],
        "networkInterfaces": [interface],
        "metadata": {"items": [{"key": key, "value": value} for key, value in metadata.items()]},
        # GPUs can't migrate, and one that Google restarted would bill with nobody waiting for it.
        "scheduling": {"onHostMaintenance": "TERMINATE", "automaticRestart": False, **spot},
        "serviceAccounts": [account] if pool.service_account else [],
        **({"guestAccelerators": [card]} if attached else {}),
    }


def power_of(instance: Json) -> Power:
    return _POWERS.get(instance["status"], Power.STARTING)


def machine_of(instance: Json) -> str:
    has_a_t4 = any(last(card["acceleratorType"]) == T4 for card in instance.get("guestAccelerators", []))
    return last(instance["machineType"]) + "+t4" * has_a_t4


def may_become(present: str, wanted: str) -> bool:
    """Its cards and its local disks are fixed when it is made."""
    old, new = machine_named(present), machine_named(wanted)
    return bool(old and new and (old.card, old.cards, old.disk_bytes) == (new.card, new.cards, new.disk_bytes))


def vm_of(instance: Json, operations: list[Json], is_private: bool) -> Vm:
    interface = instance["networkInterfaces"][0]
    public = next((access.get("natIP") for access in interface.get("accessConfigs", [])), None)
    started = datetime.fromisoformat(instance.get("lastStartTimestamp") or instance["creationTimestamp"])
    takings = (each for each in operations if each["operationType"] in _TAKINGS)
    stops = (instance.get(key) for key in ("lastStopTimestamp", "lastSuspendedTimestamp"))
    return Vm(
        *(instance["name"], last(instance["zone"]), machine_of(instance), power_of(instance)),
        address=interface.get("networkIP") if is_private else public,
        is_preempted=any(datetime.fromisoformat(each["insertTime"]) >= started for each in takings),
        started_at=started.timestamp() if "lastStartTimestamp" in instance else None,
        stopped_at=max((datetime.fromisoformat(each).timestamp() for each in stops if each), default=None),
    )
