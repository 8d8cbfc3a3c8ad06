"""Parcels, passes, and the depot's decisions."""

import asyncio
import io
import os
import subprocess
import sys

import pytest

from stoker.core.compat.model import Target
from stoker.core.pods.draft import Draft, Part
from stoker.core.torch_builds import usable_cuda
from stoker.pod import parcels, passes
from stoker.pod.depot import errands
from stoker.pod.depot.eviction import NODE_BUDGET, Disk, Item, to_evict
from stoker.pod.kit import Kit
from stoker.pools.interface import StartFailed
from stoker.pools.kubernetes.depot import objects
from stoker.pools.kubernetes.depot.depots import runtime_image
from stoker.pools.kubernetes.depot.ordering import driver_for
from stoker.spec.pools import read_pool
from stoker.spec.workload import WorkloadSpec

GIB = 1 << 30


def packed(folder):
    return b"".join(parcels.packed(parcels.list_folder(folder)))


def unpacked(stream, folder, shared=0):
    folder.mkdir()
    parcels.unpack(io.BytesIO(stream), folder, lambda _: None, shared)
    return folder


def stream_of(*entries):
    pieces = (parcels._Entry(kind, 0o644, name, 0, len(data)).header() + data for kind, name, data in entries)
    return b"".join(pieces) + parcels._Entry(b"e", 0, b"", 0, 0).header()


def pool(**keys):
    return read_pool({"kind": "kubernetes", **keys}, "lab")


def test_a_copy_has_the_same_files_links_modes_and_times(tmp_path):
    (source := tmp_path / "source" / "empty").mkdir(parents=True)
    source, large, odd = source.parent, os.urandom((2 << 20) + 1), os.fsdecode(b"\xff new\nline")
    for name, content, mode in [("large", large, 0o640), ("run", b"", 0o4750), (odd, b"odd", 0o600)]:
        (source / name).write_bytes(content)
        (source / name).chmod(mode)
    (source / "inside").symlink_to(source / "large")
    (source / "outside").symlink_to("/nowhere/python")
    os.mkfifo(source / "pipe")

    copy = unpacked(stream := packed(source), tmp_path / "copy")
    assert sorted(os.listdir(copy)) == sorted(["empty", "large", "run", odd, "inside", "outside"])
    assert ((copy / "large").read_bytes(), (copy / odd).read_bytes()) == (large, b"odd")
    assert [os.readlink(copy / name) for name in ("inside", "outside")] == ["large", "/nowhere/python"]
    assert [(copy / name).stat().st_mode & 0o7777 for name in ("large", "run")] == [0o640, 0o750]
    assert (copy / "large").stat().st_mtime_ns == (source / "large").stat().st_mtime_ns
    assert b"".join(parcels.repacked(io.BytesIO(stream + b"more"), lambda _: None)) == stream

    for_all = unpacked(stream, tmp_path / "for-all", 0o666)
    assert [(for_all / name).stat().st_mode & 0o777 for name in ("large", "run", "empty")] == [0o666, 0o777, 0o777]


def test_a_stream_that_is_cut_anywhere_is_not_taken_for_whole():
    stream = stream_of((b"d", b"a", b""), (b"f", b"a/b", b"content"), (b"l", b"c", b"a/b"))
    for length in range(len(stream)):
        with pytest.raises(ConnectionError):
            list(parcels.repacked(io.BytesIO(stream[:length]), lambda _: None))


@pytest.mark.parametrize(
    "entries",
    [
        [(b"f", b"../beside/file", b"")],
        [(b"f", b"/file", b"")],
        [(b"d", b"..", b""), (b"f", b"../beside/file", b"")],
        [(b"l", b"link", b"../beside"), (b"f", b"link/file", b"")],
        [(b"l", b"link", b"../beside"), (b"d", b"link", b""), (b"f", b"link/file", b"")],
        [(b"l", b"link", b"../beside/file"), (b"f", b"link", b"through")],
        [(b"l", b"link", b"a\0b")],
        [(b"f", b"a\0b", b"")],
        [(b"c", b"device", b"")],
    ],
)
def test_nothing_is_written_outside_the_folder(tmp_path, entries):
    (tmp_path / "beside").mkdir()
    with pytest.raises(parcels.Malformed):
        unpacked(stream_of(*entries), tmp_path / "copy")
    assert not os.listdir(tmp_path / "beside")


def test_a_folder_may_change_while_it_is_sent(tmp_path):
    (source := tmp_path / "source").mkdir()
    for name in ("goes", "grows", "shrinks"):
        (source / name).write_bytes(bytes(3 << 20) if name == "shrinks" else b"1")
    listing = parcels.list_folder(source)
    (source / "goes").unlink()
    (source / "grows").write_text("12")
    copy = unpacked(b"".join(parcels.packed(listing)), tmp_path / "copy")
    assert (sorted(os.listdir(copy)), (copy / "grows").read_text()) == (["grows", "shrinks"], "12")

    next(chunks := parcels.packed(listing))
    os.truncate(source / "shrinks", 0)
    with pytest.raises(BlockingIOError, match="shrank"):
        list(chunks)


def test_a_pass_holds_only_as_it_was_signed():
    text = passes.signed(granted := passes.Pass("depot", 1, ("mine",)), "token")
    assert passes.checked(text, "token") == passes.read_pass(text) == granted
    assert [passes.checked(*each) for each in [(text, "other"), (text.replace("mine", "ours"), "token")]] == [None] * 2
    assert passes.checked("é", "token") is None


