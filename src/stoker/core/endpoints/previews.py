"""A preview: a copy of an endpoint that sleeps, expires, and takes nothing from its original."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

from stoker.spec.container import ContainerKeys
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.errors import SpecError, did_you_mean, shown
from stoker.spec.names import as_name
from stoker.spec.volumes import EMPTY, Volume

_LONGEST_NAME = 63
_LONGEST_PART = 30  # of the endpoint's name, where the whole is too long
# It has no hours, no guarantee and none of the original's callers.
_LEFT_OUT = {"schedule", "off_hours", "replicas", "priority", "aliases", "public"}


def name_for_run(endpoint: str, run: int) -> str:
    ending = f"-preview-{run}"
    return endpoint[: _LONGEST_NAME - len(ending)].rstrip("-") + ending


def name_for_id(endpoint: str, given: str) -> str:
    """Two hyphens part the words, so that the branch `v2` of `ranker` is not the endpoint `ranker-v2`.

    Whatever had to be changed to make a name is made up for by a hash.
    """
    if not given.strip():
        raise SpecError("A preview's id is empty. Give a pull request's number or a branch, as in pr-123.")
    plain = f"{endpoint}--{given}"
    if (as_name(endpoint), as_name(given)) == (endpoint, given) and len(plain) <= _LONGEST_NAME:
        return plain
    digest = hashlib.sha256(f"{endpoint}/{given}".encode(errors="backslashreplace")).hexdigest()[:10]
    words = as_name(endpoint[:_LONGEST_PART]), as_name(given) or "preview"
    return f"{'--'.join(words)[: _LONGEST_NAME - len(digest) - 2].rstrip('-')}--{digest}"


def require_no_fixed_port(endpoint: str, port: int | None) -> None:
    if port:
        raise SpecError(
            f"{endpoint} has a fixed `port`, which a preview can't share. Leave it out, and listen on $PORT."
        )


def as_preview(document: Mapping[str, Any], spec: EndpointSpec, lifetime: str) -> dict[str, Any]:
    sleeps_sooner = (spec.sleep_after or 0) <= spec.usual_sleep_after
    left_out = _LEFT_OUT if sleeps_sooner else {*_LEFT_OUT, "sleep_after"}
    copy = {key: value for key, value in document.items() if key not in left_out} | {"expires": lifetime}
    for keys, own in _members(copy, spec):
        if any(not volume.is_read_only for volume in own.volumes):
            keys["volumes"] = list(map(_harmless, own.volumes))
    return copy


def volume_changes(spec: EndpointSpec) -> list[str]:
    """What `as_preview` does so that it writes to nothing of its original's."""
    written = (each for own in (spec, *spec.containers.values()) for each in own.volumes if not each.is_read_only)
    return [
        f"It has an empty volume in place of {each.source}, so what it writes to {each.target} is lost when it sleeps."
        if each.kind == "named"
        else f"It has {each.source} read-only."
        for each in dict.fromkeys(written)
        if each.kind != "empty"
    ]


def with_secrets(document: Mapping[str, Any], spec: EndpointSpec, instead: Mapping[str, str]) -> dict[str, Any]:
    """`instead` has, for a secret's name, the one to use in its place."""
    for name in (name for name in instead if name not in spec.secret_names):
        raise SpecError(f"The endpoint uses no secret {shown(name)}.{did_you_mean(name, spec.secret_names)}")
    copy = dict(document)
    if spec.pull_secret in instead:
        copy["pull_secret"] = instead[spec.pull_secret or ""]
    for keys, own in _members(copy, spec):
        if instead.keys() & own.secrets.values():
            keys["secrets"] = {variable: instead.get(name, name) for variable, name in own.secrets.items()}
    return copy


def _members(copy: dict[str, Any], spec: EndpointSpec) -> Iterator[tuple[dict[str, Any], ContainerKeys]]:
    """The endpoint's keys and each container's, which may be changed, with what they say."""
    yield copy, spec
    if spec.containers:
        copy["containers"] = {name: dict(keys) for name, keys in copy["containers"].items()}
        yield from ((copy["containers"][name], own) for name, own in spec.containers.items())


def _harmless(volume: Volume) -> str:
    """A program that writes to a named volume needs something there, since its image may lack the folder."""
    if volume.kind in ("named", "empty") and not volume.is_read_only:
        return f"{EMPTY}{volume.source.removeprefix(EMPTY)}:{volume.target}"
    return f"{'./' * (volume.kind == 'project')}{volume.source}:{volume.target}:ro"
