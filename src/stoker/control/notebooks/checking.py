"""What a notebook is checked for, beside what every task is."""

from collections.abc import Collection, Mapping, Sequence

from stoker.control.definition import Definition
from stoker.control.notebooks.launching import require_jupyter
from stoker.control.registry import Registry
from stoker.core.endpoints.addresses import host_port, machine_of
from stoker.core.queue.destinations import destination_of, pools_elsewhere
from stoker.spec.errors import Collector
from stoker.spec.kinds import DefinedSpec
from stoker.spec.notebook import NotebookSpec
from stoker.spec.pool import PoolSpec
from stoker.spec.project import MOST_NOTEBOOKS


def check_notebooks(
    registry: Registry,
    changed: Sequence[Definition[DefinedSpec]],
    removed: Collection[str],
    own_ports: Mapping[int, str],
    pools: Mapping[str, PoolSpec],
    found: Collector,
) -> None:
    if not (wanted := {each.name: each.spec for each in changed if isinstance(each.spec, NotebookSpec)}):
        return
    others = {
        name: each.spec
        for name, each in registry.definitions.items()
        if isinstance(each.spec, NotebookSpec) and name not in wanted and name not in removed
    }
    if len(others) + len(wanted) > MOST_NOTEBOOKS:
        found.add(f"A server can have {MOST_NOTEBOOKS} notebooks. Remove some: their files are kept.", "notebooks")
    endpoints = {name: each.spec for name, each in registry.endpoints.items() if name not in removed}
    taken = {(machine_of(spec.pool, pools), host_port(spec, pools)): name for name, spec in endpoints.items()}
    taken |= {port: name for name, spec in others.items() for port in _ports_of(spec, pools)}
    taken |= {("", port): name for port, name in own_ports.items()}
    for name, spec in wanted.items():
        if spec.pool not in pools_elsewhere(pools):
            with found.at("notebooks", name):
                require_jupyter(spec)
        for port in _ports_of(spec, pools):
            if (other := taken.setdefault(port, name)) != name:
                fix = "Choose another, or give the notebook an `image`."
                cause = f"{other} has port {port[1]}, and processes share the machine's."
                found.add(f"{cause} {fix}", "notebooks", name, "ports")


def _ports_of(spec: NotebookSpec, pools: Mapping[str, PoolSpec]) -> list[tuple[str, int]]:
    return [] if destination_of([spec], pools) else [(machine_of(spec.pool, pools), port) for port in spec.host_ports]
