"""An alias and a command's fixed port each belong to one endpoint."""

from collections.abc import Mapping

from stoker.spec.endpoint import PORT_OF_ONE_REPLICA, EndpointSpec
from stoker.spec.errors import Collector
from stoker.spec.places.kubernetes import KubernetesPoolSpec
from stoker.spec.places.machine import MachinePoolSpec
from stoker.spec.places.platform import PlatformPoolSpec
from stoker.spec.pool import PoolSpec


def host_port(spec: EndpointSpec, pools: Mapping[str, PoolSpec]) -> int | None:
    """Each pod of a cluster has all ports to itself."""
    return None if isinstance(pools.get(spec.pool), KubernetesPoolSpec | PlatformPoolSpec) else spec.host_port


def machine_of(pool: str, pools: Mapping[str, PoolSpec]) -> str:
    """The same for pools that share their ports."""
    return pool if isinstance(pools.get(pool), MachinePoolSpec) else ""


def check_names_and_ports(
    specs: Mapping[str, EndpointSpec],
    others: Mapping[str, EndpointSpec],
    pools: Mapping[str, PoolSpec],
    found: Collector,
) -> None:
    named = {alias: name for name, spec in others.items() for alias in (name, *spec.aliases)}
    ports = {(machine_of(spec.pool, pools), host_port(spec, pools)): name for name, spec in others.items()}
    for name in specs:
        if (owner := named.setdefault(name, name)) != name:
            found.add(f"{name} is an alias of {owner}. Choose another name.", "endpoints", name)
    for name, spec in specs.items():
        for alias in spec.aliases:
            if (owner := named.setdefault(alias, name)) != name:
                found.add(f"{alias} already leads to {owner}. Choose another alias.", "endpoints", name, "aliases")
        port = host_port(spec, pools)
        if port and (owner := ports.setdefault((machine_of(spec.pool, pools), port), name)) != name:
            found.add(f"{owner} has this port. Leave `port` out, and listen on $PORT.", "endpoints", name, "port")
        elif port and spec.replicas.max > 1:  # the file's reader can tell this only of the pool `local`
            found.add(PORT_OF_ONE_REPLICA, "endpoints", name, "port")
