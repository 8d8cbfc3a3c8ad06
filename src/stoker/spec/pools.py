"""Reads a pool of any kind."""

from collections.abc import Mapping
from typing import Any

from stoker.spec.budget import BudgetSpec, Unit, read_budget
from stoker.spec.errors import Collector
from stoker.spec.places.aws import AWS
from stoker.spec.places.databricks import DATABRICKS
from stoker.spec.places.gcp import GCP
from stoker.spec.places.kubernetes import KUBERNETES
from stoker.spec.places.sagemaker import SAGEMAKER
from stoker.spec.places.ssh import SSH
from stoker.spec.places.vertex import VERTEX
from stoker.spec.pool import KINDS, POOL_KEYS, PoolKind, PoolSpec
from stoker.spec.reading import shapes

POOL_KINDS = dict(
    zip(KINDS, (PoolKind(PoolSpec, POOL_KEYS), KUBERNETES, SSH, AWS, GCP, SAGEMAKER, VERTEX, DATABRICKS), strict=True)
)
POOL_SHAPE = shapes.either(*({**kind.keys.schema(), "type": ["object", "null"]} for kind in POOL_KINDS.values()))


def read_pool(data: object, name: str = "") -> PoolSpec:
    found, entries = Collector(), POOL_KEYS.entries(data)
    named = POOL_KEYS.read({"kind": entries["kind"]}, found).get("kind") if "kind" in entries else "local"
    found.raise_any()  # the other keys are another kind's
    if name == "local" and named != "local":
        found.add("The pool named `local` is the server's machine. Give this one another name.", "kind")
    if name not in ("", "local") and "kind" not in map(POOL_KEYS.meant, entries):
        found.add(f"A pool that is not named `local` needs a kind. Add `kind:` with one of {', '.join(KINDS)}.")
    kind = POOL_KINDS[named or "local"]
    entries = kind.keys.entries(data)
    values = kind.keys.read(entries, found)
    for key, example in kind.required.items():
        if kind.keys.lacks(entries, key):
            found.add(f"A pool of kind {named} needs `{key}`, as in `{key}: {example}`.")
    kind.check(values, found)
    budget, is_unpriced = values.pop("budget", None), kind.keys.lacks(entries, "price") or values.get("price") == 0
    if budget and budget.unit is Unit.MONEY and is_unpriced and named in ("local", "ssh"):
        fix = "Add a `price` for each card-hour, or write the limit in GPU-hours."
        found.add(f"This pool has no price, so a budget in money would never be reached. {fix}", "budget")
    found.raise_any()
    return kind.spec(**values)


def budget_of(pool: Mapping[str, Any] | None) -> BudgetSpec | None:
    """Of a pool that has been read without a mistake."""
    return None if (written := (pool or {}).get("budget")) is None else read_budget(written)
