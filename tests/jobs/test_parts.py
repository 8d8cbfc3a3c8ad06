"""Decisions about attempts, the history's bounds, and archives of outputs."""

import asyncio
import io
import tarfile
from contextlib import closing

import pytest

from stoker.client.submitting import of_a_command
from stoker.control.runs.history import History
from stoker.core.runs.attempts import RankEnd, code_of, culprit, in_words, is_decided, pause_before_retry
from stoker.snapshots import outputs
from stoker.store import logs, runs
from stoker.store.store import Store


def end(name, code=0, cause="exited", at=0, is_awaited=True):
    return RankEnd(name, is_awaited, code, cause, at)


@pytest.mark.parametrize(
    ("ends", "code", "words"),
    [
        ([end("rank 0", 143, "stopped", 1), end("rank 1", 2, at=2)], 2, "rank 1 exited with code 2"),
        ([end("rank 0", 1, at=2), end("rank 1", 137, at=1)], 137, "rank 1 exited with code 137 (SIGKILL)"),
        ([end("", 0, "timed_out")], 124, "it reached its `timeout` of 1 h"),
        ([end("", 0, "stopped")], 1, "it was stopped from outside Stoker"),
        ([end("worker 0", 143, "stopped", 2), end("ps 0", 9, is_awaited=False)], 9, "ps 0 exited with code 9"),
    ],
)
def test_the_first_to_fail_is_named(ends, code, words):
    assert (code_of(culprit(ends)), in_words(culprit(ends), 3600)) == (code, words)


def test_a_rank_that_is_not_awaited_is_stopped_when_the_others_are_done():
    assert not is_decided([end("worker 0")], 2)
    assert not is_decided([end("worker 0"), end("ps 0", is_awaited=False)], 2)
    assert is_decided([end("worker 0"), end("worker 1")], 2)
    assert is_decided([end("worker 0", 1)], 2)
    assert culprit([end("worker 0"), end("ps 0", 143, "stopped", is_awaited=False)]) is None


def test_pauses_double_up_to_an_hour():
    assert [pause_before_retry(2, failures) for failures in (1, 2, 3, 100)] == [2, 4, 8, 3600]
    assert pause_before_retry(7200, 3) == 7200


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("python3.11 -u scripts/Fine_Tune.py --lr 1", "fine-tune"),
        ("/usr/bin/python -m torch.distributed.run", "torch-distributed"),
        ("torchrun --nproc-per-node 2 train.py", "train"),
        ("nvidia-smi", "nvidia-smi"),
        ("python -c print(1)", "command"),
    ],
)
def test_a_command_is_named_for_its_script(command, name):
    assert of_a_command(command.split(), None).body["name"] == name


def test_history_is_bounded_but_no_output_is_removed(tmp_path):
    records = [runs.RunRecord(n, "job", "job", "p", "o", {}, 0, state="failed") for n in range(1, 7)]
    records += [runs.RunRecord(7, "job", "job", "p", "o", {}, 0, parent=2, state="failed")]
    records += [runs.RunRecord(8, "job", "job", "p", "o", {}, 0, state="running")]
    for record in records:
        logs.append(tmp_path / str(record.id) / "log", "x" * 999 + "\n")
    (tmp_path / "7" / "output").mkdir()
    (tmp_path / "7" / "output" / "model").touch()

    async def tidy(store):
        await store.run(runs.put, records)
        await History(store, tmp_path, {}).tidy(kept_runs=3, log_bytes=2500)
        return [record.id for record in await store.run(runs.history, None, 10)]

    with closing(Store(None)) as store:
        assert asyncio.run(tidy(store)) == [8, 6, 5, 4, 2]
    whole = [folder.name for folder in tmp_path.iterdir() if logs.read(folder / "log", 0, 0)[0] == ["x" * 999]]
    assert sorted(whole) == ["5", "6", "8"]
    assert "has removed this log" in logs.read(tmp_path / "4" / "log", 0, 0)[0][0]
    assert (tmp_path / "7" / "output" / "model").exists()
    assert not (tmp_path / "1").exists()


@pytest.mark.parametrize("names", [["../out"], ["/out"], ["link", "link/out"]])
def test_an_archive_writes_nothing_outside_its_folder(tmp_path, names):
    archive, folder = io.BytesIO(), tmp_path / "in"
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name in names:
            member = tarfile.TarInfo(name)
            if name == "link":
                member.type, member.linkname = tarfile.SYMTYPE, str(tmp_path)
            tar.addfile(member)
    folder.mkdir()
    with pytest.raises((tarfile.TarError, OSError)):
        outputs.unpack(io.BytesIO(archive.getvalue()), folder, lambda _: None)
    assert list(tmp_path.iterdir()) == [folder]


def test_a_file_that_shrinks_never_passes_for_whole(tmp_path):
    (tmp_path / "weights").write_bytes(bytes(3 << 20))
    chunks = outputs.stream(outputs.list_entries({"": tmp_path})[0])
    sent = next(chunks)
    (tmp_path / "weights").write_bytes(b"")
    with pytest.raises(OSError, match="shrank"):
        list(chunks)
    (tmp_path / "copy").mkdir()
    with pytest.raises(tarfile.ReadError):
        outputs.unpack(io.BytesIO(sent), tmp_path / "copy", lambda _: None)
