"""The pods of commands and containers, as they are drafted."""

import asyncio
from dataclasses import replace
from types import SimpleNamespace

import msgspec
import pytest

from stoker.home import Storage
from stoker.host.listeners import misplacement_among, read_tables
from stoker.pod.kit import Kit
from stoker.pools.imaging import image_pin, is_build_news
from stoker.pools.interface import Blueprint
from stoker.pools.kubernetes.api import ClusterError
from stoker.pools.kubernetes.api.kubeconfig import Access
from stoker.pools.kubernetes.api.ledger import Ledger, new_record
from stoker.pools.kubernetes.images import Config, Exact, PodImages, as_reported
from stoker.pools.kubernetes.servers import drafting
from stoker.pools.kubernetes.servers.pool import PodServers
from stoker.pools.kubernetes.servers.record import record_of
from stoker.pools.kubernetes.sites import Site
from stoker.spec.pins import Pin, Pins
from stoker.spec.pools import read_pool
from stoker.spec.project import parse_endpoint

HEX = "ab" * 32
KNOWN = Exact(HEX, f"example.com/ocr:3@sha256:{HEX}", Config(ports=(5000,), entrypoint=("vllm", "serve")))
UNKNOWN = Exact("", "example.com/ocr:3")
WEIGHTS = Kit(weights="/stoker/weights")


def blueprint_of(keys, exact=None, pool=None, **pins):
    pins = Pins(image=image_pin(exact) if exact else None, **pins)
    pool = read_pool({"kind": "kubernetes", **(pool or {})})
    return Blueprint(parse_endpoint(keys), pins, {}, {}, {"LOGIN": "me:secret"}, "ocr", "1-5", pool)


def drafted(keys, exact=KNOWN, kit=None, **more):
    blueprint = blueprint_of(keys, exact if isinstance(exact, dict) else {"": exact}, **more)
    return drafting.containers_draft("ocr-x", blueprint, kit, PodImages(None, blueprint))


def test_a_known_image_runs_by_digest_on_the_port_that_it_exposes():
    draft, record = drafted({"image": "example.com/ocr:3"})
    (part,) = draft.parts
    assert (part.image, part.command, part.args, part.env["PORT"]) == (KNOWN.reference, None, None, "5000")
    assert part.extra["imagePullPolicy"] == "IfNotPresent"
    assert draft.extra["shareProcessNamespace"]
    assert record_of({"metadata": {"annotations": draft.notes}}) == record
    assert record_of({"metadata": {}}) is None


def test_nothing_is_assumed_of_an_image_that_the_server_cannot_read():
    draft, _ = drafted({"image": "example.com/ocr:3", "gpu": 1}, UNKNOWN)
    (part,) = draft.parts
    assert part.env == {"PYTHONUNBUFFERED": "1", "PORT": "8080"}
    assert part.extra == {"imagePullPolicy": "Always"}
    assert draft.extra == {}


@pytest.mark.parametrize("exact", [KNOWN, UNKNOWN])
def test_vllm_is_started_once_whether_or_not_its_entry_point_is_known(exact):
    (part,) = drafted({"model": "hf:a/b", "engine": "vllm", "gpu": 2}, exact, WEIGHTS)[0].parts
    words = [*(part.command or KNOWN.config.entrypoint), *(part.args or ())]
    assert words[:4] == ["vllm", "serve", "/mnt/stoker/files", "--host"]
    assert words[words.index("--tensor-parallel-size") + 1] == "2"
    assert part.gpus == 2


@pytest.mark.parametrize(
    ("types", "pool", "is_a_part"),
    [
        (["L4"], {}, True),
        ([], {}, False),
        (["L4", "T4"], {}, False),
        (["A100"], {"gpu_resource": "nvidia.com/mig-1g.5gb"}, False),
    ],
)
def test_a_share_takes_one_unit_and_limits_vllm_only_on_a_card_of_known_size(types, pool, is_a_part):
    keys = {"model": "hf:a/b", "engine": "vllm", "gpu": {"memory": "4GiB", **({"type": types} if types else {})}}
    (part,) = drafted(keys, kit=WEIGHTS, pool=pool)[0].parts
    assert part.gpus == 1
    assert (float(part.args[part.args.index("--gpu-memory-utilization") + 1]) < 0.2) is is_a_part


def test_the_pools_variables_overrule_stokers_defaults():
    (part,) = drafted({"image": "ocr"}, pool={"env": {"HF_HOME": "/shared"}})[0].parts
    assert "HF_HOME" not in part.env
    assert "volumeMounts" not in part.extra


