import asyncio
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stoker.core.masking import Mask
from stoker.home import Home
from stoker.server.settings import remembered
from stoker.spec.pins import Pins
from stoker.store import logs, schema, tables
from stoker.store.records import Changes, RevisionRecord, WorkloadRecord
from stoker.store.store import Store


def add_revision(database, number, status):
    revision = RevisionRecord("m", number, {"model": "m.py:f"}, Pins(), number, "me", status=status)
    with database:
        tables.commit(database, Changes([WorkloadRecord("m", "endpoint", "p", "me")], [revision]))
    return revision


def test_a_migration_keeps_the_rows_and_a_copy_of_the_old_file_and_one_that_fails_changes_nothing(tmp_path):
    path = tmp_path / "stoker.db"
    with closing(schema.connect(path)) as database:
        revision = add_revision(database, 1, "serving")
    with pytest.raises(schema.StoreError):
        schema.connect(path, (*schema.STEPS, "DELETE FROM revisions; NOT SQL"))
    with closing(schema.connect(path, (*schema.STEPS, "CREATE TABLE later (x)"))) as database:
        assert tables.revisions(database) == [revision]
    with closing(schema.connect(tmp_path / f"stoker.db.v{len(schema.STEPS)}")) as before:
        assert tables.revisions(before) == [revision]
    with pytest.raises(schema.StoreError, match="newer Stoker"):
        schema.connect(path)


def test_a_file_that_is_no_database_is_named_and_left_alone(tmp_path):
    (tmp_path / "stoker.db").write_text("not a database" * 99)
    with pytest.raises(schema.StoreError, match="stoker restore"):
        schema.connect(tmp_path / "stoker.db")
    assert (tmp_path / "stoker.db").read_text() == "not a database" * 99


def test_a_damaged_page_is_refused_with_the_way_back(tmp_path):
    with closing(schema.connect(path := tmp_path / "stoker.db")) as database:
        (size,) = database.execute("PRAGMA page_size").fetchone()
        (page,) = database.execute("SELECT rootpage FROM sqlite_master WHERE name = 'workloads'").fetchone()
    with open(path, "r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)

    async def read():
        with closing(Store(path)) as store:
            await store.run(tables.workloads)

    with pytest.raises(schema.StoreError, match=r"malformed.*stoker restore --replace"):
        asyncio.run(read())


@pytest.mark.parametrize("text", ["null", '{"port": "8750"}', '{"disk_budget": 5}'])
def test_settings_that_were_edited_wrongly_are_named(tmp_path, monkeypatch, text):
    monkeypatch.setenv("STOKER_HOME", str(tmp_path))
    (home := Home()).settings.write_text(text)
    with pytest.raises(OSError, match=r"settings\.json is damaged"):
        remembered(home)


def test_history_is_bounded_and_failures_do_not_push_out_a_rollback():
    database = schema.connect(None)
    for number in range(1, 31):
        add_revision(database, number, "replaced" if number == 1 else "failed")
    assert [revision.number for revision in tables.revisions(database)] == [1, *range(21, 31)]


def test_a_change_is_stored_whole_or_not_at_all():
    database = schema.connect(None)
    orphan = RevisionRecord("other", 1, {}, Pins(), 0, "me")
    with pytest.raises(sqlite3.IntegrityError), database:
        tables.commit(database, Changes([WorkloadRecord("m", "endpoint", "p", "me")], [orphan]))
    assert tables.workloads(database) == []


def test_logs_are_bounded_and_a_follower_misses_nothing_when_a_new_file_begins(tmp_path, monkeypatch):
    monkeypatch.setattr("stoker.host.logfiles.FILE_BYTES", 50)
    followed, cursor = [], 0
    for number in range(100):
        logs.append(tmp_path, f"line {number}\n")
        lines, cursor = logs.read(tmp_path, cursor, 0)
        followed += lines
    assert followed == [f"line {number}" for number in range(100)]
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 120
    assert logs.read(tmp_path, None, 2) == (["line 98", "line 99"], cursor)


@given(st.text("ab ", max_size=30), st.text("ab ", max_size=30), st.integers(0, 70))
def test_a_secret_is_masked_wherever_a_long_line_is_cut(before, after, cut):
    mask, line = Mask(["x.y*secret"]), f"{before}x.y*secret{after}"
    start, rest = mask.apply_to_start(line[:cut])
    assert start + mask.apply(rest + line[cut:]) == f"{before}***{after}"


def test_each_long_line_of_a_key_is_masked():
    mask = Mask(['{\n  "private_key": "0123456789"\n}'])
    assert [mask.apply(line) for line in ("{", '  "private_key": "0123456789"')] == ["{", "  ***"]
