"""What the seeded runs meet only by luck. A limit on the size of its files stands in for a server's full disk."""

import asyncio
import errno
import resource
import shutil
import threading
from contextlib import contextmanager

import psutil
import pytest

from stoker import StokerError
from stoker.host.workfolders import copy_snapshot
from stoker.spec.errors import SpecError
from stoker.store import schema
from stoker.store.store import Store
from tests.harness import STOKER, wait_for

FILE = """
endpoints:
  shop: {model: "model.py:Model"}
  brief: {model: "model.py:Model", expires: 1h}
notebooks:
  notes: {expires: 1h}
jobs:
  wait: {run: "touch ../job.reached; until test -e ../job.open; do sleep 0.02; done"}
"""


@contextmanager
def unable_to_write(stack):
    server = psutil.Process(stack.process.pid)
    usual = server.rlimit(resource.RLIMIT_FSIZE)
    server.rlimit(resource.RLIMIT_FSIZE, (0, usual[1]))
    try:
        yield
    finally:
        server.rlimit(resource.RLIMIT_FSIZE, usual)


@pytest.mark.slow
def test_all_that_happens_on_a_full_disk_is_stored_once_there_is_room(stack):
    stack.start_at("2030-03-05T12:00:00+00:00")
    stack.write(FILE)
    stack.apply()
    run = stack.client.submit("wait").id
    stack.reach("job")
    stack.write_model(answer="2", loading="wait_at('load')")
    stack.client.apply(wait=False)
    stack.reach("load")

    with unable_to_write(stack):  # nor can it write to its own log
        stack.open("job")
        stack.open("load")
        stack.set_clock("2030-03-05T14:00:00+00:00")
        wait_for(lambda: stack.predict("shop") == 2)
        stack.until("shop", lambda shop: shop.is_settled)
        wait_for(lambda: stack.client.run(run).state == "succeeded")
        stack.write_model(answer="3")
        with pytest.raises(StokerError, match="could not store the upload") as refusal:
            stack.client.apply()
        assert (refusal.value.status, refusal.value.code) == (507, "store_failed")

    assert {each.number: each.status for each in stack.client.revisions("shop")} == {1: "replaced", 2: "serving"}
    wait_for(lambda: stack.states().keys() == {"shop", "wait"})
    stack.client.rollback("shop")
    wait_for(lambda: stack.predict("shop") == 1)
    wait_for(lambda: not any((stack.home / "tasks").glob("*/status.json")))  # only once its ending is stored


def test_a_server_starts_although_its_log_is_on_a_full_disk(stack):
    stack.start(program=["sh", "-c", 'exec "$@" >/dev/full 2>&1', "sh", *STOKER])
    stack.write(shop={})
    stack.client.apply()
    assert stack.predict("shop") == 1


def test_a_database_with_no_room_is_not_called_damaged(tmp_path):
    with pytest.raises(schema.StoreError, match=r"disk is full\. Check that its disk has room\.$"):
        schema.connect(tmp_path / "stoker.db", ("PRAGMA max_page_count=1; CREATE TABLE more (page)",))


def test_what_is_kept_is_stored_although_the_store_is_busy():
    async def story():
        store, may_go_on, stored = Store(None), threading.Event(), []
        store.note(lambda _: may_go_on.wait())
        for key in range(3):
            store.keep(key, lambda _, key=key: stored.append(key))
        may_go_on.set()
        await store.caught_up()
        store.close()
        return stored

    assert asyncio.run(story()) == [0, 1, 2]


def test_a_copy_that_fails_names_its_cause_once_and_leaves_nothing(tmp_path, monkeypatch):
    def fail(source, target):
        raise OSError(errno.ENOSPC, "No space left on device", source)

    (tmp_path / "code").mkdir()
    for name in ("a.py", "b.py"):
        (tmp_path / "code" / name).touch()
    monkeypatch.setattr(shutil, "copyfile", fail)
    with pytest.raises(SpecError) as failure:
        copy_snapshot(tmp_path / "code", tmp_path / "work")
    assert str(failure.value).endswith("copied: [Errno 28] No space left on device. Check the server's disk.")
    assert not (tmp_path / "work").exists()
