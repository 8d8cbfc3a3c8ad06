"""Images, and their names."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

DOCKER_HUB = "docker.io"
_HUB_LOGIN_KEY = "https://index.docker.io/v1/"


@dataclass(frozen=True)
class Image:
    id: str  # in hex
    size: int
    tags: tuple[str, ...]
    digests: tuple[str, ...]  # as REPOSITORY@sha256:..., for the registries that have it
    ports: tuple[int, ...]  # the TCP ports that it exposes, lowest first
    variables: frozenset[str]  # the names of those that it sets
    user: str
    entrypoint: tuple[str, ...]
    values: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)  # of those variables

    @property
    def runs_as_root(self) -> bool:
        return self.user.partition(":")[0] in ("", "0", "root")

    def digest_for(self, reference: str) -> str | None:
        """The name by which its registry gives just this image again."""
        return next((digest for digest in self.digests if repository(digest) == repository(reference)), None)

    def was_built_here(self, reference: str) -> bool:
        # Podman gives a digest to what it builds too, but files it under localhost.
        return (digest := self.digest_for(reference)) is None or digest.startswith("localhost/")


def read_image(fields: dict[str, Any]) -> Image:
    """From `image inspect`."""
    config = fields.get("Config") or {}
    exposed = (port.partition("/") for port in config.get("ExposedPorts") or ())
    values = dict(entry.partition("=")[::2] for entry in config.get("Env") or ())
    return Image(
        id=fields["Id"].removeprefix("sha256:"),
        size=fields.get("Size") or 0,
        tags=tuple(fields.get("RepoTags") or ()),
        digests=tuple(fields.get("RepoDigests") or ()),
        ports=tuple(sorted(int(port) for port, _, kind in exposed if port.isdecimal() and kind in ("tcp", ""))),
        variables=frozenset(values),
        user=config.get("User") or "",
        entrypoint=tuple(config.get("Entrypoint") or ()),
        values=values,
    )


def in_full(reference: str) -> str:
    """With its registry. Docker takes a short name for Docker Hub's, where Podman would ask or refuse."""
    first, slash, rest = reference.partition("/")
    if not (slash and (first == "localhost" or "." in first or ":" in first)):
        first, rest = DOCKER_HUB, reference
    return f"{first}/library/{rest}" if first == DOCKER_HUB and "/" not in rest else f"{first}/{rest}"


def registry(reference: str) -> str:
    return in_full(reference).partition("/")[0]


def login_key(registry: str) -> str:
    """Under which Docker and its credential helpers keep the login for it."""
    return _HUB_LOGIN_KEY if registry == DOCKER_HUB else registry


def repository(reference: str) -> str:
    folder, _, name = in_full(reference).partition("@")[0].rpartition("/")
    return f"{folder}/{name.partition(':')[0]}"