def test_a_groups_public_image_gets_no_login_and_its_helper_no_card():
    members = {"api": {"image": "example.com/ocr:3", "port": 80}, "cache": {"image": "redis", "gpu": False}}
    exact = {"api": KNOWN, "cache": replace(KNOWN, is_public=True)}
    draft, record = drafted({"containers": members, "gpu": 1, "pull_secret": "LOGIN"}, exact)
    assert [(part.name, part.gpus, part.needs_login) for part in draft.parts] == [("api", 1, True), ("cache", 0, False)]
    assert (draft.login, record.main) == ("me:secret", "api")


@pytest.mark.parametrize(
    ("keys", "is_needed"),
    [
        ({"image": "ocr", "volumes": ["data:/data", "/srv:/srv"]}, False),
        ({"build": "."}, False),
        ({"image": "ocr", "files": "hf:a/b"}, True),
        ({"containers": {"api": {"image": "ocr", "port": 80, "volumes": ["./a:/a"]}}}, True),
        ({"run": "serve"}, True),
    ],
)
def test_only_what_has_something_to_fetch_needs_the_depot(keys, is_needed):
    assert drafting.needs_a_kit(parse_endpoint(keys)) is is_needed


def test_a_single_file_is_told_by_its_name():
    kit, pin = Kit(weights="/stoker/weights/m.onnx"), Pin("tree", HEX, 1, "m.onnx")
    (part,) = drafted({"image": "ocr", "files": "m.onnx"}, kit=kit, files=pin)[0].parts
    assert part.env["STOKER_FILES"] == "/mnt/stoker/files/m.onnx"


@pytest.mark.parametrize(
    ("image_id", "key", "is_by_digest"),
    [
        (f"example.com/ocr@sha256:{HEX}", HEX, True),
        (f"docker-pullable://example.com/ocr@sha256:{HEX}", HEX, True),
        (f"example.com/other@sha256:{HEX}", HEX, False),
        (f"sha256:{HEX}", HEX, False),
        ("", "", False),
    ],
)
def test_a_reported_digest_is_run_only_if_its_own_repository_has_it(image_id, key, is_by_digest):
    exact = as_reported(UNKNOWN, image_id)
    assert (exact.key, exact.reference) == (key, KNOWN.reference if is_by_digest else UNKNOWN.reference)
    assert as_reported(KNOWN, f"example.com/ocr@sha256:{'cd' * 32}") == KNOWN


def test_a_pin_is_the_same_once_it_has_been_stored():
    pin = image_pin({"": KNOWN})
    assert msgspec.json.decode(msgspec.json.encode(pin), type=Pin) == pin


def test_where_a_pod_listens_is_read_from_its_tables():
    tables = """  sl  local_address rem_address   st tx_queue rx_queue
   0: 0100007F:1F90 00000000:0000 0A 00000000:00000000 00:00000000 00000000     0
   1: 0100007F:1388 0100007F:9999 01 00000000:00000000 00:00000000 00000000     0
cat: can't open '/proc/net/tcp6'
"""
    assert read_tables(tables) == {(True, 8080)}
    assert "have it listen on 0.0.0.0" in misplacement_among(read_tables(tables), 8080, is_enclosed=True)


@pytest.mark.parametrize(("cause", "warnings"), [("permission", 0), ("unreachable", 1)])
def test_a_server_that_may_only_have_pods_is_not_warned_of_secrets_at_each_start(tmp_path, cause, warnings):
    async def refuse(*_):
        raise ClusterError("No.", cause=cause)

    async def start():
        access = Access("lab", "https://127.0.0.1:1", "ml", {}, {})
        site = Site(access, new_record(access, "ml"), "abcd1234", Ledger(tmp_path))
        site.api.find = refuse
        await PodServers(SimpleNamespace(storage=Storage(tmp_path))).survivors(site, problems.append)
        await site.close()

    problems = []
    asyncio.run(start())
    assert len(problems) == warnings


def test_a_builds_progress_shows_its_steps_and_not_its_layers_ids():
    news = ["Step 2/4 : COPY app.py .", "STEP 2/4: COPY app.py .", "#5 [2/2] COPY app.py .", "Collecting torch"]
    ids = [" ---> Running in edabfb3d7d04", "--> 6702fa0d4f1", "Removing intermediate container c21fee9bde19", " "]
    assert [line for line in ids + news if is_build_news(line)] == news
