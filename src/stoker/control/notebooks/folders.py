"""What a notebook keeps on disk. It is found by owner and name, so whoever takes the name later gets nothing of it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stoker.home import write_private
from stoker.spec.places.kubernetes import KubernetesPoolSpec
from stoker.spec.pool import PoolSpec


@dataclass(frozen=True)
class NotebookFolders:
    """Its methods block."""

    root: Path

    @property
    def files(self) -> Path:
        return self.root / "files"

    @property
    def settings(self) -> Path:
        """JupyterLab's layout and settings, and IPython's history."""
        return self.root / "settings"

    @property
    def volume(self) -> str:
        """Holds both in a cluster, or on a platform."""
        return f"notebook/{self.root.parent.name}/{self.root.name}"

    def make(self) -> None:
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.files.mkdir(exist_ok=True)
        self.settings.mkdir(exist_ok=True)

    def note_volume_in(self, pool: PoolSpec) -> None:
        """So that it can be purged when the notebook, and even the pool, has long been removed."""
        noted, is_a_cluster = self._noted(), isinstance(pool, KubernetesPoolSpec)
        place = [pool.context, pool.namespace] if isinstance(pool, KubernetesPoolSpec) else pool.kind
        if place not in noted[key := "places" if is_a_cluster else "platforms"]:
            write_private(self.root / "volumes.json", noted | {key: [*noted[key], place]})

    def pools_with_a_volume(self) -> list[PoolSpec]:
        noted = self._noted()
        clusters = [KubernetesPoolSpec(kind="kubernetes", context=at, namespace=ns) for at, ns in noted["places"]]
        return [*clusters, *(PoolSpec(kind=kind) for kind in noted["platforms"])]

    def _noted(self) -> dict[str, list[Any]]:
        try:
            return {"platforms": [], **json.loads((self.root / "volumes.json").read_text())}
        except FileNotFoundError:
            return {"places": [], "platforms": []}
