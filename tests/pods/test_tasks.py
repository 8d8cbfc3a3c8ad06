"""What decides for tasks in a cluster, and what their pods and the server do with files."""

import asyncio
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from stoker.background import Background
from stoker.control.runs.pending import most_telling
from stoker.core.holdup import Holdup
from stoker.core.queue.allowances import Allowance
from stoker.core.queue.destinations import destination_of
from stoker.core.queue.dispatch import MOST_PENDING_ALIKE, Dispatch
from stoker.core.queue.requests import Destination, Request
from stoker.core.runs.gangs import PATIENCE, PATIENCE_FOR_A_NODE, patience_with
from stoker.core.runs.ranks import INDEX, PEERS, ranks_of, told_in_a_cluster
from stoker.pod.task import changes
from stoker.pod.task.gathering import gather
from stoker.pod.task.messages import MANIFEST, Muster
from stoker.pod.task.telling import Hearer, Teller
from stoker.pools.kubernetes.tasks.endings import ending_from, why_no_files
from stoker.pools.kubernetes.tasks.ledger import Member, Notes, Papers
from stoker.pools.kubernetes.tasks.merging import merge, replace_file
from stoker.pools.kubernetes.tasks.task import PodTask
from stoker.pools.kubernetes.tasks.waiting import APART, as_a_rank
from stoker.spec.places.kubernetes import KubernetesPoolSpec
from stoker.spec.pool import PoolSpec
from stoker.spec.runs.job import read_job


def request(since, gpus=1, owner="ann", **fields):
    return Request(f"run#{since}", owner, (None,), since, destination=Destination("lab", gpus), **fields)


def no_limits(_):
    return None


def test_a_long_queue_makes_few_pods_and_holds_up_no_other_shape():
    dispatch = Dispatch()
    for number in range(1000):
        dispatch.add(number, request(number))
    assert dispatch.send(no_limits) == list(range(MOST_PENDING_ALIKE))
    assert dispatch.reason(999).endswith(f"{999 - MOST_PENDING_ALIKE} others ahead in the queue")

    dispatch.add(1000, request(1000, gpus=0))
    dispatch.add(1001, request(1001, priority=1))
    dispatch.add(1002, request(1002, is_notebook=True))
    assert dispatch.send(no_limits) == [1002, 1000]
    for number in (0, 1002):
        dispatch.note_begun(number)
    dispatch.remove(1)
    assert dispatch.send(no_limits) == [1001, MOST_PENDING_ALIKE]


def test_an_owners_limit_counts_all_that_they_hold_and_starves_no_large_job():
    def limits(owner):
        return (Allowance(4, endpoints=0.5), 0.5) if owner == "ann" else None

    dispatch = Dispatch()
    for number, each in enumerate([request(0, 2), request(1, 3), request(2, 1), request(3, 8, "bob"), request(4, 0)]):
        dispatch.add(number, each)
    dispatch.add(5, request(-1, 4))
    assert dispatch.send(limits) == [0, 3, 4]
    assert dict(dispatch.firsts()) == {5: True, 1: False, 2: False}
    dispatch.remove(0)
    assert (dispatch.send(limits), dispatch.gpus_of("ann")) == ([1], 3)


def test_a_share_takes_a_whole_unit_in_a_cluster():
    pools = {"local": PoolSpec(), "lab": KubernetesPoolSpec(kind="kubernetes")}
    job = {"run": "a", "gpu": "2GiB", "distributed": {"roles": {"worker": 2, "ps": {"gpu": 0}}}}
    assert destination_of([read_job(job)], pools) is None
    assert destination_of([rank.spec for rank in ranks_of(read_job(job | {"pool": "lab"}))], pools).gpus == 2


def test_a_gang_waits_long_only_if_each_missing_rank_may_get_a_node():
    coming, busy = Holdup("a node", may_get_a_node=True), Holdup("a GPU")
    assert (patience_with([coming]), patience_with([coming, busy])) == (PATIENCE_FOR_A_NODE, PATIENCE)


def as_a_kubelet_expands(spec, rank, index):
    told = told_in_a_cluster(spec, ranks_of(spec)[rank], 12, 0)
    return {name: value.replace(INDEX, str(index)).replace(PEERS, "j") for name, value in told.items()}