@pytest.mark.parametrize(
    ("needed", "going"),
    [(10, []), (15, ["old"]), (30, ["old", "new"]), (31, ["old", "new", "needed"]), (41, None)],
)
def test_a_volume_loses_first_what_nothing_needs_and_nothing_in_vain(needed, going):
    idle = {"needed": Item(10 * GIB, 0), "new": Item(10 * GIB, 2), "old": Item(10 * GIB, 1)}
    assert to_evict(needed * GIB, Disk(1000 * GIB, 900 * GIB, 40 * GIB, 50 * GIB), idle, {"needed"}) == going


def test_a_nodes_disk_is_spared_but_not_at_the_cost_of_what_is_needed():
    idle = {"needed": Item(GIB, 0), "old": Item(GIB, 1)}
    assert to_evict(0, Disk(1000 * GIB, 900 * GIB, 2 * GIB, None), idle, {"needed"}) == []
    assert to_evict(0, Disk(1000 * GIB, 100 * GIB, 2 * GIB, None), idle, {"needed"}) == ["old"]
    assert to_evict(0, Disk(1000 * GIB, 500 * GIB, 2 * NODE_BUDGET, None), idle, {"needed"}) == ["old"]


def test_work_outlasts_a_cut_connection_but_not_for_ever(monkeypatch):
    starts = []

    async def scenario():
        running, gate = errands.Errands(), asyncio.Event()

        async def work(_):
            starts.append(asyncio.current_task())
            await gate.wait()
            return "done"

        async def ask_and_leave():
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(running.run(b"key", work, print), 0.001)

        await ask_and_leave()
        monkeypatch.setattr(errands, "ALONE_SECONDS", 0)
        await ask_and_leave()
        await asyncio.wait(starts)
        assert [task.cancelled() for task in starts] == [True]
        gate.set()
        assert await running.run(b"key", work, print) == "done"

    asyncio.run(scenario())


@pytest.mark.parametrize(
    ("drivers", "newest_cuda", "is_known"),
    [
        ([], 12, False),
        (["580.65.06"], 13, True),
        (["580"], 13, True),
        (["580", "535.1"], 12, True),
        ([None], 12, False),
    ],
)
def test_torch_is_chosen_for_the_oldest_driver_or_else_for_most(drivers, newest_cuda, is_known):
    driver, is_sure = driver_for([Target(capability=(8, 9), driver=each) for each in drivers])
    assert (usable_cuda(driver)[-1], is_sure) == (newest_cuda, is_known)


def test_the_runtime_image_is_the_pools_or_the_charts(monkeypatch):
    monkeypatch.delenv("STOKER_RUNTIME_IMAGE", raising=False)
    with pytest.raises(StartFailed, match=r"no `runtime_image`.*stoker build --runtime"):
        runtime_image(pool())
    monkeypatch.setenv("STOKER_RUNTIME_IMAGE", "acme/chart")
    assert [runtime_image(each) for each in (pool(), pool(runtime_image="acme/own"))] == ["acme/chart", "acme/own"]


def test_the_depot_keeps_no_gpu_node_from_going_and_is_not_replaced_lightly():
    keys = {"node_selector": {"pool": "gpu", "kubernetes.io/arch": "arm64"}, "tolerations": ["sku=gpu:NoSchedule"]}
    nodes = [{"nvidia.com/gpu.present": "true"}]
    template = objects.secret_and_deployment("owner", pool(**keys), "image", "token", nodes)[1]["spec"]["template"]
    spec, notes = template["spec"], template["metadata"]["annotations"]
    preferences = spec["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"]
    avoided = {each["key"] for one in preferences for each in one["preference"]["matchExpressions"]}
    assert (spec["nodeSelector"], avoided) == ({"kubernetes.io/arch": "arm64"}, {"pool", "nvidia.com/gpu.present"})
    assert "sku" in {each["key"] for each in spec["tolerations"]}
    assert notes["cluster-autoscaler.kubernetes.io/safe-to-evict"] == "true"
    assert "'token'" not in str(template)

    marks = [
        objects.mark_of(pool(**keys, **more), "image", "token") for more in ({"env": {"A": "b"}}, {"storage": "1GiB"})
    ]
    assert [mark == notes[objects.MARK] for mark in marks] == [True, False]


def test_a_pod_with_nothing_to_fetch_has_no_init_container():
    draft = Draft("name", "role", "", WorkloadSpec(), (Part("main", "image"),), (Part("sidecar", "image"),))
    bare = objects.with_a_kit(draft, Kit(), "runtime", "reads", None)
    full = objects.with_a_kit(draft, Kit({"here": "parcel"}), "runtime", "reads", "leaves")
    assert [(part.name, *part.secrets.values()) for part in (*bare.first, *bare.parts)] == [("sidecar",), ("main",)]
    assert [(part.name, *part.secrets.values()) for part in (*full.first, *full.parts)] == [
        ("stoker-fetch", "reads"),
        ("sidecar", "leaves"),
        ("main", "leaves"),
    ]


def test_the_init_container_imports_little():
    code = "import sys, stoker.pod.fetching; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not modules & {"asyncio", "pydantic", "ssl", "tarfile", "logging"}
    assert all(name.startswith("stoker.pod") for name in modules if name.startswith("stoker."))


def test_a_folder_of_too_many_files_is_refused_before_they_are_looked_at(tmp_path, monkeypatch):
    monkeypatch.setattr(parcels, "MOST_ENTRIES", 2)
    for name in "ab":
        (tmp_path / name).touch()
    assert [each.name for each in parcels.list_folder(tmp_path).entries()] == [b"a", b"b"]
    (tmp_path / "c").touch()
    with monkeypatch.context() as patch:
        patch.delattr("os.lstat")
        with pytest.raises(parcels.Malformed, match="over 2 files"):
            parcels.list_folder(tmp_path)
