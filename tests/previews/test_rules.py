import re

import pytest

from stoker.core.endpoints.previews import as_preview, name_for_id, volume_changes, with_secrets
from stoker.core.pods.belongings import claims_of
from stoker.core.pods.draft import Draft, Part
from stoker.core.pods.writing import written
from stoker.host.containers.plan import Member, Mount, chore_command
from stoker.spec.errors import SpecError
from stoker.spec.names import NAME_PATTERN
from stoker.spec.pools import read_pool
from stoker.spec.project import parse_endpoint
from stoker.spec.volumes import Volume
from tests.exporting.projects import AWKWARD

IDS = (
    *("pr-1", "PR-1", "pr/1", "pr_1", "pr--1", "pr-1 ", "-pr-1", "c", "b-c", "b--c", "修正", "機能", "\udcff", "///"),
    *("x" * 55, "x" * 56, "x" * 300, "x" * 300 + "y", *AWKWARD),
)


def test_any_id_gives_a_valid_name_of_its_own():
    endpoints = ("a", "a-b", "a--b", "ranker", "r" * 63, "r" * 62 + "s", "r" * 29 + "-s")
    names = [name_for_id(endpoint, given) for endpoint in endpoints for given in IDS]
    assert all(re.fullmatch(NAME_PATTERN, name) for name in names)
    assert len({*names, *endpoints}) == len(names) + len(endpoints)


def test_names_stay_the_same_from_one_release_to_the_next():
    assert name_for_id("ranker", "pr-123") == "ranker--pr-123"
    assert name_for_id("ranker", "Ana/Fix #7") == "ranker--ana-fix-7--d0bdb2b296"


def test_it_writes_to_no_volume_of_its_original():
    shared = ["/srv/models:/models", "./config:/config", "weights:/weights:ro"]
    containers = {"app": {"image": "app", "port": 80}, "db": {"image": "db", "volumes": ["rows:/data"]}}
    document = {"volumes": shared, "containers": containers}
    before = parse_endpoint(document)
    after = parse_endpoint(as_preview(document, before, "1d"))
    assert [(each.kind, each.source, each.is_read_only) for each in after.volumes] == [
        ("host", "/srv/models", True),
        ("project", "config", True),
        ("named", "weights", True),
    ]
    assert after.containers["db"].volumes == (Volume("empty", "empty=rows", "/data", False),)
    assert [note.split(",")[0] for note in volume_changes(before)] == [
        "It has /srv/models read-only.",
        "It has an empty volume in place of rows",
    ]
    assert parse_endpoint(document) == before


def test_what_stands_in_for_a_volume_does_not_outlast_it():
    document = {"image": "app", "volumes": ["rows:/data"]}
    spec = parse_endpoint(as_preview(document, parse_endpoint(document), "1d"))
    draft = Draft("a", "server", "a", spec, (Part("main", "app", volumes=spec.volumes),))
    pool = read_pool({"kind": "kubernetes"})
    pod = written(draft, pool, [])["spec"]
    assert pod["containers"][0]["volumeMounts"][0] == {"name": "volume-0", "mountPath": "/data"}
    assert (pod["volumes"][0], claims_of(draft, pool)) == ({"name": "volume-0", "emptyDir": {}}, [])
    member = Member("", "app", mounts=(Mount("", "/data", False),))
    assert "--mount=type=volume,target=/data" in chore_command("docker", member)


def test_a_secret_is_replaced_wherever_it_is_named():
    containers = {"app": {"image": "app", "port": 80, "secrets": {"TOKEN": "KEY"}}}
    document = {"secrets": ["KEY", "KEPT"], "pull_secret": "LOGIN", "containers": containers}
    spec = parse_endpoint(document)
    changed = parse_endpoint(with_secrets(document, spec, {"KEY": "TEST", "LOGIN": "GUEST"}))
    assert (changed.secrets, changed.pull_secret) == ({"KEY": "TEST", "KEPT": "KEPT"}, "GUEST")
    assert changed.containers["app"].secrets == {"TOKEN": "TEST"}
    with pytest.raises(SpecError, match="Did you mean `KEY`"):
        with_secrets(document, spec, {"KEYS": "TEST"})
