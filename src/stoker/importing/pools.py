"""Gathers the workloads that are placed alike into pools, and names each after what sets it apart."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from stoker.core.cluster import labels
from stoker.importing.entry import Entry, plain
from stoker.spec.errors import SpecError
from stoker.spec.names import as_name
from stoker.spec.project import MOST_POOLS

Keys = dict[str, Any]

_NAMING_LABELS = (*labels.GROUP_NAME, labels.KARPENTER_POOL)
_VAGUE = ("", "true", "yes", "present", "latest", "default")
# These keys matter only to some workloads, with which the others can share a pool.
FOR_CARDS = ("runtime_class", "gpu_resource")
_FOR_KINDS = {"jobs": ("queue",), "notebooks": ("volume_size", "storage_class")}
_OPTIONAL = {*FOR_CARDS, *(key for keys in _FOR_KINDS.values() for key in keys)}
_FALLBACK = "cluster"


@dataclass
class _Pool:
    keys: Keys
    bound: set[str]  # the optional keys on which one of its workloads depends
    members: list[int]


def gather(entries: Sequence[Entry]) -> tuple[dict[str, Keys], dict[int, str]]:
    """The pools by name, and the name of each entry's by its index."""
    pools: list[_Pool] = []
    for at, entry in enumerate(entries):
        if entry.pool is None:
            continue
        keys, bound = plain(entry.pool), _depends_on(entry)
        pool = next((each for each in pools if _suits(each, keys, bound)), None)
        if pool is None and len(pools) == MOST_POOLS:
            raise SpecError(f"These need more than the limit of {MOST_POOLS} pools. Import fewer at a time.")
        if pool is None:
            pools.append(pool := _Pool({}, set(), []))
        pool.keys, pool.bound = keys | pool.keys, pool.bound | bound
        pool.members.append(at)
    names = _names([each.keys for each in pools])
    by_entry = {at: name for name, pool in zip(names, pools, strict=True) for at in pool.members}
    return {name: pool.keys for name, pool in zip(names, pools, strict=True)}, by_entry


def _depends_on(entry: Entry) -> set[str]:
    return {*FOR_CARDS * entry.has_cards, *_FOR_KINDS.get(entry.section, ())}


def _suits(pool: _Pool, keys: Keys, bound: set[str]) -> bool:
    compared = ({*pool.keys, *keys} - _OPTIONAL) | (pool.bound & bound)
    return all(_unordered(pool.keys.get(key)) == _unordered(keys.get(key)) for key in compared)


def _unordered(value: object) -> object:
    return set(map(repr, value)) if isinstance(value, list) else value


def _names(pools: Sequence[Keys]) -> list[str]:
    """Those that would have the same name add the first word in which they differ, and failing that a number."""
    words = [[_as_word(each) for each in _words(keys)] for keys in pools]
    firsts = [next(filter(None, each), _FALLBACK) for each in words]
    names: list[str] = []
    for own, first in zip(words, firsts, strict=True):
        rivals = [each for each, other in zip(words, firsts, strict=True) if other == first]
        telling = next((word for at, word in enumerate(own) if any(each[at] != word for each in rivals)), "")
        name = f"{first}-{telling}" if telling not in ("", first) else first
        names.append(
            next(each for each in (name, *(f"{name}-{at}" for at in range(2, MOST_POOLS + 2))) if each not in names)
        )
    return names


def _as_word(choices: Iterable[str]) -> str:
    names = (as_name(each)[:28].rstrip("-") for each in choices)
    return next((name for name in names if name not in ("", "local", "default")), "")


def _words(keys: Keys) -> Iterator[list[str]]:
    """What it might be called after, the most telling first."""
    selector: dict[str, str] = keys.get("node_selector", {})
    taints = [
        each.partition(":")[0].partition("=")[::2] for each in keys.get("tolerations", ()) if isinstance(each, str)
    ]
    yield [value for key, value in selector.items() if key in _NAMING_LABELS or "pool" in key or "group" in key]
    yield [keys.get("gpu_resource", "").rpartition("/")[2]]
    yield [value for key, value in selector.items() if key in labels.INSTANCE_TYPE or key in labels.CARD]
    yield [_said_by(key, value) for key, value in selector.items() if "/" not in key]
    yield [keys.get("namespace", "")]
    yield [_said_by(key, value) for key, value in selector.items() if "/" in key and key != labels.OS]
    yield [_said_by(key, value) for key, value in taints]
    yield from ([keys.get(key, "")] for key in ("queue", "service_account", "runtime_class"))


def _said_by(key: str, value: str) -> str:
    return key.rpartition("/")[2] if value in _VAGUE else value
