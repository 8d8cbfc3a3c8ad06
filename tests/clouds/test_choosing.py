"""Which machine a pool gets, which cards it has while that is off, and what is said of its price."""

import pytest

from stoker.core.elsewhere import price_of_pool, prices, refusals_of
from stoker.core.gpus.cards import Card
from stoker.core.gpus.layout import Layout
from stoker.core.gpus.misfit import Misfit
from stoker.core.machines.choosing import tenants_in, with_machine
from stoker.core.machines.sighting import MachineSighting
from stoker.spec.errors import SpecError
from stoker.spec.pins import Pin, Pins
from stoker.spec.project import parse_endpoint, parse_job, parse_pool, parse_project

AWS = {"kind": "aws", "region": "us-east-1"}
GCP = {"kind": "gcp", "project": "acme-ml", "zone": "us-central1-a"}
GIB = 1 << 30


def chosen(pool=AWS, pins=None, jobs=None, **endpoints):
    project = parse_project(
        {
            "project": "p",
            "pools": {"burst": pool},
            "endpoints": {name: {"pool": "burst", "model": "hf:a/b", **keys} for name, keys in endpoints.items()},
            "jobs": {name: {"pool": "burst", "run": "true", **keys} for name, keys in (jobs or {}).items()},
        }
    )
    return with_machine("burst", project.pools["burst"], tenants_in(project, "burst", pins), 0).machine


@pytest.mark.parametrize(
    ("file", "machine"),
    [
        ({}, "g4dn.xlarge"),
        ({"pool": GCP}, "g2-standard-4"),
        ({"pool": AWS | {"gpu": "A100:8"}}, "p4d.24xlarge"),
        ({"pool": AWS | {"machine": "g5.2xlarge"}, "a": {}}, "g5.2xlarge"),
        ({"a": {"gpu": "20GiB"}}, "g6.xlarge"),
        ({"a": {"gpu": "A10G"}}, "g5.xlarge"),
        ({"a": {"cpu": 8}}, "g4dn.2xlarge"),
        ({"a": {}, "pins": {"a": Pins(model=Pin("download", "0" * 64, 30 * GIB))}}, "g6e.xlarge"),
        ({"a": {}, "pins": {"a": Pins(model=Pin("download", "0" * 64, 14 * GIB))}}, "g6.xlarge"),  # a T4 has 15
        ({"a": {"gpu": 1}, "b": {"gpu": 1}}, "g4dn.xlarge"),  # they take turns
        ({"a": {"gpu": 1, "replicas": {"min": 1}}, "b": {"gpu": 1, "replicas": {"min": 1}}}, "g4dn.12xlarge"),
        ({"jobs": {"j": {"gpu": 1, "distributed": {"ranks": 2}}}}, "g4dn.12xlarge"),
    ],
)
def test_the_cheapest_that_fits_all_is_chosen(file, machine):
    assert chosen(**file) == machine


@pytest.mark.parametrize(
    ("file", "words"),
    [
        ({"a": {"gpu": 32}, "b": {}}, "No machine of aws can run a."),
        ({"a": {"gpu": "L4"}, "b": {"gpu": "H100"}}, "No one machine of aws can run a and b."),
        ({"pool": AWS | {"gpu": "L4:16"}}, "has these cards"),
        ({"pool": AWS | {"machine": "g6.xlarg"}}, "Did you mean `g6.xlarge`"),
        ({"pool": AWS | {"machine": "m5.large"}}, "knows no GPU machine"),
        ({"pool": GCP | {"machine": "g6.xlarge", "gpu": "L4"}}, "a machine of aws, not of gcp"),
        ({"pool": AWS | {"machine": "g6.xlarge", "gpu": "A100:8"}}, "has 1 x L4, which is not what"),
    ],
)
def test_where_there_is_none_the_cause_is_named(file, words):
    with pytest.raises(Misfit, match=words):
        chosen(**file)


def test_a_machine_that_is_off_has_the_catalogues_cards_and_keeps_their_ids_once_it_is_read():
    pools = {"burst": parse_pool(AWS | {"machine": "g6.12xlarge"})}
    off = Layout(declared=pools, driver_problem="The server's own driver is broken.")
    cards = off.cards_for(parse_endpoint({"pool": "burst", "run": "x", "gpu": 4}), Pins())
    assert [(card.id, card.is_away, "L4" in card.name) for card in cards] == [
        (f"VM-burst-{at}", True, True) for at in range(4)
    ]
    read = tuple(Card(f"GPU-{at}", "NVIDIA L4", 22 * GIB, at, used_bytes=GIB) for at in range(4))
    for is_up in (True, False):
        seen = {("burst", "g6.12xlarge"): MachineSighting("g6.12xlarge", read, is_up)}
        found = Layout(declared=pools, machines=seen).cards()
        assert [(c.id, c.memory_bytes, c.used_bytes) for c in found] == [(c.id, 22 * GIB, GIB * is_up) for c in cards]


def test_a_box_whose_cards_are_unread_never_puts_a_model_on_the_cpu():
    layout = Layout(declared={"box": parse_pool({"kind": "ssh", "host": "box.example.com"})})
    with pytest.raises(SpecError, match="have not been read"):
        layout.cards_for(parse_endpoint({"pool": "box", "model": "hf:a/b"}), Pins())


def test_a_rented_machine_refuses_a_job_with_no_timeout_or_too_many_cores():
    pool = parse_pool(AWS | {"machine": "g6.xlarge"})
    assert [each.setting for each in refusals_of(parse_job({"run": "x", "cpu": 5}), pool)] == [("timeout",), ("cpu",)]
    assert not refusals_of(parse_job({"run": "x", "cpu": 4, "timeout": "1h"}), pool)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"machine": "g6.xlarge"}, "g6.xlarge (1 x L4) at $0.80 an hour (list price in us-east-1, of 2026-07-20)"),
        ({"machine": "g6.12xlarge", "price": 0.5}, "at 2.00 an hour"),
        ({"machine": "g9.xlarge", "gpu": "L4:1"}, "a price that Stoker does not know"),
        ({"machine": "g6.xlarge", "stop_after": "never"}, "runs until it is stopped by hand"),
    ],
)
def test_a_price_has_its_date_and_is_never_made_up(keys, words):
    assert words in price_of_pool("burst", parse_pool(AWS | keys))


@pytest.mark.parametrize(
    ("keys", "ending"),
    [
        ({}, "It stops after 10 min with no work."),
        ({"replicas": {"min": 1}}, "round the clock, for web."),
        ({"sleep_after": "never"}, "round the clock, for web."),
        ({"replicas": {"min": 1}, "schedule": "Mon-Fri 08:00-18:00 UTC"}, "It stops after 10 min with no work."),
    ],
)
def test_a_machine_that_will_never_stop_is_not_said_to(keys, ending):
    pools, web = {"burst": parse_pool(AWS | {"machine": "g6.xlarge"})}, {"pool": "burst", "run": "x", **keys}
    (said,) = prices(pools, {"web": parse_endpoint(web)}, set())
    assert said.endswith(ending)
