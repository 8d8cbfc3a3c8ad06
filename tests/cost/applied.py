"""A stoker.yaml as a server would hold it, without a server."""

from datetime import datetime

from stoker.control.cost.estimating import tenancies
from stoker.control.definition import Definition
from stoker.control.endpoints.version import Version
from stoker.core.gpus.layout import Layout
from stoker.spec.pins import Pins
from stoker.spec.project import parse_project
from stoker.store.records import Learnt, RevisionRecord, WorkloadRecord

GIB = 1 << 30
MONDAY = datetime.fromisoformat("2026-06-01T00:00Z").timestamp()
POOLS = {
    "local": {"price": 0.5, "simulate_gpus": "4x24GiB"},
    "vm": {"kind": "aws", "region": "us-east-1", "machine": "g6.xlarge"},
    "lab": {"kind": "kubernetes", "simulate_gpus": "1x24GiB", "shared_gpus": 2},
    "maker": {"kind": "sagemaker", "region": "us-east-1", "role": "arn:aws:iam::123456789012:role/r"},
}


def file_with(pools=None, **sections):
    """Endpoints are Python models with a whole card, and jobs run a command, unless they say otherwise."""
    usual = {"endpoints": {"model": "m.py:f", "gpu": 1}, "jobs": {"run": "x", "gpu": 1}, "notebooks": {"gpu": 1}}
    return {
        "project": "p",
        "pools": {name: keys | (pools or {}).get(name, {}) for name, keys in POOLS.items()},
        **{part: {n: usual.get(part, {}) | keys for n, keys in named.items()} for part, named in sections.items()},
    }


def stored(document, peak=None, cold_start=None):
    project = parse_project(document)
    layout, learnt = Layout(declared=project.pools), Learnt(None, peak, cold_start)

    def record(name, spec):
        lifetime = getattr(spec, "expires", None)
        return RevisionRecord(name, 1, {}, Pins(), MONDAY, "ann", lifetime and MONDAY + lifetime, learnt=learnt)

    versions = [Version(record(name, spec), spec) for name, spec in project.endpoints.items()]
    defined = [
        Definition(WorkloadRecord(n, kind, "p", "ann"), record(n, spec), spec) for kind, n, spec in project.defined()
    ]
    return versions, defined, layout


def applied(document, **learnt):
    versions, defined, layout = stored(document, **learnt)
    return tenancies(versions, defined, layout, layout.pools, {}), layout
