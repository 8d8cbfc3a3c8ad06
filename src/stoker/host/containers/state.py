"""What an engine says of its containers."""

import asyncio
import json
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from stoker.host.containers import api
from stoker.host.containers.errors import Missing, explain
from stoker.host.containers.program import PATIENCE, Program


@dataclass(frozen=True)
class State:
    name: str
    labels: dict[str, str]
    env: dict[str, str] = field(repr=False)
    status: str
    pid: int
    exit_code: int
    was_out_of_memory: bool
    ports: dict[int, int]  # for each inside, where it is published
    device_ids: tuple[str, ...]  # of Docker's requests for GPUs

    @property
    def has_ended(self) -> bool:
        return self.status not in ("running", "paused", "stopping")


async def inspect(program: Program, names: list[str]) -> list[State]:
    """Leaves out those that are gone."""
    found = await asyncio.gather(*(_fields(program, name) for name in names))
    return [_read(fields) for fields in found if fields]


async def labelled(program: Program, label: str, value: str) -> list[State]:
    listed = await program.call("list containers", "ps", "--all", "--quiet", f"--filter=label={label}={value}")
    return await inspect(program, listed.split())


async def _fields(program: Program, name: str) -> Any:
    """A wake waits for this, and the socket answers in a twentieth of the command's time."""
    doing = "inspect a container"
    if not (program.address and program.address.startswith("unix://")):
        with suppress(Missing):
            return json.loads(await program.call(doing, "container", "inspect", name))[0]
        return None
    head, body = await api.get(program.name, program.address, f"/containers/{name}/json", PATIENCE)
    if (status := head[9:12]) == b"404":
        return None
    if status == b"200":
        with suppress(ValueError):  # an engine that goes down cuts its answer short
            return json.loads(body)
    complaint = "" if status == b"200" else body.decode(errors="replace")  # a container's fields hold its secrets
    raise explain(program.name, program.address, doing, complaint)


def _read(fields: dict[str, Any]) -> State:
    state, config = fields["State"], fields["Config"]
    published = (fields.get("NetworkSettings") or {}).get("Ports") or {}
    requests = fields["HostConfig"].get("DeviceRequests") or ()
    return State(
        name=fields["Name"].removeprefix("/"),
        labels=config.get("Labels") or {},
        env=dict(entry.partition("=")[::2] for entry in config.get("Env") or ()),
        status=state["Status"],
        pid=state["Pid"],
        exit_code=state["ExitCode"],
        was_out_of_memory=state["OOMKilled"],
        ports={int(port.partition("/")[0]): int(places[0]["HostPort"]) for port, places in published.items() if places},
        device_ids=tuple(device for request in requests for device in request.get("DeviceIDs") or ()),
    )