def test_each_pod_of_a_torch_job_is_a_node():
    told = as_a_kubelet_expands(read_job({"run": "a", "gpu": 1, "distributed": 3}), 2, 2)
    names = ("RANK", "GROUP_RANK", "PET_NODE_RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_ADDR", "PET_LOCAL_ADDR")
    assert [told[name] for name in names] == ["2", "2", "2", "0", "3", "j-rank-0.j", "j-rank-2.j"]
    assert "GLOO_SOCKET_IFNAME" not in told


def test_tensorflows_roles_are_told_each_others_names():
    spec = read_job({"run": "a", "distributed": {"roles": {"chief": 1, "worker": 2, "evaluator": 1}}})
    assert json.loads(as_a_kubelet_expands(spec, 2, 1)["TF_CONFIG"]) == {
        "cluster": {"chief": ["j-chief-0.j:2222"], "worker": ["j-worker-0.j:2222", "j-worker-1.j:2222"]},
        "task": {"type": "worker", "index": 1},
    }


@pytest.mark.parametrize(("passwords", "patience", "is_whole"), [("aaa", 60, True), ("aab", 0.1, False)])
def test_ranks_go_together_or_not_at_all(passwords, patience, is_whole):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    muster = Muster(["127.0.0.1"] * 3, 0, patience)
    with ThreadPoolExecutor(3) as ranks:
        assert list(ranks.map(lambda at: gather(muster, at, passwords[at], port), range(3))) == [is_whole] * 3


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def files_in(folder):
    return {str(file.relative_to(folder)): file.read_text() for file in folder.rglob("*") if file.is_file()}


def test_a_ranks_stale_copy_undoes_nothing(tmp_path):
    given = {"model": "old", "old/step": "1", "same": "x", "turns": "a file"}
    write(server := tmp_path / "server", given)
    for rank in (first := tmp_path / "0", tmp_path / "1"):
        write(rank / "checkpoint", given)
        before = changes.stamps_of(str(rank))
        if rank == first:
            for name in ("old/step", "turns"):
                (rank / "checkpoint" / name).unlink()
            (rank / "checkpoint/old").rmdir()
            write(rank / "checkpoint", {"model": "newer", "turns/into": "a folder"})
        write(rank / "checkpoint", {f"shards/{rank.name}": "own"})
        manifest = {"report": {"cause": "exited"}, "removed": changes.removed_from(str(rank), before)}
        changes.leave_only_changes(str(rank), before)
        assert not (rank / "checkpoint/same").exists()
        (rank / MANIFEST).write_text(json.dumps(manifest))
        assert merge(rank, {"checkpoint": str(server)}) == {"cause": "exited"}
    assert files_in(server) == {
        "model": "newer",
        "same": "x",
        "turns/into": "a folder",
        "shards/0": "own",
        "shards/1": "own",
    }
    assert not (server / "old").exists()


def test_nothing_is_written_or_removed_through_a_link_that_a_job_has_left(tmp_path):
    write(outside := tmp_path / "outside", {"file": "the server's"})
    (server := tmp_path / "server").mkdir()
    (server / "link").symlink_to(outside)
    replace_file(server, "link/file", b"metrics")
    removed = ["output/link/file", "output/../outside/file", "output", str(outside / "file")]
    write(
        parcel := tmp_path / "parcel",
        {MANIFEST: json.dumps({"report": {}, "removed": removed}), "output/link/file": "its own"},
    )
    merge(parcel, {"output": str(server)})
    assert (files_in(outside), files_in(server)) == ({"file": "the server's"}, {"link/file": "its own"})


def test_a_watched_file_arrives_whole_as_it_grows_or_is_rewritten(tmp_path):
    teller, hearer = Teller(str(file := tmp_path / "metrics")), Hearer()
    assert teller.news() == []
    for content, pieces in ((b"1\n" * 5000, 2), (b"1\n" * 5001, 1), (b"other", 1)):
        file.write_bytes(content)
        assert [hearer.hear(line) for line in teller.news()] == [None] * (pieces - 1) + [content]
    assert (teller.news(), hearer.hear("Waiting for the depot")) == ([], None)


