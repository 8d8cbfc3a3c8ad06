"""Which engine a setting means, or which one the user has."""

import os
import shutil

from stoker.host.containers import api
from stoker.host.containers.errors import EngineError, EngineUnavailable
from stoker.host.containers.program import Program

_PING_SECONDS = 15
_NONE = (
    "Containers need Docker or Podman, and neither `docker` nor `podman` is on Stoker's PATH. Install one of the two."
)


async def find_program(setting: str | None) -> Program:
    """`setting` is docker, podman or a unix:// address. The engine has answered by the time this returns."""
    if setting == "docker":
        return await _docker()
    if setting == "podman":
        return await _podman()
    if setting:
        return await _at(setting, "podman" if "podman" in setting else "docker")
    if os.environ.get("DOCKER_HOST"):  # the user has chosen, so another engine must not take its place
        return await _docker()
    failures = []
    for name in filter(shutil.which, ("podman",) if os.environ.get("CONTAINER_HOST") else ("docker", "podman")):
        try:
            return await find_program(name)
        except EngineError as failure:
            failures.append(str(failure))
    raise EngineUnavailable(" ".join(failures) or _NONE)


async def _docker() -> Program:
    if not (address := os.environ.get("DOCKER_HOST", "")):
        question = ("context", "inspect", "--format", "{{.Endpoints.docker.Host}}")
        address = (await Program("docker", None).call("find its socket", *question)).strip()
    return await _at(address, "docker") if address.startswith("unix://") else await _checked(Program("docker", address))


async def _podman() -> Program:
    address = os.environ.get("CONTAINER_HOST") or None
    if address and address.startswith("unix://"):
        return await _at(address, "podman")
    return await _checked(Program("podman", address))


async def _checked(program: Program) -> Program:
    await program.call("tell its version", "version", patience=_PING_SECONDS)
    return program


async def _at(address: str, presumed: str) -> Program:
    """Podman answers Docker's command too, but then ignores requests for GPUs. Its headers tell it apart."""
    head = (await api.get(presumed, address, "/_ping", _PING_SECONDS))[0].lower()
    if b"api-version:" not in head:
        raise EngineUnavailable(f"What listens at {address} is neither Docker nor Podman. Check the address.")
    name = "podman" if b"\nlibpod-" in head else "docker"
    if not shutil.which(name):
        raise EngineUnavailable(f"{address} is {name.title()}'s, and `{name}` is not on Stoker's PATH. Install it.")
    return Program(name, address)
