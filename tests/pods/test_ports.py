"""A fixed port belongs to one process on a machine, and to every pod in a cluster."""

import pytest

from stoker.core.endpoints.addresses import check_names_and_ports
from stoker.spec.errors import Collector
from stoker.spec.project import parse_project


@pytest.mark.parametrize(("kind", "refused"), [("kubernetes", []), ("local", ["a", "b"])])
def test_replicas_and_endpoints_with_one_port(kind, refused):
    command = {"pool": "other", "run": "serve", "port": 8000}
    endpoints = {"a": {**command, "replicas": {"max": 2}}, "b": command}
    project = parse_project({"project": "shop", "pools": {"other": {"kind": kind}}, "endpoints": endpoints})
    found = Collector()
    check_names_and_ports(project.endpoints, {}, project.pools, found)
    assert [mistake.path[1] for mistake in found.mistakes] == refused