def pod_that(ended=None, is_deleted=False, **status):
    metadata = {"deletionTimestamp": "1970-01-01T01:01:00Z", "deletionGracePeriodSeconds": 3600} if is_deleted else {}
    state = {"terminated": {"finishedAt": "1970-01-01T00:01:01Z", **ended}} if ended else {"running": {}}
    spec = {"containers": [{"name": "main"}], "nodeName": "node-9"}
    status = {"containerStatuses": [{"name": "main", "state": state}], **status}
    return {"metadata": {"name": "p", **metadata}, "spec": spec, "status": status}


SILENT = {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}
EARLIER = {"exitCode": 0, "finishedAt": "1970-01-01T00:00:59Z"}


@pytest.mark.parametrize(
    ("facts", "code", "cause", "words"),
    [
        ({"pod": pod_that({"exitCode": 137, "reason": "OOMKilled"})}, 137, "exited", "Raise `memory`"),
        ({"pod": pod_that({"exitCode": 0}), "report": {"cause": "timed_out"}}, 124, "timed_out", ""),
        ({"pod": pod_that({"exitCode": 0}, True), "report": {"cause": "lost", "code": 0}}, 137, "lost", "deleted"),
        ({"pod": pod_that({"exitCode": 0}, True), "report": {"cause": "exited"}}, 137, "lost", "deleted"),
        ({"pod": pod_that(EARLIER, True), "report": {"cause": "exited"}}, 0, "exited", ""),
        ({"pod": pod_that({"exitCode": 137}, reason="Evicted", message="low on resource")}, 137, "lost", "evicted"),
        ({"pod": pod_that(), "node": SILENT}, 137, "lost", "node-9"),
        ({"pod": pod_that({"exitCode": 128, "reason": "StartError", "message": "no x"})}, 1, "unstarted", "no x"),
        ({"pod": pod_that({"exitCode": 143}, True), "was_suspended": True}, 143, "displaced", "suspended"),
        ({"report": {"cause": "exited", "code": 3}}, 3, "exited", "end of its log"),
        ({"job": {"status": {"completedIndexes": "0,2-4"}}}, 0, "exited", "end of its log"),
        ({"job": {"status": {"completedIndexes": "0-2"}}}, 137, "lost", "deleted"),
    ],
)
def test_how_a_task_ended(facts, code, cause, words):
    unknown = {"pod": None, "node": None, "job": None, "was_suspended": False, "report": {}}
    ending = ending_from(**unknown | facts, index=3, last_output="", now=100)
    assert (ending.code, ending.cause, words in ending.explanation) == (code, cause, True)


def test_a_task_that_can_not_be_followed_still_ends_and_has_its_job_removed(tmp_path):
    async def until_made():
        raise OSError("Too many open files")

    async def story():
        asyncio.get_running_loop().set_exception_handler(lambda _, context: logged.append(context["exception"]))
        crew = SimpleNamespace(background=Background(), papers=Papers(tmp_path), stop_making=lambda _: None)
        crew.until_made, crew.clear_if_unused = until_made, lambda: asyncio.to_thread(crew.papers.erase)
        task = PodTask(crew, Member("run-1", "job", 0, []), Notes())
        ending = await task.ending()
        assert (ending.cause, "Too many open files" in ending.explanation) == ("lost", True)
        assert crew.papers.notes("run-1").ending == ending
        await task.remove()

    logged = []
    asyncio.run(story())
    assert (len(logged), tmp_path.exists()) == (1, False)


def test_a_gang_waits_for_what_keeps_its_last_rank():
    def rank_in(container):
        return {"status": {"initContainerStatuses": [{"name": container, "state": {"running": {}}}]}}

    ready, late = (as_a_rank(Holdup("its files"), rank_in(name)) for name in ("stoker-gather", "stoker-fetch"))
    assert most_telling([ready, ready]).reason == "its other ranks"
    assert most_telling([ready, late]).reason == "its files"
    assert as_a_rank(APART, rank_in("stoker-gather")) == APART


@pytest.mark.parametrize(
    ("report", "words"),
    [({"is_done": True}, "`storage`"), ({"is_done": True, "problem": "Full."}, "Full."), ({}, "Its pod went")],
)
def test_why_its_files_have_not_come_back(report, words):
    assert words in why_no_files(report)
