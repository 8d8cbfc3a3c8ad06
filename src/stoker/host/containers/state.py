"""What an engine says of its containers."""

import json
from dataclasses import dataclass, field
from typing import Any

from stoker.host.containers.errors import Missing
from stoker.host.containers.program import Program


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
    try:
        found = await program.call("inspect a container", "container", "inspect", *names) if names else "[]"
    except Missing:
        return [state for name in names for state in await inspect(program, [name])] if len(names) > 1 else []
    return list(map(_read, json.loads(found)))


async def labelled(program: Program, label: str, value: str) -> list[State]:
    listed = await program.call("list containers", "ps", "--all", "--quiet", f"--filter=label={label}={value}")
    return await inspect(program, listed.split())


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
