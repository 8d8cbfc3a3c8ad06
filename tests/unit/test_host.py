"""The host when it runs short, and with awkward folders."""

import errno
import os
import socket
import subprocess
import sys

import pytest
import uvloop

from stoker.files import remove_folder
from stoker.host import hf_folder, mlflow_folder
from stoker.host.containers import program
from stoker.host.containers.errors import EngineUnavailable
from stoker.host.process import Worker
from stoker.spec.errors import SpecError

# Root may enter any folder.
AS_A_USER = """
import os, pathlib, tempfile
from stoker.files import remove_folder
if not os.getuid():
    os.setuid(65534)
folder = pathlib.Path(tempfile.mkdtemp(dir="/tmp"))
(folder / "closed/read-only/inner").mkdir(parents=True)
(folder / "closed/read-only").chmod(0o500)
(folder / "closed").chmod(0)
remove_folder(folder)
print(folder.exists())
"""


def is_open(descriptor):
    return os.path.exists(f"/dev/fd/{descriptor}")


def out_of_descriptors(*_):
    raise OSError(errno.EMFILE, "Too many open files")


def test_a_folder_goes_whatever_rights_a_job_has_left_in_it():
    assert subprocess.check_output([sys.executable, "-c", AS_A_USER], text=True) == "False\n"


@pytest.mark.parametrize("removed", ["scratch", "scratch/link"])
def test_removing_changes_nothing_behind_a_link(tmp_path, removed):
    (tmp_path / "scratch").mkdir()
    (data := tmp_path / "data").mkdir()
    data.chmod(0o755)
    (tmp_path / "scratch/link").symlink_to(data)
    remove_folder(tmp_path / removed)
    assert data.stat().st_mode & 0o777 == 0o755


def test_a_worker_that_lacks_its_last_descriptor_closes_the_others(monkeypatch):
    pipes, pairs, pipe, socketpair = [], [], os.pipe, socket.socketpair

    async def scenario():
        with monkeypatch.context() as patch:
            patch.setattr(os, "pipe", lambda: pipes.append(pipe()) or pipes[-1])
            patch.setattr(socket, "socketpair", lambda: pairs.append(socketpair()) or pairs[-1])
            patch.setattr(os, "dup", out_of_descriptors)
            with pytest.raises(OSError, match="Too many"):
                Worker(None, print)
        assert [is_open(end) for ends in pipes for end in ends] == [False] * 4
        assert [end.fileno() for ends in pairs for end in ends] == [-1] * 4

    uvloop.run(scenario())


@pytest.mark.parametrize(
    "use",
    [
        lambda engine: engine.call("remove a container"),
        lambda engine: engine.stream("read a log", [], print),
        lambda engine: engine.stream("read a log", [], print, out_of_descriptors),
    ],
)
def test_an_engine_that_cannot_be_called_is_unavailable_and_so_is_tried_again(monkeypatch, use):
    monkeypatch.setattr(program, "Lifeline", out_of_descriptors)
    with pytest.raises(EngineUnavailable, match="`true` command could not be run: Too many open files"):
        uvloop.run(use(program.Program("true", None)))


@pytest.mark.parametrize(
    ("name", "read"), [("config.json", hf_folder.read_metadata), ("MLmodel", mlflow_folder.read_flavour)]
)
def test_a_description_that_is_nested_too_deeply_is_refused(tmp_path, name, read):
    (tmp_path / name).write_text("[" * 100_000 if name.endswith(".json") else "- " * 1000)
    with pytest.raises(SpecError, match=name):
        read(tmp_path, "the model")
