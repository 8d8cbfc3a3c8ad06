"""Definitions in a store from before there were any, and in backups."""

import json
from contextlib import closing

import pytest

from stoker.snapshots.archive import copy_in
from stoker.snapshots.inputs import gather_code_at
from stoker.spec.project import parse_job
from stoker.store import schema
from tests.definitions.conftest import FOREVER, apply, remove_everything

# As the last version without jobs wrote them.
OLD_ROWS = """
INSERT INTO workloads VALUES('echo','endpoint','shop','root',0,NULL);
INSERT INTO revisions VALUES('echo',1,'{"model": "model.py:Model"}',
    '{"code":{"kind":"tree","key":"KEY","size":SIZE,"entry":"","version":"","origin":null},
    "model":null,"files":null,"image":null}',1798227320.5,'root',NULL,'','serving',NULL,NULL,NULL,0.18,0,
    '{"programs":[],"weights":null,"is_split":false,"is_binding":true}');
"""


@pytest.mark.slow
def test_a_store_from_before_jobs_keeps_its_endpoints_and_takes_jobs(stack):
    _, tree = gather_code_at([((), parse_job({"run": "true"}))], stack.project, (), lambda *_: None)
    (stack.home / "trees").mkdir(parents=True)
    copy_in(tree, stack.home / "trees", lambda *_: None)
    with closing(schema.connect(stack.home / "stoker.db", schema.STEPS[:2])) as database:
        database.executescript(OLD_ROWS.replace("KEY", tree.key).replace("SIZE", str(tree.size)))
    assert stack.start().states() == {"echo": "stopped"}
    file = {"endpoints": {"echo": {"model": "model.py:Model"}}, "jobs": {"train": {"run": "true"}}}
    assert [each["action"] for each in json.loads(apply(stack, "--json", **file))["changes"]] == ["unchanged", "create"]
    stack.run("start", "echo")
    stack.run("run", "train")
    assert stack.predict("echo") == 1


@pytest.mark.slow
def test_a_backup_has_definitions_with_their_snapshots_and_runs_nothing_again(stack, elsewhere, monkeypatch):
    stack.start()
    apply(stack, jobs={"read": {"run": "cat model.py"}, "long": {"run": FOREVER}})
    (stack.project / "stoker.yaml").unlink()
    stack.run("run", "read")
    going = stack.client.submit("long")
    assert "leaves out runs' outputs" in stack.run("backup", str(stack.folder / "backup.tar"))
    remove_everything(stack.client)
    stack.kill()

    stack.home = stack.folder / "new"
    monkeypatch.setenv("STOKER_HOME", str(stack.home))
    stack.run("restore", str(stack.folder / "backup.tar"))
    assert stack.start().states() == {"long": "cancelled", "read": "succeeded"}
    assert "backup" in stack.client.run(going.id).detail
    assert "class Model" in stack.run("run", "read")
