"""Tasks in containers. The cards are stand-ins, as in test_cards.py."""

import os
from contextlib import closing

import pytest

from stoker.core.gpus.cards import Card
from stoker.host.containers.ledger import Ledger
from stoker.pools.interface import StartFailed
from stoker.pools.tasks import Folder
from tests.engines.stack import APP
from tests.harness import http_client
from tests.tasks.guarantees import Guarantees
from tests.tasks.yard import AT_THE_GATE, Yard

pytestmark = pytest.mark.engine


@pytest.fixture
def yard(engine, tmp_path):
    with closing(Yard(tmp_path, engine.address, image=f"{engine.registry}/busybox")) as yard:
        yield yard
    assert containers_of(yard, engine) == []


def containers_of(yard, engine):
    owner = Ledger(yard.storage.root / "containers").owner
    return engine.run("ps", "--all", "--quiet", f"--filter=label=stoker.home={owner}").split()


class TestAContainer(Guarantees):
    pass


@pytest.mark.engines_differ
def test_any_user_can_write_and_the_server_owns_what_was_written(yard, engine):
    (earlier := yard.storage.runs / "earlier").mkdir(mode=0o700)
    (earlier / "model").write_text("weights\n")
    (earlier / "model").chmod(0o600)
    folders = {"STOKER_OUTPUT": Folder(yard.output), "STOKER_INPUT_TRAIN": Folder(earlier, is_read_only=True)}
    line = (
        'set -e; umask 077; mkdir -p here "$STOKER_OUTPUT/a"; cat "$STOKER_INPUT_TRAIN/model" >> "$STOKER_OUTPUT/a/b"; '
        'id -u; cat /srv/set/rows; ln -sf /etc/passwd "$STOKER_OUTPUT/link"; ! touch "$STOKER_INPUT_TRAIN/x" 2>&-'
    )
    snapshot = {"Dockerfile": f"FROM {engine.registry}/busybox\nUSER 4321", "set/rows": "rows\n"}
    for _ in range(2):
        bench = yard.prepare(line, snapshot=snapshot, image=None, build=".", data={"/srv/set": "set"})
        ending = yard.run(bench, folders=folders)
        assert (ending.code, ending.explanation) == (0, ""), yard.lines()
    assert yard.lines() == 2 * ["4321", "rows"]
    assert (yard.output / "a" / "b").read_text() == 2 * "weights\n"
    assert {path.lstat().st_uid for path in yard.storage.root.rglob("*")} == {os.getuid()}


def test_the_images_own_command_runs_and_its_image_is_held(yard, engine):
    (yard.project / "conf").write_text("conf\n")
    line = f"pwd; cat /etc/conf; cd /mnt/stoker/project; {AT_THE_GATE}"
    task = yard.start(yard.prepare(args=["sh", "-c", line], volumes=["./conf:/etc/conf"]), grace=0.1)
    yard.until_logged("conf")
    found = yard.restart()[task.id]
    yard.wait(yard.pool.keep_only([]))
    assert any(Ledger(yard.storage.root / "containers").engines.values())
    assert yard.wait(found.processes())[0].command == ("sh", "-c", line)
    found.stop()
    assert (yard.wait(found.ending()).code, yard.lines()) == (143, ["/", "conf"])
    yard.wait(found.remove())
    yard.wait(yard.pool.keep_only([]))
    assert not any(Ledger(yard.storage.root / "containers").engines.values())


@pytest.mark.engines_differ
def test_ports_are_published_on_loopback_or_shared_with_peers(yard, engine):
    (yard.project / "page").write_text("hello")
    with yard.pool.tasks.take_ports(1) as (port,), http_client() as http:
        alone = yard.start("httpd -p 8888; echo up; sleep 3600", ports=(8888,))
        [container] = containers_of(yard, engine)
        assert engine.inspect(container)["NetworkSettings"]["Ports"]["8888/tcp"][0]["HostIp"] == "127.0.0.1"
        peer = yard.start(f"httpd -p 127.0.0.1:{port}; echo up; sleep 3600", ports=(port,), has_peers=True)
        yard.until_logged("up", times=2)
        found = yard.restart()
        assert found[peer.id].ports == {port: port}
        assert http.get(f"http://127.0.0.1:{found[alone.id].ports[8888]}/page").text == "hello"
        assert yard.run(f"wget -qO- http://127.0.0.1:{port}/page", has_peers=True).code == 0


@pytest.mark.engines_differ
def test_a_kill_for_memory_and_a_removed_container_are_explained(yard, engine):
    ending = yard.run(yard.prepare("dd if=/dev/zero of=/dev/null bs=200M", memory="32MiB"))
    assert (ending.code, ending.explanation) == (137, "It ran out of host memory. Raise `memory`, or have it use less.")
    task = yard.start("sleep 3600")
    engine.run("rm", "--force", *["--time=0"] * (engine.name == "podman"), *containers_of(yard, engine))
    assert yard.wait(task.ending()).code == 137


def test_it_attaches_again_if_it_loses_the_engine(yard):
    task = yard.start("while :; do cat word 2>/dev/null; sleep 0.1; done")
    [attached] = yard.supervisors(task)[-1].children()
    attached.kill()
    (yard.project / "word").write_text("again\n")
    yard.until_logged("again")
    task.stop()
    assert yard.wait(task.ending()).cause == "stopped"


@pytest.mark.engines_differ
def test_cards_are_checked(yard, engine, app, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{APP}")
    cards = [Card(f"GPU-{4 * letter}", "L4", 1 << 34, index) for index, letter in enumerate("abc")]

    def start(card, **env):
        bench = yard.prepare("nvidia-smi -L; sleep 3600", cards=cards, image=app, gpu=1, env=env or None)
        return yard.start(bench, cards=(card,))

    with pytest.raises(StartFailed, match="was to get GPU-bbbb, and has GPU-aaaa, GPU-bbbb"):
        start("GPU-bbbb", SEES="all")
    with pytest.raises(StartFailed, match="nvidia-ctk"):
        start("GPU-cccc")
    assert (yard.restart(), containers_of(yard, engine)) == ({}, [])
    task = start("GPU-bbbb")
    yard.until_logged("GPU 1: A10G (UUID: GPU-bbbb)")
    assert yard.pool.tasks.keeper.leaders() == {task.pid: task.pid}
